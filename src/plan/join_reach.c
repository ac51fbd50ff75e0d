/*
 * join_reach.c
 *	  How many rows of a join's other inputs a changed row is compared with.
 *
 * A term starts from one input's changes.  It can look another input up if a condition equates
 * something of that, or bounds it on both sides, by the inputs found so far.  An input that cannot
 * be found that way is read whole, or up to a single bound.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/bounds.h"
#include "plan/join_reach.h"
#include "plan/planner.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

typedef enum LinkKind
{
	LINK_EQUAL,
	LINK_LOWER_BOUND,
	LINK_UPPER_BOUND
} LinkKind;

/* A comparison of one entry's value with other entries.  A condition makes up to two. */
typedef struct Link
{
	LinkKind kind;
	int varno;
	Node *value;
	Node *other;
	Bitmapset *others; /* the entries in "other" */
} Link;

static JoinReach block_reach(const SelectBlock *block);
static List *block_conditions(const Query *query);
static List *read_links(List *conditions);
static List *add_link(List *links, LinkKind kind, Node *value, Node *other);
static bool finds_all_inputs(const SelectBlock *block, List *links, const BlockInput *start);
static bool can_look_up(List *links, int varno, const Bitmapset *found);
static bool is_bounded_twice(List *links, const Link *link, const Bitmapset *found);
static bool has_loose_column(List *conditions, List *links, int domain);
static bool is_confined(List *links, Var *column);
static bool has_one_row(const BlockInput *input);

/* The widest reach of a finished stage's joins. */
JoinReach
stage_join_reach(const Stage *stage)
{
	JoinReach widest = REACH_MATCHES;
	ListCell *cell;

	foreach(cell, stage->blocks)
	{
		JoinReach reach = block_reach(lfirst(cell));

		widest = Max(widest, reach);
	}
	return widest;
}

/* The reach of a block.  An input with a single row makes no pairs, and is left out. */
static JoinReach
block_reach(const SelectBlock *block)
{
	JoinReach reach = REACH_MATCHES;
	List *conditions;
	List *links;
	ListCell *cell;

	if (list_length(block->inputs) < 2)
		return reach;
	conditions = block_conditions(block->query);
	links = read_links(list_concat(implied_conditions(block->query), conditions));
	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);

		if (has_one_row(input))
			continue;
		if (!finds_all_inputs(block, links, input))
			return REACH_ALL;
		if (rte_is_domain(rt_fetch(input->varno, block->query->rtable)) &&
			has_loose_column(conditions, links, (int) input->varno))
			reach = REACH_KEY;
	}
	return reach;
}

/* The conditions of a block's WHERE clause, and those that attach its probes. */
static List *
block_conditions(const Query *query)
{
	List *conditions = list_copy(conjuncts(query->jointree->quals));
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
	{
		if (IsA(lfirst(cell), JoinExpr))
			conditions = list_concat(conditions, conjuncts(lfirst_node(JoinExpr, cell)->quals));
	}
	return conditions;
}

/* The Links that some conditions make. */
static List *
read_links(List *conditions)
{
	List *links = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		const OpExpr *call = lfirst(cell);
		Node *left;
		Node *right;
		int strategy;

		if (!IsA(call, OpExpr) || list_length(call->args) != 2)
			continue;
		left = linitial(call->args);
		right = lsecond(call->args);
		strategy = get_op_opfamily_strategy(
			call->opno, lookup_type_cache(exprType(left), TYPECACHE_BTREE_OPFAMILY)->btree_opf);

		if (strategy == BTEqualStrategyNumber || op_hashjoinable(call->opno, exprType(left)))
			links = add_link(add_link(links, LINK_EQUAL, left, right), LINK_EQUAL, right, left);
		else if (strategy == BTLessStrategyNumber || strategy == BTLessEqualStrategyNumber)
			links = add_link(add_link(links, LINK_UPPER_BOUND, left, right), LINK_LOWER_BOUND,
							 right, left);
		else if (strategy == BTGreaterStrategyNumber || strategy == BTGreaterEqualStrategyNumber)
			links = add_link(add_link(links, LINK_LOWER_BOUND, left, right), LINK_UPPER_BOUND,
							 right, left);
	}
	return links;
}

