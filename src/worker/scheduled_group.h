/*
 * scheduled_group.h
 *	  What a worker knows of a group of connected streams.
 *
 * schedule.c finds the groups that are due, dispatch.c runs them, and outcome.c records how that
 * went.
 */
#ifndef STREAMEXT_WORKER_SCHEDULED_GROUP_H
#define STREAMEXT_WORKER_SCHEDULED_GROUP_H

#include "engine/engine.h"
#include "worker/shared.h"
#include "worker/tiers.h"

/* A stream whose batches write nothing stores its frontier once in each such period. */
#define FRONTIER_PERIOD MILLISECONDS(1000)

#define LONGEST_REST MILLISECONDS(500)

typedef struct ScheduledGroup
{
	List *streams;
	List *log_ids;
	char *activity;
	List *tiers;
	Tier **tier_of; /* each stream */
	int nlocks;		/* about how many a batch takes */
	bool is_logical;
	bool has_retention;
	bool is_only_group;		 /* of its database */
	uint64 generation;		 /* of the catalog that it was read from */
	XLogRecPtr decoder_goal; /* while it is put off for the decoder */

	bool is_new;		   /* it has not run since the schedule was read */
	uint64 changes;		   /* the count that its last batch covered */
	TimestampTz retry_at;  /* of a stream that fails, or has asked for a batch */
	TimestampTz locked_at; /* not before this, having found a lock held */
	int lock_failures;
	int64 earned_rest;	/* by the last batch that applied something */
	TimestampTz due_at; /* when to look at it again, unless something is committed sooner */

	/* The batch that is due */
	uint64 due_changes;
	uint64 ticket;		  /* its snapshot is later than this ticket */
	uint64 seen_wake_ups; /* the count for ANY_LOG at which the schedule was checked */
	bool runs_alone;
	bool is_long;  /* it is expected to be */
	bool is_retry; /* of one that DDL has interrupted */
	BatchResult *results;
} ScheduledGroup;

/* dispatch.c */
extern void dispatch_init(void);
extern void dispatch_groups(List *groups);
extern bool dispatch_runs_stream(const ScheduledGroup *group, int position);

/* outcome.c */
extern void outcome_record(List *groups, TimestampTz start);
extern void outcome_record_idle(ScheduledGroup *group);
extern void outcome_record_locked(ScheduledGroup *group, TimestampTz start);
extern void outcome_record_interrupted(ScheduledGroup *group, InterruptCause cause);
extern void outcome_record_suspect(const Stream *stream);

#endif
