/*
 * change.c
 *	  Compares a touched object's catalog rows with those that it had before the statement.
 *
 * Only what can affect a result counts: not a cost, an owner, a comment or a privilege.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_database.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"

#include "catalog/names.h"
#include "compat/compat.h"
#include "ddl/meaning/change.h"
#include "ddl/meaning/versions.h"
#include "engine/reliance/reliance.h"
#include "row/widening.h"

static const CatalogIndex aggregates = {.catalog = AggregateRelationId,
										.index = AggregateFnoidIndexId,
										.column = Anum_pg_aggregate_aggfnoid};
static const CatalogIndex attributes = {.catalog = AttributeRelationId,
										.index = AttributeRelidNumIndexId,
										.column = Anum_pg_attribute_attrelid};
static const CatalogIndex casts = {
	.catalog = CastRelationId, .index = CastOidIndexId, .column = Anum_pg_cast_oid};
static const CatalogIndex collations = {
	.catalog = CollationRelationId, .index = CollationOidIndexId, .column = Anum_pg_collation_oid};
static const CatalogIndex constraints = {.catalog = ConstraintRelationId,
										 .index = ConstraintOidIndexId,
										 .column = Anum_pg_constraint_oid};
static const CatalogIndex databases = {
	.catalog = DatabaseRelationId, .index = DatabaseOidIndexId, .column = Anum_pg_database_oid};
static const CatalogIndex dictionaries = {.catalog = TSDictionaryRelationId,
										  .index = TSDictionaryOidIndexId,
										  .column = Anum_pg_ts_dict_oid};
static const CatalogIndex dictionary_uses = {
	.catalog = TSConfigMapRelationId, .index = InvalidOid, .column = Anum_pg_ts_config_map_mapdict};
static const CatalogIndex functions = {
	.catalog = ProcedureRelationId, .index = ProcedureOidIndexId, .column = Anum_pg_proc_oid};
static const CatalogIndex labels = {.catalog = EnumRelationId,
									.index = EnumTypIdSortOrderIndexId,
									.column = Anum_pg_enum_enumtypid};
static const CatalogIndex mappings = {.catalog = TSConfigMapRelationId,
									  .index = TSConfigMapIndexId,
									  .column = Anum_pg_ts_config_map_mapcfg};
static const CatalogIndex rules = {
	.catalog = RewriteRelationId, .index = RewriteOidIndexId, .column = Anum_pg_rewrite_oid};
static const CatalogIndex search_configurations = {
	.catalog = TSConfigRelationId, .index = TSConfigOidIndexId, .column = Anum_pg_ts_config_oid};
static const CatalogIndex types = {
	.catalog = TypeRelationId, .index = TypeOidIndexId, .column = Anum_pg_type_oid};

static List *changes_to_function(Oid function, Snapshot before);
static bool function_differs(const Versions *function, Snapshot before);
static List *changes_to_rule(Oid rule, Snapshot before);
static List *changes_to_type(Oid type, Snapshot before);
static List *changes_to_fields(Oid relid, Snapshot before);
static Change *change_to_columns(Oid type, const Versions *columns);
static List *changes_to_constraint(Oid constraint, Snapshot before);
static List *changes_to_cast(Oid cast, Snapshot before);
static List *changes_to_configuration(Oid configuration, Snapshot before);
static List *changes_to_dictionary(Oid dictionary, Snapshot before);
static List *changes_to_collation(Oid collation, Snapshot before);
static List *changes_to_database(Oid database, Snapshot before);
static Change *new_change(RelianceKind kind, Oid classid, Oid object);

/* The Changes to an object since a snapshot, other than to its name. */
List *
changes_to_object(const ObjectAddress *object, Snapshot before)
{
	switch (object->classId)
	{
		case CastRelationId:
			return changes_to_cast(object->objectId, before);
		case CollationRelationId:
			return changes_to_collation(object->objectId, before);
		case ConstraintRelationId:
			return changes_to_constraint(object->objectId, before);
		case DatabaseRelationId:
			return changes_to_database(object->objectId, before);
		case ProcedureRelationId:
			return changes_to_function(object->objectId, before);
		case RelationRelationId:
			return object->objectSubId != 0 ? changes_to_fields(object->objectId, before) : NIL;
		case RewriteRelationId:
			return changes_to_rule(object->objectId, before);
		case TSConfigMapRelationId:
		case TSConfigRelationId:
			return changes_to_configuration(object->objectId, before);
		case TSDictionaryRelationId:
			return changes_to_dictionary(object->objectId, before);
		case TypeRelationId:
			return changes_to_type(object->objectId, before);
		default:
			return NIL;
	}
}

/* A function's definition or volatility may have changed. */
static List *
changes_to_function(Oid function, Snapshot before)
{
	Versions rows = versions_read(&functions, function, before);
	bool is_relabelled;
	bool differs;
	Change *change;

	if (rows.before == NIL || rows.now == NIL)
		return NIL;

	differs = function_differs(&rows, before);
	is_relabelled = versions_differ(&rows, list_make1_int(Anum_pg_proc_provolatile));
	if (!differs && !is_relabelled)
		return NIL;

	change = new_change(RELIES_ON_FUNCTION, ProcedureRelationId, function);
	change->is_volatility_only = !differs;
	change->former_row = linitial(rows.before);
	if (is_relabelled)
		change->former_volatility =
			((Form_pg_proc) GETSTRUCT((HeapTuple) linitial(rows.before)))->provolatile;
	return list_make1(change);
}

