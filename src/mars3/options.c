/*
 * options.c
 *	  A table's storage options.
 *
 * They are kept in pg_class.reloptions, where pg_dump and psql find them, and
 * where PostgreSQL ignores them except when it checks new options.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "mars3/internal.h"

#define DEFAULT_LEVEL 1
#define MAX_LEVEL 19
#define MIN_GROUP_ROWS 4

static DefElem *stored_form(DefElem *option);
static int parse_number(DefElem *option, int least, int greatest);
static List *parse_names(DefElem *option);
static List *find_sort_key(Relation table, List *names, bool validate);
static List *all_options(HeapTuple class_row);
MARS3_NORETURN static void refuse_value(DefElem *option, const char *hint);

/* A table's options; if it is being rewritten or filled, those that it is about to have. */
TableOptions
mars3_options_of(Relation table)
{
	List *options;

	if (!mars3_utility_pending_options(table, &options))
		options = mars3_options_read(RelationGetRelid(table));
	return mars3_options_parse(options, table, false);
}

/*
 * Interprets mars3's DefElems, and raises an error for a bad value.  The sort key is looked up if
 * there is a table; unusable columns are refused with "validate", and otherwise left out.
 */
TableOptions
mars3_options_parse(List *options, Relation table, bool validate)
{
	TableOptions parsed = {
		.level = DEFAULT_LEVEL, .group_rows = MAX_GROUP_ROWS, .autoseal = true, .sort_key = NIL};
	bool compresses = true;
	List *names = NIL;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);
		const char *value = option->arg != NULL ? defGetString(option) : "true";

		for (int i = 0; i < foreach_current_index(cell); i++)
		{
			if (strcmp(list_nth_node(DefElem, options, i)->defname, option->defname) == 0)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("parameter \"%s\" specified more than once", option->defname));
		}
		if (strcmp(option->defname, "compresstype") == 0)
		{
			compresses = pg_strcasecmp(value, "zstd") == 0;
			if (!compresses && pg_strcasecmp(value, "none") != 0)
				refuse_value(option, "Valid values are \"zstd\" and \"none\".");
		}
		else if (strcmp(option->defname, "compresslevel") == 0)
			parsed.level = parse_number(option, 1, MAX_LEVEL);
		else if (strcmp(option->defname, "group_rows") == 0)
			parsed.group_rows = parse_number(option, MIN_GROUP_ROWS, MAX_GROUP_ROWS);
		else if (strcmp(option->defname, MARS3_SORT_KEY_OPTION) == 0)
			names = parse_names(option);
		else if (!parse_bool(value, &parsed.autoseal))
			refuse_value(option, "Valid values are \"on\" and \"off\".");
	}
	parsed.level = compresses ? parsed.level : 0;
	if (table != NULL)
		parsed.sort_key = find_sort_key(table, names, validate);
	return parsed;
}

/* Removes mars3's DefElems from a list, and returns them. */
List *
mars3_options_take(List **options)
{
	static const char *const names[] = {"autoseal", "compresslevel", "compresstype", "group_rows",
										MARS3_SORT_KEY_OPTION};
	List *taken = NIL;
	ListCell *cell;

	*options = list_copy(*options);
	foreach(cell, *options)
	{
		DefElem *option = lfirst(cell);

		if (option->defnamespace != NULL)
			continue;
		for (size_t i = 0; i < lengthof(names); i++)
		{
			if (strcmp(option->defname, names[i]) == 0)
			{
				taken = lappend(taken, option);
				*options = foreach_delete_current(*options, cell);
			}
		}
	}
	return taken;
}

/* Returns the mars3 options that a table has, as DefElems. */
List *
mars3_options_read(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	List *options;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	options = all_options(tuple);
	ReleaseSysCache(tuple);
	return mars3_options_take(&options);
}

/*
 * Replaces the mars3 options of a table, which must be locked in at least SHARE UPDATE EXCLUSIVE
 * mode.
 */
void
mars3_options_write(Oid relid, List *options)
{
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	int column = Anum_pg_class_reloptions;
	List *others;
	ListCell *cell;
	Datum array;
	bool is_null;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	others = all_options(tuple);
	mars3_options_take(&others);
	foreach(cell, options)
		others = lappend(others, stored_form(lfirst(cell)));
	array = transformRelOptions((Datum) 0, others, NULL, NULL, false, false);
	is_null = array == (Datum) 0;
	tuple =
		heap_modify_tuple_by_cols(tuple, RelationGetDescr(classes), 1, &column, &array, &is_null);
	CatalogTupleUpdate(classes, &tuple->t_self, tuple);
	table_close(classes, RowExclusiveLock);
	CommandCounterIncrement();
}

