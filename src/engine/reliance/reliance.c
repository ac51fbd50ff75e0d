/*
 * reliance.c
 *	  Finds what the results of a query rely on, through views, policies and functions.
 *
 * It reads only the catalogs and locks none of the users' relations, because it runs for
 * every stream after DDL that may concern none.  Built-in objects are left out, except
 * collations, whose rules come from outside the server.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_language.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog/arrays.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/reliance/collations.h"
#include "engine/reliance/reliance.h"
#include "functions/own.h"
#include "plan/prepare/conversions.h"
#include "plan/tags.h"

static bool tree_walker(Node *node, RelianceSet *set);
static void add_expression(RelianceSet *set, Node *expr);
static void add_call(RelianceSet *set, Oid function, List *args, Oid result_type);
static bool has_opaque_body(Oid function);
static bool add_called_function(Oid function, void *set);
static void add_text_search(RelianceSet *set, Oid function, List *args);
static void add_aggregate(RelianceSet *set, Oid function);
static void add_procedure(RelianceSet *set, HeapTuple procedure);
static void add_types(RelianceSet *set, RelianceKind kind, List *types);
static void add_stored_trees(RelianceSet *set, Oid catalog, Oid index, AttrNumber key, Oid value,
							 AttrNumber column);
static Oid immediate_base_type(Oid domain);

/* All that a stream's query relies on, and the fields of the values that its state holds. */
RelianceSet *
reliances_of_stream(const Stream *stream)
{
	RelianceSet *set = palloc(sizeof(RelianceSet));
	ListCell *cell;

	*set = (RelianceSet){.stream = stream};
	reliances_add_tree(set,
					   (Node *) view_query_unlocked(internal_relid(definition_name(stream->id))));
	foreach(cell, stream_state_tables(stream->id))
		reliances_add_columns(set, RELIES_ON_TYPE_FIELDS, lfirst_oid(cell));
	return set;
}

/* Adds a reliance, and returns false if the set had it. */
bool
reliances_add(RelianceSet *set, Reliance reliance)
{
	if (reliances_include(set, &reliance))
		return false;
	set->members =
		lappend(set->members, memcpy(palloc(sizeof(Reliance)), &reliance, sizeof(Reliance)));
	return true;
}

/* Whether a set has a reliance, or one that covers it. */
bool
reliances_include(const RelianceSet *set, const Reliance *reliance)
{
	ListCell *cell;

	foreach(cell, set->members)
	{
		const Reliance *member = lfirst(cell);

		if (member->kind != reliance->kind)
			continue;
		if (reliance->schema != NULL
				? (reliance->name == NULL || strcmp(member->name, reliance->name) == 0) &&
					  strcmp(member->schema, reliance->schema) == 0
				: member->object == reliance->object || !OidIsValid(member->object))
			return true;
	}
	return false;
}

/* Adds what an expression or query relies on. */
void
reliances_add_tree(RelianceSet *set, Node *node)
{
	tree_walker(node, set);

	/* The type of a record says nothing of its fields, which may be any values of the query. */
	if (set->prints_records)
		add_types(set, RELIES_ON_TYPE_OUTPUT, list_copy(set->value_types));
}

/* Adds a view, and what its query relies on. */
void
reliances_add_view(RelianceSet *set, Oid view)
{
	if (view >= FirstNormalObjectId &&
		reliances_add(set, (Reliance){.kind = RELIES_ON_VIEW, .object = view}))
		tree_walker((Node *) view_query_unlocked(view), set);
}

/* Adds a user's function or aggregate, and what its definition relies on. */
void
reliances_add_function(RelianceSet *set, Oid function)
{
	HeapTuple tuple;

	check_stack_depth();
	if (function < FirstNormalObjectId || is_extension_function(function) ||
		!reliances_add(set, (Reliance){.kind = RELIES_ON_FUNCTION, .object = function}))
		return;

	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	if (tuple == NULL)
		return;
	if (((Form_pg_proc) GETSTRUCT(tuple))->prokind == PROKIND_AGGREGATE)
		add_aggregate(set, function);
	else
		add_procedure(set, tuple);
}

