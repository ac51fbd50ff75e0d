/*
 * body.c
 *	  Finds the objects that a function's body names, when that body is only text.
 *
 * Such a body can be in any language, and can have SQL in its strings.  So every word in
 * it is taken as a possible name, in each schema where it could be looked up.  A false
 * match costs a needless reaction to DDL; a missed one would leave wrong rows.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/value.h"
#include "parser/scansup.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "catalog/options.h"
#include "catalog/streams.h"
#include "engine/reliance/reliance.h"
#include "util/relation.h"

#define OPERATOR_CHARACTERS "+-*/<>=~!@#%^&|`?"
#define SPACE_CHARACTERS " \t\r\n\f"

static void add_names(RelianceSet *set, const char *body, List *path);
static List *schemas_of_path(const Stream *stream, const char *search_path);
static const char *search_path_in(List *settings);
static char *read_name(const char **position);
static bool is_name_character(char c);
static void add_functions(RelianceSet *set, const char *schema, const char *name);
static void add_operator_prefixes(RelianceSet *set, List *schemas, const char *start,
								  size_t length);
static void add_operators(RelianceSet *set, const char *schema, const char *name);
static void add_other_objects(RelianceSet *set, const char *schema_name, const char *name);
static void add_collations(RelianceSet *set, Oid schema, const char *name);

/*
 * Adds what the body of a function with these settings may name.  If they have no search_path,
 * it runs under its caller's: the stream's, or that of any function which sets one.
 */
void
reliances_add_body(RelianceSet *set, char *body, List *settings)
{
	const char *own_path = search_path_in(settings);
	const char *path = own_path != NULL ? own_path : search_path_in(set->stream->settings);
	List *schemas = schemas_of_path(set->stream, path != NULL ? path : "");
	List *unseen = NIL;
	ListCell *cell;

	/* Any text in a body has this collation unless it names another. */
	reliances_add_collation(set, DEFAULT_COLLATION_OID);
	if (own_path == NULL)
	{
		set->pathless_bodies = lappend(set->pathless_bodies, body);
		foreach(cell, set->caller_schemas)
			schemas = lappend(schemas, strVal(lfirst(cell)));
		add_names(set, body, schemas);
		return;
	}

	foreach(cell, schemas)
	{
		if (list_member(set->caller_schemas, makeString(lfirst(cell))))
			continue;
		set->caller_schemas = lappend(set->caller_schemas, makeString(lfirst(cell)));
		unseen = lappend(unseen, lfirst(cell));
	}
	if (unseen != NIL)
	{
		foreach(cell, list_copy(set->pathless_bodies))
			add_names(set, lfirst(cell), unseen);
	}
	add_names(set, body, schemas);
}

/* Adds the functions of the users' casts from and to a type. */
void
reliances_add_casts(RelianceSet *set, Oid type)
{
	Relation rel = table_open(CastRelationId, AccessShareLock);
	List *functions = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	ListCell *cell;

	ScanKeyInit(&key, Anum_pg_cast_oid, BTGreaterEqualStrategyNumber, F_OIDGE,
				ObjectIdGetDatum(FirstNormalObjectId));
	scan = systable_beginscan(rel, CastOidIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_cast cast = (Form_pg_cast) GETSTRUCT(tuple);

		if (cast->castsource == type || cast->casttarget == type)
			functions = lappend_oid(functions, cast->castfunc);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);

	foreach(cell, functions)
		reliances_add_function(set, lfirst_oid(cell));
}

/* Adds what a body may name, when unqualified names are looked up in these schemas. */
static void
add_names(RelianceSet *set, const char *body, List *path)
{
	const char *position = body;
	char *qualifier = NULL;

	while (*position != '\0')
	{
		List *schemas = qualifier != NULL ? list_make1(qualifier) : path;
		size_t operator_length = strspn(position, OPERATOR_CHARACTERS);
		char *name = read_name(&position);
		ListCell *cell;

		qualifier = NULL;
		if (name == NULL)
		{
			add_operator_prefixes(set, schemas, position, Min(operator_length, NAMEDATALEN - 1));
			position += Max(operator_length, 1);
			continue;
		}

		position += strspn(position, SPACE_CHARACTERS);
		if (*position == '.' && !isdigit((unsigned char) *name))
		{
			qualifier = name;
			position += 1 + strspn(position + 1, SPACE_CHARACTERS);
			continue;
		}
		foreach(cell, schemas)
		{
			/* A comment may stand between a function's name and its arguments. */
			if (*position == '(' || strncmp(position, "/*", 2) == 0 ||
				strncmp(position, "--", 2) == 0)
				add_functions(set, lfirst(cell), name);
			add_other_objects(set, lfirst(cell), name);
		}
	}
}

/* The names of the schemas in a search_path, for a stream's owner. */
static List *
schemas_of_path(const Stream *stream, const char *search_path)
{
	char *owner = GetUserNameFromId(relation_owner(stream->target), true);
	List *schemas;
	ListCell *cell;

	if (!SplitIdentifierString(pstrdup(search_path), ',', &schemas))
		return NIL;
	foreach(cell, schemas)
	{
		if (strcmp(lfirst(cell), "$user") == 0 && owner != NULL)
			lfirst(cell) = owner;
	}
	return schemas;
}

