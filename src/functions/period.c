/*
 * period.c
 *	  Arithmetic on the three types of time, with lengths that may follow the calendar.
 *
 * Periods count from the start of 1970, and weeks from its first Monday.  For
 * timestamptz a day starts at the first instant that the session's time zone
 * gives that date, which is not always a midnight, nor the only one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "compat/compat.h"
#include "functions/period.h"

#define UNIX_EPOCH_DAY (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE)
#define UNIX_EPOCH_YEAR 1970
#define FIRST_MONDAY (UNIX_EPOCH_DAY + 4)
#define DAYS_IN_WEEK 7
#define DAYS_IN_COMMON_YEAR 365

static int128 usual_length(Period period);
static int128 extreme_length(Period period, bool longest);
static int64 first_day(Period period);
static int64 day_of(int64 time, Oid type);
static int64 start_of_day(int128 day, Oid type);
static int64 floor_divide(int128 dividend, int64 divisor);
static int64 valid_time(int128 time);

/* The period of a positive interval.  Errors call the interval by its role. */
Period
period_from_interval(const Interval *interval, const char *role)
{
	Period period = {.unit = PERIOD_MICROSECONDS, .length = interval_microseconds(interval, role)};

	if (period.length == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be zero", role), errhint("Give a positive duration."));
	if (interval->month == 0)
		return interval->time == 0 ? (Period){.unit = PERIOD_DAYS, .length = interval->day}
								   : period;
	if (interval->day != 0 || interval->time != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s cannot mix months with shorter units", role),
				errhint("Give whole months, or no months."));
	return (Period){.unit = PERIOD_MONTHS, .length = interval->month};
}

/* Raises an error unless a type is one of time, and can hold the bounds of this period. */
void
period_check_type(Period period, Oid type)
{
	if (!is_time_type(type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a window's time cannot be of type %s", format_type_be(type)),
				errhint("Use timestamptz, timestamp or date."));
	if (type == DATEOID && !period_is_whole_days(period))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a window over dates must be measured in whole days"),
				errhint("Give whole days, or cast the date to timestamp."));
}

/* Raises unless windows of this size can start at this step. */
void
period_check_hop(Period step, Period size)
{
	if (usual_length(step) > usual_length(size))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the step of hop() must not exceed its size"),
				errhint("The step comes first: hop(input, time, step, size)."));
	if (step.unit != size.unit && extreme_length(step, true) > extreme_length(size, false))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the step of hop() exceeds its size in some months"),
				errdetail("Rows between two windows would be in none."),
				errhint("Give both in months, or use a shorter step or a greater size."));
	if (usual_length(step) * MAX_HOP_WINDOWS < usual_length(size))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("hop() exceeds the limit of %d windows per row", MAX_HOP_WINDOWS),
				errhint("Use a longer step or a smaller size."));
}

/* Whether the period has no part of a day. */
bool
period_is_whole_days(Period period)
{
	return period.unit != PERIOD_MICROSECONDS || period.length % USECS_PER_DAY == 0;
}

/* The number of the period that holds a time. */
int64
period_number(Period period, int64 time, Oid type)
{
	int64 number;
	int year;
	int month;
	int day;

	if (period.unit == PERIOD_MICROSECONDS)
		return floor_divide((int128) time - UNIX_EPOCH_DAY * USECS_PER_DAY, period.length);
	if (period.unit == PERIOD_DAYS)
		number = floor_divide(day_of(time, type) - first_day(period), period.length);
	else
	{
		j2date((int) day_of(time, type) + POSTGRES_EPOCH_JDATE, &year, &month, &day);
		number =
			floor_divide((year - UNIX_EPOCH_YEAR) * MONTHS_PER_YEAR + month - 1, period.length);
	}

	/* Clocks that go back just after midnight show yesterday's date again. */
	return type == TIMESTAMPTZOID && time >= period_start(period, number + 1, type) ? number + 1
																					: number;
}

/* The time at which a period starts. */
int64
period_start(Period period, int64 number, Oid type)
{
	int128 offset = (int128) number * period.length;
	int64 years;
	int month;

	if (period.unit == PERIOD_MICROSECONDS)
		return valid_time(offset + UNIX_EPOCH_DAY * USECS_PER_DAY);
	if (period.unit == PERIOD_DAYS)
		return start_of_day(offset + first_day(period), type);

	years = floor_divide(offset, MONTHS_PER_YEAR);
	month = (int) (offset - (int128) years * MONTHS_PER_YEAR) + 1;
	if (!IS_VALID_JULIAN(UNIX_EPOCH_YEAR + years, month, 1))
		return valid_time(PG_INT64_MAX);
	return start_of_day(date2j((int) (UNIX_EPOCH_YEAR + years), month, 1) - POSTGRES_EPOCH_JDATE,
						type);
}

/* A time plus a period, as PostgreSQL adds an interval. */
int64
period_add(Period period, int64 time, Oid type)
{
	Interval interval = {0};

	if (period.unit == PERIOD_MICROSECONDS)
		return valid_time((int128) time + period.length);
	if (period.unit == PERIOD_DAYS)
		interval.day = (int32) period.length;
	else
		interval.month = (int32) period.length;
	return DatumGetTimestamp(DirectFunctionCall2(
		type == TIMESTAMPTZOID ? timestamptz_pl_interval : timestamp_pl_interval,
		TimestampGetDatum(time), IntervalPGetDatum(&interval)));
}

/* A day's start plus a period, where days and months lead to the start of another day. */
int64
period_add_to_day(Period period, int64 day_start, Oid type)
{
	if (period.unit == PERIOD_MICROSECONDS)
		return period_add(period, day_start, type);
	return start_of_day(period_add(period, day_of(day_start, type) * USECS_PER_DAY, TIMESTAMPOID) /
							USECS_PER_DAY,
						type);
}

