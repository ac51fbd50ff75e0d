/*
 * retention.c
 *	  Checks the options "retention", "final_after" and "time_column", and records the last.
 */
#include "postgres.h"

#include <ctype.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "build/options.h"
#include "catalog/options.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/state.h"

#define LONGEST_RETENTION_YEARS 1000

static const DefElem *find_option(List *options, const char *name);
static void set_time_column(ParseState *pstate, const DefElem *option, const Stream *stream);
static void check_finality(ParseState *pstate, const DefElem *option, const Stream *stream);
static void restart_purging(const Stream *stream, bool of_final_rows);
static StreamPlan *compile_as_owner(const Stream *stream);
static bool is_ambiguous(const char *period);
static AttrNumber find_time_column(ParseState *pstate, const DefElem *option, const Stream *stream);
static void notice_kept_state(const Stream *stream, const StreamPlan *plan, AttrNumber column);

/* Acts on a locked stream's options, now that these DefElems have been set or reset. */
void
configure_retention(ParseState *pstate, const Stream *stream, List *changes)
{
	const DefElem *retention = find_option(changes, "retention");
	const DefElem *final_after = find_option(changes, "final_after");
	const DefElem *time_column = find_option(changes, "time_column");
	const DefElem *period = final_after != NULL ? final_after : retention;
	bool has_retention = stream_option(stream, "retention") != NULL;
	bool has_final_after = stream_option(stream, "final_after") != NULL;
	bool has_column = stream_option(stream, "time_column") != NULL;

	if (period == NULL && time_column == NULL)
		return;
	if (has_retention || has_final_after ? !has_column : has_column && time_column != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options \"%s\" and \"time_column\" must be set together",
					   has_final_after ? "final_after" : "retention"),
				errhint("For example: WITH (%s, time_column = window_start).",
						has_final_after ? "final_after = '7 days'" : "retention = '1 year'"),
				parser_errposition(pstate, (time_column != NULL ? time_column : period)->location));
	if (retention != NULL && has_retention)
		check_retention_period(pstate, retention, stream_option(stream, "retention"));
	if (final_after != NULL && has_final_after)
		check_retention_period(pstate, final_after, stream_option(stream, "final_after"));
	if (time_column != NULL && has_column)
		set_time_column(pstate, time_column, stream);

	if (retention != NULL && has_retention)
		restart_purging(stream, false);
	if (final_after != NULL && has_final_after)
		restart_purging(stream, true);
	if (has_final_after)
		check_finality(pstate, period != NULL ? period : time_column, stream);
}

/* If these DefElems have set a built stream's time column, says which state that does not bound. */
void
give_retention_notice(const Stream *stream, List *changes)
{
	if (find_option(changes, "time_column") != NULL && stream_option(stream, "time_column") != NULL)
		notice_kept_state(stream, compile_as_owner(stream),
						  retention_state_read(stream->id, NULL)->column);
}

/* Records the column that the option names, unless rows have expired by another. */
static void
set_time_column(ParseState *pstate, const DefElem *option, const Stream *stream)
{
	AttrNumber column = find_time_column(pstate, option, stream);
	RetentionState *state = retention_state_read(stream->id, NULL);

	if (state != NULL && state->column == column)
		return;
	if (state != NULL &&
		!(TIMESTAMP_IS_NOBEGIN(state->expired_before) && TIMESTAMP_IS_NOBEGIN(state->final_before)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot change the time column of stream \"%s\"", stream->name),
				TIMESTAMP_IS_NOBEGIN(state->expired_before)
					? errdetail("Rows have become final by column \"%s\".",
								get_attname(stream->target, state->column, false))
					: errdetail("Rows have expired by column \"%s\".",
								get_attname(stream->target, state->column, false)),
				errhint("Drop the stream and create it again."),
				parser_errposition(pstate, option->location));
	retention_state_delete(stream->id);
	retention_state_create(stream->id, column);
}

/* The DefElem of our option with this name, or NULL. */
static const DefElem *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		const DefElem *option = lfirst(cell);

		if (option->defnamespace == NULL && strcmp(option->defname, name) == 0)
			return option;
	}
	return NULL;
}