/* Whether a function or aggregate that existed before may now give other results. */
static bool
function_differs(const Versions *function, Snapshot before)
{
	Form_pg_proc now = (Form_pg_proc) GETSTRUCT((HeapTuple) linitial(function->now));
	Versions aggregate = versions_read(&aggregates, now->oid, before);
	List *columns = list_make4_int(Anum_pg_proc_prolang, Anum_pg_proc_prosrc, Anum_pg_proc_probin,
								   Anum_pg_proc_prosqlbody);
	List *aggregate_columns = NIL;

	columns =
		list_concat(columns, list_make4_int(Anum_pg_proc_proargdefaults, Anum_pg_proc_proconfig,
											Anum_pg_proc_proisstrict, Anum_pg_proc_prosecdef));
	if (now->prosecdef)
		columns = lappend_int(columns, Anum_pg_proc_proowner);
	for (int column = 1; column <= Natts_pg_aggregate; column++)
	{
		if (column != Anum_pg_aggregate_aggtransspace && column != Anum_pg_aggregate_aggmtransspace)
			aggregate_columns = lappend_int(aggregate_columns, column);
	}
	return versions_differ(function, columns) || versions_differ(&aggregate, aggregate_columns);
}

/* A view's query is in its rule, which keeps its OID when the view is replaced. */
static List *
changes_to_rule(Oid rule, Snapshot before)
{
	Versions rows = versions_read(&rules, rule, before);
	Form_pg_rewrite now;
	Change *change;

	if (rows.now == NIL || !versions_differ(&rows, list_make1_int(Anum_pg_rewrite_ev_action)))
		return NIL;
	now = (Form_pg_rewrite) GETSTRUCT((HeapTuple) linitial(rows.now));
	if (strcmp(NameStr(now->rulename), ViewSelectRuleName) != 0 ||
		get_rel_namespace(now->ev_class) == get_namespace_oid(INTERNAL_SCHEMA, false))
		return NIL;

	change = new_change(RELIES_ON_VIEW, RelationRelationId, now->ev_class);
	change->former_row = rows.before != NIL ? linitial(rows.before) : NULL;
	return list_make1(change);
}

/* An enum may have a new label or a renamed one, and a domain may have gained or lost NOT NULL. */
static List *
changes_to_type(Oid type, Snapshot before)
{
	Versions rows = versions_read(&types, type, before);
	Versions values = versions_read(&labels, type, before);
	bool labels_differ = versions_differ(&values, list_make1_int(Anum_pg_enum_enumlabel));
	List *changes = NIL;

	if (rows.before == NIL || rows.now == NIL)
		return NIL;
	if (labels_differ || versions_differ(&rows, list_make1_int(Anum_pg_type_typnotnull)))
		changes = lappend(changes, new_change(RELIES_ON_TYPE_INPUT, TypeRelationId, type));
	if (labels_differ && list_length(values.before) == list_length(values.now))
		changes = lappend(changes, new_change(RELIES_ON_TYPE_OUTPUT, TypeRelationId, type));
	return changes;
}

/* The fields of a composite type, or of a table's row type, may have other types or names. */
static List *
changes_to_fields(Oid relid, Snapshot before)
{
	Versions rows = versions_read(&attributes, relid, before);
	Oid type = get_rel_type_id(relid);

	if (!OidIsValid(type) || rows.before == NIL)
		return NIL;
	if (versions_differ(&rows,
						list_make3_int(Anum_pg_attribute_atttypid, Anum_pg_attribute_atttypmod,
									   Anum_pg_attribute_attcollation)))
		return list_make1(change_to_columns(type, &rows));
	if (versions_differ(&rows, list_make1_int(Anum_pg_attribute_attname)))
		return list_make2(new_change(RELIES_ON_TYPE_OUTPUT, TypeRelationId, type),
						  new_change(RELIES_ON_TYPE_INPUT, TypeRelationId, type));
	return NIL;
}

/* The Change to a row type whose rows of pg_attribute differ.  No row ever leaves that list. */
static Change *
change_to_columns(Oid type, const Versions *columns)
{
	Change *change = new_change(RELIES_ON_TYPE_FIELDS, TypeRelationId, type);
	ListCell *cell;

	foreach(cell, columns->now)
	{
		Form_pg_attribute now = (Form_pg_attribute) GETSTRUCT((HeapTuple) lfirst(cell));
		int position = foreach_current_index(cell);

		if (position >= list_length(columns->before))
			change->added_columns = bms_add_member(change->added_columns, now->attnum);
		else if (!now->attisdropped &&
				 !type_widens(((Form_pg_attribute) GETSTRUCT(
								   (HeapTuple) list_nth(columns->before, position)))
								  ->atttypid,
							  -1, now->atttypid, -1))
			change->retyped_columns = bms_add_member(change->retyped_columns, now->attnum);
	}
	return change;
}

