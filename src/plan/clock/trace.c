/*
 * trace.c
 *	  Decides for each clock call whether it is a stamp, followed or refreshed.
 *
 * The value of a call is traced upward, through expressions and the columns of subqueries, until
 * it meets a row or reaches a condition.  That place decides; README.md has the rules.  A call
 * that gets to the result undecided is a stamp, and stays as it is.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "plan/choices.h"
#include "plan/clock/flow.h"
#include "plan/prepare/prepare.h"
#include "querytree/querytree.h"

typedef struct Gathering
{
	const Scope *scope;
	Flow flow;
} Gathering;

static List *trace_query(Query *query, const Scope *around);
static bool compares_operands(const Node *operation);
static void trace_ctes(Level *level, Verdicts *verdicts);
static int count_calls(List *columns);
static List *columns_of_cte(const Level *level, const RangeTblEntry *rte);
static List *trace_entry(Level *level, Index varno, Verdicts *verdicts);
static void trace_from_item(Node *item, const Scope *scope);
static void trace_condition(Node *condition, const Scope *scope);
static Flow trace(Node *node, const Scope *scope);
static Flow trace_children(Node *node, const Scope *scope);
static bool gather(Node *node, Gathering *gathering);
static Flow trace_column(const Var *var, const Scope *scope);
static Flow trace_aggregate(Node *args, Expr *filter, const Scope *scope);
static Flow trace_case(CaseExpr *choice, const Scope *scope);
static Flow trace_sublink(SubLink *sublink, const Scope *scope);
static Flow trace_comparison(Node *left, Node *right, const Scope *scope);
static Flow trace_side(Node *side, const Scope *scope, bool *is_difference);

/* Adds the calls of a query that are not stamps to the verdicts. */
void
clock_trace(Query *query, Verdicts *verdicts)
{
	(void) trace_query(query, &(Scope){.verdicts = verdicts});
}

/* Decides what can be decided within a query, and returns the Flows of its columns. */
static List *
trace_query(Query *query, const Scope *around)
{
	bool has_sources = is_streaming((Node *) query);
	Level level = {.query = query,
				   .outer = around->level,
				   .is_constant = is_constant_table((Node *) query) ||
								  (around->level != NULL && around->level->is_constant),
				   .columns = palloc0((list_length(query->rtable) + 1) * sizeof(List *))};
	Scope rows = {.verdicts = around->verdicts, .level = &level};
	Scope outputs;
	List *columns = NIL;
	ListCell *cell;

	check_stack_depth();
	level.reads_events =
		has_sources ? query_reads_events(query) : around->over_events && !level.is_constant;
	rows.over_events = level.reads_events;
	outputs = rows;
	outputs.over_events &= !has_sources || query_keeps_rows(query);
	outputs.is_event_output = outputs.over_events;
	outputs.keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);

	trace_ctes(&level, around->verdicts);
	for (int varno = 1; varno <= list_length(query->rtable); varno++)
		(void) trace_entry(&level, varno, around->verdicts);
	trace_from_item((Node *) query->jointree, &rows);

	foreach(cell, query->targetList)
	{
		Flow *flow = palloc0(sizeof(Flow));

		if (query->setOperations == NULL)
			*flow = flow_leave_events(trace(lfirst(cell), &outputs), &outputs);
		for (int varno = 1; query->setOperations != NULL && varno <= list_length(query->rtable);
			 varno++)
		{
			if (level.columns[varno] != NIL)
				*flow = flow_merge(*flow,
								   *(Flow *) list_nth(level.columns[varno], list_length(columns)));
		}
		if (has_sources && compares_operands(query->setOperations))
		{
			scope_decide(&rows, flow->calls, CLOCK_REFRESHED);
			flow->calls = NIL;
		}
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			columns = lappend(columns, flow);
	}
	trace_condition(query->havingQual, &outputs);
	return columns;
}

/* Whether a tree of set operations, which may be NULL, has an INTERSECT or EXCEPT. */
static bool
compares_operands(const Node *operation)
{
	const SetOperationStmt *set = (const SetOperationStmt *) operation;

	return operation != NULL && IsA(operation, SetOperationStmt) &&
		   (set->op != SETOP_UNION || compares_operands(set->larg) || compares_operands(set->rarg));
}