/* Adds one aspect of a type, and that aspect of the types that it is made of. */
void
reliances_add_type(RelianceSet *set, RelianceKind kind, Oid type)
{
	char typtype;

	check_stack_depth();
	if (kind == RELIES_ON_TYPE_OUTPUT && (type == RECORDOID || type == RECORDARRAYOID))
		set->prints_records = true;
	if (type < FirstNormalObjectId || !reliances_add(set, (Reliance){.kind = kind, .object = type}))
		return;
	if (kind == RELIES_ON_TYPE_FIELDS)
		set->value_types = lappend_oid(set->value_types, type);

	typtype = get_typtype(type);
	if (OidIsValid(get_element_type(type)))
		reliances_add_type(set, kind, get_element_type(type));
	else if (typtype == TYPTYPE_RANGE)
		reliances_add_type(set, kind, get_range_subtype(type));
	else if (typtype == TYPTYPE_MULTIRANGE)
		reliances_add_type(set, kind, get_multirange_range(type));
	else if (typtype == TYPTYPE_COMPOSITE)
	{
		reliances_add_type(set, RELIES_ON_TYPE_FIELDS, type);
		reliances_add_columns(set, kind, get_typ_typrelid(type));
	}
	else if (typtype == TYPTYPE_DOMAIN)
	{
		reliances_add_type(set, kind, immediate_base_type(type));
		if (kind == RELIES_ON_TYPE_INPUT)
			add_stored_trees(set, ConstraintRelationId, ConstraintTypidIndexId,
							 Anum_pg_constraint_contypid, type, Anum_pg_constraint_conbin);
	}

	if (kind == RELIES_ON_TYPE_CASTS)
		reliances_add_casts(set, type);

	/* to_json() and its kin look for such a cast each time they run. */
	if (kind == RELIES_ON_TYPE_OUTPUT)
		reliances_add_function(set,
							   GetSysCacheOid2(CASTSOURCETARGET, Anum_pg_cast_castfunc,
											   ObjectIdGetDatum(type), ObjectIdGetDatum(JSONOID)));
}

/* Adds one aspect of the type of each column of a relation. */
void
reliances_add_columns(RelianceSet *set, RelianceKind kind, Oid relid)
{
	for (AttrNumber attnum = 1; get_attname(relid, attnum, true) != NULL; attnum++)
		reliances_add_type(set, kind, get_atttype(relid, attnum));
}

/* Adds the rules of a collation, unless the OID is invalid. */
void
reliances_add_collation(RelianceSet *set, Oid collation)
{
	if (OidIsValid(collation))
		reliances_add(set, (Reliance){.kind = RELIES_ON_COLLATION, .object = collation});
}

/* A copy of a view's query, or NULL if there is no such view. */
Query *
view_query_unlocked(Oid view)
{
	HeapTuple rule = SearchSysCacheCopy2(RULERELNAME, ObjectIdGetDatum(view),
										 CStringGetDatum(ViewSelectRuleName));
	bool isnull;
	Datum action;

	if (rule == NULL)
		return NULL;
	action = SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull);
	return linitial_node(Query, (List *) stringToNode(TextDatumGetCString(action)));
}

/* A tree walker that adds what each node of an expression or query relies on. */
static bool
tree_walker(Node *node, RelianceSet *set)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	foreach(cell, collations_used_by_node(node))
		reliances_add_collation(set, lfirst_oid(cell));
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, tree_walker, set,
								 QTW_EXAMINE_RTES_BEFORE | QTW_EXAMINE_SORTGROUP |
									 QTW_IGNORE_JOINALIASES);

	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		/* An entry that is in no FROM clause only checks privileges for an expanded view. */
		if (rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_VIEW && rte->inFromCl)
			reliances_add_view(set, rte->relid);
		else if (rte->rtekind == RTE_RELATION && rte_mode_word(rte) == NULL &&
				 !list_member_oid(set->tables, rte->relid))
		{
			set->tables = lappend_oid(set->tables, rte->relid);
			add_stored_trees(set, PolicyRelationId, PolicyPolrelidPolnameIndexId,
							 Anum_pg_policy_polrelid, rte->relid, Anum_pg_policy_polqual);
		}
		return false;
	}

	/* One field of a column is the same whatever other fields its type has. */
	if (IsA(node, FieldSelect) && IsA(((FieldSelect *) node)->arg, Var))
	{
		reliances_add_type(set, RELIES_ON_TYPE_FIELDS, exprType(node));
		return false;
	}
	add_expression(set, node);
	return expression_tree_walker(node, tree_walker, set);
}

