/*
 * support_functions.h
 *	  Calls the functions that an aggregate is made of, outside an Agg node.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_SUPPORT_FUNCTIONS_H
#define STREAMEXT_OPERATORS_AGGREGATE_SUPPORT_FUNCTIONS_H

#include "fmgr.h"
#include "nodes/execnodes.h"

typedef struct SupportFunctions
{
	/* What they are called from.  They keep states in its curaggcontext, which the caller sets. */
	AggState *node;

	NullableDatum initial;
	FunctionCallInfo transition;
	FunctionCallInfo final; /* NULL if there is none */

	FunctionCallInfo inverse; /* only for a moving frame */

	/* NULL unless the state is of type "internal", and the aggregate has them */
	FunctionCallInfo combine;
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
} SupportFunctions;

extern SupportFunctions support_functions_prepare(Aggref *aggref, Oid state_type);
extern SupportFunctions support_functions_prepare_moving(Aggref *aggref, Oid state_type);
extern NullableDatum support_function_call(FunctionCallInfo call, NullableDatum first);

#endif