/*
 * Traces the CTEs of a level, which belong to a recursion.  A call can pass from one column to
 * another in each round, so that is repeated until none reaches a further column.
 */
static void
trace_ctes(Level *level, Verdicts *verdicts)
{
	Scope scope = {.verdicts = verdicts, .level = level};
	bool has_spread;
	ListCell *cell;

	level->cte_columns = palloc0(list_length(level->query->cteList) * sizeof(List *));
	do
	{
		has_spread = false;
		foreach(cell, level->query->cteList)
		{
			List **known = &level->cte_columns[foreach_current_index(cell)];
			List *columns =
				trace_query(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery), &scope);
			ListCell *found;
			ListCell *earlier;

			forboth(found, columns, earlier, *known)
				*(Flow *) lfirst(found) =
					flow_merge(*(Flow *) lfirst(found), *(Flow *) lfirst(earlier));
			foreach(found, level->is_constant ? columns : NIL)
				scope_decide_row_source(&scope, ((Flow *) lfirst(found))->calls);
			has_spread |= count_calls(columns) > count_calls(*known);
			*known = columns;
		}
	} while (has_spread);
}

/* How many undecided calls some Flows have, counting a call again for each Flow. */
static int
count_calls(List *columns)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Flow *flow = lfirst(cell);

		count += list_length(flow->calls) + list_length(flow->compared);
	}
	return count;
}

/* The Flows that are known so far of the CTE which an entry of a level refers to. */
static List *
columns_of_cte(const Level *level, const RangeTblEntry *rte)
{
	ListCell *cell;

	for (Index i = 0; i < rte->ctelevelsup; i++)
		level = level->outer;
	foreach(cell, level->query->cteList)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) == 0)
			return level->cte_columns[foreach_current_index(cell)];
	}
	elog(ERROR, "could not find CTE \"%s\"", rte->ctename);
}

/* The Flows of the columns of a FROM item, or NIL if no clock reaches them. */
static List *
trace_entry(Level *level, Index varno, Verdicts *verdicts)
{
	RangeTblEntry *rte = rt_fetch(varno, level->query->rtable);
	Node *contents = entry_contents(rte);
	Scope scope = {.verdicts = verdicts, .level = level, .over_events = level->reads_events};
	List *columns = NIL;

	if (rte->rtekind == RTE_CTE)
		return columns_of_cte(level, rte);
	if (level->columns[varno] != NIL || contents == NULL)
		return level->columns[varno];
	if (!is_streaming(contents) && reads_lookup(contents))
	{
		verdicts->uses->stamps_condition |= has_clock_in_condition(contents);
		return NIL;
	}
	if (rte->rtekind == RTE_SUBQUERY)
		return level->columns[varno] = trace_query(rte->subquery, &scope);

	for (int i = 0; i < list_length(rte->eref->colnames); i++)
	{
		Flow *flow = palloc0(sizeof(Flow));
		ListCell *row;

		if (rte->rtekind != RTE_VALUES)
			*flow = i == 0 ? trace(contents, &scope) : *(Flow *) linitial(columns);
		foreach(row, rte->values_lists)
			*flow = flow_merge(*flow, trace(list_nth(lfirst(row), i), &scope));
		columns = lappend(columns, flow);
	}
	return level->columns[varno] = columns;
}

/* Traces the WHERE and ON clauses in a FROM item. */
static void
trace_from_item(Node *item, const Scope *scope)
{
	JoinExpr *join = (JoinExpr *) item;
	ListCell *cell;

	if (IsA(item, FromExpr))
	{
		foreach(cell, ((FromExpr *) item)->fromlist)
			trace_from_item(lfirst(cell), scope);
		trace_condition(((FromExpr *) item)->quals, scope);
	}
	else if (IsA(item, JoinExpr))
	{
		trace_from_item(join->larg, scope);
		trace_from_item(join->rarg, scope);
		if (attaches_lookup(scope->level->query, join))
			scope->verdicts->uses->stamps_condition |= clock_calls_in(join->quals) != NIL;
		else
			trace_condition(join->quals, scope);
	}
}

/*
 * Traces a condition, which decides all calls that reach it.  The columns of a constant table count
 * as no row, so there the calls of "day < current_date" are still undecided.
 */
