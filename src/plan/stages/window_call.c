/*
 * window_call.c
 *	  Recognizes the window functions whose results a change does not alter throughout a partition,
 *	  or only after itself.
 *
 * The operator evaluates a call again to retract its result, and starts wherever the change is.  So
 * the result must not depend on when, or from which row on, it is evaluated.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "pgtime.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/stages/stages.h"
#include "plan/stages/window_call.h"

/* No partition has this many rows, and sums of a few such offsets do not overflow. */
#define MAX_OFFSET (INT64CONST(1) << 60)

static bool read_shift(WindowCall *call, int direction);
static bool read_frame(WindowCall *call, const WindowClause *window);
static bool read_bound(FrameBound *bound, int options, Node *offset, Oid in_range, bool precedes);
static bool range_keeps_order(const FrameBound *bound);
static bool read_value_call(WindowCall *call);
static bool read_aggregate(WindowCall *call);
static WindowFunc *with_positional_arguments(const WindowFunc *function);
static Oid stored_state_type(const WindowFunc *function, Form_pg_aggregate aggregate);
static bool is_immutable(Oid function);

/* Describes a call over its window; NULL if only recomputing the partition can maintain it. */
WindowCall *
window_call_create(WindowFunc *function, const WindowClause *window)
{
	WindowCall *call = palloc(sizeof(WindowCall));
	bool is_known = window->orderClause != NIL;

	*call = (WindowCall){.function = function, .start.unit = BOUND_ROWS, .end.unit = BOUND_ROWS};
	switch (function->winfnoid)
	{
		case F_ROW_NUMBER:
			call->kind = CALL_ROW_NUMBER;
			break;
		case F_RANK_:
			call->kind = CALL_RANK;
			call->start.unit = BOUND_GROUPS;
			break;
		case F_DENSE_RANK_:
			call->kind = CALL_DENSE_RANK;
			call->state_type = INT8OID;
			break;
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			is_known = read_shift(call, -1);
			break;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			is_known = read_shift(call, 1);
			break;
		case F_FIRST_VALUE:
		case F_LAST_VALUE:
		case F_NTH_VALUE:
			is_known = read_frame(call, window) && read_value_call(call);
			break;
		default:
			is_known = function->winagg && read_frame(call, window) && read_aggregate(call);
	}
	return is_known ? call : NULL;
}

/* Whether a call gives each row the same result, in whatever order peers come. */
bool
window_call_ignores_ties(const WindowCall *call)
{
	Oid function = call->function->winfnoid;
	Oid type = call->function->wintype;

	if (call->kind == CALL_RANK || call->kind == CALL_DENSE_RANK)
		return true;
	if (call->kind != CALL_AGGREGATE || call->end.unit == BOUND_ROWS ||
		function >= FirstNormalObjectId)
		return false;

	/* This aggregate, which PostgreSQL 15 lacks, gives the first value that it sees. */
	if (strcmp(get_func_name(function), "any_value") == 0)
		return false;

	/* The greatest of 1.0 and 1.00 is whichever comes last. */
	if (type == NUMERICOID)
		return function != F_MIN_NUMERIC && function != F_MAX_NUMERIC;
	return get_typbyval(type) && type != FLOAT4OID && type != FLOAT8OID;
}

/* Describes lag() or lead(), and returns whether its offset is constant. */
static bool
read_shift(WindowCall *call, int direction)
{
	List *args = call->function->args;
	int64 offset = 1;

	if (list_length(args) > 1 && !constant_integer(lsecond(args), &offset))
		return false;
	call->kind = CALL_NTH_VALUE;
	call->start.offset = call->end.offset = offset * direction;
	call->fallback = list_length(args) > 2 ? lthird(args) : NULL;
	return true;
}

/* Describes a call's frame, and returns whether that has offsets or runs up to the current row. */
static bool
read_frame(WindowCall *call, const WindowClause *window)
{
	int options = window->frameOptions;

	call->exclusion = options & FRAMEOPTION_EXCLUSION;
	if ((options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) != 0 ||
		!read_bound(&call->end, options, window->endOffset, window->endInRangeFunc,
					(options & FRAMEOPTION_END_OFFSET_PRECEDING) != 0))
		return false;

	if ((options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) != 0)
	{
		call->start.unit = BOUND_PARTITION;
		return window->orderClause != NIL && call->end.offset == 0 && call->exclusion == 0;
	}
	return (window->orderClause != NIL || (options & FRAMEOPTION_ROWS) != 0) &&
		   read_bound(&call->start, options, window->startOffset, window->startInRangeFunc,
					  (options & FRAMEOPTION_START_OFFSET_PRECEDING) != 0);
}

