/*
 * window.c
 *	  Lowers tumble(), hop() and session().
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "functions/own.h"
#include "functions/period.h"
#include "functions/session.h"
#include "syntax/lower/lowering.h"

/* A session's maximum length, unless it is given, in idle times */
#define DEFAULT_SESSION_LENGTH 5

/* A column that only the layer above sees */
#define EVENT_TIME_COLUMN "*time*"

#define SESSION_USAGE "session(input [, time], idle [, max_length] [, [start, end]])"

/* The arguments of session() */
typedef struct SessionCall
{
	Node *time; /* NULL for _tp_time */
	Period idle;
	Period max_length;
	int fraction_location;
	Node *opens;
	Node *closes;
	Node *brackets;
} SessionCall;

static SessionCall read_session_call(Lowering *lowering, FuncCall *call);
static Node *is_true(Node *condition);
static Node *row_hash(const Input *input, List *columns, List *targets);
static Period window_period(Lowering *lowering, Node *raw, const char *role,
							int *fraction_location);
static Node *window_time(Level *level, const FuncCall *call, const Input *input, List *columns,
						 Node *time);
static void note_window(Input *input, const FuncCall *call, List *partition, bool closes);
static bool has_column(const Input *input, List *columns, const char *name);
static List *bound_names(void);

/* tumble(input [, time], size) and hop(input [, time], step, size) */
void
lower_fixed_window(Level *level, FuncCall *call, Input *input, bool closes)
{
	Lowering *lowering = level->lowering;
	bool is_hop = raw_is_call_of((Node *) call, "hop");
	int count = list_length(call->args);
	int least = is_hop ? 3 : 2;
	List *columns = input_distinct_columns(lowering, input);
	char *alias = lowering_new_alias(lowering, "window");
	int fraction_location = -1;
	List *targets = input_passed_columns(level, input, columns, bound_names());
	List *args = NIL;
	Node *is_open = NULL;
	Period size;
	Node *time;

	lowering_check_call(lowering, call, least, least + 1,
						is_hop ? "hop(input [, time], step, size)"
							   : "tumble(input [, time], size)");
	size = window_period(lowering, llast(call->args), "a window's size", &fraction_location);
	if (is_hop)
	{
		Node *raw = list_nth(call->args, count - 2);
		Period step = window_period(lowering, raw, "a window's step", &fraction_location);
		ParseCallbackState callback;

		setup_parser_errposition_callback(&callback, lowering->pstate, exprLocation(raw));
		period_check_hop(step, size);
		cancel_parser_errposition_callback(&callback);
		args = list_make1(raw_period(step));
	}
	time = window_time(level, call, input, columns, count > least ? lsecond(call->args) : NULL);
	time = raw_checked_time(time, fraction_location);
	if (closes)
	{
		List *passed = lappend(list_copy(targets), raw_target(time, EVENT_TIME_COLUMN));

		is_open = closing_judge_input(lowering, input, passed, time, is_hop ? linitial(args) : NULL,
									  raw_period(size), alias);
		time = raw_column(input->name, EVENT_TIME_COLUMN, -1);
	}
	args = lcons(time, lappend(args, raw_period(size)));

	input->item = (Node *) raw_join_to_call(
		input->item, raw_own_call(is_hop ? OWN_HOP : OWN_TUMBLE, args, call->location), alias);
	note_window(input, call, NIL, closes);
	if (!closes && !has_column(input, columns, WINDOW_START) &&
		!has_column(input, columns, WINDOW_END))
	{
		((JoinExpr *) input->item)->alias = makeAlias(input->name, NIL);
		return;
	}

	targets = lappend(targets, raw_target(raw_column(alias, WINDOW_START, -1), NULL));
	select_from_input(input, lappend(targets, raw_target(raw_column(alias, WINDOW_END, -1), NULL)),
					  is_open);
}

/* session(input [, time], idle [, max_length] [, start, end, brackets]) */
void
lower_session(Level *level, FuncCall *call, Input *input, bool closes)
{
	SessionCall session = read_session_call(level->lowering, call);
	List *columns = input_distinct_columns(level->lowering, input);
	List *targets = input_passed_columns(level, input, columns, bound_names());
	Node *time = raw_checked_time(window_time(level, call, input, columns, session.time),
								  session.fraction_location);
	List *partition = (List *) input_expression(level, input, columns, (Node *) call->agg_order);
	FuncCall *rank =
		raw_own_call(OWN_SESSION_RANK,
					 list_make3(input_expression(level, input, columns, session.opens),
								input_expression(level, input, columns, session.closes),
								row_hash(input, columns, targets)),
					 call->location);
	List *args = list_make5(time, rank, raw_period(session.idle), raw_period(session.max_length),
							session.brackets);
	NullTest *is_member = makeNode(NullTest);
	ListCell *cell;

	foreach(cell, bound_names())
	{
		bool is_start = foreach_current_index(cell) == 0;
		FuncCall *bound;

		if (closes)
			bound = closing_call(level->lowering,
								 is_start ? OWN_CLOSED_SESSION_START : OWN_CLOSED_SESSION_END, args,
								 partition);
		else
			bound = raw_with_window(raw_own_call(is_start ? OWN_SESSION_START : OWN_SESSION_END,
												 copyObject(args), call->location),
									partition, list_make2(time, rank));
		targets = lappend(targets, raw_target(bound, strVal(lfirst(cell))));
	}
	select_from_input(input, targets, NULL);

	is_member->arg = (Expr *) raw_column(input->name, WINDOW_START, -1);
	is_member->nulltesttype = IS_NOT_NULL;
	is_member->location = -1;
	select_from_input(input, list_make1(raw_target(raw_column(input->name, NULL, -1), NULL)),
					  (Node *) is_member);
	note_window(input, call, partition, closes);
}

