/*
 * keep.c
 *	  Keeps a tick from evaluating stamps, lookups and volatile calls again.
 *
 * A block that joins a clock subquery retracts and adds all its rows when that changes.  In
 * "SELECT age(born), now() AS seen", each row would then get a new stamp at midnight.  So what
 * must be evaluated once moves to a stage below that join.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "plan/clock/internal.h"
#include "plan/prepare/prepare.h"
#include "querytree/querytree.h"

/* The expressions that are moved, and the entry that will have them as columns. */
typedef struct Kept
{
	Index varno;
	List *columns;
} Kept;

static bool has_clock_subquery(Node *node, void *context);
static Node *refer_to_kept(Node *node, Kept *kept);

/* A block in normal form, whose parts that are not repeatable do not depend on its ticks. */
Query *
clock_keep_unrepeatable(Planner *planner, Query *block)
{
	Kept kept = {.varno = list_length(block->rtable) + 1};
	Bitmapset *varnos = item_varnos((Node *) block->jointree);
	List *below = NIL;
	List *above = NIL;
	List *outputs;
	Query *rows;
	ListCell *cell;

	if (bms_is_empty(block_inputs(block)) ||
		!has_clock_subquery((Node *) list_make2(block->targetList, block->jointree->quals), NULL))
		return block;

	foreach(cell, conjuncts(block->jointree->quals))
	{
		if (is_streaming(lfirst(cell)))
			above = lappend(above, refer_to_kept(lfirst(cell), &kept));
		else
			below = lappend(below, lfirst(cell));
	}
	outputs = (List *) expression_tree_mutator((Node *) query_outputs(block), refer_to_kept, &kept);
	if (kept.columns == NIL && repeatability((Node *) below) != REPEATABLE_NEVER)
		return block;

	block->jointree->quals = conjunction(list_concat(above, below));
	query_set_outputs(block, outputs);
	rows = block_extract(&block, varnos, below,
						 list_concat(kept.columns, input_key_vars(planner, block, varnos)));
	block_bind_extracted(block, collect_blocks(planner, compile_select(planner, rows)));
	return block;
}

/* A tree walker that finds a clock subquery in an expression. */
static bool
has_clock_subquery(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return is_clock_subquery((Query *) node);
	return expression_tree_walker(node, has_clock_subquery, context);
}

/*
 * A mutator that replaces the largest parts which are not repeatable, and read nothing that
 * streams, by columns.  What the clock may guard from being evaluated stays.
 */
static Node *
refer_to_kept(Node *node, Kept *kept)
{
	if (node == NULL || repeatability(node) != REPEATABLE_NEVER)
		return node;
	if (!IsA(node, List) && !is_streaming(node) && !expression_returns_set(node) &&
		!IsA(node, NamedArgExpr) && get_typtype(exprType(node)) != TYPTYPE_PSEUDO)
	{
		kept->columns = lappend(kept->columns, node);
		return (Node *) column_like(kept->varno, list_length(kept->columns), node);
	}
	if (IsA(node, List) || IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, NamedArgExpr) ||
		IsA(node, RelabelType) || IsA(node, CoerceViaIO) || IsA(node, RowExpr) ||
		IsA(node, ArrayExpr) || IsA(node, MinMaxExpr))
		return expression_tree_mutator(node, refer_to_kept, kept);
	return node;
}
