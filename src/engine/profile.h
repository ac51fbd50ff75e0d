/*
 * profile.h
 *	  Counts the rows and the time of each part of a batch, for EXPLAIN ANALYZE STREAM.
 */
#ifndef STREAMEXT_ENGINE_PROFILE_H
#define STREAMEXT_ENGINE_PROFILE_H

#include "portability/instr_time.h"

#include "catalog/streams.h"
#include "operators/context.h"
#include "plan/plan.h"

/* The parts of a batch.  That of a stage is profile_stage_part(). */
enum
{
	PROFILE_BACKLOG, /* reading the change logs */
	PROFILE_TARGET,	 /* writing the stream's table, with its indexes and triggers */
	PROFILE_FIRST_STAGE
};

typedef struct ProfileCounts
{
	int64 rows_in;
	int64 rows_queried; /* that its queries have returned */
	int64 rows_out;
	double seconds;
} ProfileCounts;

/* The counts of one batch, or the sum of many.  It has no pointers, so it can be shared. */
typedef struct Profile
{
	uint64 plan_id; /* only the counts of one plan can be added up */
	int64 batches;
	int64 refills;	/* the batches that recomputed the stream */
	double seconds; /* of whole batches */
	int nparts;
	ProfileCounts parts[FLEXIBLE_ARRAY_MEMBER];
} Profile;

/* A part that is being measured */
typedef struct ProfileTimer
{
	OperatorContext *context;
	int part;
	instr_time start;
	int64 rows_queried; /* the term cache's count at the start */
} ProfileTimer;

extern uint64 profile_plan_id(const Stream *stream);
extern Profile *profile_create(MemoryContext memory, const StreamPlan *plan, uint64 plan_id);
extern Size profile_size(int nparts);
extern bool profile_is_of_same_plan(const Profile *a, const Profile *b);
extern void profile_add(Profile *sum, const Profile *batch);
extern int profile_stage_part(const Stage *stage);

/* These count nothing if the context has no profile, as in a fill. */
extern ProfileTimer profile_start(OperatorContext *context, int part, int64 rows_in);
extern ProfileTimer profile_start_stage(OperatorContext *context, const Stage *stage);
extern void profile_stop(const ProfileTimer *timer, int64 rows_out);

#endif
