/*
 * refresh_schedule.h
 *	  Decides whether a batch refreshes its stream.
 */
#ifndef STREAMEXT_ENGINE_REFRESH_SCHEDULE_H
#define STREAMEXT_ENGINE_REFRESH_SCHEDULE_H

#include "engine/batch.h"
#include "log/progress.h"

extern void refresh_schedule_batch(Batch *batch, const Progress *progress,
								   const BatchResult *result);

#endif
