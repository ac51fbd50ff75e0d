/*
 * session.c
 *	  Cuts rows into sessions, for the engine and as window functions.
 *
 * A stream's definition has the window functions, so it can be run as plain SQL,
 * which is what streamext.verify() does.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "windowapi.h"

#include "functions/period.h"
#include "functions/session.h"

/* Of rows with one time, those that can open a session come first, and those that close it last. */
#define RANK_CANNOT_OPEN (INT64CONST(1) << 62)
#define RANK_CLOSES (INT64CONST(1) << 61)

/* The rows from the last session's opener to its closer, by position; or one row outside. */
typedef struct Stretch
{
	Session session;
	int64 first_member;
	int64 members;
	int64 next; /* the first row after it */
} Stretch;

PG_FUNCTION_INFO_V1(streamext_session_rank);
PG_FUNCTION_INFO_V1(streamext_session_start);
PG_FUNCTION_INFO_V1(streamext_session_end);

static Datum session_bound(FunctionCallInfo fcinfo, bool is_end);
static void read_stretch(WindowObject window, Oid type, Stretch *stretch);
static Datum required_argument(WindowObject window, int number);

/* streamext.session_rank(opens, closes, hash).  The hash makes the order of ties repeatable. */
Datum
streamext_session_rank(PG_FUNCTION_ARGS)
{
	int64 rank = PG_ARGISNULL(2) ? 0 : PG_GETARG_INT64(2) & (RANK_CLOSES - 1);

	if (PG_ARGISNULL(0) || !PG_GETARG_BOOL(0))
		rank |= RANK_CANNOT_OPEN;
	if (!PG_ARGISNULL(1) && PG_GETARG_BOOL(1))
		rank |= RANK_CLOSES;
	PG_RETURN_INT64(rank);
}

/* streamext.session_start(time, rank, idle, max_length, brackets); NULL outside sessions. */
Datum
streamext_session_start(PG_FUNCTION_ARGS)
{
	return session_bound(fcinfo, false);
}

/* streamext.session_end(time, rank, idle, max_length, brackets); NULL outside sessions. */
Datum
streamext_session_end(PG_FUNCTION_ARGS)
{
	return session_bound(fcinfo, true);
}

/* Checks the arguments of session_start() or session_end(), and returns the rule that they give. */
SessionRule
session_rule(Oid type, Datum idle, Datum max_length, Datum brackets)
{
	const char *spelling = TextDatumGetCString(brackets);
	SessionRule rule = {
		.type = type,
		.idle = period_from_interval(DatumGetIntervalP(idle), "a session's idle time"),
		.max_length =
			period_from_interval(DatumGetIntervalP(max_length), "a session's maximum length")};

	period_check_type(rule.idle, type);
	period_check_type(rule.max_length, type);
	if (!session_brackets_are_valid(spelling))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid brackets for a session's conditions: \"%s\"", spelling),
				errhint("Valid values are \"[]\", \"[)\", \"(]\" and \"()\"."));
	rule.includes_opener = spelling[0] == '[';
	rule.includes_closer = spelling[1] == ']';
	return rule;
}

/* Whether a string is "[]", "[)", "(]" or "()". */
bool
session_brackets_are_valid(const char *brackets)
{
	return strlen(brackets) == 2 && strchr("[(", brackets[0]) != NULL &&
		   strchr("])", brackets[1]) != NULL;
}

/* Closes the session if it has run out by this time, and returns whether it is open. */
bool
session_continues(Session *session, int64 time)
{
	session->is_open &= time < session->end;
	return session->is_open;
}

/* Takes in a row, after session_continues() for its time, and returns whether it is a member. */
bool
session_take(Session *session, const SessionRule *rule, int64 time, int64 rank)
{
	bool is_member = true;

	if (!session->is_open)
	{
		if (rank & RANK_CANNOT_OPEN)
			return false;
		*session = (Session){.is_open = true,
							 .opened = time,
							 .limit = period_add(rule->max_length, time, rule->type)};
		is_member = rule->includes_opener;
	}
	else if (rank & RANK_CLOSES)
	{
		session->is_open = false;
		is_member = rule->includes_closer;
	}

	if (session->is_open)
	{
		int64 idle_at = period_add(rule->idle, time, rule->type);

		session->end = Min(idle_at, session->limit);
	}
	else
		session->end = time + (!is_member ? 0 : rule->type == DATEOID ? USECS_PER_DAY : 1);

	if (is_member && !session->has_members)
	{
		session->has_members = true;
		session->start = time;
	}
	return is_member;
}

/* The start or end of the current row's session, for the two window functions. */
static Datum
session_bound(FunctionCallInfo fcinfo, bool is_end)
{
	WindowObject window = PG_WINDOW_OBJECT();
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, SESSION_TIME);
	Stretch *stretch = WinGetPartitionLocalMemory(window, sizeof(Stretch));
	int64 position = WinGetCurrentPosition(window);

	if (position >= stretch->next)
	{
		WinSetMarkPosition(window, position);
		*stretch = (Stretch){.next = position};
		read_stretch(window, type, stretch);
	}
	if (position < stretch->first_member || position >= stretch->first_member + stretch->members)
		PG_RETURN_NULL();
	return time_to_datum(is_end ? stretch->session.end : stretch->session.start, type);
}

/* Reads ahead from the current row, before which no session is open, until none is again. */
static void
read_stretch(WindowObject window, Oid type, Stretch *stretch)
{
	SessionRule rule = session_rule(type, required_argument(window, SESSION_IDLE),
									required_argument(window, SESSION_MAX_LENGTH),
									required_argument(window, SESSION_BRACKETS));
	int ahead = 0;

	do
	{
		bool is_null;
		bool is_past;
		Datum value = WinGetFuncArgInPartition(window, SESSION_TIME, ahead, WINDOW_SEEK_CURRENT,
											   false, &is_null, &is_past);
		int64 time;

		CHECK_FOR_INTERRUPTS();
		if (is_null || !time_from_datum(value, type, &time) ||
			(ahead > 0 && !session_continues(&stretch->session, time)))
			return;

		value = WinGetFuncArgInPartition(window, SESSION_RANK, ahead++, WINDOW_SEEK_CURRENT, false,
										 &is_null, &is_past);
		if (session_take(&stretch->session, &rule, time, is_null ? 0 : DatumGetInt64(value)) &&
			stretch->members++ == 0)
			stretch->first_member = stretch->next;
		stretch->next++;
	} while (stretch->session.is_open && ahead < PG_INT32_MAX);
}

/* An argument of the current row that cannot be NULL. */
static Datum
required_argument(WindowObject window, int number)
{
	bool is_null;
	Datum value = WinGetFuncArgCurrent(window, number, &is_null);

	if (is_null)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a session's durations and brackets must not be null"),
				errhint("Use session() in a stream's FROM clause."));
	return value;
}
