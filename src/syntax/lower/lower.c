/*
 * lower.c
 *	  Lowers the streaming functions in a raw query to plain SQL over functions of ours.
 *
 * The result can be stored as a view, which deparses and restores.  This file
 * walks the query; docs/architecture.md lists what each function becomes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "utils/guc.h"

#include "functions/mark.h"
#include "functions/own.h"
#include "syntax/lower/dialect.h"
#include "syntax/lower/lowering.h"

int join_quiesce = 500;

static void lower_ctes(Lowering *lowering, const WithClause *with);
static Node *lower_from_item(Level *level, Node *item);
static Node *lower_join(Level *level, JoinExpr *join);
static Node *stream_side(Lowering *lowering, Node *item, int location);
static bool has_streaming_mark(Node *item);
static const char *mode_of(Node *item);

/* Defines the setting that lag_behind() reads. */
void
dialect_init(void)
{
	DefineCustomIntVariable(
		"streamext.join_quiesce",
		"Sets the least silence of a join's right side after which lag_behind() stops waiting.",
		"A stream keeps the value that it was created with.", &join_quiesce, join_quiesce, 0,
		PG_INT32_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
}

/* Analyzes a copy of a SelectStmt from dialect_parse_query(), in a new ParseState. */
Query *
dialect_analyze(ParseState *pstate, const Node *query, const EmitClause *emit)
{
	Lowering lowering = {.pstate = pstate};
	RawStmt *raw = makeNode(RawStmt);

	raw->stmt = copyObjectImpl(query);
	watch_column_references(pstate, false);
	closing_begin(&lowering, emit);
	lower_select(&lowering, castNode(SelectStmt, raw->stmt));
	closing_end(&lowering);
	return transformTopLevelStmt(pstate, raw);
}

/* The microseconds of an expression from dialect_parse_expression(), which must not be negative. */
int64
dialect_duration(ParseState *pstate, Node *raw, const char *role)
{
	return length_argument(&(Lowering){.pstate = pstate}, raw, role);
}

/* Lowers a historical query in place, and readies a new ParseState to analyze it. */
void
dialect_lower_historical(ParseState *pstate, SelectStmt *query, bool is_view)
{
	Lowering lowering = {.pstate = pstate, .is_historical = true, .is_view = is_view};

	watch_column_references(pstate, true);
	lower_select(&lowering, query);
}

/* Lowers a SELECT and its subqueries, in place. */
void
lower_select(Lowering *lowering, SelectStmt *select)
{
	Level level = {.lowering = lowering, .select = select};
	List *scopes = lowering->scopes;
	SelectStmt rest = *select;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	level_collect_references(&level);
	if (select->withClause != NULL)
		lower_ctes(lowering, select->withClause);
	foreach(cell, select->fromClause)
		lfirst(cell) = lower_from_item(&level, lfirst(cell));
	closing_mark_level(&level);
	level_group_by_windows(&level);
	lower_condition(&level, select->whereClause, NULL);
	lower_condition(&level, select->havingClause, NULL);

	rest.withClause = NULL;
	rest.fromClause = NIL;
	rest.whereClause = rest.havingClause = NULL;
	lower_expression(&level, (Node *) &rest);
	lowering->scopes = scopes;
}

/* The TargetEntries of "SELECT * FROM input", which is analyzed to find them. */
List *
input_columns(Lowering *lowering, const Input *input)
{
	const ParseState *outer = lowering->pstate;
	ParseState *pstate = make_parsestate(NULL);
	Node *item = input->item;
	SelectStmt *select;
	int level = 0;

	for (;;)
	{
		select = raw_select(list_make1(raw_target(raw_column(input->name, NULL, -1), NULL)), item);
		if (level == list_length(lowering->scopes))
			break;
		select->withClause = list_nth(lowering->scopes, level++);
		if (level == list_length(lowering->scopes))
			break;
		item = raw_subquery(select, input->name);
	}

	pstate->p_sourcetext = outer->p_sourcetext;
	pstate->p_pre_columnref_hook = outer->p_pre_columnref_hook;
	pstate->p_post_columnref_hook = outer->p_post_columnref_hook;
	pstate->p_paramref_hook = outer->p_paramref_hook;
	pstate->p_coerce_param_hook = outer->p_coerce_param_hook;
	pstate->p_ref_hook_state = outer->p_ref_hook_state;
	return transformStmt(pstate, (Node *) copyObject(select))->targetList;
}

/*
 * A table or subquery with a mark.  Of historical queries, only a view keeps any: those of
 * table().
 */
Node *
lowering_mark_item(Lowering *lowering, Node *item, const char *mode, int location)
{
	if (lowering->is_historical && !(lowering->is_view && strcmp(mode, MODE_NONE) == 0))
		return item;
	return raw_marked_item(item, mode, lowering_new_alias(lowering, "mark"), location);
}

/* A lowered FROM item without its mark, if it has one. */
Node *
unmarked_item(Node *item)
{
	return mode_of(item) != NULL ? ((JoinExpr *) item)->larg : item;
}

/* Where a lowered FROM item has its alias; NULL for a kind that cannot stream. */
Alias **
item_alias(Node *item)
{
	item = unmarked_item(item);
	if (IsA(item, RangeVar))
		return &((RangeVar *) item)->alias;
	if (IsA(item, RangeSubselect))
		return &((RangeSubselect *) item)->alias;
	return IsA(item, JoinExpr) ? &((JoinExpr *) item)->alias : NULL;
}

/* The name that a lowered FROM item goes by; NULL if it has none, as a plain join. */
const char *
item_name(Node *item)
{
	Alias **alias = item_alias(item);

	if (alias != NULL && *alias != NULL)
		return (*alias)->aliasname;
	item = unmarked_item(item);
	return IsA(item, RangeVar) ? ((RangeVar *) item)->relname : NULL;
}

/* An alias that nothing else in the statement has. */
char *
lowering_new_alias(Lowering *lowering, const char *word)
{
	return psprintf("*%s %d*", word, ++lowering->aliases);
}

/* Lowers the CTEs of a SELECT, each of which sees those before it, and leaves them visible. */
static void
lower_ctes(Lowering *lowering, const WithClause *with)
{
	WithClause *visible = makeNode(WithClause);
	ListCell *cell;

	visible->recursive = with->recursive;
	visible->location = with->location;
	foreach(cell, with->ctes)
	{
		CommonTableExpr *cte = lfirst(cell);

		if (IsA(cte->ctequery, SelectStmt))
			lower_select(lowering, (SelectStmt *) cte->ctequery);
		else if (lowering->is_historical)
			lowering_refuse_call(
				lowering, cte->location,
				"a historical query cannot have a data-modifying statement in WITH",
				"Put the historical query in a view, and read that.");
		if (visible->ctes == NIL)
			lowering->scopes = lcons(visible, list_copy(lowering->scopes));
		visible->ctes = lappend(visible->ctes, cte);
	}
}

/* Returns a FROM item, lowered. */
static Node *
lower_from_item(Level *level, Node *item)
{
	const char *mode = mode_of(item);

	check_stack_depth();
	if (table_function_item(item) != NULL)
		return lower_table_function(level, (RangeFunction *) item, NULL);
	if (mode != NULL && table_function_item(((JoinExpr *) item)->larg) != NULL)
		return lower_table_function(level, (RangeFunction *) ((JoinExpr *) item)->larg, mode);
	if (IsA(item, JoinExpr))
		return lower_join(level, (JoinExpr *) item);
	lower_expression(level, item);
	return item;
}

/* Lowers a join.  The sides of an ASOF or LATEST JOIN stream without being marked. */
static Node *
lower_join(Level *level, JoinExpr *join)
{
	Lowering *lowering = level->lowering;
	FuncCall *mark = asof_mark(join);
	int first_left = list_length(level->windows);
	int first_right;

	join->larg = lower_from_item(level, join->larg);
	first_right = list_length(level->windows);
	join->rarg = lower_from_item(level, join->rarg);
	for (int i = first_left; i < list_length(level->windows); i++)
		note_joined_window(list_nth(level->windows, i), join, i < first_right);
	if (mark != NULL && lowering->is_historical)
		lowering_refuse_call(lowering, mark->location,
							 "ASOF JOIN and LATEST JOIN cannot be used in a historical query",
							 "Join to a LATERAL subquery with ORDER BY and LIMIT 1.");
	if (mark != NULL && !has_streaming_mark(join->larg))
		join->larg = stream_side(lowering, join->larg, mark->location);
	if (mark != NULL && !has_streaming_mark(join->rarg))
		join->rarg = stream_side(lowering, join->rarg, mark->location);
	lower_condition(level, join->quals, join);
	return (Node *) join;
}

/* Marks the tables and subqueries of a FROM item that have no mark. */
static Node *
stream_side(Lowering *lowering, Node *item, int location)
{
	JoinExpr *join = (JoinExpr *) item;

	if (IsA(item, RangeVar) || IsA(item, RangeSubselect))
		return lowering_mark_item(lowering, item, MODE_IMPLIED, location);
	if (IsA(item, JoinExpr) && mode_of(item) == NULL)
	{
		join->larg = stream_side(lowering, join->larg, location);
		join->rarg = stream_side(lowering, join->rarg, location);
	}
	return item;
}

/* Whether a lowered FROM item, leaving its subqueries aside, has a mark other than table(). */
static bool
has_streaming_mark(Node *item)
{
	const char *mode = mode_of(item);

	if (mode != NULL)
		return strcmp(mode, MODE_NONE) != 0;
	return IsA(item, JoinExpr) && (has_streaming_mark(((JoinExpr *) item)->larg) ||
								   has_streaming_mark(((JoinExpr *) item)->rarg));
}

/* The mode, if a FROM item is what raw_marked_item() makes; otherwise NULL. */
static const char *
mode_of(Node *item)
{
	RangeFunction *function = IsA(item, JoinExpr) ? (void *) ((JoinExpr *) item)->rarg : NULL;
	FuncCall *call;
	A_Const *mode;

	if (function == NULL || !IsA(function, RangeFunction) || ((JoinExpr *) item)->alias != NULL)
		return NULL;
	call = raw_own_call_of(linitial(linitial(function->functions)), OWN_STREAMING);
	if (call == NULL || list_length(call->args) != 1)
		return NULL;
	mode = linitial(call->args);
	return IsA(mode, A_Const) && !mode->isnull && IsA(&mode->val, String) ? strVal(&mode->val)
																		  : NULL;
}
