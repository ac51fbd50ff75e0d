/*
 * recursion.c
 *	  Runs the stages of a recursion, round by round.  plan/recursion/README.md has an example.
 *
 * To the stages of the loop, each pass is a small batch.  In the first, only the inputs from
 * outside have changed.  In each later one, only the recursion's own rows have, in one round.  What
 * a pass derives waits in a queue for its round, and there cancels against what later passes find.
 */
#include "postgres.h"

#include <limits.h>

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "engine/profile.h"
#include "engine/recursion.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/recursion/recursion.h"
#include "plan/stages/methods.h"
#include "row/round_queue.h"
#include "term/term.h"

/* The plans of terms are checked each time that this many times more rows have changed. */
#define GROWTH_BETWEEN_CHECKS 2
#define LEAST_ROWS_TO_CHECK 128

typedef struct Loop
{
	RowSink sink; /* takes the changes of a round */
	OperatorContext *context;
	const RecursionStage *recursion;
	int64 round;
	RoundQueue *derived; /* changes to the recursion's rows whose round has not come */
	RoundQueue **joined; /* by block ID: the same for the rows of a join, or NULL */
	List *queues;		 /* all of those */
	Delta *changes;		 /* of the rounds so far */
	int64 added;		 /* the rows that those have gained */
} Loop;

static int max_recursion = 10000;
static int max_recursion_rows = 10000000;

static void hold_joined_rows(Loop *loop, const Stage *stage);
static void run_rounds(Loop *loop);
static Delta **create_idle_deltas(const StreamPlan *plan);
static int64 next_round(const Loop *loop);
static void count_change(RowSink *sink, Row row, int64 weight);
static void run_pass(Loop *loop);
static Delta *run_member(Loop *loop, const Stage *stage);
static bool has_work(const Loop *loop, const Stage *stage);
static DeltaForm evaluate_block(Loop *loop, const SelectBlock *block, RowSink *sink);

/* Defines streamext.max_recursion and streamext.max_recursion_rows. */
void
recursion_limits_define(void)
{
	DefineCustomIntVariable("streamext.max_recursion",
							"Maximum number of rounds of a recursive query in a stream.",
							"Beyond it the batch fails, and is tried again.", &max_recursion,
							max_recursion, 1, INT_MAX, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"streamext.max_recursion_rows",
		"Maximum number of rows that a recursive query in a stream may derive in one batch.",
		"Beyond it the batch fails, and is tried again.", &max_recursion_rows, max_recursion_rows,
		1, INT_MAX, PGC_USERSET, 0, NULL, NULL, NULL);
}

/* Brings a recursion and the stages of its loop up to date, and returns the changes to its rows. */
Delta *
recursion_run(OperatorContext *context, const Stage *stage)
{
	const Collection *rows = stage->output;
	Loop loop = {.sink.put = count_change,
				 .context = context,
				 .recursion = (const RecursionStage *) stage,
				 .derived = round_queue_create(rows->desc, rows->desc->natts),
				 .joined = palloc0(context->terms.cache->plan->nblocks * sizeof(RoundQueue *)),
				 .changes = delta_create(rows->desc)};
	ListCell *cell;

	loop.queues = list_make1(loop.derived);
	if (context->terms.consolidate_first)
	{
		foreach(cell, loop.recursion->members)
			hold_joined_rows(&loop, lfirst(cell));
		hold_joined_rows(&loop, stage);
	}

	context->terms.deltas[rows->id] = loop.changes;
	run_pass(&loop);
	if (next_round(&loop) != NO_ROUND)
		run_rounds(&loop);
	loop.changes->form = DELTA_NET;
	return loop.changes;
}

/*
 * Gives the joins of a stage their queues.  The first pass pairs changed inputs with rows of any
 * round, which may be about to go.  Such pairs then cancel before an expression can fail on them.
 */
static void
hold_joined_rows(Loop *loop, const Stage *stage)
{
	ListCell *cell;

	/* An inner recursion runs its own blocks. */
	if (stage->kind == STAGE_RECURSION && stage != &loop->recursion->stage)
		return;
	foreach(cell, stage->blocks)
	{
		const SelectBlock *block = lfirst(cell);
		int column = loop->recursion->round_columns[block->id];

		if (column == 0)
			continue;
		loop->joined[block->id] = round_queue_create(block->joined->desc, column);
		loop->queues = lappend(loop->queues, loop->joined[block->id]);
	}
}

/* Runs a pass for each round that has changes, each with deltas and memory of its own. */
static void
run_rounds(Loop *loop)
{
	TermContext *terms = &loop->context->terms;
	const StreamPlan *plan = terms->cache->plan;
	const Collection *rows = loop->recursion->stage.output;
	int ncollections = list_length(plan->collections);
	TermContext outer = *terms;
	bool refreshes = loop->context->refreshes;
	MemoryContext memory = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(memory);
	Delta **idle = create_idle_deltas(plan);
	int64 checked_at = 0;

	terms->deltas = palloc(ncollections * sizeof(Delta *));
	terms->filling = false;
	loop->context->refreshes = false;
	MemoryContextSwitchTo(scratch_create());
	while ((loop->round = next_round(loop)) != NO_ROUND)
	{
		Delta **changes = &terms->deltas[rows->id];

		CHECK_FOR_INTERRUPTS();
		memcpy(terms->deltas, idle, ncollections * sizeof(Delta *));
		*changes = round_queue_take(loop->derived, loop->round);
		delta_replay(*changes, &loop->sink);
		if (rows->table != NULL)
			state_apply(loop->context, rows->table, false, changes);

		/* A plan that scans a state table while it is small must not outlast that. */
		if (loop->changes->rows > checked_at * GROWTH_BETWEEN_CHECKS + LEAST_ROWS_TO_CHECK)
		{
			term_check_sizes(terms->cache);
			checked_at = loop->changes->rows;
		}

		run_pass(loop);
		for (int i = 0; i < ncollections; i++)
		{
			if (terms->deltas[i] != idle[i])
				delta_destroy(terms->deltas[i]);
		}
		MemoryContextReset(CurrentMemoryContext);
	}
	terms->deltas = outer.deltas;
	terms->filling = outer.filling;
	loop->context->refreshes = refreshes;
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(memory);
}

