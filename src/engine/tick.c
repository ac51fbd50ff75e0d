/*
 * tick.c
 *	  Finds out, without writing anything, when the passing of time changes a stream.
 *
 * A stream that follows the clock is looked at on each tick.  Its clock subqueries are evaluated
 * for that time, and the stages that read one whose value has changed are asked if that moves any
 * row.  If none does, the stream is right at both its stored clock and the present one, and no
 * batch is needed.  The same is asked of the ticks to come, so that the worker can sleep.  That
 * takes no inverse of the clock's expression, which need not have one.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/timestamp.h"

#include "engine/clock.h"
#include "operators/clock.h"
#include "operators/state.h"
#include "plan/clock.h"
#include "plan/prepare/prepare.h"
#include "term/term.h"
#include "util/assertions.h"
#include "util/subtransaction.h"

/* Ticks fall on multiples of this, so that streams fall due together. */
#define TICK (USECS_PER_SEC / 2)

/* This many reach well past the time for which an idle worker stays. */
#define TICKS_AHEAD 600

/* A search for the first of some moments at which a stream changes. */
typedef struct TickSearch
{
	Batch *batch;
	TimestampTz first;
	int nticks; /* from the first on, those that no stage so far has objected to */
} TickSearch;

static TimestampTz next_tick(TimestampTz moment);
static bool can_look_ahead(const StreamPlan *plan);
static void search_ticks(void *arg);
static Delta *evaluate_at_ticks(const TickSearch *search, const Stage *stage);
static int count_unmoving(const TickSearch *search, const Stage *stage, Delta *rows);
static int count_stored(const TickSearch *search, const Stage *stage, const NullableDatum *values);
static bool reads_collection(const Stage *stage, const Collection *collection);

/*
 * Whether the stages of a batch must run although no source has changed.  If not, and with
 * looks_ahead, asks for a batch at the first tick at which they may have to.
 */
bool
tick_has_effect(Batch *batch, bool looks_ahead)
{
	TickSearch present = {.batch = batch, .first = batch->context.now, .nticks = 1};
	TickSearch future = {
		.batch = batch, .first = next_tick(batch->context.now), .nticks = TICKS_AHEAD};

	if (batch->runtime->plan->clocks[CLOCK_FOLLOWED] == NULL)
		return false;

	/*
	 * A bound may fail only for stored rows that an earlier stage is about to retract, as under a
	 * CASE on the clock.  If the error is real, the stages will raise it.
	 */
	if (subtransaction_try(search_ticks, &present) != NULL || present.nticks == 0)
		return true;

	/* An error at a time to come is not to be raised before then. */
	if (!looks_ahead || !can_look_ahead(batch->runtime->plan) ||
		subtransaction_try(search_ticks, &future) != NULL)
		future.nticks = 0;
	operator_request_batch(&batch->context, future.first + future.nticks * TICK);
	return false;
}

/* Asks for a batch at the next tick, if the stream follows the clock. */
void
tick_request_next(Batch *batch)
{
	if (batch->runtime->plan->clocks[CLOCK_FOLLOWED] != NULL)
		operator_request_batch(&batch->context, next_tick(batch->context.now));
}

/* The first tick after a moment. */
static TimestampTz
next_tick(TimestampTz moment)
{
	return moment - moment % TICK + TICK;
}

/* Whether each followed subquery has one value, which depends on nothing but the time. */
static bool
can_look_ahead(const StreamPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		if (stage_reads_clock(plan, stage, CLOCK_FOLLOWED) &&
			(!stage->output->is_probe ||
			 repeatability((Node *) ((SelectBlock *) linitial(stage->blocks))->query) ==
				 REPEATABLE_NEVER))
			return false;
	}
	return true;
}

/* Lowers the number of ticks in a TickSearch to those that change nothing. */
static void
search_ticks(void *arg)
{
	TickSearch *search = arg;
	const StreamPlan *plan = search->batch->runtime->plan;
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);
		Delta *rows;

		if (search->nticks == 0 || !stage_reads_clock(plan, stage, CLOCK_FOLLOWED))
			continue;
		rows = evaluate_at_ticks(search, stage);
		if (stage->output->is_probe)
			search->nticks = count_unmoving(search, stage, rows);
		else
		{
			rows = clock_subtract_stored(&search->batch->context, stage, rows);
			search->nticks = rows->rows == 0 ? 1 : 0;
		}
		delta_destroy(rows);
	}
}

/* The rows of a stage's clock subquery at each tick of a search, in the order of the ticks. */
static Delta *
evaluate_at_ticks(const TickSearch *search, const Stage *stage)
{
	const Collection *clock = search->batch->runtime->plan->clocks[CLOCK_FOLLOWED];
	TermContext terms = search->batch->context.terms;
	Delta *rows = delta_create(stage->output->desc);
	Row moment = row_create(1);
	InputForm form = FORM_DELTA;

	terms.deltas = palloc0((clock->id + 1) * sizeof(Delta *));
	terms.deltas[clock->id] = delta_create(clock->desc);
	for (int i = 0; i < search->nticks; i++)
	{
		row_set(moment, 1, TimestampTzGetDatum(search->first + i * TICK));
		delta_add(terms.deltas[clock->id], moment, 1);
	}
	term_run(&terms, linitial(stage->blocks), &form, 1, &rows->sink);
	delta_destroy(terms.deltas[clock->id]);
	return rows;
}

/* How many of the leading values of a clock stage would move no row in any stage that reads it. */
static int
count_unmoving(const TickSearch *search, const Stage *stage, Delta *rows)
{
	NullableDatum *values = palloc(search->nticks * sizeof(NullableDatum));
	DeltaCursor cursor = {0};
	int count = 0;
	int unchanged;
	ListCell *cell;

	delta_rewind(&cursor, rows);
	while (delta_next(&cursor))
	{
		Row row = row_copy(rows->desc, 1, cursor.row);

		values[count++] = (NullableDatum){.value = row.values[0], .isnull = row.nulls[0]};
	}
	StreamAssert(count == search->nticks);

	unchanged = count_stored(search, stage, values);
	foreach(cell, search->batch->runtime->plan->stages)
	{
		const Stage *reader = lfirst(cell);
		const OperatorMethods *methods = operator_methods(reader);

		if (count <= unchanged || !reads_collection(reader, stage->output))
			continue;
		count = methods->count_unmoved == NULL
					? 0
					: methods->count_unmoved(&search->batch->context, reader, stage->output, values,
											 count);
	}
	return Max(count, unchanged);
}

/* How many of the leading values are the one that a clock stage has stored. */
static int
count_stored(const TickSearch *search, const Stage *stage, const NullableDatum *values)
{
	Form_pg_attribute attr = TupleDescAttr(stage->output->desc, 0);
	State *state = state_open(&search->batch->context, stage->output->table, NULL);
	const Row *stored = state_get(state, row_create(1));
	int count = 0;

	while (stored != NULL && count < search->nticks && values[count].isnull == stored->nulls[0] &&
		   (stored->nulls[0] ||
			datum_image_eq(values[count].value, stored->values[0], attr->attbyval, attr->attlen)))
		count++;
	state_close(state);
	return count;
}

/* Whether a collection is an input of one of a stage's blocks. */
static bool
reads_collection(const Stage *stage, const Collection *collection)
{
	ListCell *block;
	ListCell *input;

	foreach(block, stage->blocks)
	{
		foreach(input, ((SelectBlock *) lfirst(block))->inputs)
		{
			if (((BlockInput *) lfirst(input))->collection == collection)
				return true;
		}
	}
	return false;
}
