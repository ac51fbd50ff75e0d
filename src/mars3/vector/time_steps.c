/*
 * time_steps.c
 *	  Functions of a timestamp whose result changes only in steps, such as date_trunc().
 *
 * They are expensive, and are not rewritten here.  Instead each timestamp is replaced by the first
 * one of its step, for which the function gives the same result.  Neighbouring rows then have equal
 * arguments, and PostgreSQL's function is called once for all of them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "mars3/vector/time_steps.h"

/* Times further than this from the year 2000 are left as they are, so nothing here overflows. */
#define FURTHEST_TIME (INT64CONST(200) * 365 * USECS_PER_DAY)

#define UNIX_EPOCH_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* A range of time, without its end, in which the offset from UTC does not change. */
typedef struct Span
{
	int64 start;
	int64 end;
	int64 offset;
} Span;

static int64 width_of_unit(Node *unit, bool is_truncation);
static bool describe_bins(List *arguments, TimeSteps *steps);
static Const *constant_of(Node *node);
static Span span_around(int64 time);

/* Describes the steps of an expression that is such a function of one column. */
bool
time_steps_of(Expr *expr, TimeSteps *steps)
{
	FuncExpr *call = (FuncExpr *) expr;
	Node *time;

	if (!IsA(expr, FuncExpr) || call->args == NIL)
		return false;
	time = list_nth(call->args, Min(1, list_length(call->args) - 1));
	if (!IsA(time, Var))
		return false;

	*steps = (TimeSteps){.is_local = exprType(time) == TIMESTAMPTZOID};
	switch (call->funcid)
	{
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			steps->width = width_of_unit(linitial(call->args), true);
			return steps->width > 0;
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
			steps->width = width_of_unit(linitial(call->args), false);
			return steps->width > 0;
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			steps->width = USECS_PER_DAY;
			return true;
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
			return describe_bins(call->args, steps);
		default:
			return false;
	}
}

/* Replaces each time by the first of its step.  A change of the zone's offset begins a step. */
Vector
time_steps_round(const TimeSteps *steps, Vector times, int count)
{
	Datum *rounded = palloc(count * sizeof(Datum));
	Span span = {.start = -FURTHEST_TIME, .end = steps->is_local ? -FURTHEST_TIME : FURTHEST_TIME};
	int64 start = 0;
	uint64 length = 0;

	for (int i = 0; i < count; i++)
	{
		int64 time = DatumGetInt64(times.values[i]);

		if (unlikely((uint64) time - (uint64) start >= length))
		{
			start = time;
			length = 1;
			if (time >= -FURTHEST_TIME && time < FURTHEST_TIME)
			{
				int64 past;

				if (time < span.start || time >= span.end)
					span = span_around(time);
				past = (time + span.offset - steps->origin) % steps->width;
				past += past < 0 ? steps->width : 0;
				start = Max(time - past, span.start);
				length = Min(time - past + steps->width, span.end) - start;
			}
		}
		rounded[i] = Int64GetDatum(start);
	}
	for (int i = 0; times.nulls != NULL && i < count; i++)
		rounded[i] = times.nulls[i] ? 0 : rounded[i];
	return (Vector){.values = rounded, .nulls = times.nulls};
}

/* For how long a field of a timestamp, or its truncation, stays the same at least; 0 if unknown. */
static int64
width_of_unit(Node *unit, bool is_truncation)
{
	static const char *const daily[] = {"day", "week", "month",	 "quarter", "year",
										"dow", "doy",  "isodow", "isoyear"};
	const char *name;

	if (constant_of(unit) == NULL)
		return 0;
	name = TextDatumGetCString(constant_of(unit)->constvalue);
	for (size_t i = 0; i < lengthof(daily); i++)
	{
		if (pg_strcasecmp(name, daily[i]) == 0)
			return USECS_PER_DAY;
	}
	if (pg_strcasecmp(name, "hour") == 0)
		return USECS_PER_HOUR;
	if (pg_strcasecmp(name, "minute") == 0)
		return USECS_PER_MINUTE;
	return is_truncation && pg_strcasecmp(name, "second") == 0 ? USECS_PER_SEC : 0;
}

/* Describes the steps of date_bin(), if its stride and origin are ordinary constants. */
static bool
describe_bins(List *arguments, TimeSteps *steps)
{
	Const *stride = constant_of(linitial(arguments));
	Const *origin = constant_of(lthird(arguments));
	const Interval *interval;

	if (stride == NULL || origin == NULL)
		return false;
	interval = DatumGetIntervalP(stride->constvalue);
	if (interval->month != 0 || interval->day < 0 || interval->day > DAYS_PER_YEAR ||
		interval->time < 0 || interval->time > FURTHEST_TIME)
		return false;
	*steps = (TimeSteps){.width = interval->day * USECS_PER_DAY + interval->time,
						 .origin = DatumGetTimestamp(origin->constvalue),
						 .is_local = false};
	return steps->width > 0 && steps->origin >= -FURTHEST_TIME && steps->origin < FURTHEST_TIME;
}

/* A node as a constant that is not null, or NULL. */
static Const *
constant_of(Node *node)
{
	return IsA(node, Const) && !((Const *) node)->constisnull ? (Const *) node : NULL;
}

/* A span of the session's time zone that contains a time, and begins at most a year before it. */
static Span
span_around(int64 time)
{
	pg_time_t from = time / USECS_PER_SEC + UNIX_EPOCH_SECONDS - SECS_PER_YEAR;

	for (;;)
	{
		Span span = {.start = (from - UNIX_EPOCH_SECONDS) * USECS_PER_SEC, .end = FURTHEST_TIME};
		pg_time_t boundary;
		long offsets[2];
		int is_dst[2];
		int found = pg_next_dst_boundary(&from, &offsets[0], &is_dst[0], &boundary, &offsets[1],
										 &is_dst[1], session_timezone);

		if (found < 0)
			return (Span){.start = time, .end = time + 1, .offset = 0};
		if (found > 0)
			span.end = (boundary - UNIX_EPOCH_SECONDS) * USECS_PER_SEC;
		if (time < span.end)
		{
			/* Before a zone's first transition, only this gives the offset that timestamps use. */
			span.offset = pg_localtime(&from, session_timezone)->tm_gmtoff * USECS_PER_SEC;
			return span;
		}
		from = boundary;
	}
}
