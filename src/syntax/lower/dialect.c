/*
 * dialect.c
 *	  Parses a query that may have our additions to SQL.
 *
 * additions.c hides them, PostgreSQL parses what is left, and a walk over the raw
 * tree puts them back in forms that a raw tree can hold:
 *
 *	5s						'5 seconds'::interval
 *	STREAMING item			item CROSS JOIN streamext.streaming('mode')
 *	f(STREAMING input)		f(streamext.streaming('mode', input))
 *	session(..., (a, b])	session(..., a, b, '(]')
 *	PARTITION BY k			the call's agg_order
 *	ASOF JOIN r ON c		JOIN r ON streamext.asof_join(false) AND c
 *
 * Calls of the streaming functions stay as they are until lower.c sees them, since
 * the tables that they name may not exist yet.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "functions/mark.h"
#include "functions/own.h"
#include "syntax/intercept/token.h"
#include "syntax/lower/additions.h"
#include "syntax/lower/dialect.h"
#include "syntax/lower/lowering.h"
#include "syntax/statement/reader.h"

#define MONTHS_PER_QUARTER 3

typedef struct Restoring
{
	ParseState *pstate;
	List *additions; /* those not yet put back, in the order of the text */
	int marks;
} Restoring;

static Node *parse(Reader *reader, const char *lead_in, Token first, const char *end,
				   bool takes_marks);
static bool restore_walker(Node *node, void *context);
static void restore_duration(Restoring *restoring, A_Const *constant);
static void restore_call(Restoring *restoring, FuncCall *call);
static Node *restore_from_item(Restoring *restoring, Node *item);
static void restore_join(Restoring *restoring, JoinExpr *join);
static Addition *take_addition(Restoring *restoring, AdditionKind kind, int anchor);
static Token written_at(const Restoring *restoring, int location);

/*
 * Parses a stream's query, which runs from the token to the given end.  Its
 * nesting has been checked against MAX_NESTING_DEPTH.
 */
Node *
dialect_parse_query(Reader *reader, Token first, const char *end)
{
	return parse(reader, "", first, end, true);
}

/* Parses an ordinary statement with a historical query, in which STREAMING is only a name. */
Node *
dialect_parse_historical(Reader *reader, const char *end)
{
	return parse(reader, "", reader->token, end, false);
}

/* Parses one expression, which may have durations, from the token to the given end. */
Node *
dialect_parse_expression(Reader *reader, Token first, const char *end)
{
	SelectStmt *select = castNode(SelectStmt, parse(reader, "SELECT", first, end, false));
	SelectStmt *plain = makeNode(SelectStmt);

	plain->targetList = select->targetList;
	plain->limitOption = select->limitOption;
	if (list_length(select->targetList) != 1 || !equal(select, plain) ||
		linitial_node(ResTarget, select->targetList)->name != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("a duration is expected here"),
				errhint("Write one such as 5s, or an interval constant."),
				reader_errposition(reader, first));
	return linitial_node(ResTarget, select->targetList)->val;
}

/* A FROM item as it is parsed when STREAMING stands before it. */
Node *
dialect_mark_item(Node *item)
{
	return raw_marked_item(item, MODE_BARE, "*STREAMING*", -1);
}

/* Parses a statement, and puts its additions back. */
static Node *
parse(Reader *reader, const char *lead_in, Token first, const char *end, bool takes_marks)
{
	Restoring restoring = {.pstate = reader->pstate,
						   .additions = additions_take(reader, first, end, takes_marks)};
	Node *statement = reader_delegate(reader, lead_in, first.start, end)->stmt;
	Node *query = *query_of_statement(&statement);
	Addition *left;

	/* Other statements are for the caller to refuse. */
	if (!IsA(query, SelectStmt))
		return statement;

	restore_walker(query, &restoring);
	if (restoring.additions == NIL)
		return statement;

	left = linitial(restoring.additions);
	if (left->kind != ADDITION_MARK)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("this streaming syntax can only be used in the FROM clause of a SELECT"),
				errhint("Move it into a subquery."),
				parser_errposition(reader->pstate, left->location));
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("STREAMING can only mark a table, stream or view that a SELECT reads"),
			errhint("To give an alias to a table named \"streaming\", use AS."),
			parser_errposition(reader->pstate, left->location));
}

/* Puts back the additions under a node. */
static bool
restore_walker(Node *node, void *context)
{
	Restoring *restoring = context;
	ListCell *cell;

	if (node == NULL)
		return false;
	CHECK_FOR_INTERRUPTS();

	/* Children first: the nodes that are made here must not be taken for the user's. */
	raw_expression_tree_walker(node, restore_walker, context);

	if (IsA(node, A_Const))
		restore_duration(restoring, (A_Const *) node);
	else if (IsA(node, FuncCall))
		restore_call(restoring, (FuncCall *) node);
	else if (IsA(node, JoinExpr))
		restore_join(restoring, (JoinExpr *) node);
	else if (IsA(node, SelectStmt))
	{
		foreach(cell, ((SelectStmt *) node)->fromClause)
			lfirst(cell) = restore_from_item(restoring, lfirst(cell));
	}
	return false;
}

