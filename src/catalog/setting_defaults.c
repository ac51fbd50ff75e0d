/*
 * setting_defaults.c
 *	  The values that settings would have in a new session.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_db_role_setting.h"
#include "utils/fmgroids.h"

#include "catalog/arrays.h"
#include "catalog/setting_defaults.h"
#include "compat/compat.h"

/* The settings with these prefixes steer the statement that builds a stream, not its query. */
static const char *const control_prefixes[] = {"streamext.", "mxstream.", "citus."};

static const char *boot_value(const struct config_generic *setting);
static bool is_control_setting(const char *name);

/* The setting or placeholder with this name, or NULL if this process has none. */
struct config_generic *
setting_find(const char *name)
{
	int count;
	struct config_generic **settings = compat_all_settings(&count);

	for (int i = 0; i < count; i++)
	{
		if (pg_strcasecmp(settings[i]->name, name) == 0)
			return settings[i];
	}
	return NULL;
}

/* Whether any role may read a setting, and set it at any point of a transaction. */
bool
setting_is_ordinary(const struct config_generic *setting)
{
	return setting->context == PGC_USERSET &&
		   (setting->flags & (GUC_NO_RESET_ALL | GUC_SUPERUSER_ONLY)) == 0;
}

/*
 * The value that a setting has when a role connects to this database, or NULL if it
 * has none.  With an invalid role, that is the value for a role without own settings.
 */
const char *
setting_default(const char *name, Oid role)
{
	const Oid roles[] = {role, InvalidOid};
	const struct config_generic *setting = setting_find(name);

	for (size_t i = 0; i < lengthof(roles); i++)
	{
		const char *value = setting_stored_default(name, MyDatabaseId, roles[i]);

		if (value == NULL)
			value = setting_stored_default(name, InvalidOid, roles[i]);
		if (value != NULL)
			return value;
	}
	if (setting == NULL)
		return NULL;
	if (setting->reset_source > PGC_S_DEFAULT && setting->reset_source < PGC_S_GLOBAL)
		return pstrdup(GetConfigOptionResetString(name));
	return boot_value(setting);
}

/* The names of the custom settings whose values come from this session, its client or its role. */
List *
settings_overridden_here(void)
{
	List *names = NIL;
	int count;
	struct config_generic **settings = compat_all_settings(&count);

	for (int i = 0; i < count; i++)
	{
		const struct config_generic *setting = settings[i];

		if (setting->source > PGC_S_DATABASE && strchr(setting->name, '.') != NULL &&
			setting_is_ordinary(setting) && !is_control_setting(setting->name))
			names = lappend(names, pstrdup(setting->name));
	}
	return names;
}

/*
 * Returns the value that ALTER ROLE or ALTER DATABASE has stored for exactly this database and
 * role, or NULL.
 */
const char *
setting_stored_default(const char *name, Oid database, Oid role)
{
	Relation rel = table_open(DbRoleSettingRelationId, AccessShareLock);
	size_t length = strlen(name);
	const char *value = NULL;
	List *assignments = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	ListCell *cell;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	scan = systable_beginscan(rel, DbRoleSettingDatidRolidIndexId, true, NULL, 2, keys);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
	{
		bool is_null;
		Datum array =
			heap_getattr(tuple, Anum_pg_db_role_setting_setconfig, RelationGetDescr(rel), &is_null);

		assignments = is_null ? NIL : strings_from_array(array);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);

	foreach(cell, assignments)
	{
		const char *assignment = lfirst(cell);

		if (pg_strncasecmp(assignment, name, length) == 0 && assignment[length] == '=')
			value = assignment + length + 1;
	}
	return value;
}

/* Returns a setting's built-in value, or NULL for a placeholder. */
static const char *
boot_value(const struct config_generic *setting)
{
	struct config_enum *choice = (struct config_enum *) setting;

	switch (setting->vartype)
	{
		case PGC_BOOL:
			return ((const struct config_bool *) setting)->boot_val ? "on" : "off";
		case PGC_INT:
			return psprintf("%d", ((const struct config_int *) setting)->boot_val);
		case PGC_REAL:
			return psprintf("%.17g", ((const struct config_real *) setting)->boot_val);
		case PGC_STRING:
			return ((const struct config_string *) setting)->boot_val;
		case PGC_ENUM:
			return config_enum_lookup_by_value(choice, choice->boot_val);
	}
	pg_unreachable();
}

/* Whether a name has one of control_prefixes. */
static bool
is_control_setting(const char *name)
{
	for (size_t i = 0; i < lengthof(control_prefixes); i++)
	{
		if (pg_strncasecmp(name, control_prefixes[i], strlen(control_prefixes[i])) == 0)
			return true;
	}
	return false;
}