/* The length of an interval that must not be negative, with days of 24 hours and months of 30. */
int64
interval_microseconds(const Interval *interval, const char *role)
{
	int128 length = ((int128) interval->month * DAYS_PER_MONTH + interval->day) * USECS_PER_DAY +
					interval->time;

	if (length < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be negative", role), errhint("Give a positive duration."));
	if (length >= END_TIMESTAMP / 2)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("%s is too long", role),
				errhint("Give a duration of at most 100,000 years."));
	return (int64) length;
}

/* Whether values of this type can be a window's time. */
bool
is_time_type(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID;
}

/* Converts a timestamptz, timestamp or date to microseconds; false if it is infinite. */
bool
time_from_datum(Datum value, Oid type, int64 *time)
{
	*time = DatumGetTimestamp(type == DATEOID ? DirectFunctionCall1(date_timestamp, value) : value);
	return !TIMESTAMP_NOT_FINITE(*time);
}

/* Converts microseconds to a timestamptz, timestamp or date. */
Datum
time_to_datum(int64 time, Oid type)
{
	return type == DATEOID ? DateADTGetDatum((DateADT) floor_divide(time, USECS_PER_DAY))
						   : TimestampGetDatum(time);
}

/* The time that a column of this type would have at a moment, in the present time zone. */
int64
time_of_moment(TimestampTz moment, Oid type)
{
	if (type == TIMESTAMPTZOID)
		return moment;
	return DatumGetTimestamp(
		DirectFunctionCall1(timestamptz_timestamp, TimestampTzGetDatum(moment)));
}

/* The reverse of time_of_moment().  What is out of range is infinite. */
TimestampTz
moment_of_time(int64 time, Oid type)
{
	int overflow;

	return type == TIMESTAMPTZOID ? time : timestamp2timestamptz_opt_overflow(time, &overflow);
}

/*
 * How far an event shows that time has got.  It cannot be later than its own commit, and a clock
 * that is over an hour ahead shows nothing, which gives DT_NOBEGIN.
 */
int64
credible_time(int64 time, int64 commit_time)
{
	return time > commit_time + USECS_PER_HOUR ? DT_NOBEGIN : Min(time, commit_time);
}

/* A period's length in microseconds, as PostgreSQL compares intervals. */
static int128
usual_length(Period period)
{
	int128 length = period.length;

	if (period.unit == PERIOD_MONTHS)
		length *= DAYS_PER_MONTH;
	return period.unit == PERIOD_MICROSECONDS ? length : length * USECS_PER_DAY;
}

/* A bound on a period's length, wherever in the calendar it starts.  Days count as 24 hours. */
static int128
extreme_length(Period period, bool longest)
{
	int64 years = period.length / MONTHS_PER_YEAR;
	int extreme = longest ? 0 : PG_INT32_MAX;

	if (period.unit != PERIOD_MONTHS)
		return usual_length(period);
	for (int first = 0; first < MONTHS_PER_YEAR; first++)
	{
		int days = 0;

		for (int i = 0; i < period.length % MONTHS_PER_YEAR; i++)
			days += day_tab[longest][(first + i) % MONTHS_PER_YEAR];
		extreme = longest ? Max(extreme, days) : Min(extreme, days);
	}
	return ((int128) years * (DAYS_IN_COMMON_YEAR + longest) + extreme) * USECS_PER_DAY;
}

/* The day on which period 0 starts, for a period of days. */
static int64
first_day(Period period)
{
	return period.length % DAYS_IN_WEEK == 0 ? FIRST_MONDAY : UNIX_EPOCH_DAY;
}

/* The date of a time, in days from PostgreSQL's epoch. */
static int64
day_of(int64 time, Oid type)
{
	if (type != TIMESTAMPTZOID)
		return floor_divide(time, USECS_PER_DAY);
	return DatumGetDateADT(DirectFunctionCall1(timestamptz_date, TimestampTzGetDatum(time)));
}

/* The first time whose date is this day or a later one. */
static int64
start_of_day(int128 day, Oid type)
{
	int64 midnight = valid_time(day * USECS_PER_DAY);
	pg_time_t local = (pg_time_t) (day - UNIX_EPOCH_DAY) * SECS_PER_DAY;
	pg_time_t earlier = local - SECS_PER_DAY;
	pg_time_t change;
	pg_time_t start;
	long offset_before;
	long offset_after;
	int is_summer;
	int changes;

	if (type != TIMESTAMPTZOID)
		return midnight;

	changes = pg_next_dst_boundary(&earlier, &offset_before, &is_summer, &change, &offset_after,
								   &is_summer, session_timezone);
	if (changes < 0)
		return valid_time(PG_INT64_MAX);
	start = local - offset_before;
	if (changes > 0 && start >= change)
		start = Max(change, local - offset_after);
	return valid_time((int128) midnight + (start - local) * USECS_PER_SEC);
}

/* Divides by a positive number, rounding down. */
static int64
floor_divide(int128 dividend, int64 divisor)
{
	if (dividend >= 0 && dividend <= PG_INT64_MAX)
		return (int64) dividend / divisor;
	return (int64) ((dividend < 0 ? dividend - divisor + 1 : dividend) / divisor);
}

/* Returns the time if a timestamp can hold it. */
static int64
valid_time(int128 time)
{
	if (!IS_VALID_TIMESTAMP(time))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("a window's bound is out of the range of timestamps"),
				errhint("Filter such times out of the window's input."));
	return (int64) time;
}
