/*
 * safe_join.c
 *	  Splits a join into a part that cannot fail and the rest.
 *
 * The terms of a join pair the old version of one row with the new version of
 * another.  Such pairs cancel out, but an expression may raise an error on them
 * first.  When a batch fails, the engine runs it again in two steps, with the
 * pairs cancelled in between.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "compat/compat.h"
#include "plan/planner.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

/*
 * Returns the join of the block's streaming inputs, under the conditions that
 * are safe or that the join cannot do without, and leaves the rest in *block.
 */
Query *
split_off_safe_join(Query **block)
{
	List *candidates = block_input_conditions(*block);
	List *conditions = NIL;
	Bitmapset *guarded = NULL;
	ListCell *cell;

	/* A join condition that could fail sees only rows that passed their own table's conditions. */
	foreach(cell, candidates)
	{
		Expr *left;
		Expr *right;
		bool is_equality;

		if (!is_join_condition(lfirst(cell), &left, &right, &is_equality))
			continue;
		conditions = lappend(conditions, lfirst(cell));
		if (contain_leaked_vars((Node *) left))
			guarded = bms_add_members(guarded, referenced_varnos((Node *) left));
		if (contain_leaked_vars((Node *) right))
			guarded = bms_add_members(guarded, referenced_varnos((Node *) right));
	}

	foreach(cell, candidates)
	{
		Bitmapset *varnos = referenced_varnos(lfirst(cell));

		if (!contain_leaked_vars(lfirst(cell)) ||
			(bms_membership(varnos) == BMS_SINGLETON && bms_is_subset(varnos, guarded)))
			conditions = list_append_unique_ptr(conditions, lfirst(cell));
	}
	return block_extract(block, block_inputs(*block), conditions, NIL);
}

/*
 * Whether a condition compares something of one table with something of another, as an index
 * can.
 */
bool
is_join_condition(Node *condition, Expr **left, Expr **right, bool *is_equality)
{
	OpExpr *comparison = (OpExpr *) condition;
	Bitmapset *left_varnos;
	Bitmapset *right_varnos;
	Oid negator;

	if (!IsA(condition, OpExpr) || list_length(comparison->args) != 2)
		return false;
	*left = linitial(comparison->args);
	*right = lsecond(comparison->args);
	left_varnos = referenced_varnos((Node *) *left);
	right_varnos = referenced_varnos((Node *) *right);
	if (bms_membership(left_varnos) != BMS_SINGLETON ||
		bms_membership(right_varnos) != BMS_SINGLETON || bms_equal(left_varnos, right_varnos))
		return false;

	*is_equality = op_mergejoinable(comparison->opno, exprType((Node *) *left)) ||
				   op_hashjoinable(comparison->opno, exprType((Node *) *left));
	if (*is_equality)
		return true;

	/* "<>" has a btree interpretation too. */
	negator = get_negator(comparison->opno);
	return get_op_btree_interpretation(comparison->opno) != NIL &&
		   !(OidIsValid(negator) && op_mergejoinable(negator, exprType((Node *) *left)));
}
