/*
 * setting_names.c
 *	  Which settings a stream fixes at its creation.
 */
#include "postgres.h"

#include "nodes/primnodes.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "catalog/setting_defaults.h"
#include "catalog/setting_names.h"

const char *const general_settings[] = {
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
	NULL,
};

static bool is_general(const char *name);

/* The name, if a node is a call of current_setting() with a constant one; otherwise NULL. */
char *
setting_named_by(const Node *node)
{
	const FuncExpr *call = (const FuncExpr *) node;
	const Node *name;

	if (!IsA(node, FuncExpr) ||
		(call->funcid != F_CURRENT_SETTING_TEXT && call->funcid != F_CURRENT_SETTING_TEXT_BOOL))
		return NULL;
	name = linitial(call->args);
	while (IsA(name, RelabelType))
		name = (const Node *) ((const RelabelType *) name)->arg;
	if (!IsA(name, Const) || ((const Const *) name)->constisnull)
		return NULL;
	return TextDatumGetCString(((const Const *) name)->constvalue);
}

/* Whether a setting can differ between sessions, and is not fixed for every stream anyway. */
bool
setting_needs_record(const char *name)
{
	const struct config_generic *setting = setting_find(name);

	if (is_general(name))
		return false;
	return setting != NULL ? setting_is_ordinary(setting) : strchr(name, '.') != NULL;
}

/*
 * Whether current_setting() of this constant name gives a stream the same text in every process.
 * It does not for search_path, to which a user's session appends pg_temp.
 */
bool
setting_is_fixed(const char *name)
{
	if (is_general(name))
		return pg_strcasecmp(name, "search_path") != 0;
	return setting_needs_record(name);
}

/* Whether a name is among the general_settings. */
static bool
is_general(const char *name)
{
	for (const char *const *general = general_settings; *general != NULL; general++)
	{
		if (pg_strcasecmp(name, *general) == 0)
			return true;
	}
	return false;
}
