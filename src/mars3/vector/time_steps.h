/*
 * time_steps.h
 *	  Functions of a timestamp whose result changes only in steps, such as date_trunc().
 */
#ifndef STREAMEXT_MARS3_VECTOR_TIME_STEPS_H
#define STREAMEXT_MARS3_VECTOR_TIME_STEPS_H

#include "nodes/primnodes.h"

#include "mars3/vector/batch.h"

typedef struct TimeSteps
{
	int64 width;   /* in microseconds */
	int64 origin;  /* a time at which a step begins */
	bool is_local; /* the steps are in the session's time zone */
} TimeSteps;

extern bool time_steps_of(Expr *expr, TimeSteps *steps);
extern Vector time_steps_round(const TimeSteps *steps, Vector times, int count);

#endif
