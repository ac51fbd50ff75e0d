/*
 * collations.c
 *	  Finds the collations whose rules can affect the results of a query.
 *
 * Text that is only passed on or counted does not depend on its collation.  Nor does a test for
 * equality, unless the collation is nondeterministic.  Every other use is assumed to.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "engine/reliance/collations.h"
#include "functions/own.h"

static bool uses_collation_walker(Node *node, Oid *collation);
static List *collations_of_query(Query *query);
static List *collations_of_clauses(List *clauses, List *targets);
static List *nondeterministic_among(List *collations);
static bool only_tests_equality(Node *call);

/* The OIDs of the collations that one node depends on, leaving its children aside. */
List *
collations_used_by_node(Node *node)
{
	Oid input = exprInputCollation(node);
	List *collations = OidIsValid(input) ? list_make1_oid(input) : NIL;

	if (IsA(node, Query))
		return collations_of_query((Query *) node);
	if (IsA(node, SetOperationStmt) && ((SetOperationStmt *) node)->groupClauses != NIL)
		return nondeterministic_among(((SetOperationStmt *) node)->colCollations);
	if (IsA(node, RowCompareExpr))
		return list_difference_oid(((RowCompareExpr *) node)->inputcollids,
								   list_make1_oid(InvalidOid));

	if (only_tests_equality(node))
		collations = nondeterministic_among(collations);
	if (IsA(node, Aggref))
		collations = list_concat(collations, collations_of_clauses(((Aggref *) node)->aggorder,
																   ((Aggref *) node)->args));
	return collations;
}

/* The OIDs of the collations by which values of a type sort, given the values' own or none. */
List *
collations_of_comparison(Oid type, Oid collation)
{
	Oid element = get_base_element_type(type);
	List *collations = NIL;

	if (OidIsValid(collation))
		return list_make1_oid(collation);
	if (OidIsValid(element))
		return collations_of_comparison(element, InvalidOid);

	type = getBaseType(type);
	if (type == JSONBOID)
		return list_make1_oid(DEFAULT_COLLATION_OID);
	if (type_is_multirange(type))
		type = get_multirange_range(type);
	if (type_is_range(type))
		return collations_of_comparison(get_range_subtype(type), get_range_collation(type));
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
	{
		TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);

		for (int i = 0; i < desc->natts; i++)
		{
			Form_pg_attribute field = TupleDescAttr(desc, i);

			if (!field->attisdropped)
				collations = list_concat(
					collations, collations_of_comparison(field->atttypid, field->attcollation));
		}
	}
	return collations;
}

/* Whether any node of a query depends on a collation.  Functions' bodies are not searched. */
bool
query_uses_collation(Query *query, Oid collation)
{
	return uses_collation_walker((Node *) query, &collation);
}

/* The tree walker of query_uses_collation(). */
static bool
uses_collation_walker(Node *node, Oid *collation)
{
	if (node == NULL)
		return false;
	if (list_member_oid(collations_used_by_node(node), *collation))
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, uses_collation_walker, collation, 0);
	return expression_tree_walker(node, uses_collation_walker, collation);
}

/* The collations that one query level sorts by, and the nondeterministic ones it groups by. */
static List *
collations_of_query(Query *query)
{
	List *order = list_copy(query->sortClause);
	List *grouping = list_concat_copy(query->groupClause, query->distinctClause);
	ListCell *cell;

	foreach(cell, query->windowClause)
	{
		order = list_concat(order, lfirst_node(WindowClause, cell)->orderClause);
		grouping = list_concat(grouping, lfirst_node(WindowClause, cell)->partitionClause);
	}
	return list_concat(collations_of_clauses(order, query->targetList),
					   nondeterministic_among(collations_of_clauses(grouping, query->targetList)));
}

/* The collations by which the expressions of some SortGroupClauses are compared. */
static List *
collations_of_clauses(List *clauses, List *targets)
{
	List *collations = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), targets);

		collations =
			list_concat(collations, collations_of_comparison(exprType(key), exprCollation(key)));
	}
	return collations;
}

/* The collations in a list of OIDs under which different bytes can be equal. */
static List *
nondeterministic_among(List *collations)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, collations)
	{
		if (OidIsValid(lfirst_oid(cell)) && !get_collation_isdeterministic(lfirst_oid(cell)))
			found = lappend_oid(found, lfirst_oid(cell));
	}
	return found;
}

/* Whether a call is known to do no more with text than pass it on, count it or test for "=". */
static bool
only_tests_equality(Node *call)
{
	Oid opno = InvalidOid;

	if (IsA(call, OpExpr) || IsA(call, DistinctExpr) || IsA(call, NullIfExpr))
		opno = ((OpExpr *) call)->opno;
	else if (IsA(call, ScalarArrayOpExpr))
		opno = ((ScalarArrayOpExpr *) call)->opno;
	else if (IsA(call, FuncExpr))
		return is_extension_function(((FuncExpr *) call)->funcid);
	else if (IsA(call, WindowFunc))
		return is_extension_function(((WindowFunc *) call)->winfnoid);
	else if (IsA(call, Aggref))
		return ((Aggref *) call)->aggfnoid == F_COUNT_ANY ||
			   is_extension_function(((Aggref *) call)->aggfnoid);
	return opno == TextEqualOperator || opno == get_negator(TextEqualOperator);
}