/* Appends a Link, if the value is of one entry and is compared with others. */
static List *
add_link(List *links, LinkKind kind, Node *value, Node *other)
{
	Bitmapset *others = referenced_varnos(other);
	Link *link;
	int varno;

	if (!bms_get_singleton_member(referenced_varnos(value), &varno) || bms_is_empty(others) ||
		bms_is_member(varno, others))
		return links;
	link = palloc(sizeof(Link));
	*link = (Link){.kind = kind, .varno = varno, .value = value, .other = other, .others = others};
	return lappend(links, link);
}

/* Whether a changed row of one input can look up all the others. */
static bool
finds_all_inputs(const SelectBlock *block, List *links, const BlockInput *start)
{
	Bitmapset *inputs = block_inputs(block->query);
	Bitmapset *all = item_varnos((Node *) block->query->jointree);
	Bitmapset *found = bms_make_singleton((int) start->varno);
	ListCell *cell;
	int nfound;

	foreach(cell, block->inputs)
	{
		if (has_one_row(lfirst(cell)))
			found = bms_add_member(found, (int) ((BlockInput *) lfirst(cell))->varno);
	}

	/* What is not an input, such as a function, is evaluated once its arguments are known. */
	do
	{
		int varno = -1;

		nfound = bms_num_members(found);
		while ((varno = bms_next_member(all, varno)) >= 0)
		{
			Node *arguments = (Node *) entry_vars(rt_fetch(varno, block->query->rtable));

			if (bms_is_member(varno, inputs) ? can_look_up(links, varno, found)
											 : bms_is_subset(referenced_varnos(arguments), found))
				found = bms_add_member(found, varno);
		}
	} while (bms_num_members(found) > nfound);
	return bms_is_subset(inputs, found);
}

/* Whether an entry has an equality with those that are found, or a range between them. */
static bool
can_look_up(List *links, int varno, const Bitmapset *found)
{
	ListCell *cell;

	foreach(cell, links)
	{
		const Link *link = lfirst(cell);

		if (link->varno == varno && bms_is_subset(link->others, found) &&
			(link->kind == LINK_EQUAL || is_bounded_twice(links, link, found)))
			return true;
	}
	return false;
}

/* Whether the value that a link bounds has the opposite bound too, by entries that are found. */
static bool
is_bounded_twice(List *links, const Link *link, const Bitmapset *found)
{
	ListCell *cell;

	foreach(cell, links)
	{
		const Link *opposite = lfirst(cell);

		if (opposite->kind != LINK_EQUAL && opposite->kind != link->kind &&
			equal(opposite->value, link->value) && bms_is_subset(opposite->others, found))
			return true;
	}
	return false;
}

/* Whether a subquery compares its rows with an outer value that no equality or range confines. */
static bool
has_loose_column(List *conditions, List *links, int domain)
{
	ListCell *cell;
	ListCell *var;

	foreach(cell, conditions)
	{
		if (bms_membership(referenced_varnos(lfirst(cell))) != BMS_MULTIPLE)
			continue;
		foreach(var, pull_vars_of_level(lfirst(cell), 0))
		{
			Var *column = lfirst_node(Var, var);

			if (column->varno == domain && column->varlevelsup == 0 && !is_confined(links, column))
				return true;
		}
	}
	return false;
}

/* Whether another entry's value is equated with a column, or kept in a range that it helps set. */
static bool
is_confined(List *links, Var *column)
{
	ListCell *cell;

	foreach(cell, links)
	{
		const Link *link = lfirst(cell);

		if (list_member(pull_vars_of_level(link->other, 0), column) &&
			(link->kind == LINK_EQUAL || is_bounded_twice(links, link, link->others)))
			return true;
	}
	return false;
}

/* Whether an input never has more than one row, as an aggregate without GROUP BY. */
static bool
has_one_row(const BlockInput *input)
{
	return input->collection->keyed && input->collection->key == NIL;
}
