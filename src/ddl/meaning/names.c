/*
 * names.c
 *	  Finds the names that a statement has given or taken away.
 *
 * A function's body that is only text looks its names up each time it is planned.  So its
 * meaning can change when an object is created, dropped, renamed or moved.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "ddl/meaning/change.h"
#include "ddl/meaning/versions.h"
#include "engine/reliance/reliance.h"

/* A catalog of objects that have a name in a schema. */
typedef struct NamingCatalog
{
	CatalogIndex index;
	AttrNumber name;
	AttrNumber schema;
	RelianceKind kind;
	const char *noun;
} NamingCatalog;

static const NamingCatalog naming_catalogs[] = {
	{.index = {.catalog = ProcedureRelationId,
			   .index = ProcedureOidIndexId,
			   .column = Anum_pg_proc_oid},
	 .name = Anum_pg_proc_proname,
	 .schema = Anum_pg_proc_pronamespace,
	 .kind = RELIES_ON_CALLED_NAME,
	 .noun = "a function"},
	{.index = {.catalog = OperatorRelationId,
			   .index = OperatorOidIndexId,
			   .column = Anum_pg_operator_oid},
	 .name = Anum_pg_operator_oprname,
	 .schema = Anum_pg_operator_oprnamespace,
	 .kind = RELIES_ON_CALLED_NAME,
	 .noun = "an operator"},
	{.index = {.catalog = TypeRelationId, .index = TypeOidIndexId, .column = Anum_pg_type_oid},
	 .name = Anum_pg_type_typname,
	 .schema = Anum_pg_type_typnamespace,
	 .kind = RELIES_ON_OTHER_NAME,
	 .noun = "a type"},
	{.index = {.catalog = TSConfigRelationId,
			   .index = TSConfigOidIndexId,
			   .column = Anum_pg_ts_config_oid},
	 .name = Anum_pg_ts_config_cfgname,
	 .schema = Anum_pg_ts_config_cfgnamespace,
	 .kind = RELIES_ON_OTHER_NAME,
	 .noun = "a text search configuration"},
	{.index = {.catalog = TSDictionaryRelationId,
			   .index = TSDictionaryOidIndexId,
			   .column = Anum_pg_ts_dict_oid},
	 .name = Anum_pg_ts_dict_dictname,
	 .schema = Anum_pg_ts_dict_dictnamespace,
	 .kind = RELIES_ON_OTHER_NAME,
	 .noun = "a text search dictionary"},
};

static const CatalogIndex relations = {
	.catalog = RelationRelationId, .index = ClassOidIndexId, .column = Anum_pg_class_oid};
static const CatalogIndex schemas = {
	.catalog = NamespaceRelationId, .index = NamespaceOidIndexId, .column = Anum_pg_namespace_oid};

static List *changes_to_schema(Oid schema, Snapshot before);
static List *changes_in_catalog(const NamingCatalog *catalog, Oid object, Snapshot before);
static bool is_implicit_type(Form_pg_type type, Snapshot before);
static List *operand_types(Form_pg_operator form);
static const char *schema_name(Oid schema, Snapshot before);

/* The Changes to what names find, from what has become of an object since a snapshot. */
List *
changes_to_names(const ObjectAddress *object, Snapshot before)
{
	if (object->classId == NamespaceRelationId)
		return changes_to_schema(object->objectId, before);
	for (size_t i = 0; i < lengthof(naming_catalogs); i++)
	{
		if (naming_catalogs[i].index.catalog == object->classId)
			return changes_in_catalog(&naming_catalogs[i], object->objectId, before);
	}
	return NIL;
}

/* A schema that is renamed takes all its objects from one name to another. */
static List *
changes_to_schema(Oid schema, Snapshot before)
{
	Versions rows = versions_read(&schemas, schema, before);
	List *changes = NIL;
	ListCell *cell;

	if (!versions_differ(&rows, list_make1_int(Anum_pg_namespace_nspname)))
		return NIL;
	foreach(cell, list_concat_copy(rows.before, rows.now))
	{
		const char *name =
			NameStr(((Form_pg_namespace) GETSTRUCT((HeapTuple) lfirst(cell)))->nspname);
		Change *change = palloc0(sizeof(Change));

		/* Each word of a body is a name of this kind, whether or not it is called. */
		change->aspect = (Reliance){.kind = RELIES_ON_OTHER_NAME, .schema = name};
		change->description = psprintf("schema %s was renamed", quote_identifier(name));
		changes = lappend(changes, change);
	}
	return changes;
}

/* A Change for the name that an object has lost, and one for the name that it has gained. */
static List *
changes_in_catalog(const NamingCatalog *catalog, Oid object, Snapshot before)
{
	Versions rows = versions_read(&catalog->index, object, before);
	List *changes = NIL;
	ListCell *cell;

	if (!versions_differ(&rows, list_make2_int(catalog->name, catalog->schema)))
		return NIL;
	if (catalog->index.catalog == TypeRelationId &&
		is_implicit_type((Form_pg_type) GETSTRUCT(versions_any_row(&rows)), before))
		return NIL;

	foreach(cell, list_concat_copy(rows.before, rows.now))
	{
		HeapTuple row = lfirst(cell);
		bool isnull;
		Name name = DatumGetName(heap_getattr(row, catalog->name, rows.desc, &isnull));
		Oid schema = DatumGetObjectId(heap_getattr(row, catalog->schema, rows.desc, &isnull));
		Change *change = palloc0(sizeof(Change));

		change->aspect = (Reliance){
			.kind = catalog->kind, .schema = schema_name(schema, before), .name = NameStr(*name)};
		change->description =
			psprintf("%s named %s was added, renamed or dropped", catalog->noun,
					 quote_qualified_identifier(change->aspect.schema, NameStr(*name)));
		if (catalog->index.catalog == OperatorRelationId)
			change->operand_types = operand_types((Form_pg_operator) GETSTRUCT(row));
		changes = lappend(changes, change);
	}
	return changes;
}

/* Whether a type only comes with another object: an array, or the row type of a table or view. */
static bool
is_implicit_type(Form_pg_type type, Snapshot before)
{
	Versions relation;

	if (!OidIsValid(type->typrelid))
		return IsTrueArrayType(type);
	relation = versions_read(&relations, type->typrelid, before);
	return (relation.before == NIL && relation.now == NIL) ||
		   ((Form_pg_class) GETSTRUCT(versions_any_row(&relation)))->relkind !=
			   RELKIND_COMPOSITE_TYPE;
}

/* The users' types among an operator's operands.  A domain also takes values of its base type. */
static List *
operand_types(Form_pg_operator form)
{
	List *types = NIL;
	ListCell *cell;

	foreach(cell, list_make2_oid(form->oprleft, form->oprright))
	{
		if (lfirst_oid(cell) >= FirstNormalObjectId &&
			get_typtype(lfirst_oid(cell)) != TYPTYPE_DOMAIN)
			types = lappend_oid(types, lfirst_oid(cell));
	}
	return types;
}

/* The name of a schema, which the statement may have dropped with all that was in it. */
static const char *
schema_name(Oid schema, Snapshot before)
{
	Versions rows = versions_read(&schemas, schema, before);

	if (rows.before == NIL && rows.now == NIL)
		return "";
	return NameStr(((Form_pg_namespace) GETSTRUCT(versions_any_row(&rows)))->nspname);
}
