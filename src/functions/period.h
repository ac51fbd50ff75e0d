/*
 * period.h
 *	  Arithmetic on the three types of time, with lengths that may follow the calendar.
 *
 * A time is microseconds from PostgreSQL's epoch, whatever its type.
 */
#ifndef STREAMEXT_FUNCTIONS_PERIOD_H
#define STREAMEXT_FUNCTIONS_PERIOD_H

#include "datatype/timestamp.h"

#define MAX_HOP_WINDOWS 10000

typedef enum PeriodUnit
{
	PERIOD_MICROSECONDS,
	PERIOD_DAYS,
	PERIOD_MONTHS
} PeriodUnit;

/* A positive length.  Laid end to end and numbered, such periods cover all time. */
typedef struct Period
{
	PeriodUnit unit;
	int64 length;
} Period;

extern Period period_from_interval(const Interval *interval, const char *role);
extern void period_check_type(Period period, Oid type);
extern void period_check_hop(Period step, Period size);
extern bool period_is_whole_days(Period period);
extern int64 period_number(Period period, int64 time, Oid type);
extern int64 period_start(Period period, int64 number, Oid type);
extern int64 period_add(Period period, int64 time, Oid type);
extern int64 period_add_to_day(Period period, int64 day_start, Oid type);

extern int64 interval_microseconds(const Interval *interval, const char *role);
extern bool is_time_type(Oid type);
extern bool time_from_datum(Datum value, Oid type, int64 *time);
extern Datum time_to_datum(int64 time, Oid type);
extern int64 time_of_moment(TimestampTz moment, Oid type);
extern TimestampTz moment_of_time(int64 time, Oid type);
extern int64 credible_time(int64 time, int64 commit_time);

#endif