static void
trace_condition(Node *condition, const Scope *scope)
{
	Scope own = *scope;
	Flow flow;

	own.is_event_output = false;
	flow = trace(condition, &own);
	scope_decide(scope, flow.compared, CLOCK_FOLLOWED);
	if (scope->over_events)
		scope->verdicts->uses->stamps_condition |= flow.calls != NIL || flow.is_mixed;
	else
		scope_decide(scope, flow.calls,
					 scope->level->is_constant ? CLOCK_FOLLOWED : CLOCK_REFRESHED);
}

/* The Flow of an expression.  Decides the calls that meet a row within it. */
static Flow
trace(Node *node, const Scope *scope)
{
	Scope inner = *scope;
	Node *left;
	Node *right;
	Flow flow;

	if (node == NULL)
		return (Flow){0};
	check_stack_depth();
	if (list_member(scope->keys, node))
	{
		inner = scope_of_rows(scope);
		return flow_leave_events(trace(node, &inner), &inner);
	}
	if (comparison_sides(node, &left, &right))
		return trace_comparison(left, right, scope);

	switch (nodeTag(node))
	{
		case T_Var:
			return trace_column((Var *) node, scope);
		case T_Aggref:
			inner = scope_of_rows(scope);
			return trace_aggregate((Node *) list_concat_copy(((Aggref *) node)->aggdirectargs,
															 ((Aggref *) node)->args),
								   ((Aggref *) node)->aggfilter, &inner);
		case T_WindowFunc:
			inner.is_event_output = false;
			flow = trace_aggregate((Node *) ((WindowFunc *) node)->args,
								   ((WindowFunc *) node)->aggfilter, &inner);
			return is_window_time(((WindowFunc *) node)->winfnoid) ? (Flow){.has_row = true} : flow;
		case T_SubLink:
			return trace_sublink((SubLink *) node, scope);
		case T_Param:
			if (((Param *) node)->paramkind != PARAM_SUBLINK || scope->subquery_columns == NIL)
				elog(ERROR, "unexpected parameter outside the test of a subquery");
			return *(Flow *) list_nth(scope->subquery_columns, ((Param *) node)->paramid - 1);
		case T_CaseTestExpr:
			return scope->case_value;
		case T_CaseExpr:
			return trace_case((CaseExpr *) node, scope);
		case T_FuncExpr:
			if (is_window_time(((FuncExpr *) node)->funcid))
			{
				(void) trace_children(node, scope);
				return (Flow){.has_row = true};
			}
			break;
		default:
			break;
	}

	flow = trace_children(node, scope);
	if (is_clock_call(node))
		flow.calls = lappend(list_copy(flow.calls), node);
	else if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset && !flow.has_row)
		scope_decide_row_source(scope, flow.calls);
	if (IsA(node, FuncExpr))
		flow.has_row |= plan_volatility(((FuncExpr *) node)->funcid) == PROVOLATILE_VOLATILE;
	return IsA(node, TargetEntry) ? flow : flow_mix(flow, scope);
}

/* What all direct subexpressions of a node have between them. */
static Flow
trace_children(Node *node, const Scope *scope)
{
	Gathering gathering = {.scope = scope};

	expression_tree_walker(node, gather, &gathering);
	return gathering.flow;
}

/* A tree walker that adds the Flow of one subexpression to a Gathering. */
static bool
gather(Node *node, Gathering *gathering)
{
	gathering->flow = flow_merge(gathering->flow, trace(node, gathering->scope));
	return false;
}

/* The Flow of a column, or of a whole row. */
static Flow
trace_column(const Var *var, const Scope *scope)
{
	Level *level = scope->level;
	Flow flow = {0};
	ListCell *cell;

	for (Index i = 0; i < var->varlevelsup; i++)
		level = level->outer;
	foreach(cell, trace_entry(level, var->varno, scope->verdicts))
	{
		if (var->varattno == InvalidAttrNumber || var->varattno == foreach_current_index(cell) + 1)
			flow = flow_merge(flow, *(Flow *) lfirst(cell));
	}
	flow.has_row |= flow.calls == NIL && !level->is_constant;
	return flow;
}

/* The Flow of an aggregate or window function, given the scope of its arguments. */
static Flow
trace_aggregate(Node *args, Expr *filter, const Scope *scope)
{
	Flow flow = flow_leave_events(trace(args, scope), scope);

	trace_condition((Node *) filter, scope);
	flow.has_row |= flow.calls == NIL && !scope->level->is_constant;
	return flow;
}

