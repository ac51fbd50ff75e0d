/*
 * refreshed_calls.c
 *	  Moves the calls that are evaluated at each refresh into stages of their own.
 *
 * A refresh must not read a lookup or take a stamp again.  So in
 *
 *		SELECT f(t.x), now(), p.price FROM t JOIN prices p ON p.id = t.id
 *			JOIN rates r ON r.name = g(t.y)
 *
 * a first stage remembers now() and p.price, a second refreshes f() and g(), and a third reads
 * "rates", which it does again only for a row whose results have changed.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/refresh.h"
#include "plan/stages/refresh.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

typedef bool (*ExpressionTest)(Node *node);

/* The moving of expressions from the remainder of a block into the part that it reads. */
typedef struct Hoisting
{
	ExpressionTest is_wanted;
	bool is_only_from_where;

	Query *part;
	Index varno; /* of the part, in the remainder */
	int depth;
	int count; /* of the expressions that have moved */
} Hoisting;

static Query *refresh_before_joining(Planner *planner, Query *block);
static bool links_inputs(Query *block, int varno);
static Query *remember_first(Planner *planner, Query *block);
static Bitmapset *with_attached_items(Query *block, Bitmapset *part, bool is_refreshed);
static bool is_joined_only_by_refresh(Query *block, Node *item, Bitmapset *part);
static bool item_is_refreshed(Query *block, Node *item);
static List *plain_conditions_within(Query *block, Bitmapset *varnos);
static Query *split_off(Planner *planner, Query **block, Bitmapset *varnos, Hoisting *hoisting);
static Node *hoist(Node *node, Hoisting *hoisting);
static bool can_hoist(Node *node, const Hoisting *hoisting);
static bool is_refreshed_value(Node *node);
static bool is_evaluated_once(Node *node);
static bool is_computed(Node *node);
static bool keeps_results(Node *node, void *context);
static Node *refer_to_part(Var *var, void *arg);

/* A block with the same rows and no refreshed call.  It may still have lookups and stamps. */
Query *
isolate_refreshed_calls(Planner *planner, Query *block)
{
	Query *rest;
	Query *part;

	if (!contains_refreshed_call((Node *) block))
		return block;
	block = refresh_before_joining(planner, block);
	if (contains_refreshed_call((Node *) block) && keeps_results((Node *) block, NULL))
		block = remember_first(planner, block);
	if (!contains_refreshed_call((Node *) block))
		return block;
	if (!keeps_results((Node *) block, NULL))
		return refresh_block(planner, block);

	/*
	 * The lookups that are left depend on refreshed calls.
	 * Those may not depend on them in turn.
	 */
	rest = block;
	part = split_off(planner, &rest, with_attached_items(block, block_inputs(block), true),
					 &(Hoisting){.is_wanted = is_refreshed_value});
	if (contains_refreshed_call((Node *) rest))
		return refresh_block(planner, block);
	block_bind_extracted(rest, collect_blocks(planner, list_make1(refresh_block(planner, part))));
	return rest;
}

/*
 * Where inputs are joined on a refreshed call, evaluates that for the rows of one input, so that
 * the join stays one on columns and no stage stores all pairs.
 */
static Query *
refresh_before_joining(Planner *planner, Query *block)
{
	Bitmapset *inputs = block_inputs(block);
	int varno = -1;

	while ((varno = bms_next_member(inputs, varno)) >= 0)
	{
		Query *rest = block;
		Hoisting hoisting = {.is_wanted = is_refreshed_value, .is_only_from_where = true};
		Query *part;

		if (!links_inputs(block, varno))
			continue;
		part = split_off(planner, &rest, bms_make_singleton(varno), &hoisting);
		if (hoisting.count == 0)
			continue;
		block_bind_extracted(rest, collect_blocks(planner, list_make1(part)));
		block = rest;
	}
	return block;
}

/* Whether a condition with a refreshed call joins an input, other than a probe, to another. */
static bool
links_inputs(Query *block, int varno)
{
	ListCell *cell;

	if (!list_member(block->jointree->fromlist, table_reference(varno)))
		return false;
	foreach(cell, conjuncts(block->jointree->quals))
	{
		Bitmapset *linked = bms_intersect(referenced_varnos(lfirst(cell)), block_inputs(block));

		if (bms_is_member(varno, linked) && bms_num_members(linked) > 1 &&
			contains_refreshed_call(lfirst(cell)))
			return true;
	}
	return false;
}

/* Moves the lookups and stamps that depend on no refreshed call into an earlier stage. */
static Query *
remember_first(Planner *planner, Query *block)
{
	Query *rest = block;
	Query *part = split_off(planner, &rest, with_attached_items(block, block_inputs(block), false),
							&(Hoisting){.is_wanted = is_evaluated_once});

	if (!keeps_results((Node *) part, NULL))
		return block;
	block_bind_extracted(rest, collect_blocks(planner, list_make1(part)));
	return rest;
}

/*
 * Adds to some entries the FROM items that need no others, and either have refreshed calls or
 * have none.  One that has none is left out if only a refreshed call joins it.
 */
static Bitmapset *
with_attached_items(Query *block, Bitmapset *part, bool is_refreshed)
{
	int size;

	do
	{
		ListCell *cell;

		size = bms_num_members(part);
		foreach(cell, block->jointree->fromlist)
		{
			Node *item = lfirst(cell);

			if (item_is_refreshed(block, item) == is_refreshed &&
				bms_is_subset(item_references(block, item), part) &&
				(is_refreshed || !is_joined_only_by_refresh(block, item, part)))
				part = bms_union(part, item_varnos(item));
		}
	} while (bms_num_members(part) > size);
	return part;
}

/*
 * Whether WHERE joins a FROM item to others, and none of those conditions could be applied with
 * only these entries and no refreshed call.
 */