/* Describes CURRENT ROW, or a bound with a constant offset.  Returns whether it can be used. */
static bool
read_bound(FrameBound *bound, int options, Node *offset, Oid in_range, bool precedes)
{
	int sign = precedes ? -1 : 1;

	bound->unit = (options & FRAMEOPTION_ROWS) != 0 ? BOUND_ROWS : BOUND_GROUPS;
	if (offset == NULL)
		return true;

	/* PostgreSQL reports a null or negative offset when it recomputes. */
	if (castNode(Const, offset)->constisnull)
		return false;
	if ((options & FRAMEOPTION_RANGE) != 0)
	{
		*bound = (FrameBound){.unit = BOUND_RANGE,
							  .offset = sign,
							  .range = castNode(Const, offset)->constvalue,
							  .in_range = in_range};
		return range_keeps_order(bound);
	}
	if (!constant_integer(offset, &bound->offset) || bound->offset < 0)
		return false;
	bound->offset = Min(bound->offset, MAX_OFFSET) * sign;
	return true;
}

/*
 * Whether a RANGE bound never moves back as the current row advances.  A month before 30 March at
 * noon is later than a month before 31 March at dawn, and days do the same where clocks are put
 * back.  PostgreSQL's frame then depends on the rows that it has passed.
 */
static bool
range_keeps_order(const FrameBound *bound)
{
	bool has_zone = bound->in_range == F_IN_RANGE_TIMESTAMPTZ_TIMESTAMPTZ_INTERVAL_BOOL_BOOL;
	const Interval *interval;
	long zone_offset;

	if (!has_zone && bound->in_range != F_IN_RANGE_TIMESTAMP_TIMESTAMP_INTERVAL_BOOL_BOOL)
		return bound->in_range < FirstNormalObjectId;
	interval = DatumGetIntervalP(bound->range);
	return interval->month == 0 && (interval->day == 0 || !has_zone ||
									pg_get_timezone_offset(session_timezone, &zone_offset));
}

/* Describes first_value(), last_value() or nth_value(), and returns whether it can be used. */
static bool
read_value_call(WindowCall *call)
{
	List *args = call->function->args;

	call->kind = call->function->winfnoid == F_LAST_VALUE ? CALL_LAST_VALUE : CALL_NTH_VALUE;
	call->nth = list_length(args) > 1 ? lsecond(args) : NULL;
	if (call->start.unit != BOUND_PARTITION || call->kind == CALL_LAST_VALUE)
		return true;
	call->leading_rows = 1;
	return call->nth == NULL || constant_integer((Node *) call->nth, &call->leading_rows);
}

/* Describes an aggregate whose frame is known, and returns whether it can be used. */
static bool
read_aggregate(WindowCall *call)
{
	Oid function = call->function->winfnoid;
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	Form_pg_aggregate aggregate;
	bool is_usable;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);

	/* A user's internal state may be compacted whenever it is read, as that of a sketch is. */
	is_usable = aggregate->aggfinalmodify == AGGMODIFY_READ_ONLY &&
				(function < FirstNormalObjectId ||
				 (aggregate->aggtranstype != INTERNALOID && is_immutable(aggregate->aggtransfn) &&
				  is_immutable(aggregate->aggfinalfn)));
	call->kind = CALL_AGGREGATE;
	call->function = with_positional_arguments(call->function);
	if (call->start.unit == BOUND_PARTITION)
	{
		call->state_type = stored_state_type(call->function, aggregate);
		is_usable &= OidIsValid(call->state_type);
	}
	ReleaseSysCache(tuple);
	return is_usable;
}

/* A copy of an aggregate's call in which each named argument has been moved to its position. */
static WindowFunc *
with_positional_arguments(const WindowFunc *function)
{
	WindowFunc *copy = copyObject(unconstify(WindowFunc *, function));
	ListCell *cell;

	/* An aggregate has no defaults, so the call has all its arguments. */
	foreach(cell, function->args)
	{
		const NamedArgExpr *named = lfirst(cell);

		if (IsA(named, NamedArgExpr))
			lfirst(list_nth_cell(copy->args, named->argnumber)) = copyObject(named->arg);
	}
	return copy;
}

/*
 * The type in which an aggregate's state is stored, or InvalidOid.  This is the same on every
 * version of PostgreSQL, although the states of interval sums differ, and only later versions can
 * serialize those of string_agg() and array_agg().
 */
static Oid
stored_state_type(const WindowFunc *function, Form_pg_aggregate aggregate)
{
	Oid argument_types[FUNC_MAX_ARGS];
	Oid type;
	ListCell *cell;

	if (function->winfnoid == F_SUM_INTERVAL || function->winfnoid == F_AVG_INTERVAL ||
		(aggregate->aggtranstype == INTERNALOID && function->wintype == NUMERICOID))
		return BYTEAOID;
	foreach(cell, function->args)
		argument_types[foreach_current_index(cell)] = exprType(lfirst(cell));
	type = resolve_aggregate_transtype(function->winfnoid, aggregate->aggtranstype, argument_types,
									   list_length(function->args));
	return get_typtype(type) == TYPTYPE_PSEUDO ? InvalidOid : type;
}

/* Whether a function is immutable, or absent. */
static bool
is_immutable(Oid function)
{
	return !OidIsValid(function) || plan_volatility(function) == PROVOLATILE_IMMUTABLE;
}