/* The Flow of a CASE.  The value of a simple one goes only into its comparisons. */
static Flow
trace_case(CaseExpr *choice, const Scope *scope)
{
	Scope tests = *scope;
	Flow flow = trace((Node *) choice->defresult, scope);
	ListCell *cell;

	tests.case_value = trace((Node *) choice->arg, scope);
	foreach(cell, choice->args)
	{
		flow = flow_merge(flow, trace((Node *) lfirst_node(CaseWhen, cell)->expr, &tests));
		flow = flow_merge(flow, trace((Node *) lfirst_node(CaseWhen, cell)->result, scope));
	}
	return flow_mix(flow, scope);
}

/* The Flow of a subquery in an expression, with its test. */
static Flow
trace_sublink(SubLink *sublink, const Scope *scope)
{
	Query *query = (Query *) sublink->subselect;
	List *calls = clock_calls_in((Node *) query);
	Scope test = *scope;
	Flow flow = {.has_row = true};
	ListCell *cell;

	/* A value that is the same for all rows can be the clock's side of a comparison. */
	if (is_constant_table((Node *) query) ||
		(!depends_on_row((Node *) query) && sublink->subLinkType == EXPR_SUBLINK &&
		 list_length(calls) == list_length(clock_calls_in((Node *) query->targetList))))
		flow = (Flow){.calls = calls};
	else if (is_streaming((Node *) query) ||
			 !(scope->is_event_output || reads_lookup((Node *) query)))
	{
		test.subquery_columns = trace_query(query, scope);
		foreach(cell, test.subquery_columns)
		{
			((Flow *) lfirst(cell))->has_row |= ((Flow *) lfirst(cell))->calls == NIL;
			flow = flow_merge(flow, *(Flow *) lfirst(cell));
		}
		if (sublink->subLinkType == EXISTS_SUBLINK)
			return (Flow){.has_row = true};
		if (sublink->testexpr != NULL)
			return trace(sublink->testexpr, &test);
		return flow_mix(flow, scope);
	}
	else if (!scope->is_event_output)
		scope->verdicts->uses->stamps_condition |= has_clock_in_condition((Node *) query);

	if (sublink->testexpr == NULL)
		return flow;
	test.subquery_columns = NIL;
	for (int i = 0; i < list_length(query->targetList); i++)
		test.subquery_columns = lappend(test.subquery_columns, &flow);
	return trace(sublink->testexpr, &test);
}

/*
 * The Flow of a comparison.  Its calls are followed if all are on one side, and a row on the
 * other.
 */
static Flow
trace_comparison(Node *left, Node *right, const Scope *scope)
{
	bool is_difference = false;
	Flow clock = trace_side(left, scope, &is_difference);
	Flow other = trace_side(right, scope, &is_difference);
	Flow both = flow_merge(clock, other);

	if (clock.calls == NIL)
	{
		Flow swapped = clock;

		clock = other;
		other = swapped;
	}
	both.has_row |= is_difference;
	if (clock.has_row || other.calls != NIL || both.is_mixed || !both.has_row)
		return flow_mix(both, scope);

	if (scope->is_event_output)
		both.compared = list_concat_copy(both.compared, both.calls);
	else
		scope_decide(scope, both.calls, CLOCK_FOLLOWED);
	both.calls = NIL;
	return both;
}

/* The Flow of one side of a comparison.  Of a difference such as "now() - ts", only the clock's. */
static Flow
trace_side(Node *side, const Scope *scope, bool *is_difference)
{
	List *operands = difference_operands(side);
	Flow first;
	Flow second;
	Flow both;

	/* A group key is not taken apart, since all its copies must read the same clock. */
	if (operands == NIL || list_member(scope->keys, side) ||
		(IsA(side, FuncExpr) && list_member(scope->keys, llast(((FuncExpr *) side)->args))))
		return trace(side, scope);

	first = trace(linitial(operands), scope);
	second = trace(lsecond(operands), scope);
	both = flow_merge(first, second);
	if (first.has_row == second.has_row || both.calls == NIL ||
		(first.has_row ? first : second).calls != NIL)
		return flow_mix(both, scope);
	*is_difference = true;
	both.has_row = false;
	return both;
}
