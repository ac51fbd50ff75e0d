/*
 * owner.c
 *	  Runs as a stream's owner, under the settings that it was created with.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "engine/engine.h"

/* The settings that can change the result of a query. */
static const char *const fixed_settings[] = {
	"DateStyle",
	"IntervalStyle",
	"TimeZone",
	"array_nulls",
	"bytea_output",
	"default_text_search_config",
	"extra_float_digits",
	"lc_monetary",
	"lc_numeric",
	"lc_time",
	"quote_all_identifiers",
	"search_path",
	"standard_conforming_strings",
	"timezone_abbreviations",
	"transform_null_equals",
	"xmlbinary",
	"xmloption",
};

static void apply_setting(const char *name, const char *value, GucContext authority);

/* This session's values of those settings, as "name=value". */
List *
engine_current_settings(void)
{
	List *settings = NIL;

	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		settings = lappend(settings, psprintf("%s=%s", fixed_settings[i],
											  GetConfigOption(fixed_settings[i], false, false)));
	return settings;
}

/*
 * Starts a restricted operation as the owner.  After an error, aborting the
 * transaction or subtransaction does what engine_leave_owner() would.
 */
OwnerContext
engine_become_owner(const Stream *stream)
{
	Oid owner = relation_owner(stream->target);
	OwnerContext context;
	ListCell *cell;

	if (!OidIsValid(owner))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the table of stream %d no longer exists", stream->id));
	GetUserIdAndSecContext(&context.saved_user, &context.saved_security_context);
	SetUserIdAndSecContext(owner, context.saved_security_context | SECURITY_RESTRICTED_OPERATION);
	context.guc_level = NewGUCNestLevel();

	foreach(cell, stream->settings)
	{
		char *name = pstrdup(lfirst(cell));
		char *value = strchr(name, '=');

		if (value == NULL)
			continue;
		*value++ = '\0';

		/* In a user's session, that user's temporary objects must not come first. */
		if (strcmp(name, "search_path") == 0 && MyBackendType != B_BG_WORKER)
			value = value[0] != '\0' ? psprintf("%s, pg_temp", value) : "pg_temp";
		apply_setting(name, value, PGC_USERSET);
	}
	apply_setting("row_security", "on", PGC_USERSET);
	apply_setting("session_replication_role", "origin", PGC_SUSET);
	return context;
}

/* Undoes engine_become_owner(), and whatever the owner's code has set meanwhile. */
void
engine_leave_owner(OwnerContext context)
{
	AtEOXact_GUC(false, context.guc_level);
	SetUserIdAndSecContext(context.saved_user, context.saved_security_context);
}

/* Sets one setting until the owner is left, unless it has that value. */
static void
apply_setting(const char *name, const char *value, GucContext authority)
{
	const char *current = GetConfigOption(name, true, false);

	if (current != NULL && strcmp(current, value) != 0)
		(void) set_config_option(name, value, authority, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
								 false);
}
