/*
 * input.c
 *	  Makes a classified query read its clocks as streaming inputs of one row.
 *
 * Each largest part that depends only on a clock becomes a "clock subquery", which selects it from
 * that input.  The rest of the planner takes those for streaming subqueries like any other.  As a
 * part is as large as possible, its value changes as seldom as possible: "current_date - 7" once a
 * day.  A clock subquery is evaluated whether or not a row needs it, so a step that fails at some
 * times stays outside if a CASE or the like may guard it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/clock/internal.h"
#include "plan/prepare/prepare.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

typedef struct Reading
{
	Planner *planner;
	List *keys;			/* the GROUP BY expressions of the query level that is being rewritten */
	bool added_sublink; /* to that level */
	bool is_guarded;	/* the present node may be evaluated only under some condition */
	bool is_in_branch;	/* that is one of CASE, COALESCE or FILTER, and not just AND or OR */
} Reading;

/* Built-in functions, other than divisions, that reject values which a clock commonly gives. */
static const char *const partial_functions[] = {
	"daterange",		"ln",	 "log",	 "log10",	"make_date", "make_time", "make_timestamp",
	"make_timestamptz", "power", "sqrt", "to_date", "tsrange",	 "tstzrange",
};

static Node *read_clocks(Node *node, Reading *reading);
static Node *read_clocks_in_children(Node *node, Reading *reading);
static bool fails_at_some_times(Node *node, void *context);
static bool is_partial_call(const char *name, List *args);
static bool passes_clock_to_user(Node *node, void *context);
static Query *read_clocks_in_query(Query *query, Planner *planner);
static bool reads_one_clock(Node *node, ClockKind *kind);
static bool collect_kinds(Node *node, Bitmapset **kinds);
static bool is_storable_value(Node *node);
static Query *select_from_function(const RangeTblEntry *rte);
static Query *clock_rows(Planner *planner, ClockKind kind, Query *subquery);
static Query *select_from_clock(Planner *planner, ClockKind kind);
static Node *refer_to_clock(Node *node, int *depth);
static Node *insert_moments(Node *node, TimestampTz *moments);
static Expr *stable_moment(TimestampTz moment);

/* A prepared query with clock subqueries for the calls that are not stamps.  Notes its uses. */
Query *
clock_make_input(Planner *planner, Query *prepared)
{
	ClockUses uses;
	Query *query = clock_classify(prepared, &uses);

	planner->plan->refreshed_uses = uses.refreshed;
	planner->plan->stamps_condition = uses.stamps_condition;
	return uses.is_input ? read_clocks_in_query(query, planner) : query;
}

/* A prepared query that PostgreSQL can run, with these times for the calls that are not stamps. */
Query *
clock_make_constant(Query *prepared, const TimestampTz moments[CLOCK_KINDS])
{
	ClockUses uses;

	return (Query *) insert_moments((Node *) clock_classify(prepared, &uses),
									unconstify(TimestampTz *, moments));
}

/* Forgets the clocks that no stage reads, as that of an ORDER BY which has no effect. */
void
clock_finish_plan(StreamPlan *plan)
{
	for (ClockKind kind = 0; kind < CLOCK_KINDS; kind++)
	{
		bool is_read = false;
		ListCell *cell;

		foreach(cell, plan->stages)
			is_read |= stage_reads_clock(plan, lfirst(cell), kind);
		if (!is_read)
			plan->clocks[kind] = NULL;
	}
	if (plan->clocks[CLOCK_REFRESHED] == NULL)
		plan->refreshed_uses = NIL;
}

/* Whether a plan has either clock as an input. */
bool
plan_reads_clock(const StreamPlan *plan)
{
	return plan->clocks[CLOCK_FOLLOWED] != NULL || plan->clocks[CLOCK_REFRESHED] != NULL;
}

/* Whether a query selects from a clock.  As a subquery in an expression, it has exactly one row. */
bool
is_clock_subquery(const Query *query)
{
	return query->rtable != NIL && rte_is_clock(linitial(query->rtable));
}

/* A mutator that puts clock subqueries into an expression. */
static Node *
read_clocks(Node *node, Reading *reading)
{
	ClockKind kind;
	Query *subquery;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return reads_one_clock(node, &kind)
				   ? (Node *) clock_rows(reading->planner, kind, (Query *) node)
				   : (Node *) read_clocks_in_query((Query *) node, reading->planner);
	if (!is_storable_value(node) || !reads_one_clock(node, &kind) ||
		(reading->is_guarded && fails_at_some_times(node, NULL)) ||
		(reading->is_in_branch && passes_clock_to_user(node, NULL)))
		return read_clocks_in_children(node, reading);

	subquery = select_from_clock(reading->planner, kind);
	query_set_outputs(subquery, list_make1(refer_to_clock(node, &(int){0})));
	reading->added_sublink = true;
	return (Node *) sublink_create(EXPR_SUBLINK, subquery);
}

