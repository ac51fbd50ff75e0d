/*
 * stored_parts.c
 *	  Stores the lookups and volatile calls that a streaming subquery's evaluation depends on.
 *
 * The left side of IN becomes a key of probes, and a condition or guard decides which outer rows
 * demand a subquery.  Each is then used in several stages, which must agree.  So unless it is
 * repeatable, it is evaluated once for each outer row, in a stage below them all.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "querytree/querytree.h"

typedef struct Storing
{
	Index varno;  /* of the stage's output, to be */
	List *exprs;  /* its first columns */
	List *guards; /* of the node at hand */
	bool in_test; /* the node is to the left of IN, ANY or ALL */
	bool stores_guards;
} Storing;

static Node *store_parts(Node *node, void *context);
static Node *store_value(Node *node, Storing *storing, bool needs_all_guards);
static bool stands_alone(Node *node);
static bool refers_to_context(Node *node, void *context);

/* A block in normal form with the same rows, whose subqueries depend only on what is repeatable. */
Query *
store_unrepeatable_parts(Planner *planner, Query *block)
{
	Storing storing = {.varno = list_length(block->rtable) + 1};
	Bitmapset *all = item_varnos((Node *) block->jointree);
	List *streaming = NIL;
	List *others = NIL;
	List *outputs;
	bool has_demand;
	Query *part;
	ListCell *cell;

	if (repeatability((Node *) block) == REPEATABLE_ALWAYS)
		return block;
	has_demand = has_demanded_sublink((Node *) list_make2(block->targetList, block->jointree));

	/* The stage's rows have not passed the conditions with streaming subqueries. */
	foreach(cell, conjuncts(block->jointree->quals))
	{
		storing.stores_guards = streaming == NIL && has_demanded_sublink(lfirst(cell));
		if (is_streaming(lfirst(cell)))
			streaming = lappend(streaming, store_parts(lfirst(cell), &storing));
		else
			others = lappend(others, lfirst(cell));
	}
	outputs = query_outputs(block);
	foreach(cell, outputs)
	{
		storing.stores_guards = streaming == NIL && has_demanded_sublink(lfirst(cell));
		lfirst(cell) = store_parts(lfirst(cell), &storing);
	}
	if (storing.exprs == NIL &&
		!(has_demand && repeatability((Node *) others) != REPEATABLE_ALWAYS))
		return block;

	block->jointree->quals = conjunction(list_concat(streaming, others));
	query_set_outputs(block, outputs);
	part = block_extract(&block, all, others,
						 list_concat(storing.exprs, input_key_vars(planner, block, all)));
	block_bind_extracted(block, collect_blocks(planner, compile_select(planner, part)));
	return block;
}

/* A mutator that replaces the parts to be stored by columns. */
static Node *
store_parts(Node *node, void *context)
{
	Storing *storing = context;
	SubLink *sublink = (SubLink *) node;
	bool in_test = storing->in_test;

	if (node == NULL || IsA(node, Query))
		return node;
	if (!is_streaming(node))
	{
		bool is_operand = in_test && plan_contains_volatile(node);

		if (!is_operand && !(storing->stores_guards && repeatability(node) != REPEATABLE_ALWAYS))
			return node;
		if (stands_alone(node))
			return store_value(node, storing, !is_operand);
	}
	if (!IsA(node, SubLink) || !is_streaming(sublink->subselect))
		return mutate_under_guards(node, &storing->guards, store_parts, storing);

	sublink = copyObject(sublink);
	storing->in_test |= sublink->subLinkType == ANY_SUBLINK || sublink->subLinkType == ALL_SUBLINK;
	sublink->testexpr = store_parts(sublink->testexpr, storing);
	storing->in_test = in_test;
	return (Node *) sublink;
}

/*
 * Returns the column for a value, which the stage evaluates under those of its guards that it can.
 * With needs_all_guards, the value stays where it is unless that is all of them.
 */
static Node *
store_value(Node *node, Storing *storing, bool needs_all_guards)
{
	List *guards = NIL;
	ListCell *cell;

	foreach(cell, storing->guards)
	{
		if (is_streaming(lfirst(cell)) || has_parameter(lfirst(cell)) ||
			bms_is_member((int) storing->varno, referenced_varnos(lfirst(cell))) ||
			repeatability(lfirst(cell)) != REPEATABLE_ALWAYS)
			break;
		guards = lappend(guards, lfirst(cell));
	}
	if (needs_all_guards && list_length(guards) < list_length(storing->guards))
		return node;
	storing->exprs =
		lappend(storing->exprs,
				applyRelabelType(
					(Node *) filtered_expr((Expr *) node, (Expr *) conjunction(copyObject(guards))),
					exprType(node), exprTypmod(node), exprCollation(node), COERCE_IMPLICIT_CAST, -1,
					false));
	return (Node *) column_like(storing->varno, list_length(storing->exprs), node);
}

/* Whether a node is an expression that can be evaluated elsewhere, and its value stored. */
static bool
stands_alone(Node *node)
{
	return !IsA(node, List) && !IsA(node, NamedArgExpr) && !refers_to_context(node, NULL) &&
		   !expression_returns_set(node) && get_typtype(exprType(node)) != TYPTYPE_PSEUDO;
}

/* A tree walker that finds a placeholder which an enclosing expression fills. */
static bool
refers_to_context(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink) || IsA(node, CaseExpr))
		return false;
	return IsA(node, Param) || IsA(node, CaseTestExpr) ||
		   expression_tree_walker(node, refers_to_context, context);
}
