/*
 * threshold_placement.c
 *	  Moves a block's comparisons with uncorrelated subqueries and the clock into threshold stages.
 *
 * Joined as a probe, "v > (SELECT avg(v) ...)" would make each change of the average read all
 * rows.  A threshold stage keeps the rows in the order of v instead, and revises only those that
 * the average passes.  It takes the place of some of the block's FROM items, and yields their
 * columns and the comparison's result.  Comparisons of one key share a stage, and those of
 * different keys form a chain.
 *
 * A condition on one input gets its stage below the join, which then stores and handles only the
 * rows that pass.  Any other comparison gets it above.  There the sources are still joined by
 * their own indexes, and nothing is evaluated for rows that the query does not have.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/comparisons.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

/* The comparisons of one stage, and the columns that take their places. */
typedef struct Replacement
{
	Index varno; /* of the stage's output */
	List *nodes;
	List *columns;
	List *tests;
	List *flags; /* the comparisons that have a column, without duplicates */
} Replacement;

static Query *add_stage(Planner *planner, Query *block, List *comparisons);
static void choose_tests(List *comparisons, Replacement *replacement);
static Node *refer_to_flags(Node *node, Replacement *replacement);
static Bitmapset *items_below(Planner *planner, Query *block, const Comparison *comparison);
static List *conditions_below(Query *block, List *comparisons, Bitmapset *varnos);
static void move_unrepeatable_outputs(Query *block, Index varno, List **columns);
static bool can_be_stored(List *exprs);

/* A block in normal form, without the comparisons that threshold stages can serve. */
Query *
compile_thresholds(Planner *planner, Query *block)
{
	Bitmapset *unfiltered = NULL;
	List *comparisons;
	int varno = -1;

	if (plan_follows_choice(CHOICE_JOINED_COMPARISONS) ||
		(!is_streaming((Node *) block->targetList) && !is_streaming(block->jointree->quals)))
		return block;

	rearrange_comparisons(block);
	while ((comparisons = find_comparisons(block)) != NIL)
	{
		const Comparison *first = linitial(comparisons);
		Query *rest;

		CHECK_FOR_INTERRUPTS();
		rest = add_stage(planner, block, comparisons);
		if (rest == NULL)
			break;
		block = rest;
		if (first->condition != NULL && !first->test.is_required)
			unfiltered = bms_add_member(unfiltered, list_length(block->rtable));
	}

	/* A join stores all rows of a stage's output, so a condition on its flags comes first. */
	while ((varno = bms_next_member(unfiltered, varno)) >= 0)
	{
		if (bms_is_member(varno, block_inputs(block)) &&
			bms_membership(block_inputs(block)) == BMS_MULTIPLE)
			block = block_store_items(planner, block, bms_make_singleton(varno));
	}
	return block;
}

/*
 * Adds the stage for the first of a block's comparisons, and returns what remains of the block.
 * Returns NULL if the rows have a column that cannot be stored.
 */
static Query *
add_stage(Planner *planner, Query *block, List *comparisons)
{
	const Comparison *first = linitial(comparisons);
	Bitmapset *varnos = items_below(planner, block, first);
	List *below = conditions_below(block, comparisons, varnos);
	Replacement replacement = {.varno = list_length(block->rtable) + 1};
	List *conditions = list_copy(below);
	List *columns = NIL;
	Query *rest = copyObject(block);
	Query *rows;
	ListCell *cell;

	choose_tests(comparisons, &replacement);
	foreach(cell, list_difference_ptr(conjuncts(block->jointree->quals), below))
	{
		Node *condition = refer_to_flags(lfirst(cell), &replacement);

		if (condition != NULL)
			conditions = lappend(conditions, condition);
	}
	rest->jointree->quals = conjunction(conditions);
	query_set_outputs(rest, (List *) refer_to_flags((Node *) query_outputs(block), &replacement));

	/* The flags come first in the stage's output.  These only keep their places free. */
	for (int i = 0; i < list_length(replacement.flags); i++)
		columns = lappend(columns, makeBoolConst(false, true));
	if (repeatability((Node *) rest) != REPEATABLE_ALWAYS)
		columns = list_concat(columns, input_key_vars(planner, block, varnos));
	if (first->condition == NULL)
		move_unrepeatable_outputs(rest, replacement.varno, &columns);

	rows = block_extract(&rest, varnos, below, columns);
	query_set_outputs(rows, list_copy_tail(query_outputs(rows), list_length(replacement.flags)));
	if (!can_be_stored(query_outputs(rows)))
		return NULL;
	block_bind_extracted(rest, threshold_stage_add(planner, rows, first->key, replacement.tests));
	return rest;
}

