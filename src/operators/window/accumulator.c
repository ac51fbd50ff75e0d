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
#include "catalog/objectaccess.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat/compat.h"
#include "operators/window/accumulator.h"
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

	/* an aggregate; the functions that it lacks are NULL */
	Oid type; /* of the state */
	int16 length;
	bool byval;
	NullableDatum initial;
	WindowAggState *caller; /* from which the functions learn of "memory" */
	FunctionCallInfo transition;
	FunctionCallInfo inverse;
	FunctionCallInfo final;
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
};

static void prepare_aggregate(Accumulator *accumulator);
static void prepare_functions(Accumulator *accumulator, Form_pg_aggregate aggregate, bool moves);
static FunctionCallInfo prepare_call(const Accumulator *accumulator, Expr *call);
static void check_execute(Oid function, Oid role, ObjectType kind);
static void add_to_dense_rank(Accumulator *accumulator, Row row);
static void set_peer(Accumulator *accumulator, Row row);
static bool set_arguments(const Accumulator *accumulator, FunctionCallInfo function, Row row);
static NullableDatum invoke(FunctionCallInfo function, NullableDatum first);
static void set_state(Accumulator *accumulator, NullableDatum state);
static bool is_sent(const Accumulator *accumulator);

/* An accumulator of no rows, under the current memory context. */
Accumulator *
accumulator_create(const BoundedWindowStage *stage, const WindowCall *call, const RowOrder *order)
{
	Accumulator *accumulator = palloc(sizeof(Accumulator));

	*accumulator = (Accumulator){.call = call,
								 .memory = scratch_create(),
								 .order = order,
								 .peer_keys = window_peer_keys(stage),
								 .type = INT8OID,
								 .byval = true,
								 .initial.value = Int64GetDatum(0)};
	if (call->kind == CALL_AGGREGATE)
		prepare_aggregate(accumulator);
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
	set_state(accumulator, accumulator->initial);
}

/* Adds the row that follows those in an accumulator. */
void
accumulator_add(Accumulator *accumulator, Row row)
{
	FunctionCallInfo transition = accumulator->transition;

	if (transition == NULL)
	{
		add_to_dense_rank(accumulator, row);
		return;
	}
	if (!set_arguments(accumulator, transition, row))
		return;
	if (!accumulator->state.isnull || !transition->flinfo->fn_strict)
		set_state(accumulator, invoke(transition, accumulator->state));
	else if (accumulator->count == 0)
		set_state(accumulator, transition->args[1]);
	accumulator->count++;
}

/* Takes out an accumulator's first row.  If it cannot, it returns false and must be reset. */
bool
accumulator_remove(Accumulator *accumulator, Row row)
{
	NullableDatum state;

	if (accumulator->inverse == NULL)
		return false;
	if (!set_arguments(accumulator, accumulator->inverse, row))
		return true;
	if (--accumulator->count == 0)
	{
		accumulator_reset(accumulator);
		return true;
	}
	state = invoke(accumulator->inverse, accumulator->state);
	if (state.isnull)
		return false;
	set_state(accumulator, state);
	return true;
}

/* The result for an accumulator's rows, which lasts until they change. */
NullableDatum
accumulator_result(Accumulator *accumulator)
{
	FunctionCallInfo final = accumulator->final;
	NullableDatum state = accumulator->state;

	state.value = MakeExpandedObjectReadOnly(state.value, state.isnull, accumulator->length);
	if (final == NULL)
		return state;
	for (int i = 1; i < final->nargs; i++)
		final->args[i] = (NullableDatum){.isnull = true};
	if (final->flinfo->fn_strict && (state.isnull || final->nargs > 1))
		return (NullableDatum){.isnull = true};
	return invoke(final, state);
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
	if (accumulator->serialize != NULL)
		state = invoke(accumulator->serialize, state);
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
	if (accumulator->transition == NULL)
		set_peer(accumulator, checkpoint);
	else if (accumulator->deserialize != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(accumulator->memory);

		accumulator->deserialize->args[1] = (NullableDatum){0};
		state = invoke(accumulator->deserialize, state);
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
	Oid function = accumulator->call->function->winfnoid;
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	HeapTuple procedure = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_aggregate aggregate;
	Oid owner;
	Datum initial;
	bool moves;

	if (!HeapTupleIsValid(tuple) || !HeapTupleIsValid(procedure))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	owner = ((Form_pg_proc) GETSTRUCT(procedure))->proowner;
	ReleaseSysCache(procedure);
	check_execute(function, GetUserId(), OBJECT_AGGREGATE);
	check_execute(aggregate->aggtransfn, owner, OBJECT_FUNCTION);
	if (OidIsValid(aggregate->aggfinalfn))
		check_execute(aggregate->aggfinalfn, owner, OBJECT_FUNCTION);

	moves = function < FirstNormalObjectId && OidIsValid(aggregate->aggminvtransfn) &&
			accumulator->call->start.unit != BOUND_PARTITION;
	prepare_functions(accumulator, aggregate, moves);

	initial = SysCacheGetAttr(AGGFNOID, tuple,
							  moves ? Anum_pg_aggregate_aggminitval : Anum_pg_aggregate_agginitval,
							  &accumulator->initial.isnull);
	if (!accumulator->initial.isnull)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(accumulator->type, &input, &parameter);
		accumulator->initial.value =
			OidInputFunctionCall(input, TextDatumGetCString(initial), parameter, -1);
	}
	ReleaseSysCache(tuple);
}

