/*
 * postpone.c
 *	  Moves the select-list expressions that can fail to where their values are needed.
 *
 * PostgreSQL pulls a simple subquery or view up into its outer query, whose joins, WHERE clause and
 * CASE then guard the subquery's expressions.  It also need not evaluate a select list for the rows
 * beyond a LIMIT.  A stream may store such rows, so it stores what the expressions are computed
 *from.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/planner.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/postpone.h"
#include "plan/prepare/prepare.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

/* An expression of a subquery, on its way out.  It leaves behind the parts that it is made of. */
typedef struct Lifting
{
	Query *subquery;
	Index varno;   /* of the subquery in the outer query */
	int levels_up; /* from the subquery's level to that of the new references */
	int depth;
} Lifting;

static bool postpone_walker(Node *node, void *context);
static void drop_unused_failures(Query *query, Index varno);
static void lift_outputs(Query *query, Index varno);
static Bitmapset *pinned_columns(Query *query, Index varno);
static Bitmapset *columns_among(List *vars, Index varno);
static bool can_be_postponed(const TargetEntry *entry);
static Expr *lift_entry(TargetEntry *entry, Lifting *lifting);
static Node *refer_to_parts(Node *node, Lifting *lifting);
static int output_column(Query *query, Node *expr);
static List *result_entries(Query *query);
static bool breaks_ties(Node *node, void *context);

/* Moves what can fail out of the streaming subqueries in FROM, at all levels, in place. */
void
postpone_outputs(Query *query)
{
	if (!plan_follows_choice(CHOICE_EAGER_EVALUATION))
		postpone_walker((Node *) query, NULL);
}

/* A query with the same result, which evaluates what can fail only for rows within its limit. */
Query *
postpone_past_limit(Query *query)
{
	Lifting lifting = {.varno = 1};
	List *postponed = NIL;
	List *outputs;
	Query *outer;
	ListCell *cell;

	if ((query->limitCount == NULL && query->limitOffset == NULL) || query->hasTargetSRFs ||
		query->setOperations != NULL)
		return query;
	foreach(cell, result_entries(query))
	{
		if (can_be_postponed(lfirst(cell)))
			postponed = lappend_int(postponed, foreach_current_index(cell));
	}
	if (postponed == NIL)
		return query;

	lifting.subquery = copyObject(query);
	outer = query_select_from(copyObject(query));
	outputs = query_outputs(outer);
	foreach(cell, postponed)
		lfirst(list_nth_cell(outputs, lfirst_int(cell))) =
			lift_entry(list_nth(result_entries(lifting.subquery), lfirst_int(cell)), &lifting);
	outer = query_select_from(lifting.subquery);
	query_set_outputs(outer, outputs);
	return outer;
}

/* Whether a subquery must choose among tied rows as the other copies of its CTE do. */
bool
must_keep_ties(const RangeTblEntry *rte)
{
	return rte_is_cte_copy(rte) && breaks_ties((Node *) rte->subquery, NULL);
}

/* A tree walker that treats each streaming query after those within it. */
static bool
postpone_walker(Node *node, void *context)
{
	Query *query = (Query *) node;
	Bitmapset *varnos;
	int varno = -1;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, postpone_walker, context);
	if (!is_streaming(node))
		return false;
	check_stack_depth();
	query_tree_walker(query, postpone_walker, context, 0);

	varnos = item_varnos((Node *) query->jointree);
	while ((varno = bms_next_member(varnos, varno)) >= 0)
	{
		const RangeTblEntry *rte = rt_fetch(varno, query->rtable);

		if (rte->rtekind != RTE_SUBQUERY || !can_fail((Node *) rte->subquery) ||
			!is_streaming((Node *) rte->subquery) || query_shared_id(rte->subquery) != 0)
			continue;
		if (!must_keep_ties(rte))
			drop_unused_failures(query, varno);

		/* Grouping sets tell their keys apart by expression. */
		if (is_plain(rte->subquery) && query->groupingSets == NIL)
			lift_outputs(query, varno);
	}
	return false;
}

/* Makes NULL of those columns of a subquery that can fail, and that nothing refers to. */
static void
drop_unused_failures(Query *query, Index varno)
{
	Query *subquery = rt_fetch(varno, query->rtable)->subquery;
	Bitmapset *used = columns_among(pull_vars_of_level((Node *) query, 0), varno);
	ListCell *cell;

	if (bms_is_member(InvalidAttrNumber, used))
		return;
	foreach(cell, result_entries(subquery))
	{
		TargetEntry *entry = lfirst(cell);

		if (entry->ressortgroupref == 0 && !bms_is_member(foreach_current_index(cell) + 1, used) &&
			can_fail((Node *) entry->expr) && !plan_contains_volatile((Node *) entry->expr) &&
			!expression_returns_set((Node *) entry->expr))
			entry->expr = null_like((Node *) entry->expr);
	}
}