/* Notes in a Replacement the comparisons that can share a stage with the first one. */
static void
choose_tests(List *comparisons, Replacement *replacement)
{
	const Comparison *first = linitial(comparisons);
	ListCell *cell;

	foreach(cell, comparisons)
	{
		Comparison *comparison = lfirst(cell);
		int nflags = list_length(replacement->flags);
		Var *column = NULL;

		/* A bound in the select list must not be evaluated for rows that WHERE drops. */
		if (!equal(comparison->key, first->key) ||
			(comparison->bound_can_fail && comparison->condition == NULL &&
			 first->condition != NULL))
			continue;
		if (!comparison->test.is_required)
			column = makeVar((int) replacement->varno,
							 (AttrNumber) position_in(&replacement->flags, comparison->node),
							 BOOLOID, -1, InvalidOid, 0);
		if (column == NULL || column->varattno > nflags)
			replacement->tests = lappend(replacement->tests, &comparison->test);
		replacement->nodes = lappend(replacement->nodes, comparison->node);
		replacement->columns = lappend(replacement->columns, column);
	}
}

/* A mutator that replaces comparisons by their flags.  A condition that has none becomes NULL. */
static Node *
refer_to_flags(Node *node, Replacement *replacement)
{
	ListCell *cell;

	if (node == NULL || IsA(node, SubLink))
		return node;
	foreach(cell, replacement->nodes)
	{
		if (lfirst(cell) == node)
			return list_nth(replacement->columns, foreach_current_index(cell));
	}
	return expression_tree_mutator(node, refer_to_flags, replacement);
}

/*
 * The entries of the FROM items whose rows a comparison's stage takes.  Lookups are always among
 * them, since they are read when a row arrives and not when it crosses a bound.
 */
static Bitmapset *
items_below(Planner *planner, Query *block, const Comparison *comparison)
{
	Bitmapset *all = item_varnos((Node *) block->jointree);
	Bitmapset *needed = block_items_needed_for(block, referenced_varnos(comparison->condition));
	Query from_clause = {.type = T_Query,
						 .rtable = block->rtable,
						 .jointree = makeFromExpr(block->jointree->fromlist, NULL)};
	int varno;

	if (!bms_get_singleton_member(bms_intersect(needed, block_inputs(block)), &varno) ||
		input_collection(planner, rt_fetch(varno, block->rtable))->is_probe ||
		repeatability((Node *) &from_clause) == REPEATABLE_NEVER)
		return all;
	return needed;
}

/*
 * The conditions of a block that the rows of these entries must pass before the first comparison.
 */
static List *
conditions_below(Query *block, List *comparisons, Bitmapset *varnos)
{
	const Comparison *first = linitial(comparisons);
	List *conditions = NIL;
	bool is_later = false;
	ListCell *cell;

	if (first->condition == NULL)
		return conjuncts(block->jointree->quals);
	foreach(cell, conjuncts(block->jointree->quals))
	{
		Node *condition = lfirst(cell);

		is_later |= condition == first->condition;
		if (is_streaming(condition) ||
			!list_member_ptr(block_conditions_within(block, varnos), condition))
			continue;

		/* A comparison that cannot fail may be what protects a later condition. */
		if (is_later && !first->key_can_fail && expression_can_fail(condition) &&
			bms_membership(referenced_varnos(condition)) == BMS_SINGLETON &&
			repeatability(condition) != REPEATABLE_NEVER)
			continue;
		conditions = lappend(conditions, condition);
	}
	return conditions;
}

/*
 * Appends a block's lookups and volatile outputs to the columns of a stage, and makes the block
 * read them from there.  So they keep their values when a flag of their row changes.
 */
static void
move_unrepeatable_outputs(Query *block, Index varno, List **columns)
{
	ListCell *cell;

	foreach(cell, block->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		Node *expr = (Node *) entry->expr;

		if (repeatability(expr) != REPEATABLE_NEVER || is_streaming(expr) ||
			expression_returns_set(expr) || bms_is_member((int) varno, referenced_varnos(expr)) ||
			!can_be_stored(list_make1(expr)))
			continue;
		*columns = lappend(*columns, expr);
		entry->expr = (Expr *) column_like(varno, list_length(*columns), expr);
	}
}

/* Whether a table can have columns of the types of these expressions. */
static bool
can_be_stored(List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		if (get_typtype(exprType(lfirst(cell))) == TYPTYPE_PSEUDO)
			return false;
	}
	return true;
}
