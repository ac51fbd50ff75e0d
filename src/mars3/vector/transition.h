/*
 * transition.h
 *	  Runs a built-in aggregate's own transition function, outside PostgreSQL's Agg node.
 */
#ifndef STREAMEXT_MARS3_VECTOR_TRANSITION_H
#define STREAMEXT_MARS3_VECTOR_TRANSITION_H

#include "nodes/primnodes.h"

typedef struct Transition Transition;

/* One key's state.  All zeros means that it has had no value yet. */
typedef struct TransitionState
{
	Datum value;
	bool is_null;
	bool has_begun;
} TransitionState;

extern Oid transition_function_of(const Aggref *aggregate);
extern Transition *transition_create(Aggref *aggregate, MemoryContext state_context);
extern void transition_add(Transition *transition, TransitionState *state, Datum value);
extern NullableDatum transition_result(Transition *transition, TransitionState *state);

#endif
