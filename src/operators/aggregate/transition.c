/*
 * transition.c
 *	  Folds rows that are never retracted into any aggregate, by its own transition function.
 *
 * A state of an SQL type is stored as it is, and the next batch goes on from it.  One of type
 * "internal" is stored serialized.  Its functions are then called as in a parallel query, which is
 * all that they promise to support: a batch builds a partial state of its own rows, and partial
 * states are serialized, deserialized, and combined into an empty one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"

#include "compat/compat.h"
#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/support_functions.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "util/broken.h"

#define NULL_DATUM ((NullableDatum){.isnull = true})

/* What the states of all groups share */
typedef struct Transition
{
	SupportFunctions functions;
	bool is_serialized;
	int16 state_length;
	bool state_by_value;
	int16 result_length;
	bool result_by_value;
	ExprContext *states; /* has the live states of the present pass, or is NULL */
} Transition;

typedef struct TransitionState
{
	CallResult result;
	bool is_stored;		  /* "stored" is set */
	NullableDatum stored; /* for the groups table */
	bool is_live;		  /* "live" is set */
	NullableDatum live;	  /* for the transition function */
	bool has_had_value;	  /* so a strict transition function leaves a null state null */
} TransitionState;

static void transition_begin(Aggregate *aggregate);
static void transition_add(const Aggregate *aggregate, void *state, Datum value, int64 weight);
static void transition_save(const Aggregate *aggregate, void *state, StoredGroup *stored);
static void transition_load(const Aggregate *aggregate, void *state, StoredGroup *stored);
static void transition_resolve(const Aggregate *aggregate, void *state, int64 count);
static void transition_end_pass(const Aggregate *aggregate);
static void make_live(const Aggregate *aggregate, TransitionState *state);
static void advance(const Transition *transition, TransitionState *state);
static NullableDatum keep_state(const Transition *transition, NullableDatum value);
static NullableDatum merge_partial_states(const Transition *transition, TransitionState *state);
static NullableDatum combine(const Transition *transition, NullableDatum total,
							 NullableDatum serialized);
static NullableDatum flat_copy(NullableDatum datum, bool by_value, int16 length);

const AggregateMethods transition_aggregate = {
	.results = FOLD_BIT(FOLD_TRANSITION),
	.size = sizeof(TransitionState),
	.has_empty_result = true,
	.add = transition_add,
	.save = transition_save,
	.load = transition_load,
	.result = call_result_get,
	.begin = transition_begin,
	.resolve = transition_resolve,
	.end_pass = transition_end_pass,
};

/* Prepares the functions of an aggregate. */
static void
transition_begin(Aggregate *aggregate)
{
	const FoldCall *call = aggregate->call;
	Transition *transition = palloc0(sizeof(Transition));

	transition->functions = support_functions_prepare(call->aggref, call->state_type);
	transition->is_serialized = call->state_type == INTERNALOID;
	get_typlenbyval(call->state_type, &transition->state_length, &transition->state_by_value);
	get_typlenbyval(call->aggref->aggtype, &transition->result_length,
					&transition->result_by_value);
	aggregate->shared = transition;
}

/* Passes the present row to the transition function, once for each copy. */
static void
transition_add(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	const Transition *transition = aggregate->shared;
	FunctionCallInfo call = transition->functions.transition;
	ExprContext *scratch = transition->functions.node->tmpcontext;
	Row row = aggregate->position->row;
	MemoryContext previous;
	ListCell *cell;

	if (weight < 0)
		report_broken("a row was retracted from a stage that only takes additions");
	foreach(cell, aggregate->call->columns)
	{
		int position = lfirst_int(cell) - 1;

		if (row.nulls[position] && call->flinfo->fn_strict)
			return;
		call->args[foreach_current_index(cell) + 1] =
			(NullableDatum){.value = row.values[position], .isnull = row.nulls[position]};
	}

	make_live(aggregate, state);
	((TransitionState *) state)->result.is_current = false;
	previous = MemoryContextSwitchTo(scratch->ecxt_per_tuple_memory);
	for (int64 i = 0; i < weight; i++)
	{
		CHECK_FOR_INTERRUPTS();
		advance(transition, state);
		ResetExprContext(scratch);
	}
	MemoryContextSwitchTo(previous);
}

/* Writes the result and the transition state of a group that has been resolved. */
static void
transition_save(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	const TransitionState *own = state;

	call_result_save(aggregate, state, stored);
	pq_sendbyte(&stored->bytes, own->has_had_value);
	if (!own->stored.isnull)
		row_set(stored->row, aggregate->call->state_column, own->stored.value);
}

/* Reads what transition_save() wrote. */
static void
transition_load(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	TransitionState *own = state;
	int column = aggregate->call->state_column;

	call_result_load(aggregate, state, stored);
	own->has_had_value = pq_getmsgbyte(&stored->bytes) != 0;
	own->is_stored = true;
	own->stored.isnull = stored->row.nulls[column - 1];
	if (!own->stored.isnull)
		own->stored.value = stored_group_value(aggregate, stored, column);
}