/* Raises unless the text of a retention or final_after is a sensible length of time. */
void
check_retention_period(ParseState *pstate, const DefElem *option, const char *text)
{
	ParseCallbackState position;
	Interval *period;
	double days;

	setup_parser_errposition_callback(&position, pstate, option->location);
	period = parse_interval(text);
	cancel_parser_errposition_callback(&position);

	days = period->month * DAYS_PER_YEAR / MONTHS_PER_YEAR + period->day +
		   (double) period->time / USECS_PER_DAY;
	if (period->month < 0 || period->day < 0 || period->time < 0 || days == 0 ||
		days > LONGEST_RETENTION_YEARS * DAYS_PER_YEAR || is_ambiguous(text))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", option->defname, text),
				errhint("Give a positive interval of up to %d years, with its unit spelled out, "
						"such as '3 months'.",
						LONGEST_RETENTION_YEARS),
				parser_errposition(pstate, option->location));
}

/* Raises unless a stream's rows can become final before they expire. */
static void
check_finality(ParseState *pstate, const DefElem *option, const Stream *stream)
{
	AttrNumber column = retention_state_read(stream->id, NULL)->column;
	Interval *retention = stream_retention(stream);
	StreamPlan *plan = compile_as_owner(stream);
	ExpiryPlan *expiry = plan_expiry(plan, column);
	bool omits_time = plan_key_omits_time(plan, column);

	if (retention != NULL &&
		DatumGetBool(DirectFunctionCall2(interval_lt, IntervalPGetDatum(retention),
										 IntervalPGetDatum(stream_final_after(stream)))))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"retention\" must not be shorter than \"final_after\""),
				errhint("Rows become final first, and expire later."),
				parser_errposition(pstate, option->location));
	if (omits_time || (expiry->kept_tables != NIL && expiry->expiring_tables == NIL))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the rows of stream \"%s\" cannot become final by column \"%s\"",
					   stream->name, get_attname(stream->target, column, false)),
				omits_time ? errdetail("A later change can give the same row another time.")
						   : errdetail("The time cannot be traced to the stream's state."),
				errhint("Use a column that the query groups or partitions by, such as "
						"window_start."),
				parser_errposition(pstate, option->location));
}

/* Keeps a new period from being applied to the changes that committed under the old one. */
static void
restart_purging(const Stream *stream, bool of_final_rows)
{
	RetentionState *state = retention_state_read(stream->id, NULL);

	if (of_final_rows)
	{
		state->oldest_open = DT_NOBEGIN;
		state->final_since = GetCurrentTimestamp();
	}
	else
		state->oldest = DT_NOBEGIN;
	retention_state_store(state);
}

/* A stream's plan. */
static StreamPlan *
compile_as_owner(const Stream *stream)
{
	OwnerContext owner = engine_become_owner(stream);
	List *relations;
	StreamPlan *plan = engine_compile(stream, engine_definition(stream, &relations));

	engine_leave_owner(owner);
	return plan;
}

/*
 * Whether a period would be misread: an interval takes a bare number for seconds, and the
 * duration 3M, of months, for minutes.
 */
static bool
is_ambiguous(const char *period)
{
	const char *unit = period + strspn(period, "0123456789.+ ");

	return unit[0] == '\0' || (unit[0] == 'M' && !isalpha((unsigned char) unit[1]));
}

/* The number of the stream's time column. */
static AttrNumber
find_time_column(ParseState *pstate, const DefElem *option, const Stream *stream)
{
	const char *name = stream_option(stream, "time_column");
	AttrNumber column = get_attnum(stream->target, name);
	Oid type;

	if (column <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" named in time_column does not exist", name),
				errhint("Name a column of the stream itself."),
				parser_errposition(pstate, option->location));
	type = getBaseType(get_atttype(stream->target, column));
	if (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("time column \"%s\" has type %s", name, format_type_be(type)),
				errhint("Use a date or timestamp column."),
				parser_errposition(pstate, option->location));
	return column;
}

/* Gives a notice that lists the state tables which expiry by this time column does not bound. */
static void
notice_kept_state(const Stream *stream, const StreamPlan *plan, AttrNumber column)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, plan_expiry(plan, column)->kept_tables)
		appendStringInfo(&names, "%s%s", names.len > 0 ? "; " : "",
						 ((StateTable *) lfirst(cell))->purpose);
	if (names.len > 0)
		ereport(
			NOTICE,
			errmsg("%s does not bound all state of stream \"%s\"",
				   stream_final_after(stream) != NULL ? "final_after" : "retention", stream->name),
			errdetail("Old input can bear on new rows, so this is kept: %s.", names.data),
			errhint("Make the time column one that the query groups, partitions and joins by."));
}