/* The value of search_path among settings of the form "name=value", or NULL. */
static const char *
search_path_in(List *settings)
{
	return stream_option(&(Stream){.options = settings}, "search_path");
}

/*
 * Reads the identifier at *position, or returns NULL.  A double quote that does not enclose
 * a name starts a string in some language, whose words are then read one by one.
 */
static char *
read_name(const char **position)
{
	const char *start = *position;
	const char *end = start;

	if (*start == '"')
	{
		end = start + 1 + strcspn(start + 1, "\"(\n");
		if (*end != '"' || end - start > NAMEDATALEN)
			return NULL;
		*position = end + 1;
		return pnstrdup(start + 1, end - start - 1);
	}

	while (is_name_character(*end))
		end++;
	*position = end;
	return end > start ? downcase_truncate_identifier(start, (int) (end - start), false) : NULL;
}

/* Whether a byte can be part of an identifier.  A dollar sign is more often part of a quote. */
static bool
is_name_character(char c)
{
	return IS_HIGHBIT_SET(c) || isalnum((unsigned char) c) || c == '_';
}

/* Adds the functions of this name in a schema, and the name, which others may come to have. */
static void
add_functions(RelianceSet *set, const char *schema, const char *name)
{
	Oid schema_oid = get_namespace_oid(schema, true);
	CatCList *candidates;

	if (!reliances_add(set,
					   (Reliance){.kind = RELIES_ON_CALLED_NAME, .schema = schema, .name = name}))
		return;
	candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (function->pronamespace == schema_oid)
			reliances_add_function(set, function->oid);
	}
	ReleaseSysCacheList(candidates);
}

/* Adds the operators that a run of operator characters may begin with, as "<->-" does "<->". */
static void
add_operator_prefixes(RelianceSet *set, List *schemas, const char *start, size_t length)
{
	ListCell *cell;

	for (; length > 0; length--)
	{
		foreach(cell, schemas)
			add_operators(set, lfirst(cell), pnstrdup(start, length));
		if (strchr("+-*/", start[length - 1]) == NULL)
			break;
	}
}

/* Adds the functions of the operators of this name in a schema, and the name. */
static void
add_operators(RelianceSet *set, const char *schema, const char *name)
{
	Oid schema_oid = get_namespace_oid(schema, true);
	CatCList *candidates;

	if (!reliances_add(set,
					   (Reliance){.kind = RELIES_ON_CALLED_NAME, .schema = schema, .name = name}))
		return;
	candidates = SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(name));
	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_operator form = (Form_pg_operator) GETSTRUCT(&candidates->members[i]->tuple);

		if (form->oprnamespace == schema_oid)
			reliances_add_function(set, form->oprcode);
	}
	ReleaseSysCacheList(candidates);
}

/* Adds the view, type, collation and text search objects of this name in a schema, and the name. */
static void
add_other_objects(RelianceSet *set, const char *schema_name, const char *name)
{
	Oid schema = get_namespace_oid(schema_name, true);
	Datum name_key = CStringGetDatum(name);
	Datum schema_key = ObjectIdGetDatum(schema);
	Oid relid = get_relname_relid(name, schema);
	Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, name_key, schema_key);
	Oid configuration =
		GetSysCacheOid2(TSCONFIGNAMENSP, Anum_pg_ts_config_oid, name_key, schema_key);
	Oid dictionary = GetSysCacheOid2(TSDICTNAMENSP, Anum_pg_ts_dict_oid, name_key, schema_key);

	reliances_add(set,
				  (Reliance){.kind = RELIES_ON_OTHER_NAME, .schema = schema_name, .name = name});
	if (get_rel_relkind(relid) == RELKIND_VIEW)
		reliances_add_view(set, relid);

	/* A table's name stands for the table far more often than for its row type. */
	if (!OidIsValid(relid) || get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
	{
		reliances_add_type(set, RELIES_ON_TYPE_INPUT, type);
		reliances_add_type(set, RELIES_ON_TYPE_OUTPUT, type);
		reliances_add_type(set, RELIES_ON_TYPE_CASTS, type);
	}
	add_collations(set, schema, name);
	if (OidIsValid(configuration))
		reliances_add(set, (Reliance){.kind = RELIES_ON_CONFIGURATION, .object = configuration});
	if (OidIsValid(dictionary))
		reliances_add(set, (Reliance){.kind = RELIES_ON_DICTIONARY, .object = dictionary});
}

/* Adds the collations of this name in a schema, and in pg_catalog, which is on every path. */
static void
add_collations(RelianceSet *set, Oid schema, const char *name)
{
	CatCList *candidates = SearchSysCacheList1(COLLNAMEENCNSP, CStringGetDatum(name));

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_collation form = (Form_pg_collation) GETSTRUCT(&candidates->members[i]->tuple);

		if (form->collnamespace == schema || form->collnamespace == PG_CATALOG_NAMESPACE)
			reliances_add_collation(set, form->oid);
	}
	ReleaseSysCacheList(candidates);
}
