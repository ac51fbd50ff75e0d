/*
 * fixed_window.c
 *	  The bounds of tumbling and hopping windows.
 *
 * streamext.tumble() and streamext.hop() are SQL functions over these, which
 * PostgreSQL inlines, so a window costs no function scan.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "functions/fixed_window.h"
#include "functions/period.h"

/* The progress of streamext.hop_starts() through the windows of one time */
typedef struct Hopping
{
	Oid type;
	Period step;
	Period size;
	int64 time;
	int64 number; /* of the next window to try */
	int64 last_start;
} Hopping;

PG_FUNCTION_INFO_V1(streamext_tumble_bound);
PG_FUNCTION_INFO_V1(streamext_hop_starts);
PG_FUNCTION_INFO_V1(streamext_hop_end);
PG_FUNCTION_INFO_V1(streamext_window_is_open);

static bool read_hop_arguments(FunctionCallInfo fcinfo, Hopping *hopping);
static bool next_window(Hopping *hopping);
static int64 window_end(const Hopping *hopping, int64 start);

/* streamext.tumble_bound(time, size, is_end): a bound of the window that holds the time. */
Datum
streamext_tumble_bound(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	Period size = period_from_interval(PG_GETARG_INTERVAL_P(1), "a window's size");
	int64 time;

	period_check_type(size, type);
	if (!time_from_datum(PG_GETARG_DATUM(0), type, &time))
		PG_RETURN_NULL();
	return time_to_datum(
		period_start(size, period_number(size, time, type) + PG_GETARG_BOOL(2), type), type);
}

/* streamext.hop_starts(time, step, size): the starts of the windows that hold it, latest first. */
Datum
streamext_hop_starts(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;
	Hopping *hopping;

	if (SRF_IS_FIRSTCALL())
	{
		call = SRF_FIRSTCALL_INIT();
		hopping = call->user_fctx =
			MemoryContextAlloc(call->multi_call_memory_ctx, sizeof(Hopping));
		if (!read_hop_arguments(fcinfo, hopping))
			SRF_RETURN_DONE(call);
		hopping->number = period_number(hopping->step, hopping->time, hopping->type);
		hopping->last_start = DT_NOEND;
	}

	call = SRF_PERCALL_SETUP();
	hopping = call->user_fctx;
	if (!next_window(hopping))
		SRF_RETURN_DONE(call);
	SRF_RETURN_NEXT(call, time_to_datum(hopping->last_start, hopping->type));
}

/* streamext.hop_end(start, step, size): the end of the window that starts then. */
Datum
streamext_hop_end(PG_FUNCTION_ARGS)
{
	Hopping hopping;

	if (!read_hop_arguments(fcinfo, &hopping))
		PG_RETURN_NULL();
	return time_to_datum(window_end(&hopping, hopping.time), hopping.type);
}

/* streamext.window_is_open(window_end, watermark), where the watermark is in microseconds. */
Datum
streamext_window_is_open(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	int64 end;

	period_check_type((Period){.unit = PERIOD_DAYS, .length = 1}, type);
	(void) time_from_datum(PG_GETARG_DATUM(0), type, &end);
	PG_RETURN_BOOL(end > PG_GETARG_INT64(1));
}

/* Whether any hopping window that holds a time ends after the bound. */
bool
hop_ends_after(Period step, Period size, int64 time, Oid type, int64 bound)
{
	Hopping hopping = {.type = type,
					   .step = step,
					   .size = size,
					   .time = Max(time, bound),
					   .number = period_number(step, time, type),
					   .last_start = DT_NOEND};

	/* That is a window which starts no later than the time's last, and holds the bound. */
	return next_window(&hopping);
}

/* Reads and checks (time, step, size); false if the time is infinite. */
static bool
read_hop_arguments(FunctionCallInfo fcinfo, Hopping *hopping)
{
	hopping->type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	hopping->step = period_from_interval(PG_GETARG_INTERVAL_P(1), "a window's step");
	hopping->size = period_from_interval(PG_GETARG_INTERVAL_P(2), "a window's size");
	period_check_type(hopping->step, hopping->type);
	period_check_type(hopping->size, hopping->type);
	period_check_hop(hopping->step, hopping->size);
	return time_from_datum(PG_GETARG_DATUM(0), hopping->type, &hopping->time);
}

/*
 * Moves last_start back to the next window that holds the time; false if none does.
 *
 * Where days or months are added to a time of day, an earlier start can have a
 * later end, by up to a day.  Where a zone skips a date, two periods share a start.
 */
static bool
next_window(Hopping *hopping)
{
	bool is_uneven =
		hopping->step.unit == PERIOD_MICROSECONDS && hopping->size.unit != PERIOD_MICROSECONDS;

	for (;;)
	{
		int64 start = period_start(hopping->step, hopping->number--, hopping->type);
		int64 end = window_end(hopping, start);

		if (end > hopping->time && start < hopping->last_start)
		{
			hopping->last_start = start;
			return true;
		}
		if (end <= hopping->time - (is_uneven ? USECS_PER_DAY : 0))
			return false;
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * The end of a hopping window.  If only one of step and size follows the calendar, a
 * change of the clocks could leave a gap before the next window, so it lasts until that.
 */
static int64
window_end(const Hopping *hopping, int64 start)
{
	Oid type = hopping->type;
	Period step = hopping->step;
	bool step_is_fixed = step.unit == PERIOD_MICROSECONDS;
	int64 end = step_is_fixed ? period_add(hopping->size, start, type)
							  : period_add_to_day(hopping->size, start, type);

	if (type == TIMESTAMPTZOID && step_is_fixed != (hopping->size.unit == PERIOD_MICROSECONDS))
	{
		int64 next_start = period_start(step, period_number(step, start, type) + 1, type);

		end = Max(end, next_start);
	}
	return end;
}