/* Puts the expressions of a plain subquery that can fail in place of the references to them. */
static void
lift_outputs(Query *query, Index varno)
{
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	Lifting lifting = {.subquery = rte->subquery, .varno = varno, .levels_up = 1};
	Bitmapset *pinned = pinned_columns(query, varno);
	bool is_nullable = !bms_is_member((int) varno, inner_joined_varnos((Node *) query->jointree));
	List *replacements = NIL;
	bool lifts = false;

	if (bms_is_member(InvalidAttrNumber,
					  columns_among(pull_vars_of_level((Node *) query, 0), varno)))
		return;
	for (int i = 0; i < list_length(query_outputs(rte->subquery)); i++)
	{
		TargetEntry *entry = list_nth(result_entries(rte->subquery), i);
		Expr *expr = (Expr *) column_like(varno, i + 1, (Node *) entry->expr);

		if (!bms_is_member(i + 1, pinned) && can_be_postponed(entry))
		{
			Expr *column = expr;

			expr = lift_entry(entry, &lifting);
			IncrementVarSublevelsUp((Node *) expr, -1, 1);

			/* The expression's own column is left to say whether an outer join found a row. */
			entry->expr = (Expr *) makeBoolConst(true, false);
			if (is_nullable)
				expr =
					filtered_expr(expr, (Expr *) column_like(varno, i + 1, (Node *) entry->expr));
			expr = (Expr *) applyRelabelType(
				(Node *) expr, exprType((Node *) column), exprTypmod((Node *) column),
				exprCollation((Node *) column), COERCE_IMPLICIT_CAST, -1, false);
			lifts = true;
		}
		replacements = lappend(replacements, expr);
	}
	if (!lifts)
		return;
	rte->eref = subquery_entry(rte->subquery, rte->eref->aliasname)->eref;
	query->hasRowSecurity |= rte->subquery->hasRowSecurity;
	*query = *query_substitute(query, varno, replacements);
}

/* The columns of a subquery that other rows are matched by, which an index may have to serve. */
static Bitmapset *
pinned_columns(Query *query, Index varno)
{
	List *vars = pull_vars_of_level((Node *) query->jointree->fromlist, 0);
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) query, 0))
	{
		if (lfirst_node(Var, cell)->varlevelsup > 0)
			vars = lappend(vars, lfirst(cell));
	}
	foreach(cell, query->rtable)
		vars = list_concat(vars, entry_vars(lfirst(cell)));
	foreach(cell, conjuncts(query->jointree->quals))
	{
		Expr *left;
		Expr *right;
		bool is_equality;

		if (is_join_condition(lfirst(cell), &left, &right, &is_equality))
			vars = list_concat(vars, pull_vars_of_level(lfirst(cell), 0));
	}
	return columns_among(vars, varno);
}

/* The columns of one entry that are in a list of Vars. */
static Bitmapset *
columns_among(List *vars, Index varno)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, vars)
	{
		if (lfirst_node(Var, cell)->varno == (int) varno)
			columns = bms_add_member(columns, lfirst_node(Var, cell)->varattno);
	}
	return columns;
}

/* Whether an entry of a select list can fail, and would give the same if evaluated later. */
static bool
can_be_postponed(const TargetEntry *entry)
{
	ListCell *cell;

	if (entry->ressortgroupref != 0 || IsA(entry->expr, Aggref) || IsA(entry->expr, WindowFunc) ||
		!can_fail((Node *) entry->expr) || repeatability((Node *) entry->expr) == REPEATABLE_NEVER)
		return false;
	foreach(cell, pull_vars_of_level((Node *) entry->expr, 0))
	{
		if (get_typtype(lfirst_node(Var, cell)->vartype) == TYPTYPE_PSEUDO)
			return false;
	}
	return true;
}

/* Returns an entry's expression in terms of the subquery's columns, leaving a NULL in its place. */
static Expr *
lift_entry(TargetEntry *entry, Lifting *lifting)
{
	Node *expr = (Node *) entry->expr;

	entry->expr = (Expr *) makeBoolConst(false, true);
	return (Expr *) refer_to_parts(copyObject(expr), lifting);
}

/*
 * A mutator that replaces columns, keys, aggregates and window functions by a subquery's outputs.
 */
static Node *
refer_to_parts(Node *node, Lifting *lifting)
{
	Query *subquery = lifting->subquery;

	if (node == NULL)
		return NULL;
	if (belongs_to_level(node, lifting->depth) ||
		(lifting->depth == 0 &&
		 (IsA(node, WindowFunc) ||
		  list_member(get_sortgrouplist_exprs(subquery->groupClause, subquery->targetList), node))))
	{
		Var *column;

		node = copyObject(node);
		IncrementVarSublevelsUp(node, -lifting->depth, lifting->depth);
		column = column_like(lifting->varno, output_column(subquery, node), node);
		column->varlevelsup = lifting->depth + lifting->levels_up;
		return (Node *) column;
	}
	if (IsA(node, Query))
	{
		lifting->depth++;
		node = (Node *) query_tree_mutator((Query *) node, refer_to_parts, lifting, 0);
		lifting->depth--;
		return node;
	}
	return expression_tree_mutator(node, refer_to_parts, lifting);
}

/*
 * The number of a query's result column for an expression, which is added if need be.  It goes
 * before all junk, which may yet be made result columns.
 */
static int
output_column(Query *query, Node *expr)
{
	List *entries = result_entries(query);
	List *junk = list_difference_ptr(query->targetList, entries);
	List *outputs = query_outputs(query);
	int position = position_in(&outputs, expr);
	ListCell *cell;

	if (position <= list_length(entries))
		return position;
	entries = lappend(entries, makeTargetEntry((Expr *) expr, 0, psprintf("c%d", position), false));
	query->targetList = list_concat(entries, junk);
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	return position;
}

/* The entries of a query's select list that are not junk. */
static List *
result_entries(Query *query)
{
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			entries = lappend(entries, lfirst(cell));
	}
	return entries;
}

/* A tree walker that finds a query whose result may depend on the order of tied rows. */
static bool
breaks_ties(Node *node, void *context)
{
	Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, breaks_ties, context);
	return query->hasWindowFuncs || query->hasDistinctOn || query->limitCount != NULL ||
		   query->limitOffset != NULL || query_tree_walker(query, breaks_ties, context, 0);
}