static bool
is_joined_only_by_refresh(Query *block, Node *item, Bitmapset *part)
{
	Bitmapset *own = item_varnos(item);
	List *usable = plain_conditions_within(block, bms_union(part, own));
	bool is_joined = false;
	ListCell *cell;

	if (!bms_is_empty(item_references(block, item)))
		return false;
	foreach(cell, conjuncts(block->jointree->quals))
	{
		Bitmapset *linked = referenced_varnos(lfirst(cell));

		if (!bms_overlap(linked, own) || bms_is_subset(linked, own))
			continue;
		if (list_member_ptr(usable, lfirst(cell)))
			return false;
		is_joined = true;
	}
	return is_joined;
}

/* Whether a FROM item has a refreshed call, in an ON clause or in one of its entries. */
static bool
item_is_refreshed(Query *block, Node *item)
{
	return contains_refreshed_call((Node *) subquery_over_item(block, item, NULL, NIL));
}

/* The conditions of WHERE that involve only these entries, can be moved, and are not refreshed. */
static List *
plain_conditions_within(Query *block, Bitmapset *varnos)
{
	List *conditions = block_conditions_within(block, varnos);
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (contains_refreshed_call(lfirst(cell)))
			conditions = foreach_delete_current(conditions, cell);
	}
	return conditions;
}

/*
 * Like block_extract(), but the part also computes the wanted expressions that need nothing else.
 */
static Query *
split_off(Planner *planner, Query **block, Bitmapset *varnos, Hoisting *hoisting)
{
	List *keys = input_key_vars(planner, *block, bms_intersect(varnos, block_inputs(*block)));
	List *conditions = plain_conditions_within(*block, varnos);
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (hoisting->is_wanted == is_refreshed_value && keeps_results(lfirst(cell), NULL))
			conditions = foreach_delete_current(conditions, cell);
	}
	hoisting->part = block_extract(block, varnos, conditions, keys);
	hoisting->varno = list_length((*block)->rtable) + 1;
	if (hoisting->is_only_from_where)
		(*block)->jointree->quals = hoist((*block)->jointree->quals, hoisting);
	else
		*block = query_tree_mutator(*block, hoist, hoisting, 0);
	return hoisting->part;
}

/* A mutator that replaces each wanted expression by a new column of the part. */
static Node *
hoist(Node *node, Hoisting *hoisting)
{
	Var *column;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		hoisting->depth++;
		node = (Node *) query_tree_mutator((Query *) node, hoist, hoisting, 0);
		hoisting->depth--;
		return node;
	}
	if (IsA(node, RangeTblFunction))
	{
		RangeTblFunction *item = copyObject((RangeTblFunction *) node);

		item->funcexpr = expression_tree_mutator(item->funcexpr, hoist, hoisting);
		return (Node *) item;
	}
	if (!hoisting->is_wanted(node) || !can_hoist(node, hoisting))
		return expression_tree_mutator(node, hoist, hoisting);

	node = copyObject(node);
	IncrementVarSublevelsUp(node, -hoisting->depth, hoisting->depth);
	node = expression_replace_vars(node, refer_to_part, hoisting->part);
	query_add_output(hoisting->part, (Expr *) node);
	hoisting->part->hasSubLinks |= checkExprHasSubLink(node);
	hoisting->count++;

	column = column_like(hoisting->varno, list_length(hoisting->part->targetList), node);
	column->varlevelsup = hoisting->depth;
	return (Node *) column;
}

/* Whether an expression has one value for each row of the part. */
static bool
can_hoist(Node *node, const Hoisting *hoisting)
{
	ListCell *cell;

	if (expression_returns_set(node) || contains_placeholder(node) ||
		get_typtype(exprType(node)) == TYPTYPE_PSEUDO)
		return false;
	for (int level = 0; level < hoisting->depth; level++)
	{
		if (contain_vars_of_level(node, level) || contain_aggs_of_level(node, level) ||
			contain_windowfuncs(node) || checkExprHasSubLink(node) || plan_contains_volatile(node))
			return false;
	}
	foreach(cell, pull_vars_of_level(node, hoisting->depth))
	{
		if (lfirst_node(Var, cell)->varno != (int) hoisting->varno)
			return false;
	}
	return true;
}

/* The ExpressionTest for refreshed calls, with the conditions around them that may guard them. */
static bool
is_refreshed_value(Node *node)
{
	return call_kind(node) == CALL_REFRESHED ||
		   (is_computed(node) && contains_refreshed_call(node) && !keeps_results(node, NULL));
}

/* The ExpressionTest for lookups, stamps and volatile calls that have no refreshed call in them. */
static bool
is_evaluated_once(Node *node)
{
	return is_computed(node) && !contains_refreshed_call(node) &&
		   repeatability(node) == REPEATABLE_NEVER;
}

/* Whether a node is a call, a subquery or a conditional expression. */
static bool
is_computed(Node *node)
{
	return OidIsValid(called_function(node)) || IsA(node, SubLink) || IsA(node, SQLValueFunction) ||
		   IsA(node, CoerceViaIO) || IsA(node, CaseExpr) || IsA(node, CoalesceExpr);
}

/* A tree walker that finds a lookup, stamp or volatile call that is not to be refreshed. */
static bool
keeps_results(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return lookup_tables((Query *) node) != NIL ||
			   query_tree_walker((Query *) node, keeps_results, context, 0);
	return is_evaluated_once(node) || call_kind(node) == CALL_LOOKUP ||
		   expression_tree_walker(node, keeps_results, context);
}

/* A VarReplacer that turns a column of a part into the expression that computes it. */
static Node *
refer_to_part(Var *var, void *arg)
{
	return copyObject((Node *) list_nth(query_outputs(arg), var->varattno - 1));
}