/* Readies the calls of an aggregate's support functions: those for moving frames, or the others. */
static void
prepare_functions(Accumulator *accumulator, Form_pg_aggregate aggregate, bool moves)
{
	const WindowFunc *function = accumulator->call->function;
	int nargs = list_length(function->args);
	Oid final = moves ? aggregate->aggmfinalfn : aggregate->aggfinalfn;
	bool final_has_arguments = moves ? aggregate->aggmfinalextra : aggregate->aggfinalextra;
	Oid types[FUNC_MAX_ARGS];
	Expr *call;
	Expr *inverse;
	ListCell *cell;

	foreach(cell, function->args)
		types[foreach_current_index(cell)] = exprType(lfirst(cell));
	accumulator->type = resolve_aggregate_transtype(
		function->winfnoid, moves ? aggregate->aggmtranstype : aggregate->aggtranstype, types,
		nargs);
	get_typlenbyval(accumulator->type, &accumulator->length, &accumulator->byval);
	accumulator->caller = makeNode(WindowAggState);
	accumulator->caller->curaggcontext = accumulator->memory;

	build_aggregate_transfn_expr(types, nargs, 0, false, accumulator->type, function->inputcollid,
								 moves ? aggregate->aggmtransfn : aggregate->aggtransfn,
								 moves ? aggregate->aggminvtransfn : InvalidOid, &call, &inverse);
	accumulator->transition = prepare_call(accumulator, call);
	if (moves)
		accumulator->inverse = prepare_call(accumulator, inverse);
	if (OidIsValid(final))
	{
		build_aggregate_finalfn_expr(types, final_has_arguments ? nargs + 1 : 1, accumulator->type,
									 function->wintype, function->inputcollid, final, &call);
		accumulator->final = prepare_call(accumulator, call);
	}
	if (accumulator->call->state_column != 0 && accumulator->type == INTERNALOID)
	{
		build_aggregate_serialfn_expr(aggregate->aggserialfn, &call);
		accumulator->serialize = prepare_call(accumulator, call);
		build_aggregate_deserialfn_expr(aggregate->aggdeserialfn, &call);
		accumulator->deserialize = prepare_call(accumulator, call);
	}
}

/* Readies a call of a support function, which is given as a FuncExpr. */
static FunctionCallInfo
prepare_call(const Accumulator *accumulator, Expr *call)
{
	const FuncExpr *function = castNode(FuncExpr, call);
	int nargs = list_length(function->args);
	FunctionCallInfo result = palloc0(SizeForFunctionCallInfo(nargs));
	FmgrInfo *info = palloc(sizeof(FmgrInfo));

	fmgr_info(function->funcid, info);
	fmgr_info_set_expr((Node *) call, info);
	InitFunctionCallInfoData(*result, info, (short) nargs, function->inputcollid,
							 (Node *) accumulator->caller, NULL);
	return result;
}

/* Raises an error unless a role may run a function. */
static void
check_execute(Oid function, Oid role, ObjectType kind)
{
	AclResult result = pg_proc_aclcheck(function, role, ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, kind, get_func_name(function));
	InvokeFunctionExecuteHook(function);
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

/* Calls a function whose other arguments are set. */
static NullableDatum
invoke(FunctionCallInfo function, NullableDatum first)
{
	Datum value;

	function->args[0] = first;
	function->isnull = false;
	value = FunctionCallInvoke(function);
	return (NullableDatum){.value = value, .isnull = function->isnull};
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