/* Adds what one node relies on, leaving its children aside. */
static void
add_expression(RelianceSet *set, Node *expr)
{
	TextConversions conversions;

	if (node_text_conversions(expr, &conversions))
	{
		add_types(set, RELIES_ON_TYPE_OUTPUT, conversions.printed);
		add_types(set, RELIES_ON_TYPE_INPUT, conversions.parsed);
		return;
	}

	switch (nodeTag(expr))
	{
		case T_Const:
		case T_RowExpr:
		case T_Var:
			reliances_add_type(set, RELIES_ON_TYPE_FIELDS, exprType(expr));
			break;
		case T_CoerceToDomain:
			reliances_add_type(set, RELIES_ON_TYPE_INPUT, exprType(expr));
			break;
		case T_SortGroupClause:
			reliances_add_function(set, get_opcode(((SortGroupClause *) expr)->eqop));
			reliances_add_function(set, get_opcode(((SortGroupClause *) expr)->sortop));
			break;
		case T_FuncExpr:
			add_call(set, ((FuncExpr *) expr)->funcid, ((FuncExpr *) expr)->args, exprType(expr));
			break;
		case T_OpExpr:
			add_call(set, get_opcode(((OpExpr *) expr)->opno), ((OpExpr *) expr)->args,
					 exprType(expr));
			break;
		case T_Aggref:
			add_call(set, ((Aggref *) expr)->aggfnoid,
					 get_tlist_exprs(((Aggref *) expr)->args, false), exprType(expr));
			break;
		case T_WindowFunc:
			add_call(set, ((WindowFunc *) expr)->winfnoid, ((WindowFunc *) expr)->args,
					 exprType(expr));
			break;
		default:
			check_functions_in_node(expr, add_called_function, set);
			break;
	}
}

/*
 * Adds a call.  A built-in function that is not IMMUTABLE, or that builds JSON, may spell out
 * its arguments and parse its result.  A body that is only text may spell out values of its
 * arguments' and result's types.
 */
static void
add_call(RelianceSet *set, Oid function, List *args, Oid result_type)
{
	reliances_add_type(set, RELIES_ON_TYPE_FIELDS, result_type);
	if (function >= FirstNormalObjectId)
	{
		reliances_add_function(set, function);
		if (has_opaque_body(function))
			add_types(set, RELIES_ON_TYPE_OUTPUT, lappend_oid(expression_types(args), result_type));
		return;
	}

	add_text_search(set, function, args);
	if (func_volatile(function) != PROVOLATILE_IMMUTABLE || result_type == JSONOID ||
		result_type == JSONBOID)
	{
		add_types(set, RELIES_ON_TYPE_OUTPUT, expression_types(args));
		reliances_add_type(set, RELIES_ON_TYPE_INPUT, result_type);
	}
}

/* Whether a function is a user's whose body is not stored as a tree. */
static bool
has_opaque_body(Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));

	return tuple != NULL && !is_extension_function(function) &&
		   heap_attisnull(tuple, Anum_pg_proc_prosqlbody, NULL);
}

/* The check_function_callback that adds a function. */
static bool
add_called_function(Oid function, void *set)
{
	reliances_add_function(set, function);
	return false;
}