/* Applies read_clocks() to the subexpressions of a node, which may guard their evaluation. */
static Node *
read_clocks_in_children(Node *node, Reading *reading)
{
	bool was_guarded = reading->is_guarded;
	bool was_in_branch = reading->is_in_branch;

	/* All copies of a group key must stay equal, wherever they stand. */
	if (list_member(reading->keys, node))
		reading->is_guarded = reading->is_in_branch = false;
	reading->is_in_branch |= IsA(node, CaseExpr) || IsA(node, CoalesceExpr) ||
							 (IsA(node, Aggref) && ((Aggref *) node)->aggfilter != NULL) ||
							 (IsA(node, WindowFunc) && ((WindowFunc *) node)->aggfilter != NULL);
	reading->is_guarded |= reading->is_in_branch || IsA(node, BoolExpr);
	node = expression_tree_mutator(node, read_clocks, reading);
	reading->is_guarded = was_guarded;
	reading->is_in_branch = was_in_branch;
	return node;
}

/*
 * A tree walker that finds a step which is known to fail at some times, as a division by the day of
 * the month less one does.  can_fail() would find one even in current_date, and what stays outside
 * a clock subquery is evaluated more often.
 */
static bool
fails_at_some_times(Node *node, void *context)
{
	FuncExpr *call = (FuncExpr *) node;
	OpExpr *operation = (OpExpr *) node;
	Bitmapset *kinds = NULL;

	collect_kinds(node, &kinds);
	if (kinds == NULL)
		return false;
	if (IsA(node, CoerceToDomain) ||
		(IsA(node, CoerceViaIO) && TypeCategory(exprType(node)) != TYPCATEGORY_STRING) ||
		(IsA(node, FuncExpr) && call->funcid < FirstNormalObjectId &&
		 is_partial_call(get_func_name(call->funcid), call->args)) ||
		(IsA(node, OpExpr) && operation->opno < FirstNormalObjectId &&
		 is_partial_call(get_opname(operation->opno), operation->args)))
		return true;
	return expression_tree_walker(node, fails_at_some_times, context);
}

/* Whether a built-in function or operator divides by the clock, or is in partial_functions. */
static bool
is_partial_call(const char *name, List *args)
{
	Bitmapset *kinds = NULL;

	for (size_t i = 0; i < lengthof(partial_functions); i++)
	{
		if (strcmp(name, partial_functions[i]) == 0)
			return true;
	}
	if (strcmp(name, "/") == 0 || strcmp(name, "%") == 0 || strcmp(name, "div") == 0 ||
		strcmp(name, "mod") == 0)
		collect_kinds(llast(args), &kinds);
	return kinds != NULL;
}

/*
 * A tree walker that finds a user's IMMUTABLE function of the clock, which may fail at any time.  A
 * STABLE one stays in its clock subquery.  Outside, it would be a lookup for all rows at each tick.
 */
static bool
passes_clock_to_user(Node *node, void *context)
{
	FuncExpr *call = (FuncExpr *) node;
	Bitmapset *kinds = NULL;

	collect_kinds(node, &kinds);
	if (kinds == NULL)
		return false;
	if (IsA(node, FuncExpr) && call->funcid >= FirstNormalObjectId &&
		!is_extension_function(call->funcid) &&
		func_volatile(call->funcid) == PROVOLATILE_IMMUTABLE)
		return true;
	return expression_tree_walker(node, passes_clock_to_user, context);
}

/* A copy of a query that has clock subqueries in its expressions and its FROM clause. */
static Query *
read_clocks_in_query(Query *query, Planner *planner)
{
	List *keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	Reading reading = {.planner = planner, .keys = copyObject(keys)};
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);
		ClockKind kind;

		if (rte->rtekind != RTE_SUBQUERY && reads_one_clock(entry_contents(rte), &kind))
		{
			lfirst(cell) = subquery_entry(select_from_function(rte), rte->eref->aliasname);
			lfirst_node(RangeTblEntry, cell)->eref = rte->eref;
		}
	}
	query = query_tree_mutator(query, read_clocks, &reading, 0);
	query->hasSubLinks |= reading.added_sublink;
	return query;
}

