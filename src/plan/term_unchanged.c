/*
 * term_unchanged.c
 *	  Has a term read a table without the primary keys that the batch has added.
 *
 * Where the term equates such a key with a column of a delta, that column is tested in its place.
 * Rows that came with their parents can then be dropped before they probe the parents' table.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/rewrite/rewrite.h"
#include "plan/term.h"
#include "plan/term_inputs.h"
#include "querytree/querytree.h"

static void exclude_keys(Query *query, const BlockInput *input, double rows,
						 const Bitmapset *deltas);
static Var *find_equated(const Query *query, const Var *key, const Bitmapset *deltas,
						 Oid *equality);

/* Adds the conditions for the inputs in FORM_UNCHANGED.  No input may have been bound yet. */
void
term_exclude_added_keys(Query *query, const SelectBlock *block, const TermInput *inputs)
{
	Bitmapset *deltas = NULL;
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);

		if (inputs[foreach_current_index(cell)].form == FORM_DELTA && !input->collection->is_probe)
			deltas = bms_add_member(deltas, (int) input->varno);
	}
	foreach(cell, block->inputs)
	{
		const TermInput *term = &inputs[foreach_current_index(cell)];

		if (term->form == FORM_UNCHANGED)
			exclude_keys(query, lfirst(cell), term->delta_rows, deltas);
	}
}

/* Adds the condition that a source row's primary key is not among its changes, of so many rows. */
static void
exclude_keys(Query *query, const BlockInput *input, double rows, const Bitmapset *deltas)
{
	const Collection *collection = input->collection;
	Query *changes = block_over(collection, collection->desc->natts);
	Correlation correlation = {0};
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, collection->key)
	{
		Node *key = list_nth(query_outputs(changes),
							 bms_member_index(collection->attnums, lfirst_int(cell)));
		Oid equality;
		Var *outer = find_equated(query, column_like(input->varno, lfirst_int(cell), key), deltas,
								  &equality);

		outer->varlevelsup = 1;
		keys = lappend(keys, key);
		correlation.outer = lappend(correlation.outer, outer);
		correlation.operators = lappend_oid(correlation.operators, equality);
	}
	linitial(changes->rtable) = term_delta_entry(collection, rows);
	query_set_outputs(changes, NIL);
	query_add_condition(changes, correlation_condition(&correlation, keys));
	query_add_condition(query, (Node *) make_notclause(sublink_create(EXISTS_SUBLINK, changes)));
}

/*
 * A copy of a column of these deltas that the WHERE clause equates with a key, or else of the key.
 * Sets *equality to the operator that compares the key, on its left, with the result.
 *
 * Of the operators of a btree family, only those that can hash are transitive in any time zone.
 */
static Var *
find_equated(const Query *query, const Var *key, const Bitmapset *deltas, Oid *equality)
{
	const TypeCacheEntry *type =
		lookup_type_cache(key->vartype, TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY);
	ListCell *cell;

	foreach(cell, conjuncts(query->jointree->quals))
	{
		const OpExpr *condition = lfirst(cell);

		if (!IsA(condition, OpExpr) || condition->inputcollid != key->varcollid ||
			get_op_opfamily_strategy(condition->opno, type->btree_opf) != BTEqualStrategyNumber ||
			!op_hashjoinable(condition->opno, key->vartype))
			continue;
		for (int side = 0; side < 2; side++)
		{
			const Var *other = list_nth(condition->args, 1 - side);

			*equality = side == 0 ? condition->opno : get_commutator(condition->opno);
			if (equal(list_nth(condition->args, side), key) && IsA(other, Var) &&
				bms_is_member(other->varno, deltas) && OidIsValid(*equality))
				return copyObject(unconstify(Var *, other));
		}
	}
	*equality = type->eq_opr;
	return copyObject(unconstify(Var *, key));
}
