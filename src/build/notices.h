/*
 * notices.h
 *	  Tells a stream's creator what may come as a surprise in its plan.
 */
#ifndef STREAMEXT_BUILD_NOTICES_H
#define STREAMEXT_BUILD_NOTICES_H

#include "catalog/streams.h"
#include "plan/plan.h"

extern void give_creation_notices(const Stream *stream, const StreamPlan *plan);

#endif
