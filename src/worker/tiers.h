/*
 * tiers.h
 *	  Divides a group by batch_interval, and chooses the parts that a batch runs.
 */
#ifndef STREAMEXT_WORKER_TIERS_H
#define STREAMEXT_WORKER_TIERS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* What the streams of a tier ask of the next batch. */
typedef struct TierDemand
{
	bool has_work;				/* some stream is neither stopped nor waiting to retry */
	bool is_awaited;			/* by streamext.sync() or a commit */
	bool is_long;				/* its batch is expected to be */
	bool is_retry;				/* DDL has interrupted its last batch */
	TimestampTz not_before;		/* by its interval and its rest */
	TimestampTz long_served_at; /* when its last long batch ended */
} TierDemand;

/* The streams of a group that have one interval, and so always advance together. */
typedef struct Tier
{
	int64 interval;
	List *above; /* the other Tiers that its streams read, which all have shorter intervals */

	/* For the batch that is being planned */
	TierDemand demand;
	bool lacks_room; /* it, or one above it, must wait for another long batch to end */
	bool runs;
} Tier;

extern List *tiers_divide(List *streams, Tier **tier_of);
extern bool tiers_choose(List *tiers, TimestampTz now, TimestampTz *next_due);
extern bool tier_is_left_out(const Tier *tier);

#endif
