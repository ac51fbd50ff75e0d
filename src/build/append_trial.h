/*
 * append_trial.h
 *	  Checks that appended columns can be computed for the rows that a stream may retract.
 */
#ifndef STREAMEXT_BUILD_APPEND_TRIAL_H
#define STREAMEXT_BUILD_APPEND_TRIAL_H

#include "build/append.h"

extern void append_try_on_sources(const FormerStream *former, const Stream *stream,
								  const StreamPlan *plan);
extern void append_try_on_state(const FormerStream *former, const Stream *stream,
								const StreamPlan *plan);

#endif