/* Turns a constant into an interval, in place, if the user wrote a duration there. */
static void
restore_duration(Restoring *restoring, A_Const *constant)
{
	Token token = written_at(restoring, constant->location);
	const char *unit;
	char *count;

	if (constant->isnull || !IsA(&constant->val, String))
		return;

	/* PostgreSQL gives a negated constant the location of the sign. */
	while (token_is(token, "-") || token_is(token, "("))
		token = token_after(token);
	unit = token_duration_unit(token);
	if (unit == NULL)
		return;

	count = pnstrdup(token.start, strspn(token.start, "0123456789"));
	if (strcmp(unit, "quarters") == 0)
	{
		int64 quarters = strtoi64(count, NULL, 10);

		count = psprintf(INT64_FORMAT, Min(quarters, PG_INT32_MAX) * MONTHS_PER_QUARTER);
		unit = "months";
	}

	StaticAssertStmt(sizeof(TypeCast) <= sizeof(A_Const), "a cast must fit in a constant's place");
	memcpy(constant,
		   raw_cast(raw_string(psprintf("%s %s", count, unit), constant->location), "interval"),
		   sizeof(TypeCast));
}

/* Restores the name of table(), the mark on a function's input, and the syntax of session(). */
static void
restore_call(Restoring *restoring, FuncCall *call)
{
	Addition *addition;
	RowExpr *pair;

	if (list_length(call->funcname) == 1 &&
		token_is(written_at(restoring, call->location), "table"))
		call->funcname = list_make1(makeString("table"));
	if (table_function_call((Node *) call) == NULL || call->args == NIL)
		return;

	addition = take_addition(restoring, ADDITION_MARK, exprLocation(linitial(call->args)));
	if (addition != NULL)
		linitial(call->args) = raw_own_call(
			OWN_STREAMING,
			list_make2(raw_string(addition->word, addition->location), linitial(call->args)),
			addition->location);
	if (!raw_is_call_of((Node *) call, "session"))
		return;

	pair = llast(call->args);
	if (IsA(pair, RowExpr) && list_length(pair->args) == 2 &&
		token_nesting(written_at(restoring, pair->location)) > 0)
	{
		Token open = written_at(restoring, pair->location);
		char *brackets = psprintf("%c%c", *open.start, *token_closing(open).start);

		call->args = list_concat(list_delete_last(call->args), pair->args);
		call->args = lappend(call->args, raw_string(brackets, pair->location));
	}

	addition = take_addition(restoring, ADDITION_PARTITION, call->location);
	if (addition != NULL && call->agg_order == NIL)
		call->agg_order = addition->columns;
}

/* Returns the item, with its mark if it is a table or a table function that has one. */
static Node *
restore_from_item(Restoring *restoring, Node *item)
{
	Node *table = IsA(item, RangeTableSample) ? ((RangeTableSample *) item)->relation : item;
	FuncCall *call = table_function_item(item);
	Addition *mark;

	if (call == NULL && !IsA(table, RangeVar))
		return item;
	mark = take_addition(restoring, ADDITION_MARK,
						 call != NULL ? call->location : ((RangeVar *) table)->location);
	if (mark == NULL)
		return item;
	return raw_marked_item(item, mark->word, psprintf("*STREAMING %d*", ++restoring->marks),
						   mark->location);
}

/*
 * Restores the marks of a join's sides, and its ASOF or LATEST.  A join has no
 * location, so it is known by the first token of its condition.
 */
static void
restore_join(Restoring *restoring, JoinExpr *join)
{
	int start = exprLocation(join->quals);
	ListCell *cell;

	join->larg = restore_from_item(restoring, join->larg);
	join->rarg = restore_from_item(restoring, join->rarg);

	foreach(cell, restoring->additions)
	{
		Addition *addition = lfirst(cell);
		Token token = token_after(written_at(restoring, addition->anchor));
		FuncCall *mark;

		while (token_is(token, "("))
			token = token_after(token);
		if (addition->kind != ADDITION_JOIN || start <= addition->anchor ||
			start > token.start - restoring->pstate->p_sourcetext)
			continue;

		mark = raw_own_call(OWN_ASOF_JOIN,
							list_make1(raw_boolean(strcmp(addition->word, "latest") == 0)),
							addition->location);
		join->quals = (Node *) makeBoolExpr(AND_EXPR, list_make2(mark, join->quals), start);
		restoring->additions = list_delete_cell(restoring->additions, cell);
		return;
	}
}

/* Removes and returns the addition with this anchor, if there is one. */
static Addition *
take_addition(Restoring *restoring, AdditionKind kind, int anchor)
{
	ListCell *cell;

	foreach(cell, restoring->additions)
	{
		Addition *addition = lfirst(cell);

		if (addition->kind == kind && addition->anchor == anchor)
		{
			restoring->additions = list_delete_cell(restoring->additions, cell);
			return addition;
		}
	}
	return NULL;
}

/* The token that the user wrote at a location; the end of a text if that is unknown. */
static Token
written_at(const Restoring *restoring, int location)
{
	return token_at(location >= 0 ? restoring->pstate->p_sourcetext + location : "");
}
