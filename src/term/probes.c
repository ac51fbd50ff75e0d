/*
 * probes.c
 *	  Computes the changes to a block with many probes.
 *
 * The block is some outer rows, each left-joined to every probe.  Call those outer rows
 * "affected" that are there after the batch, and match a key that has changed in any probe.
 * All others see the same values before and after, so the block changes by
 *
 *		affected, with the new probes  +  (delta(outer) - affected), with the old probes
 *
 * That takes a small query for each changed probe, and two that join all probes.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/term.h"
#include "row/delta.h"
#include "row/sort.h"
#include "term/context.h"
#include "term/term.h"

/* A RowSink that passes on each row once, with its weight as one more column. */
typedef struct WeightKeeper
{
	RowSink sink;
	Delta *output;
} WeightKeeper;

static Delta *find_affected(TermContext *context, const ProbeSplit *split);
static List *changed_finders(TermContext *context, const ProbeSplit *split);
static const Collection *finder_probe(const SelectBlock *finder);
static void keep_weight(RowSink *sink, Row row, int64 weight);
static void run_probed(TermContext *context, const ProbeSplit *split, Delta *rows,
					   InputForm probe_form, RowSink *sink);

/*
 * Whether a block's changes are for probes_evaluate_split().  A few probes without a key are not:
 * they affect all rows, and their own terms can skip those whose result stays the same.
 */
bool
probes_need_split(TermContext *context, const SelectBlock *block)
{
	int nchanged = 0;
	ListCell *cell;

	if (block->probe_split == NULL)
		return false;
	foreach(cell, block->probe_split->finders)
	{
		const Collection *probe = finder_probe(lfirst(cell));

		if (context->deltas[probe->id]->rows == 0)
			continue;
		if (probe->key != NIL || ++nchanged > MAX_PROBE_TERMS)
			return true;
	}
	return false;
}

/* Sends the changes of a block that has a ProbeSplit to a sink. */
void
probes_evaluate_split(TermContext *context, const SelectBlock *block, RowSink *sink)
{
	const ProbeSplit *split = block->probe_split;
	Delta *found = find_affected(context, split);
	Delta *with_new = delta_create(split->rows->desc);
	Delta *with_old = delta_create(split->rows->desc);
	DeltaCursor cursor = {0};

	delta_rewind(&cursor, found);
	while (delta_next(&cursor))
	{
		int64 copies = row_int64(cursor.row, found->desc->natts);

		delta_add(with_new, cursor.row, copies);
		delta_add(with_old, cursor.row, -copies);
	}
	delta_destroy(found);
	term_evaluate_changes(context, split->outer, &with_old->sink);

	run_probed(context, split, delta_consolidate(with_old, NULL), FORM_OLD, sink);
	run_probed(context, split, with_new, FORM_NEW, sink);
}

/*
 * The distinct affected rows, each with the number of its copies as one more column.  A probe that
 * finds a row finds all its copies, since the row has the columns that the key is computed from.
 */
static Delta *
find_affected(TermContext *context, const ProbeSplit *split)
{
	WeightKeeper keeper = {.sink.put = keep_weight,
						   .output = delta_create(desc_with_bigints(split->rows->desc, 1))};
	ListCell *cell;

	foreach(cell, changed_finders(context, split))
	{
		const SelectBlock *finder = lfirst(cell);
		int ninputs = list_length(finder->inputs);
		InputForm *forms = palloc(ninputs * sizeof(InputForm));
		Delta *rows = delta_create(split->rows->desc);

		for (int i = 0; i < ninputs; i++)
			forms[i] = i < ninputs - 1 ? FORM_NEW : FORM_ADDED;
		term_run(context, finder, forms, 1, &rows->sink);
		rows = delta_consolidate(rows, NULL);
		delta_replay(rows, &keeper.sink);
		delta_destroy(rows);
	}
	return delta_consolidate(keeper.output, NULL);
}

/* The finders of the probes that have changed.  That of a probe without a key finds all rows. */
static List *
changed_finders(TermContext *context, const ProbeSplit *split)
{
	List *finders = NIL;
	ListCell *cell;

	foreach(cell, split->finders)
	{
		const Collection *probe = finder_probe(lfirst(cell));

		if (context->deltas[probe->id]->rows == 0)
			continue;
		if (probe->key == NIL)
			return list_make1(lfirst(cell));
		finders = lappend(finders, lfirst(cell));
	}
	return finders;
}

/* The probe whose changes a finder follows to the outer rows. */
static const Collection *
finder_probe(const SelectBlock *finder)
{
	return ((const BlockInput *) llast(finder->inputs))->collection;
}

/* The RowSink of a WeightKeeper. */
static void
keep_weight(RowSink *sink, Row row, int64 weight)
{
	Delta *output = ((WeightKeeper *) sink)->output;
	int ncolumns = output->desc->natts;

	row = row_alias(row, ncolumns - 1, ncolumns);
	row_set(row, ncolumns, Int64GetDatum(weight));
	delta_add(output, row, 1);
}

/* Joins outer rows to all probes in one form, and destroys the rows. */
static void
run_probed(TermContext *context, const ProbeSplit *split, Delta *rows, InputForm probe_form,
		   RowSink *sink)
{
	InputForm *forms = palloc(list_length(split->probed->inputs) * sizeof(InputForm));
	ListCell *cell;

	foreach(cell, split->probed->inputs)
		forms[foreach_current_index(cell)] =
			((BlockInput *) lfirst(cell))->collection->is_probe ? probe_form : FORM_DELTA;
	context->deltas[split->rows->id] = rows;
	if (rows->rows > 0)
		term_run(context, split->probed, forms, 1, sink);
	context->deltas[split->rows->id] = NULL;
	delta_destroy(rows);
}
