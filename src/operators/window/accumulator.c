/*
 * accumulator.c
 *	  The state of an aggregate, or of dense_rank(), over some consecutive rows of a window.
 *
 * An aggregate's support functions are called as CREATE AGGREGATE documents.  Rows are taken out
 * again only by the inverse functions of built-in aggregates, which are exact.  With any other, a
 * result could depend on the row at which evaluation began.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat/compat.h"
#include "operators/aggregate/support_functions.h"
#include "operators/window/accumulator.h"
#include "querytree/querytree.h"
#include "row/delta.h"

struct Accumulator
{
	const WindowCall *call;
	MemoryContext memory; /* of the state */
	NullableDatum state;
	int64 count; /* of the rows that are in the state */

	/* dense_rank(), whose state is the number of groups of peers */
	const RowOrder *order;
	int peer_keys;
	Row peer; /* of the last row */

	/* an aggregate */
	Oid type; /* of the state */
	int16 length;
	bool byval;
	SupportFunctions functions;
};

static void prepare_aggregate(Accumulator *accumulator);
static void add_to_dense_rank(Accumulator *accumulator, Row row);
static void set_peer(Accumulator *accumulator, Row row);
static bool set_arguments(const Accumulator *accumulator, FunctionCallInfo function, Row row);
static void set_state(Accumulator *accumulator, NullableDatum state);
static bool is_sent(const Accumulator *accumulator);

/* An accumulator of no rows, under the current memory context. */
Accumulator *
accumulator_create(const BoundedWindowStage *stage, const WindowCall *call, const RowOrder *order)
{
	Accumulator *accumulator = palloc(sizeof(Accumulator));

	*accumulator = (Accumulator){.call = call,
								 .order = order,
								 .peer_keys = window_peer_keys(stage),
								 .type = INT8OID,
								 .byval = true,
								 .functions.initial.value = Int64GetDatum(0)};
	if (call->kind == CALL_AGGREGATE)
		prepare_aggregate(accumulator);
	else
		accumulator->memory = scratch_create();
	accumulator_reset(accumulator);
	return accumulator;
}

/* Takes all rows out of an accumulator. */
void
accumulator_reset(Accumulator *accumulator)
{
	MemoryContextReset(accumulator->memory);
	accumulator->state.isnull = true;
	accumulator->count = 0;
	set_state(accumulator, accumulator->functions.initial);
}

/* Adds the row that follows those in an accumulator. */
void
accumulator_add(Accumulator *accumulator, Row row)
{
	FunctionCallInfo transition = accumulator->functions.transition;

	if (transition == NULL)
	{
		add_to_dense_rank(accumulator, row);
		return;
	}
	if (!set_arguments(accumulator, transition, row))
		return;
	if (!accumulator->state.isnull || !transition->flinfo->fn_strict)
		set_state(accumulator, support_function_call(transition, accumulator->state));
	else if (accumulator->count == 0)
		set_state(accumulator, transition->args[1]);
	accumulator->count++;
}

/* Takes out an accumulator's first row.  If it cannot, it returns false and must be reset. */
bool
accumulator_remove(Accumulator *accumulator, Row row)
{
	NullableDatum state;

	if (accumulator->functions.inverse == NULL)
		return false;
	if (!set_arguments(accumulator, accumulator->functions.inverse, row))
		return true;
	if (--accumulator->count == 0)
	{
		accumulator_reset(accumulator);
		return true;
	}
	state = support_function_call(accumulator->functions.inverse, accumulator->state);
	if (state.isnull)
		return false;
	set_state(accumulator, state);
	return true;
}

/* The result for an accumulator's rows, which lasts until they change. */
NullableDatum
accumulator_result(Accumulator *accumulator)
{
	FunctionCallInfo final = accumulator->functions.final;
	NullableDatum state = accumulator->state;

	state.value = MakeExpandedObjectReadOnly(state.value, state.isnull, accumulator->length);
	if (final == NULL)
		return state;
	return support_function_call(final, state);
}

/* Sets a running call's columns of a checkpoint, to values in the current memory context. */
void
accumulator_save(Accumulator *accumulator, Row checkpoint)
{
	int column = accumulator->call->state_column;
	NullableDatum state = accumulator->state;
	Oid send;
	bool is_varlena;

	checkpoint.nulls[column - 1] = true;
	row_set(checkpoint, column + 1, BoolGetDatum(state.isnull && accumulator->count > 0));
	if (state.isnull)
		return;
	if (accumulator->functions.serialize != NULL)
		state = support_function_call(accumulator->functions.serialize, state);
	else if (is_sent(accumulator))
	{
		getTypeBinaryOutputInfo(accumulator->type, &send, &is_varlena);
		state.value = PointerGetDatum(OidSendFunctionCall(send, state.value));
	}
	else
		state.value = value_copy(state.value, accumulator->byval, accumulator->length);
	row_set(checkpoint, column, state.value);
}

