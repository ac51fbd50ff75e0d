/*
 * clock.h
 *	  The clock of a batch.
 */
#ifndef STREAMEXT_ENGINE_CLOCK_H
#define STREAMEXT_ENGINE_CLOCK_H

#include "engine/batch.h"
#include "log/progress.h"

/* clock.c */
extern void clock_define(void);
extern TimestampTz clock_present(void);
extern void clock_read(void);
extern void clock_share(List *group, const BatchResult *results);
extern void clock_begin(Batch *batch, const Progress *progress);
extern void clock_bind(Batch *batch);
extern void clock_record(const Batch *batch, Progress *progress);
extern TimestampTz clock_to_system_time(const Batch *batch, TimestampTz moment);
extern TimestampTz clock_with_elapsed_time(const Batch *batch);

/* tick.c */
extern bool tick_has_effect(Batch *batch, bool looks_ahead);
extern void tick_request_next(Batch *batch);

#endif