/* Brings the options of a mars3 table to the form in which they are stored, if they differ. */
void
mars3_store_options_again(Oid relid)
{
	ListCell *cell;

	if (!is_mars3_oid(relid))
		return;
	foreach(cell, mars3_options_read(relid))
	{
		if (strcmp(defGetString(stored_form(lfirst(cell))), defGetString(lfirst(cell))) == 0)
			continue;
		LockRelationOid(relid, ShareUpdateExclusiveLock);
		if (is_mars3_oid(relid))
			mars3_options_write(relid, mars3_options_read(relid));
		return;
	}
}

/* Renames a column in a table's sort key, or with NULL takes it out. */
void
mars3_options_rename_column(Oid relid, const char *name, const char *new_name)
{
	List *options = NIL;
	bool is_changed = false;
	ListCell *cell;
	ListCell *column;

	foreach(cell, mars3_options_read(relid))
	{
		DefElem *option = lfirst(cell);
		List *names = NIL;

		if (strcmp(option->defname, MARS3_SORT_KEY_OPTION) != 0)
		{
			options = lappend(options, option);
			continue;
		}
		foreach(column, parse_names(option))
		{
			if (strcmp(lfirst(column), name) != 0)
				names = lappend(names, lfirst(column));
			else if (new_name != NULL)
				names = lappend(names, pstrdup(new_name));
			is_changed |= strcmp(lfirst(column), name) == 0;
		}
		if (names != NIL)
			options = lappend(options, mars3_sort_key_option(names));
	}
	if (is_changed)
		mars3_options_write(relid, options);
}

/* The option that sorts a table by the columns with these names. */
DefElem *
mars3_sort_key_option(List *column_names)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, column_names)
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", quote_identifier(lfirst(cell)));
	return makeDefElem(MARS3_SORT_KEY_OPTION, (Node *) makeString(text.data), -1);
}

/*
 * An option as it is stored.  The sort key's names are quoted as SQL needs them, because
 * pg_repack pastes stored values into a statement that it runs as a superuser.
 */
static DefElem *
stored_form(DefElem *option)
{
	if (strcmp(option->defname, MARS3_SORT_KEY_OPTION) != 0)
		return option;
	return mars3_sort_key_option(parse_names(option));
}

/* The value of an option that is a whole number in a range. */
static int
parse_number(DefElem *option, int least, int greatest)
{
	const char *value = option->arg != NULL ? defGetString(option) : "";
	char *end;
	long number = strtol(value, &end, 10);

	if (*end != '\0' || number < least || number > greatest)
		refuse_value(option, psprintf("Valid values are between %d and %d.", least, greatest));
	return (int) number;
}

/* The column names that an option lists. */
static List *
parse_names(DefElem *option)
{
	List *names = NIL;

	if (option->arg == NULL || !SplitIdentifierString(pstrdup(defGetString(option)), ',', &names) ||
		names == NIL)
		refuse_value(option, "Give column names, separated by commas, as one string.");
	return names;
}

/* The numbers of the named columns. */
static List *
find_sort_key(Relation table, List *names, bool validate)
{
	List *key = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		const char *name = lfirst(cell);
		AttrNumber attnum = get_attnum(RelationGetRelid(table), name);
		Oid type = attnum > 0 ? get_atttype(RelationGetRelid(table), attnum) : InvalidOid;

		if (attnum > 0 && !list_member_int(key, attnum) &&
			OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr))
			key = lappend_int(key, attnum);
		else if (!validate)
			continue;
		else if (attnum <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" named in the sort key does not exist", name),
					errhint("Name columns of table \"%s\".", RelationGetRelationName(table)));
		else if (list_member_int(key, attnum))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" appears twice in the sort key", name),
					errhint("Name each column once."));
		else
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
					errmsg("column \"%s\" of type %s cannot be in the sort key", name,
						   format_type_be(type)),
					errhint("The type needs a default btree operator class."));
	}
	return key;
}

/* All options in a row of pg_class, as DefElems. */
static List *
all_options(HeapTuple class_row)
{
	bool is_null;
	Datum array = SysCacheGetAttr(RELOID, class_row, Anum_pg_class_reloptions, &is_null);

	return is_null ? NIL : untransformRelOptions(array);
}

/* Raises the error for an option's value. */
static void
refuse_value(DefElem *option, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", option->defname,
				   option->arg != NULL ? defGetString(option) : ""),
			errhint("%s", hint));
}