/* Computes the stored state and the result of a group that is new or has had rows. */
static void
transition_resolve(const Aggregate *aggregate, void *state, int64 count)
{
	const Transition *transition = aggregate->shared;
	AggState *node = transition->functions.node;
	TransitionState *own = state;
	NullableDatum value;

	if (own->result.is_current)
		return;
	make_live(aggregate, own);

	/* The final function may damage the state that it gets, so the stored one is taken first. */
	if (transition->is_serialized)
		value = merge_partial_states(transition, own);
	else
	{
		own->stored = flat_copy(own->live, transition->state_by_value, transition->state_length);
		value = own->live;
		value.value =
			MakeExpandedObjectReadOnly(value.value, value.isnull, transition->state_length);
	}
	if (transition->functions.final != NULL)
		value = support_function_call(transition->functions.final, value);
	value = flat_copy(value, transition->result_by_value, transition->result_length);
	own->result = (CallResult){.value = value.value, .isnull = value.isnull, .is_current = true};

	if (node->curaggcontext != transition->states)
		FreeExprContext(node->curaggcontext, true);
	node->curaggcontext = transition->states;
	ResetExprContext(node->tmpcontext);
}

/* Frees the live states, and runs the callbacks that the aggregate has registered for them. */
static void
transition_end_pass(const Aggregate *aggregate)
{
	Transition *transition = aggregate->shared;

	if (transition->states != NULL)
		FreeExprContext(transition->states, true);
	transition->states = NULL;
}

/* Gives a group a state that the transition function can be called on, unless it has one. */
static void
make_live(const Aggregate *aggregate, TransitionState *state)
{
	Transition *transition = aggregate->shared;

	if (state->is_live)
		return;
	if (transition->states == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(aggregate->position->memory);

		transition->states = CreateStandaloneExprContext();
		transition->functions.node->curaggcontext = transition->states;
		MemoryContextSwitchTo(previous);
	}
	if (!state->is_stored)
	{
		state->stored = transition->functions.initial;
		state->has_had_value = !state->stored.isnull;
	}
	state->live = transition->is_serialized ? NULL_DATUM : keep_state(transition, state->stored);
	state->is_live = true;
}

/* Advances a live state by the transition function's present arguments. */
static void
advance(const Transition *transition, TransitionState *state)
{
	FunctionCallInfo call = transition->functions.transition;
	NullableDatum old = state->live;
	NullableDatum next;

	/* Without an initial condition, a strict function starts from its first argument. */
	if (call->flinfo->fn_strict && !state->has_had_value && call->nargs > 1)
		next = call->args[1];
	else
		next = support_function_call(call, old);
	state->has_had_value = true;

	if (transition->state_by_value || (!old.isnull && !next.isnull && next.value == old.value))
	{
		state->live = next;
		return;
	}
	state->live = keep_state(transition, next);
	if (old.isnull)
		return;
	if (DatumIsReadWriteExpandedObject(old.value, false, transition->state_length))
		DeleteExpandedObject(old.value);
	else
		pfree(DatumGetPointer(old.value));
}

/* Copies a value into the memory of the live states, unless it is an expanded object there. */
static NullableDatum
keep_state(const Transition *transition, NullableDatum value)
{
	MemoryContext memory = transition->states->ecxt_per_tuple_memory;
	MemoryContext previous;

	if (value.isnull ||
		(DatumIsReadWriteExpandedObject(value.value, false, transition->state_length) &&
		 MemoryContextGetParent(DatumGetEOHP(value.value)->eoh_context) == memory))
		return value;
	previous = MemoryContextSwitchTo(memory);
	value.value = datumCopy(value.value, transition->state_by_value, transition->state_length);
	MemoryContextSwitchTo(previous);
	return value;
}

/*
 * Merges a group's live state into its serialized one, and returns the whole as a state for the
 * final function.  That is in a new curaggcontext, which the caller frees.
 */
static NullableDatum
merge_partial_states(const Transition *transition, TransitionState *state)
{
	const SupportFunctions *functions = &transition->functions;
	NullableDatum added = NULL_DATUM;
	NullableDatum total;

	if (!state->live.isnull)
		added = flat_copy(support_function_call(functions->serialize, state->live), false, -1);
	functions->node->curaggcontext = CreateStandaloneExprContext();

	if (state->stored.isnull)
		state->stored = added;
	else
	{
		total = combine(transition, combine(transition, NULL_DATUM, state->stored), added);
		state->stored = total.isnull ? total : support_function_call(functions->serialize, total);
	}
	return combine(transition, NULL_DATUM, state->stored);
}

/* Combines a serialized state into a total.  It reads a copy, which the functions may change. */
static NullableDatum
combine(const Transition *transition, NullableDatum total, NullableDatum serialized)
{
	const SupportFunctions *functions = &transition->functions;

	if (serialized.isnull)
		return total;
	functions->combine->args[1] =
		support_function_call(functions->deserialize, flat_copy(serialized, false, -1));
	return support_function_call(functions->combine, total);
}

/* A copy in the current memory context that is neither toasted nor expanded. */
static NullableDatum
flat_copy(NullableDatum datum, bool by_value, int16 length)
{
	if (!datum.isnull)
		datum.value = value_copy(datum.value, by_value, length);
	return datum;
}
