/*
 * transition.c
 *	  Runs a built-in aggregate's own transition function, outside PostgreSQL's Agg node.
 *
 * This serves the aggregates of one argument that have no loop, and the values that a loop cannot
 * take.  The functions get an AggState of which only the memory context is real.  That is all that
 * the built-in ones ask of it, and no others are run here.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "mars3/vector/transition.h"

struct Transition
{
	FmgrInfo function;
	FmgrInfo serializer; /* if the state is of type internal */
	Oid collation;
	int16 width; /* of the state */
	bool by_value;
	NullableDatum initial;
	MemoryContext state_context;
	AggState *caller;
};

static HeapTuple find_aggregate(const Aggref *aggregate);
static void begin_state(Transition *transition, TransitionState *state);
static void keep_value(Transition *transition, TransitionState *state, NullableDatum value);
static NullableDatum call(Transition *transition, FmgrInfo *function, TransitionState *state,
						  Datum argument);

/* The OID of an aggregate's transition function. */
Oid
transition_function_of(const Aggref *aggregate)
{
	HeapTuple tuple = find_aggregate(aggregate);
	Oid function = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn;

	ReleaseSysCache(tuple);
	return function;
}

/* Prepares the calls for an aggregate of one argument, whose states are to live in this context. */
Transition *
transition_create(Aggref *aggregate, MemoryContext state_context)
{
	Transition *transition = palloc0(sizeof(Transition));
	HeapTuple tuple = find_aggregate(aggregate);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid argument_type = linitial_oid(aggregate->aggargtypes);
	Datum initial =
		SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &transition->initial.isnull);
	Expr *expr;

	build_aggregate_transfn_expr(&argument_type, 1, 0, false, aggregate->aggtranstype,
								 aggregate->inputcollid, form->aggtransfn, InvalidOid, &expr, NULL);
	fmgr_info(form->aggtransfn, &transition->function);
	fmgr_info_set_expr((Node *) expr, &transition->function);
	if (OidIsValid(form->aggserialfn))
		fmgr_info(form->aggserialfn, &transition->serializer);
	if (!transition->initial.isnull)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(aggregate->aggtranstype, &input, &parameter);
		transition->initial.value =
			OidInputFunctionCall(input, TextDatumGetCString(initial), parameter, -1);
	}
	ReleaseSysCache(tuple);

	get_typlenbyval(aggregate->aggtranstype, &transition->width, &transition->by_value);
	transition->collation = aggregate->inputcollid;
	transition->state_context = state_context;
	transition->caller = makeNode(AggState);
	transition->caller->curaggcontext = makeNode(ExprContext);
	transition->caller->curaggcontext->ecxt_per_tuple_memory = state_context;
	return transition;
}

/* Adds a value that is not null to a state.  Leaves garbage in the current memory context. */
void
transition_add(Transition *transition, TransitionState *state, Datum value)
{
	begin_state(transition, state);
	if (state->is_null && transition->function.fn_strict)
		keep_value(transition, state, (NullableDatum){.value = value, .isnull = false});
	else
		keep_value(transition, state, call(transition, &transition->function, state, value));
}

/* A state as the output of a partial aggregate. */
NullableDatum
transition_result(Transition *transition, TransitionState *state)
{
	begin_state(transition, state);
	if (OidIsValid(transition->serializer.fn_oid) && !state->is_null)
		return call(transition, &transition->serializer, state, 0);
	return (NullableDatum){.value = state->value, .isnull = state->is_null};
}

/* An aggregate's row of pg_aggregate, which is to be released. */
static HeapTuple
find_aggregate(const Aggref *aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate->aggfnoid);
	return tuple;
}

/* Gives a state the aggregate's initial value, unless it has had that. */
static void
begin_state(Transition *transition, TransitionState *state)
{
	if (state->has_begun)
		return;
	*state = (TransitionState){.value = 0, .is_null = true, .has_begun = true};
	keep_value(transition, state, transition->initial);
}

/* Replaces a state's value, with a copy if it is a new reference. */
static void
keep_value(Transition *transition, TransitionState *state, NullableDatum value)
{
	if (!transition->by_value && !value.isnull && value.value != state->value)
	{
		MemoryContext previous = MemoryContextSwitchTo(transition->state_context);

		value.value = datumCopy(value.value, false, transition->width);
		MemoryContextSwitchTo(previous);
		if (!state->is_null)
			pfree(DatumGetPointer(state->value));
	}
	state->value = value.value;
	state->is_null = value.isnull;
}

/* Calls one of an aggregate's functions on a state, and on an argument if it takes one. */
static NullableDatum
call(Transition *transition, FmgrInfo *function, TransitionState *state, Datum argument)
{
	LOCAL_FCINFO(info, 2);
	Datum result;

	InitFunctionCallInfoData(*info, function, function->fn_nargs, transition->collation,
							 (Node *) transition->caller, NULL);
	info->args[0] = (NullableDatum){.value = state->value, .isnull = state->is_null};
	info->args[1] = (NullableDatum){.value = argument, .isnull = false};
	result = FunctionCallInvoke(info);
	return (NullableDatum){.value = result, .isnull = info->isnull};
}
