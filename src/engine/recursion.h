/*
 * recursion.h
 *	  Runs the stages of a recursion, round by round.
 */
#ifndef STREAMEXT_ENGINE_RECURSION_H
#define STREAMEXT_ENGINE_RECURSION_H

#include "operators/context.h"
#include "plan/plan.h"
#include "row/delta.h"

extern void recursion_limits_define(void);
extern Delta *recursion_run(OperatorContext *context, const Stage *stage);

#endif