/* The deltas of a pass before it starts: an empty one for each collection that a loop reads. */
static Delta **
create_idle_deltas(const StreamPlan *plan)
{
	Delta **deltas = palloc0(list_length(plan->collections) * sizeof(Delta *));
	ListCell *cell;
	ListCell *block;
	ListCell *input;

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		if (stage->loop == NULL && stage->kind != STAGE_RECURSION)
			continue;
		foreach(block, stage->blocks)
		{
			foreach(input, ((SelectBlock *) lfirst(block))->inputs)
			{
				const Collection *collection = ((BlockInput *) lfirst(input))->collection;

				if (deltas[collection->id] == NULL)
					deltas[collection->id] = delta_create(collection->desc);
			}
		}
	}
	return deltas;
}

/* The earliest round for which any rows wait, or NO_ROUND. */
static int64
next_round(const Loop *loop)
{
	int64 round = NO_ROUND;
	ListCell *cell;

	foreach(cell, loop->queues)
		round = Min(round, round_queue_earliest(lfirst(cell)));
	return round;
}

/* The RowSink of a Loop, which keeps a change of the present round, or raises at a limit. */
static void
count_change(RowSink *sink, Row row, int64 weight)
{
	Loop *loop = (Loop *) sink;
	const char *name = loop->recursion->name;

	if (weight > 0 && loop->round - FIRST_ROUND > max_recursion)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("recursive query \"%s\" does not end within streamext.max_recursion (%d) "
					   "rounds",
					   name, max_recursion),
				errhint("If the data has a cycle, remove it, or stop at it with UNION or a CYCLE "
						"clause.  Otherwise raise streamext.max_recursion."));
	if (weight > max_recursion_rows - loop->added)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("recursive query \"%s\" derives more than streamext.max_recursion_rows (%d) "
					   "rows in one batch",
					   name, max_recursion_rows),
				errhint("If the data has a cycle, remove it, or stop at it with UNION or a CYCLE "
						"clause.  Otherwise raise streamext.max_recursion_rows."));
	loop->added += Max(weight, 0);
	delta_add(loop->changes, row, weight);
}

/* Runs the stages of a loop over the present deltas, and queues what the recursion derives. */
static void
run_pass(Loop *loop)
{
	const Stage *own = &loop->recursion->stage;
	ListCell *cell;

	foreach(cell, loop->recursion->members)
	{
		const Stage *stage = lfirst(cell);
		const Collection *output = stage->output;
		ProfileTimer timer = profile_start_stage(loop->context, stage);
		Delta *changes = run_member(loop, stage);

		if (output->table != NULL && !stage_methods(stage)->stores_own_output)
			state_apply(loop->context, output->table, output->keyed, &changes);
		loop->context->terms.deltas[output->id] = changes;
		profile_stop(&timer, changes->magnitude);
	}
	foreach(cell, own->blocks)
		(void) evaluate_block(loop, lfirst(cell), round_queue_sink(loop->derived));
}

/* The changes that one stage of a loop makes in a pass. */
static Delta *
run_member(Loop *loop, const Stage *stage)
{
	DeltaForm form = list_length(stage->blocks) > 1 ? DELTA_NET : DELTA_PAIRED;
	Operator *running;
	ListCell *cell;

	check_stack_depth();
	if (stage->kind == STAGE_RECURSION)
		return recursion_run(loop->context, stage);
	if (!has_work(loop, stage) && !(stage->is_refreshed && loop->context->refreshes))
		return delta_create(stage->output->desc);

	running = operator_methods(stage)->begin(loop->context, stage);
	foreach(cell, stage->blocks)
	{
		DeltaForm own = evaluate_block(loop, lfirst(cell), &running->sink);

		form = Min(form, own);
	}
	return operator_finish(running, form);
}

/* Whether a stage must run in a pass: its inputs have changed, or a join of it holds rows back. */
static bool
has_work(const Loop *loop, const Stage *stage)
{
	const TermContext *terms = &loop->context->terms;
	ListCell *cell;
	ListCell *input;

	if (terms->filling || stage->is_timed)
		return true;
	foreach(cell, stage->blocks)
	{
		const SelectBlock *block = lfirst(cell);
		const RoundQueue *queue = loop->joined[block->id];

		if (queue != NULL && round_queue_earliest(queue) <= loop->round)
			return true;
		foreach(input, block->inputs)
		{
			if (terms->deltas[((BlockInput *) lfirst(input))->collection->id]->rows > 0)
				return true;
		}
	}
	return false;
}

/* Like term_evaluate_block(), but a join with a queue yields only the rows whose round has come. */
static DeltaForm
evaluate_block(Loop *loop, const SelectBlock *block, RowSink *sink)
{
	TermContext *terms = &loop->context->terms;
	RoundQueue *queue = loop->joined[block->id];

	if (queue == NULL || terms->filling)
		return term_evaluate_block(terms, block, sink);

	term_evaluate_safe_join(terms, block, round_queue_sink(queue));
	terms->deltas[block->joined->id] = round_queue_take(queue, loop->round);
	term_evaluate_changes(terms, block->rest, sink);
	return DELTA_NET;
}
