/*
 * locale.c
 *	  Names the database's locale, so that a restore can tell if it has come to another.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_database.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/locale.h"

/* The columns of pg_database that make up a locale, in any version of PostgreSQL. */
static const char *const parts[] = {"datcollate", "datctype", "daticulocale", "datlocale",
									"daticurules"};

static void append_part(StringInfo name, const char *part);

/* Describes the current database's locale: its provider, and every part that is set. */
char *
database_locale(void)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	StringInfoData name;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	initStringInfo(&name);
	appendStringInfoChar(&name, ((Form_pg_database) GETSTRUCT(tuple))->datlocprovider);
	for (size_t i = 0; i < lengthof(parts); i++)
	{
		AttrNumber attnum = get_attnum(DatabaseRelationId, parts[i]);
		bool is_null = true;
		Datum part = (Datum) 0;

		if (attnum != InvalidAttrNumber)
			part = SysCacheGetAttr(DATABASEOID, tuple, attnum, &is_null);
		if (!is_null)
			append_part(&name, TextDatumGetCString(part));
	}
	ReleaseSysCache(tuple);
	return name.data;
}

/*
 * Appends one part of a locale, less its character set, which has several spellings and does not
 * affect the comparison.
 */
static void
append_part(StringInfo name, const char *part)
{
	size_t length = strcspn(part, ".");
	const char *modifier = strchr(part + length, '@');

	/* Keep "C" and "C.UTF-8" apart: only the latter knows letters beyond ASCII. */
	if (length == 1 && part[0] == 'C' && part[1] == '.')
		length++;
	appendStringInfo(name, " %.*s%s", (int) length, part, modifier != NULL ? modifier : "");
}