/* Gives a running call's accumulator the state that a checkpoint has for it. */
void
accumulator_load(Accumulator *accumulator, Row checkpoint)
{
	int column = accumulator->call->state_column;
	NullableDatum state = {.value = checkpoint.values[column - 1],
						   .isnull = checkpoint.nulls[column - 1]};

	MemoryContextReset(accumulator->memory);
	accumulator->state.isnull = true;
	accumulator->count = !state.isnull || DatumGetBool(checkpoint.values[column]) ? 1 : 0;
	if (state.isnull)
		return;
	if (accumulator->functions.transition == NULL)
		set_peer(accumulator, checkpoint);
	else if (accumulator->functions.deserialize != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(accumulator->memory);

		/* A deserialized state is fit only for combining: that of a variance adds no squares. */
		accumulator->functions.combine->args[1] =
			support_function_call(accumulator->functions.deserialize, state);
		state = support_function_call(accumulator->functions.combine, accumulator->state);
		MemoryContextSwitchTo(previous);
	}
	else if (is_sent(accumulator))
	{
		bytea *sent = DatumGetByteaPP(state.value);
		StringInfoData bytes;
		Oid receive;
		Oid parameter;

		initStringInfo(&bytes);
		appendBinaryStringInfo(&bytes, VARDATA_ANY(sent), (int) VARSIZE_ANY_EXHDR(sent));
		getTypeBinaryInputInfo(accumulator->type, &receive, &parameter);
		state.value = OidReceiveFunctionCall(receive, &bytes, parameter, -1);
	}
	set_state(accumulator, state);
}

/* Looks up an accumulator's aggregate, and checks that it may be run. */
static void
prepare_aggregate(Accumulator *accumulator)
{
	const WindowFunc *function = accumulator->call->function;
	Aggref *aggref = aggregate_call(function->winfnoid, function->wintype, NULL);
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function->winfnoid));
	Form_pg_aggregate aggregate;
	Oid types[FUNC_MAX_ARGS];
	int ntypes;
	bool moves;
	ListCell *cell;

	aggref->aggstar = function->winstar;
	aggref->inputcollid = function->inputcollid;
	foreach(cell, function->args)
	{
		aggref->args =
			lappend(aggref->args,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									NULL, false));
		aggref->aggargtypes = lappend_oid(aggref->aggargtypes, exprType(lfirst(cell)));
	}
	ntypes = get_aggregate_argtypes(aggref, types);

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function->winfnoid);
	aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	moves = function->winfnoid < FirstNormalObjectId && OidIsValid(aggregate->aggminvtransfn) &&
			accumulator->call->start.unit != BOUND_PARTITION;
	accumulator->type = resolve_aggregate_transtype(
		function->winfnoid, moves ? aggregate->aggmtranstype : aggregate->aggtranstype, types,
		ntypes);
	ReleaseSysCache(tuple);

	get_typlenbyval(accumulator->type, &accumulator->length, &accumulator->byval);
	accumulator->functions = moves ? support_functions_prepare_moving(aggref, accumulator->type)
								   : support_functions_prepare(aggref, accumulator->type);

	accumulator->functions.node->curaggcontext = CreateStandaloneExprContext();
	accumulator->memory = accumulator->functions.node->curaggcontext->ecxt_per_tuple_memory;
}

/* Counts a row if it is the first among its peers. */
static void
add_to_dense_rank(Accumulator *accumulator, Row row)
{
	if (accumulator->count++ > 0 &&
		row_order_compare_first(accumulator->order, accumulator->peer_keys, accumulator->peer,
								row) == 0)
		return;
	accumulator->state.value = Int64GetDatum(DatumGetInt64(accumulator->state.value) + 1);
	set_peer(accumulator, row);
}

/* Keeps a copy of the row that dense_rank() has counted last. */
static void
set_peer(Accumulator *accumulator, Row row)
{
	TupleDesc desc = row_order_desc(accumulator->order);
	MemoryContext previous = MemoryContextSwitchTo(accumulator->memory);

	MemoryContextReset(accumulator->memory);
	accumulator->peer = row_copy(desc, desc->natts, row);
	MemoryContextSwitchTo(previous);
}

/* Gives a transition function a row's arguments, and returns whether it is to be called. */
static bool
set_arguments(const Accumulator *accumulator, FunctionCallInfo function, Row row)
{
	const WindowFunc *call = accumulator->call->function;

	if (call->aggfilter != NULL)
	{
		NullableDatum passes = window_argument(call->aggfilter, row);

		if (passes.isnull || !DatumGetBool(passes.value))
			return false;
	}
	for (int i = 1; i < function->nargs; i++)
	{
		function->args[i] = window_argument(list_nth(call->args, i - 1), row);
		if (function->args[i].isnull && function->flinfo->fn_strict)
			return false;
	}
	return true;
}

/* Replaces an accumulator's state.  It copies a new value into its memory, and frees the old. */
static void
set_state(Accumulator *accumulator, NullableDatum state)
{
	NullableDatum old = accumulator->state;
	MemoryContext previous;

	accumulator->state = state;
	if (accumulator->byval || (!old.isnull && !state.isnull && old.value == state.value))
		return;

	previous = MemoryContextSwitchTo(accumulator->memory);
	if (!state.isnull &&
		!(DatumIsReadWriteExpandedObject(state.value, false, accumulator->length) &&
		  MemoryContextGetParent(DatumGetEOHP(state.value)->eoh_context) == accumulator->memory))
		accumulator->state.value = datumCopy(state.value, false, accumulator->length);
	MemoryContextSwitchTo(previous);

	if (DatumIsReadWriteExpandedObject(old.value, old.isnull, accumulator->length))
		DeleteExpandedObject(old.value);
	else if (!old.isnull)
		pfree(DatumGetPointer(old.value));
}

/* Whether a checkpoint has a state in its binary form, since its type varies between versions. */
static bool
is_sent(const Accumulator *accumulator)
{
	return accumulator->call->state_type != accumulator->type;
}
