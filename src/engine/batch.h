/*
 * batch.h
 *	  One run of one stream.
 */
#ifndef STREAMEXT_ENGINE_BATCH_H
#define STREAMEXT_ENGINE_BATCH_H

#include "engine/changes/recorder.h"
#include "engine/engine.h"
#include "engine/runtime.h"
#include "log/frontier.h"
#include "operators/context.h"
#include "plan/plan.h"
#include "plan/state.h"
#include "row/delta.h"

typedef struct Batch
{
	Runtime *runtime;
	OperatorContext context; /* all that operators and terms see of it */
	struct Expiry *expiry;	 /* NULL if the stream has no time column */
	FormerRows former;		 /* if it is a fill */
	bool refreshes;			 /* it evaluates again what refresh_interval serves */
	bool skips_target;		 /* it is a trial of the stages alone */
	KeptPosition kept;		 /* if the stream keeps its changes */
	int64 rows_in;
	int64 rows_out;

	const Frontier *reached; /* the changes that it covers; NULL in a partial fill */
	struct SliceRun *slice;	 /* if it fills only the rows that meet a condition */

	/* If it applies only part of the backlog; otherwise NULL */
	struct CommitRange *commits;
	Delta **later_changes; /* by position, of the sources whose tables it joins */
} Batch;

/* batch.c */
extern BatchOutcome batch_run(Runtime *runtime, bool consolidate_first, BatchResult *result);
extern void batch_apply_backlog(Batch *batch, const Frontier *after);
extern Batch batch_begin(Runtime *runtime);
extern void batch_apply(Batch *batch);
extern void batch_run_stages(Batch *batch);
extern void batch_write_target(Batch *batch, const Locator *locator, bool keyed, Delta **delta);
extern void batch_end(Batch *batch);

/* batch_part.c */
extern Batch batch_copy(const Batch *batch);
extern void batch_take_over(Batch *batch, Batch *copy);
extern void batch_withhold(Batch *batch, Delta *unapplied);

/* fill.c */
extern void fill_write_target(Batch *batch);

/* Where a batch keeps the changes of a collection. */
static inline Delta **
batch_delta(const Batch *batch, const Collection *collection)
{
	return &batch->context.terms.deltas[collection->id];
}

/* Whether a batch computes its stream from empty state. */
static inline bool
batch_is_filling(const Batch *batch)
{
	return batch->context.terms.filling;
}

#endif