/* Adds the text search configuration or dictionary that a call of a built-in function uses. */
static void
add_text_search(RelianceSet *set, Oid function, List *args)
{
	Node *first = args != NIL ? linitial(args) : NULL;
	Oid type = first != NULL ? exprType(first) : InvalidOid;
	Oid result_type = get_func_rettype(function);
	Reliance reliance = {.kind = type == REGDICTIONARYOID ? RELIES_ON_DICTIONARY
														  : RELIES_ON_CONFIGURATION};
	bool uses_default = func_volatile(function) == PROVOLATILE_STABLE &&
						(result_type == TSVECTOROID || result_type == TSQUERYOID ||
						 strncmp(get_func_name(function), "ts_", 3) == 0);

	if (type != REGCONFIGOID && type != REGDICTIONARYOID && !uses_default)
		return;
	if ((type == REGCONFIGOID || type == REGDICTIONARYOID) && IsA(first, Const))
		reliance.object = DatumGetObjectId(((Const *) first)->constvalue);
	reliances_add(set, reliance);
}

/* Adds the functions that an aggregate is made of. */
static void
add_aggregate(RelianceSet *set, Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function));
	Form_pg_aggregate aggregate;

	if (tuple == NULL)
		return;
	aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	reliances_add_function(set, aggregate->aggtransfn);
	reliances_add_function(set, aggregate->aggfinalfn);
	reliances_add_function(set, aggregate->aggcombinefn);
	reliances_add_function(set, aggregate->aggserialfn);
	reliances_add_function(set, aggregate->aggdeserialfn);
	reliances_add_function(set, aggregate->aggmtransfn);
	reliances_add_function(set, aggregate->aggminvtransfn);
	reliances_add_function(set, aggregate->aggmfinalfn);
}

/* Adds what the body and the default arguments in a row of pg_proc rely on. */
static void
add_procedure(RelianceSet *set, HeapTuple procedure)
{
	Form_pg_proc form = (Form_pg_proc) GETSTRUCT(procedure);
	List *settings;
	bool isnull;
	Datum value = SysCacheGetAttr(PROCOID, procedure, Anum_pg_proc_proargdefaults, &isnull);

	if (!isnull)
		tree_walker(stringToNode(TextDatumGetCString(value)), set);

	value = SysCacheGetAttr(PROCOID, procedure, Anum_pg_proc_prosqlbody, &isnull);
	if (!isnull)
		tree_walker(stringToNode(TextDatumGetCString(value)), set);
	if (!isnull || form->prolang == ClanguageId || form->prolang == INTERNALlanguageId)
		return;

	reliances_add_type(set, RELIES_ON_TYPE_CASTS, form->prorettype);
	for (int i = 0; i < form->pronargs; i++)
		reliances_add_type(set, RELIES_ON_TYPE_CASTS, form->proargtypes.values[i]);

	value = SysCacheGetAttr(PROCOID, procedure, Anum_pg_proc_proconfig, &isnull);
	settings = isnull ? NIL : strings_from_array(value);
	value = SysCacheGetAttr(PROCOID, procedure, Anum_pg_proc_prosrc, &isnull);
	reliances_add_body(set, TextDatumGetCString(value), settings);
}

/* Adds one aspect of each type in a list of OIDs. */
static void
add_types(RelianceSet *set, RelianceKind kind, List *types)
{
	ListCell *cell;

	foreach(cell, types)
		reliances_add_type(set, kind, lfirst_oid(cell));
}

/* Adds the expression in one column of each row of a catalog that has this OID as its key. */
static void
add_stored_trees(RelianceSet *set, Oid catalog, Oid index, AttrNumber key, Oid value,
				 AttrNumber column)
{
	Relation rel = table_open(catalog, AccessShareLock);
	List *trees = NIL;
	ScanKeyData scan_key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&scan_key, key, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	scan = systable_beginscan(rel, index, true, NULL, 1, &scan_key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		bool isnull;
		Datum tree = heap_getattr(tuple, column, RelationGetDescr(rel), &isnull);

		if (!isnull)
			trees = lappend(trees, stringToNode(TextDatumGetCString(tree)));
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	tree_walker((Node *) trees, set);
}

/* The type that a domain is declared over, which may be another domain. */
static Oid
immediate_base_type(Oid domain)
{
	HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(domain));

	return tuple != NULL ? ((Form_pg_type) GETSTRUCT(tuple))->typbasetype : InvalidOid;
}