/* A domain that gains or loses a constraint accepts other values. */
static List *
changes_to_constraint(Oid constraint, Snapshot before)
{
	Versions rows = versions_read(&constraints, constraint, before);
	Oid domain;

	if (list_length(rows.before) == list_length(rows.now))
		return NIL;
	domain = ((Form_pg_constraint) GETSTRUCT(versions_any_row(&rows)))->contypid;
	if (get_typtype(domain) != TYPTYPE_DOMAIN)
		return NIL;
	return list_make1(new_change(RELIES_ON_TYPE_INPUT, TypeRelationId, domain));
}

/* Creating or dropping a cast affects functions' bodies.  A cast to json also affects to_json(). */
static List *
changes_to_cast(Oid cast, Snapshot before)
{
	Versions rows = versions_read(&casts, cast, before);
	List *changes = NIL;
	Form_pg_cast form;
	ListCell *cell;

	if (list_length(rows.before) == list_length(rows.now))
		return NIL;
	form = (Form_pg_cast) GETSTRUCT(versions_any_row(&rows));
	if (form->casttarget == JSONOID)
		changes = list_make1(new_change(RELIES_ON_TYPE_OUTPUT, TypeRelationId, form->castsource));
	foreach(cell, list_make2_oid(form->castsource, form->casttarget))
	{
		if (lfirst_oid(cell) >= FirstNormalObjectId)
			changes = lappend(changes,
							  new_change(RELIES_ON_TYPE_CASTS, TypeRelationId, lfirst_oid(cell)));
	}
	return changes;
}

/* A text search configuration may send its tokens to other dictionaries. */
static List *
changes_to_configuration(Oid configuration, Snapshot before)
{
	Versions itself = versions_read(&search_configurations, configuration, before);
	Versions rows = versions_read(&mappings, configuration, before);

	if (itself.before == NIL || itself.now == NIL ||
		!versions_differ(&rows, list_make2_int(Anum_pg_ts_config_map_maptokentype,
											   Anum_pg_ts_config_map_mapdict)))
		return NIL;
	return list_make1(new_change(RELIES_ON_CONFIGURATION, TSConfigRelationId, configuration));
}

/*
 * A dictionary's options may have changed, or its files.  Those are read again after an ALTER
 * that changes nothing, so every new row version counts unless it has a new name or owner.
 */
static List *
changes_to_dictionary(Oid dictionary, Snapshot before)
{
	Versions rows = versions_read(&dictionaries, dictionary, before);
	List *configurations = NIL;
	List *changes;
	ListCell *cell;

	if (rows.before == NIL || rows.now == NIL ||
		ItemPointerEquals(&((HeapTuple) linitial(rows.before))->t_self,
						  &((HeapTuple) linitial(rows.now))->t_self) ||
		versions_differ(&rows,
						list_make3_int(Anum_pg_ts_dict_dictname, Anum_pg_ts_dict_dictnamespace,
									   Anum_pg_ts_dict_dictowner)))
		return NIL;

	changes = list_make1(new_change(RELIES_ON_DICTIONARY, TSDictionaryRelationId, dictionary));
	foreach(cell, versions_read(&dictionary_uses, dictionary, before).now)
		configurations = list_append_unique_oid(
			configurations, ((Form_pg_ts_config_map) GETSTRUCT((HeapTuple) lfirst(cell)))->mapcfg);
	foreach(cell, configurations)
		changes = lappend(
			changes, new_change(RELIES_ON_CONFIGURATION, TSConfigRelationId, lfirst_oid(cell)));
	return changes;
}

/* A collation whose recorded version was refreshed may sort and classify text in another way. */
static List *
changes_to_collation(Oid collation, Snapshot before)
{
	Versions rows = versions_read(&collations, collation, before);

	if (rows.before == NIL || rows.now == NIL ||
		!versions_differ(&rows, list_make1_int(Anum_pg_collation_collversion)))
		return NIL;
	return list_make1(new_change(RELIES_ON_COLLATION, CollationRelationId, collation));
}

/* The version of the default collation is recorded in the current database's row. */
static List *
changes_to_database(Oid database, Snapshot before)
{
	Versions rows;

	if (database != MyDatabaseId)
		return NIL;
	rows = versions_read(&databases, database, before);
	if (!versions_differ(&rows, list_make1_int(Anum_pg_database_datcollversion)))
		return NIL;
	return list_make1(new_change(RELIES_ON_COLLATION, CollationRelationId, DEFAULT_COLLATION_OID));
}

/* A Change to one aspect of an object. */
static Change *
new_change(RelianceKind kind, Oid classid, Oid object)
{
	Change *change = palloc0(sizeof(Change));
	const char *name =
		getObjectDescription(&(ObjectAddress){.classId = classid, .objectId = object}, true);

	change->aspect = (Reliance){.kind = kind, .object = object};
	change->description = psprintf("%s was changed", name != NULL ? name : "a dropped object");
	return change;
}
