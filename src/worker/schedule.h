/*
 * schedule.h
 *	  Decides when each group of a worker's database runs, and with which others.
 */
#ifndef STREAMEXT_WORKER_SCHEDULE_H
#define STREAMEXT_WORKER_SCHEDULE_H

#include "datatype/timestamp.h"

/* What one pass over the groups has found. */
typedef struct SchedulePass
{
	bool has_streams;
	bool saw_changes;
	TimestampTz next_due; /* when there is more to do, unless something is committed sooner */
	int64 shortest_interval;
} SchedulePass;

extern SchedulePass schedule_run_pass(void);
extern bool schedule_has_new_commits(void);

#endif
