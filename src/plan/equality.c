/*
 * equality.c
 *	  Values that are equal and yet can be told apart.
 *
 * 1.0 equals 1.00, and under a nondeterministic collation 'kim' may equal 'KIM'.  A query
 * can also group by another equality than the type's own: ORDER BY p USING *< makes its
 * DISTINCT, GROUP BY or PARTITION BY on p compare with *=.  That is a "custom" equality.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "querytree/querytree.h"
#include "row/row_key.h"

static bool splits_groups(Node *node, Query *query);
static bool comparison_splits_groups(Query *query, Oid operator, Oid collation, List *operands);
static SortGroupClause *clause_of_key(const Query *query, Node *expr);
static bool is_nondeterministic(Oid collation);

/* The positions, from 1, of the expressions whose equal values can look different. */
List *
ambiguous_columns(List *exprs)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, exprs)
	{
		Node *expr = lfirst(cell);

		if (!equality_is_image(exprType(expr), exprTypmod(expr), exprCollation(expr)))
			columns = lappend_int(columns, foreach_current_index(cell) + 1);
	}
	return columns;
}

/* Whether a clause groups by another equality than the default of its type. */
bool
has_custom_equality(SortGroupClause *clause, List *target_list)
{
	Oid type = exprType(get_sortgroupclause_expr(clause, target_list));

	return clause->eqop != lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr &&
		   !plan_follows_choice(CHOICE_ANY_EQUAL_VALUE);
}

/* Adds an expression to GROUP BY, with the operators of another clause. */
void
query_group_like(Query *query, Expr *expr, const SortGroupClause *model)
{
	SortGroupClause *clause = copyObject(unconstify(SortGroupClause *, model));

	clause->tleSortGroupRef = add_junk_column(&query->targetList, expr);
	query->groupClause = lappend(query->groupClause, clause);
}

/*
 * Whether a condition on a query's group keys must not be asked of its rows, because it
 * compares a key otherwise than the grouping does.  A function such as scale() also tells
 * equal keys apart, but PostgreSQL itself applies a condition on that to the rows.
 */
bool
condition_splits_groups(const Query *query, Node *condition)
{
	return !plan_follows_choice(CHOICE_ANY_EQUAL_VALUE) &&
		   splits_groups(condition, unconstify(Query *, query));
}

/* A tree walker that finds a comparison which tells a query's equal group keys apart. */
static bool
splits_groups(Node *node, Query *query)
{
	OpExpr *comparison = (OpExpr *) node;
	ScalarArrayOpExpr *membership = (ScalarArrayOpExpr *) node;

	if (node == NULL)
		return false;
	if (clause_of_key(query, node) != NULL)
		return is_nondeterministic(exprCollation(node));
	if (IsA(node, NullTest) && clause_of_key(query, (Node *) ((NullTest *) node)->arg) != NULL)
		return false;
	if (IsA(node, OpExpr) && get_op_btree_interpretation(comparison->opno) != NIL)
		return comparison_splits_groups(query, comparison->opno, comparison->inputcollid,
										comparison->args);
	if (IsA(node, ScalarArrayOpExpr) && get_op_btree_interpretation(membership->opno) != NIL)
		return comparison_splits_groups(query, membership->opno, membership->inputcollid,
										membership->args);
	return expression_tree_walker(node, splits_groups, query);
}

/* Whether a btree operator, or the negator of one, tells equal keys among its operands apart. */
static bool
comparison_splits_groups(Query *query, Oid operator, Oid collation, List *operands)
{
	ListCell *cell;

	foreach(cell, operands)
	{
		Node *operand = lfirst(cell);
		const SortGroupClause *key;

		while (clause_of_key(query, operand) == NULL && IsA(operand, RelabelType))
			operand = (Node *) ((RelabelType *) operand)->arg;
		key = clause_of_key(query, operand);
		if (key == NULL)
		{
			if (splits_groups(operand, query))
				return true;
			continue;
		}
		if (is_nondeterministic(exprCollation(operand)) && collation != exprCollation(operand))
			return true;
		if (!comparison_ops_are_compatible(operator, key->eqop) &&
			!comparison_ops_are_compatible(get_negator(operator), key->eqop))
			return true;
	}
	return false;
}

/* The clause by which a query groups on this expression, or NULL. */
static SortGroupClause *
clause_of_key(const Query *query, Node *expr)
{
	ListCell *cell;

	foreach(cell, query->groupClause)
	{
		if (equal(expr, get_sortgroupclause_expr(lfirst(cell), query->targetList)))
			return lfirst(cell);
	}
	return NULL;
}

/* Whether a collation, which may be InvalidOid, can take different strings for equal. */
static bool
is_nondeterministic(Oid collation)
{
	return OidIsValid(collation) && !get_collation_isdeterministic(collation);
}
