/*
 * profile.c
 *	  Counts the rows and the time of each part of a batch, for EXPLAIN ANALYZE STREAM.
 *
 * The counts are always on, so nothing here is done for each row: a part costs two readings of the
 * clock, and its rows are those that its deltas and the executor have counted anyway.  The worker
 * adds a batch's profile to the stream's status once the batch has committed.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "engine/profile.h"
#include "row/delta.h"

static uint64 hash_text(const char *text, uint64 seed);

/*
 * Identifies the plan that a stream's record describes.  Unlike a compiled plan, this is the same
 * in every process, and outlasts invalidations.
 */
uint64
profile_plan_id(const Stream *stream)
{
	uint64 id = hash_text(stream->query_text, (uint64) stream->id);
	ListCell *cell;

	foreach(cell, stream->signature)
		id = hash_text(lfirst(cell), id);
	return id;
}

/* A profile of no batches. */
Profile *
profile_create(MemoryContext memory, const StreamPlan *plan, uint64 plan_id)
{
	int nparts = PROFILE_FIRST_STAGE + list_length(plan->collections);
	Profile *profile = MemoryContextAllocZero(memory, profile_size(nparts));

	profile->plan_id = plan_id;
	profile->nparts = nparts;
	return profile;
}

/* The bytes of a profile with this many parts. */
Size
profile_size(int nparts)
{
	return offsetof(Profile, parts) + nparts * sizeof(ProfileCounts);
}

/* Whether the parts of two profiles mean the same. */
bool
profile_is_of_same_plan(const Profile *a, const Profile *b)
{
	return a->plan_id == b->plan_id && a->nparts == b->nparts;
}

/* Adds a profile to another of the same plan. */
void
profile_add(Profile *sum, const Profile *batch)
{
	sum->batches += batch->batches;
	sum->refills += batch->refills;
	sum->seconds += batch->seconds;
	for (int i = 0; i < sum->nparts; i++)
	{
		sum->parts[i].rows_in += batch->parts[i].rows_in;
		sum->parts[i].rows_queried += batch->parts[i].rows_queried;
		sum->parts[i].rows_out += batch->parts[i].rows_out;
		sum->parts[i].seconds += batch->parts[i].seconds;
	}
}

/* The number of a stage's part in a profile. */
int
profile_stage_part(const Stage *stage)
{
	return PROFILE_FIRST_STAGE + stage->output->id;
}

/* Starts to measure a part that is given this many rows. */
ProfileTimer
profile_start(OperatorContext *context, int part, int64 rows_in)
{
	ProfileTimer timer = {
		.context = context, .part = part, .rows_queried = context->terms.cache->rows_returned};

	if (context->profile == NULL)
		return timer;
	context->profile->parts[part].rows_in += rows_in;
	INSTR_TIME_SET_CURRENT(timer.start);
	return timer;
}

/* Starts to measure a stage.  The changes of an input count once, however often it reads them. */
ProfileTimer
profile_start_stage(OperatorContext *context, const Stage *stage)
{
	Bitmapset *counted = NULL;
	int64 rows = 0;
	ListCell *block;
	ListCell *input;

	foreach(block, stage->blocks)
	{
		foreach(input, ((SelectBlock *) lfirst(block))->inputs)
		{
			int id = ((BlockInput *) lfirst(input))->collection->id;
			const Delta *changes = context->terms.deltas[id];

			if (changes == NULL || bms_is_member(id, counted))
				continue;
			counted = bms_add_member(counted, id);
			rows += changes->magnitude;
		}
	}
	bms_free(counted);
	return profile_start(context, profile_stage_part(stage), rows);
}

/* Ends the measuring of a part that has yielded this many rows. */
void
profile_stop(const ProfileTimer *timer, int64 rows_out)
{
	ProfileCounts *counts;
	instr_time elapsed;

	if (timer->context->profile == NULL)
		return;
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, timer->start);
	counts = &timer->context->profile->parts[timer->part];
	counts->rows_queried += timer->context->terms.cache->rows_returned - timer->rows_queried;
	counts->rows_out += rows_out;
	counts->seconds += INSTR_TIME_GET_DOUBLE(elapsed);
}

/* Hashes a string on top of an earlier hash. */
static uint64
hash_text(const char *text, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) text, (int) strlen(text), seed);
}
