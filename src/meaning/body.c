/*
 * body.c
 *	  Finds the objects that a function's body names, when that body is only text.
 *
 * Such a body can be in any language, and can have SQL in its strings.  So every word in
 * it is taken as a possible name, in each schema where it could be looked up.  A false
 * match costs a needless reaction to DDL; a missed one would leave wrong rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "meaning/reliance.h"

#define OPERATOR_CHARACTERS "+-*/<>=~!@#%^&|`?"
#define SPACE_CHARACTERS " \t\r\n\f"

static List *schemas_of_path(const Stream *stream, const char *search_path);
static char *read_name(const char **position);
static bool is_name_character(char c);
static void add_functions(RelianceSet *set, const char *schema, const char *name);
static void add_operators(RelianceSet *set, List *schemas, const char *name);
static void add_other_objects(RelianceSet *set, Oid schema, const char *name);

/* Adds what a body may name when it runs under this search_path. */
void
reliances_add_body(RelianceSet *set, const char *body, const char *search_path)
{
	List *path = schemas_of_path(set->stream, search_path);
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
			if (operator_length > 0)
				add_operators(set, schemas,
							  pnstrdup(position, Min(operator_length, NAMEDATALEN - 1)));
			position += Max(operator_length, 1);
			continue;
		}

		position += strspn(position, SPACE_CHARACTERS);
		if (*position == '.')
		{
			qualifier = name;
			position += 1 + strspn(position + 1, SPACE_CHARACTERS);
			continue;
		}
		foreach(cell, schemas)
		{
			if (*position == '(')
				add_functions(set, lfirst(cell), name);
			add_other_objects(set, get_namespace_oid(lfirst(cell), true), name);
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

/* Adds the functions of this name in a schema, and the name itself, as others may come to have it.
 */
static void
add_functions(RelianceSet *set, const char *schema, const char *name)
{
	Oid schema_oid = get_namespace_oid(schema, true);
	CatCList *candidates;

	if (!reliances_add(set,
					   (Reliance){.kind = RELIES_ON_FUNCTION_NAME, .schema = schema, .name = name}))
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

/* Adds the functions of the users' operators of this name in some schemas. */
static void
add_operators(RelianceSet *set, List *schemas, const char *name)
{
	CatCList *candidates = SearchSysCacheList1(OPERNAMENSP, CStringGetDatum(name));

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_operator operator=(Form_pg_operator) GETSTRUCT(&candidates->members[i]->tuple);
		ListCell *cell;

		if (operator->oid<FirstNormalObjectId)
			continue;
		foreach(cell, schemas)
		{
			if (get_namespace_oid(lfirst(cell), true) == operator->oprnamespace)
				reliances_add_function(set, operator->oprcode);
		}
	}
	ReleaseSysCacheList(candidates);
}

/* Adds the view, type, and text search configuration and dictionary of this name in a schema. */
static void
add_other_objects(RelianceSet *set, Oid schema, const char *name)
{
	Datum name_key = CStringGetDatum(name);
	Datum schema_key = ObjectIdGetDatum(schema);
	Oid relid = get_relname_relid(name, schema);
	Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, name_key, schema_key);
	Oid configuration =
		GetSysCacheOid2(TSCONFIGNAMENSP, Anum_pg_ts_config_oid, name_key, schema_key);
	Oid dictionary = GetSysCacheOid2(TSDICTNAMENSP, Anum_pg_ts_dict_oid, name_key, schema_key);

	if (get_rel_relkind(relid) == RELKIND_VIEW)
		reliances_add_view(set, relid);

	/* A table's name stands for the table far more often than for its row type. */
	if (!OidIsValid(relid) || get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
	{
		reliances_add_type(set, RELIES_ON_TYPE_INPUT, type);
		reliances_add_type(set, RELIES_ON_TYPE_OUTPUT, type);
	}
	if (OidIsValid(configuration))
		reliances_add(set, (Reliance){.kind = RELIES_ON_CONFIGURATION, .object = configuration});
	if (OidIsValid(dictionary))
		reliances_add(set, (Reliance){.kind = RELIES_ON_DICTIONARY, .object = dictionary});
}