/* Sorts out the arguments of session(), which are told apart by their types. */
static SessionCall
read_session_call(Lowering *lowering, FuncCall *call)
{
	SessionCall session = {.fraction_location = -1,
						   .opens = raw_boolean(true),
						   .closes = raw_boolean(false),
						   .brackets = raw_string("[]", -1)};
	List *args = list_copy_tail(call->args, 1);
	A_Const *last = llast(call->args);
	int count = list_length(args);
	int extra = 0;

	if (count > 3 && IsA(last, A_Const) && !last->isnull && IsA(&last->val, String))
	{
		if (!session_brackets_are_valid(strVal(&last->val)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the last argument of session() must be a pair of brackets"),
					errhint("Valid values are '[]', '[)', '(]' and '()'."),
					parser_errposition(lowering->pstate, last->location));
		session.opens = is_true(list_nth(args, count - 3));
		session.closes = is_true(list_nth(args, count - 2));
		session.brackets = (Node *) last;
		extra = 3;
		args = list_truncate(args, count - extra);
	}
	if (args != NIL && !argument_is_duration(lowering, linitial(args)))
	{
		session.time = linitial(args);
		args = list_delete_first(args);
		extra++;
	}
	lowering_check_call(lowering, call, extra + 2, extra + 3, SESSION_USAGE);

	session.idle = window_period(lowering, linitial(args), "a session's idle time",
								 &session.fraction_location);
	session.max_length = session.idle;
	if (list_length(args) > 1)
		session.max_length = window_period(lowering, lsecond(args), "a session's maximum length",
										   &session.fraction_location);
	else if (pg_mul_s64_overflow(session.idle.length, DEFAULT_SESSION_LENGTH,
								 &session.max_length.length))
		session.max_length.length = PG_INT64_MAX;
	return session;
}

/* "condition IS TRUE", whose analysis points at the condition if that is not boolean. */
static Node *
is_true(Node *condition)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = (Expr *) condition;
	test->booltesttype = IS_TRUE;
	test->location = -1;
	return (Node *) test;
}

/*
 * A hash of the passed columns, to order rows that have the same time.  It leaves
 * out users' types, whose values may hold OIDs that a restore changes.
 */
static Node *
row_hash(const Input *input, List *columns, List *targets)
{
	List *args = NIL;
	ListCell *column;
	ListCell *cell;

	foreach(column, columns)
	{
		TargetEntry *entry = lfirst(column);
		Oid type = getBaseType(exprType((Node *) entry->expr));

		foreach(cell, targets)
		{
			if (strcmp(lfirst_node(ResTarget, cell)->name, entry->resname) == 0 &&
				type < FirstNormalObjectId && get_typtype(type) == TYPTYPE_BASE &&
				list_length(args) < FUNC_MAX_ARGS)
				args = lappend(args, raw_column(input->name, entry->resname, -1));
		}
	}
	return args != NIL ? (Node *) raw_own_call(OWN_IMAGE_HASH, args, -1) : raw_number(0, "int8");
}

/* The period of an argument.  If it has part of a day, its location is noted. */
static Period
window_period(Lowering *lowering, Node *raw, const char *role, int *fraction_location)
{
	Period period = period_argument(lowering, raw, role);

	if (!period_is_whole_days(period))
		*fraction_location = exprLocation(raw);
	return period;
}

/* A window's time argument, lowered; _tp_time if it is NULL. */
static Node *
window_time(Level *level, const FuncCall *call, const Input *input, List *columns, Node *time)
{
	if (time != NULL)
		return input_expression(level, input, columns, time);
	if (!input->is_streaming && !has_column(input, columns, TIME_COLUMN))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("the input of %s() has no column \"%s\"", strVal(llast(call->funcname)),
					   TIME_COLUMN),
				errdetail("Stored rows have no time of arrival."),
				errhint("Name a time column after the input."),
				parser_errposition(level->lowering->pstate, exprLocation(linitial(call->args))));
	return input_expression(level, input, columns,
							raw_column(input->name, TIME_COLUMN, call->location));
}

/* Notes that the input now has the bounds of this call's windows. */
static void
note_window(Input *input, const FuncCall *call, List *partition, bool closes)
{
	input->window = palloc(sizeof(WindowItem));
	*input->window = (WindowItem){.name = input->name,
								  .bounds = bound_names(),
								  .partition = partition,
								  .location = call->location,
								  .closes = closes};
}

/* Whether one of the input's columns was given this name. */
static bool
has_column(const Input *input, List *columns, const char *name)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (strcmp(input_written_name(input, lfirst_node(TargetEntry, cell)->resname), name) == 0)
			return true;
	}
	return false;
}

/* The names of the two bounds, as Strings. */
static List *
bound_names(void)
{
	return list_make2(makeString(WINDOW_START), makeString(WINDOW_END));
}
