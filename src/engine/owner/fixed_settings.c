/*
 * fixed_settings.c
 *	  Gives a stream's query the same settings in the fill and in every batch.
 *
 * The settings that affect any query, and those that the definition names in
 * current_setting(), keep the values that they had at creation.  Every other custom
 * setting has its value for the database, whatever the session or its role has set.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/named_settings.h"
#include "catalog/names.h"
#include "catalog/setting_defaults.h"
#include "catalog/setting_names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "engine/owner/references.h"
#include "engine/owner/unset_settings.h"
#include "util/relation.h"

static void record_settings(const Stream *stream, bool from_session);
static const char *assigned_value(List *assignments, const char *name);
static bool lacks_record(const Stream *stream, const char *name);
static List *overridden_settings(void);
static void apply_setting(const char *name, const char *value, GucContext authority);

/* This session's values of the settings that affect any query, as "name=value". */
List *
engine_current_settings(void)
{
	List *settings = NIL;

	for (const char *const *name = general_settings; *name != NULL; name++)
		settings =
			lappend(settings, psprintf("%s=%s", *name, GetConfigOption(*name, false, false)));
	return settings;
}

/* Records this session's values of the settings that a stream's new definition names. */
void
settings_record_all(const Stream *stream)
{
	named_settings_delete(stream->id);
	record_settings(stream, true);
}

/*
 * Records the settings that a stream's definition has come to name.  The values are
 * this session's if it is the owner's, and otherwise those that the owner logs in with,
 * since the stream could show them to its owner.  Do not call it as the stream.
 */
void
settings_record_missing(const Stream *stream)
{
	if (OidIsValid(internal_relid(SETTING_TABLE)))
		record_settings(stream, GetUserId() == relation_owner(stream->target));
}

/*
 * Records, for a locked stream, the values that a role logs in with for the settings that the
 * definition names.  One that has no value is left to follow the database's.
 */
void
settings_record_defaults(const Stream *stream, Oid role)
{
	ListCell *cell;

	foreach(cell, references_of_view(internal_relid(definition_name(stream->id))).settings)
	{
		NamedSetting setting = {.stream_id = stream->id, .name = lfirst(cell)};

		if (!setting_needs_record(setting.name) ||
			named_setting_among(named_settings_of(stream->id), setting.name) != NULL)
			continue;
		setting.value = setting_default(setting.name, role);
		if (setting.value != NULL)
			named_setting_store(&setting);
	}
}

/* All of a stream's settings that have values, as "name=value", for the nodes of a cluster. */
List *
settings_as_assignments(const Stream *stream)
{
	List *assignments = list_copy(stream->settings);
	ListCell *cell;

	foreach(cell, named_settings_of(stream->id))
	{
		const NamedSetting *setting = lfirst(cell);

		if (setting->value != NULL)
			assignments = lappend(assignments, psprintf("%s=%s", setting->name, setting->value));
	}
	return assignments;
}

/*
 * Records the settings that a stream's new definition names, with their values among some
 * "name=value".  Those that have none there are unset, whatever this session has.
 */
void
settings_record_given(const Stream *stream, List *assignments)
{
	ListCell *cell;

	named_settings_delete(stream->id);
	foreach(cell, references_of_view(internal_relid(definition_name(stream->id))).settings)
	{
		NamedSetting setting = {.stream_id = stream->id,
								.name = lfirst(cell),
								.value = assigned_value(assignments, lfirst(cell))};

		if (lacks_record(stream, setting.name))
			named_setting_store(&setting);
	}
}

/*
 * Gives this process a stream's settings, until the present GUC nesting level ends.  Call
 * unset_settings_pop() then.
 */
void
settings_apply(const Stream *stream)
{
	List *named = named_settings_of(stream->id);
	List *unset = NIL;
	ListCell *cell;

	foreach(cell, named)
	{
		const NamedSetting *setting = lfirst(cell);

		if (setting->value == NULL)
			unset = lappend(unset, unconstify(char *, setting->name));
	}
	unset_settings_push(stream->target, unset);

	foreach(cell, overridden_settings())
	{
		const char *value;

		if (named_setting_among(named, lfirst(cell)) != NULL)
			continue;
		value = setting_default(lfirst(cell), InvalidOid);
		apply_setting(lfirst(cell), value != NULL ? value : "", PGC_USERSET);
	}
	foreach(cell, named)
	{
		const NamedSetting *setting = lfirst(cell);

		if (setting->value != NULL)
			apply_setting(setting->name, setting->value, PGC_USERSET);
	}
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
}

/* Stores a value for each setting that the definition names and the stream lacks. */
static void
record_settings(const Stream *stream, bool from_session)
{
	Oid owner = relation_owner(stream->target);
	ListCell *cell;

	foreach(cell, references_of_view(internal_relid(definition_name(stream->id))).settings)
	{
		NamedSetting setting = {.stream_id = stream->id, .name = lfirst(cell)};

		if (!lacks_record(stream, setting.name))
			continue;

		/* Whoever held the lock may have stored it. */
		engine_lock_stream(stream, true);
		if (!lacks_record(stream, setting.name))
			continue;
		setting.value = from_session ? GetConfigOption(setting.name, true, true)
									 : setting_default(setting.name, owner);
		named_setting_store(&setting);
	}
}

/* The value that some "name=value" give a setting, or NULL. */
static const char *
assigned_value(List *assignments, const char *name)
{
	size_t length = strlen(name);
	ListCell *cell;

	foreach(cell, assignments)
	{
		const char *assignment = lfirst(cell);

		if (pg_strncasecmp(assignment, name, length) == 0 && assignment[length] == '=')
			return assignment + length + 1;
	}
	return NULL;
}

/* Whether a setting that a stream names is still to be recorded. */
static bool
lacks_record(const Stream *stream, const char *name)
{
	return setting_needs_record(name) &&
		   named_setting_among(named_settings_of(stream->id), name) == NULL;
}

/*
 * The result of settings_overridden_here().  A worker gets its overrides when it connects, so it
 * looks only once.
 */
static List *
overridden_settings(void)
{
	static List *of_worker = NIL;
	static bool is_known = false;
	MemoryContext previous;

	if (MyBackendType != B_BG_WORKER)
		return settings_overridden_here();
	if (!is_known)
	{
		previous = MemoryContextSwitchTo(TopMemoryContext);
		of_worker = settings_overridden_here();
		MemoryContextSwitchTo(previous);
		is_known = true;
	}
	return of_worker;
}

/* Sets one setting until the present GUC nesting level ends, unless it has that value. */
static void
apply_setting(const char *name, const char *value, GucContext authority)
{
	const char *current = GetConfigOption(name, true, false);
	bool is_custom = strchr(name, '.') != NULL;

	if (current != NULL ? strcmp(current, value) != 0 : is_custom)
		(void) set_config_option(name, value, authority, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
								 false);
}