/* Whether a part of a query depends on one of the clocks and on no row. */
static bool
reads_one_clock(Node *node, ClockKind *kind)
{
	Bitmapset *kinds = NULL;
	int only;

	collect_kinds(node, &kinds);
	if (!bms_get_singleton_member(kinds, &only))
		return false;
	*kind = (ClockKind) only;
	return !depends_on_row(node) && clock_calls_in(node) == NIL;
}

/* A tree walker that collects the ClockKinds of the clock parameters. */
static bool
collect_kinds(Node *node, Bitmapset **kinds)
{
	ClockKind kind;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_kinds, kinds, 0);
	if (is_clock_parameter(node, &kind))
		*kinds = bms_add_member(*kinds, (int) kind);
	return expression_tree_walker(node, collect_kinds, kinds);
}

/* Whether a node is an expression with one value, which a column can hold. */
static bool
is_storable_value(Node *node)
{
	switch (nodeTag(node))
	{
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_CoerceToDomain:
		case T_CoerceViaIO:
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_MinMaxExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_Param:
		case T_RelabelType:
		case T_ScalarArrayOpExpr:
		case T_SubLink:
			return get_typtype(exprType(node)) != TYPTYPE_PSEUDO && !expression_returns_set(node);
		default:
			return false;
	}
}

/* A query that has the columns of a function or VALUES list in FROM, which refers to nothing. */
static Query *
select_from_function(const RangeTblEntry *rte)
{
	Query *query = query_create();
	RangeTblEntry *copy = copyObject(unconstify(RangeTblEntry *, rte));

	copy->lateral = false;
	query->jointree->fromlist = list_make1(table_reference(query_add_entry(query, copy)));
	query->hasSubLinks = checkExprHasSubLink(entry_contents(copy));
	query_set_outputs(query, compat_entry_columns(copy, 1));
	return query;
}

/* SELECT * FROM (SELECT q.* FROM clock, LATERAL (subquery) q) */
static Query *
clock_rows(Planner *planner, ClockKind kind, Query *subquery)
{
	Query *query = select_from_clock(planner, kind);
	RangeTblEntry *rte =
		subquery_entry((Query *) refer_to_clock((Node *) subquery, &(int){0}), "rows");
	Index varno = query_add_entry(query, rte);

	rte->lateral = true;
	query->jointree->fromlist = lappend(query->jointree->fromlist, table_reference(varno));
	query_set_outputs(query, entry_columns(query, varno));

	/* Rewrites add conditions and joins to the outer one, and leave the clock subquery whole. */
	return query_select_from(query);
}

/* A query with no columns over one of the clocks, which is added to the plan if need be. */
static Query *
select_from_clock(Planner *planner, ClockKind kind)
{
	Collection **clock = &planner->plan->clocks[kind];
	Query *query;

	if (*clock == NULL)
	{
		*clock = collection_create(planner, desc_of_exprs(list_make1(clock_parameter(kind))));
		(*clock)->append_only = true;
	}
	query = block_over(*clock, 0);
	rte_set_clock(linitial(query->rtable));
	return query;
}

/* A mutator that replaces clock parameters by the first entry's column, this many levels up. */
static Node *
refer_to_clock(Node *node, int *depth)
{
	ClockKind kind;

	if (node == NULL)
		return NULL;
	if (is_clock_parameter(node, &kind))
		return (Node *) makeVar(1, 1, TIMESTAMPTZOID, -1, InvalidOid, *depth);
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, refer_to_clock, &(int){*depth + 1}, 0);
	return expression_tree_mutator(node, refer_to_clock, depth);
}

/* A mutator that replaces clock parameters by these times. */
static Node *
insert_moments(Node *node, TimestampTz *moments)
{
	ClockKind kind;

	if (node == NULL)
		return NULL;
	if (is_clock_parameter(node, &kind))
		return (Node *) stable_moment(moments[kind]);
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, insert_moments, moments, 0);
	return expression_tree_mutator(node, insert_moments, moments);
}

/*
 * A time plus an empty interval, which is STABLE as now() is.  An IMMUTABLE function of a constant
 * would be evaluated by the planner, even in a branch of a CASE that no row takes.
 */
static Expr *
stable_moment(TimestampTz moment)
{
	Const *time = makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(TimestampTz),
							TimestampTzGetDatum(moment), false, FLOAT8PASSBYVAL);
	Const *zero = makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
							IntervalPGetDatum(palloc0(sizeof(Interval))), false, false);

	return binary_call(F_TIMESTAMPTZ_PL_INTERVAL, TIMESTAMPTZOID, time, zero);
}
