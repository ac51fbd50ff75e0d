/*
 * join.c
 *	  Computes the changes to a block from the changes to its inputs.
 *
 * Tables hold the inputs as they are after the batch.  With old = new - delta,
 * the change to a join of changed inputs 1..n is the sum over i of
 *
 *		new(1) ... new(i - 1)  delta(i)  old(i + 1) ... old(n)
 *
 * For the few inputs with the most changes, "old" is multiplied out, which gives
 * terms of plain tables and deltas that the planner handles best: for two,
 * da b + a db - da db.  That doubles the terms with each input, so the others
 * are read in their old form.  A subquery's result has none, and is always multiplied out.
 *
 * When rows come together with their parents, those three terms yield each pair
 * three times.  So a table that has only gained keys is read without them instead.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/term.h"
#include "row/delta.h"
#include "term/context.h"
#include "term/term.h"

#define MAX_MULTIPLIED_OUT 3

static void consolidate_inputs(TermContext *context, const SelectBlock *block);
static void evaluate_whole(TermContext *context, const SelectBlock *block, RowSink *sink);
static void evaluate_changes(TermContext *context, const SelectBlock *block, RowSink *sink);
static int find_grown(TermContext *context, const SelectBlock *block);
static int find_changed(TermContext *context, const SelectBlock *block, int omitted, int *changed,
						int *nmultiplied);
static int64 multiplying_gain(TermContext *context, const SelectBlock *block, int input);
static bool is_probe_input(const SelectBlock *block, int input);
static Delta **input_delta(TermContext *context, const SelectBlock *block, int input);

/* Sends the changes of a block to a sink, and returns their form. */
DeltaForm
term_evaluate_block(TermContext *context, const SelectBlock *block, RowSink *sink)
{
	bool joins = list_length(block->inputs) > 1;
	Delta **joined;

	if (context->filling)
	{
		evaluate_whole(context, block, sink);
		return DELTA_NET;
	}

	/* A join multiplies whatever would have cancelled out. */
	if (joins || context->consolidate_first)
		consolidate_inputs(context, block);

	if (!joins || !context->consolidate_first)
	{
		evaluate_changes(context, block, sink);
		return list_length(block->inputs) == 1 ? (*input_delta(context, block, 0))->form
											   : DELTA_RAW;
	}

	joined = &context->deltas[block->joined->id];
	*joined = delta_create(block->joined->desc);
	evaluate_changes(context, block->safe_join, &(*joined)->sink);
	*joined = delta_consolidate(*joined, NULL);
	evaluate_changes(context, block->rest, sink);
	return DELTA_NET;
}

/* Cancels out the rows that never existed among the changes to a block's inputs. */
static void
consolidate_inputs(TermContext *context, const SelectBlock *block)
{
	for (int i = 0; i < list_length(block->inputs); i++)
	{
		Delta **delta = input_delta(context, block, i);

		if ((*delta)->form == DELTA_RAW && (*delta)->retractions > 0)
			*delta = delta_consolidate(*delta, NULL);
	}
}

/* Evaluates a block when its stream is filled: all that an input holds is new. */
static void
evaluate_whole(TermContext *context, const SelectBlock *block, RowSink *sink)
{
	InputForm *forms = palloc(list_length(block->inputs) * sizeof(InputForm));

	for (int i = 0; i < list_length(block->inputs); i++)
	{
		const Delta *delta = is_probe_input(block, i) ? NULL : *input_delta(context, block, i);

		if (delta != NULL && delta->rows == 0)
			return;
		forms[i] = delta != NULL ? FORM_DELTA : FORM_NEW;
	}
	term_run(context, block, forms, 1, sink);
}

/* Runs the terms of a block's change. */
static void
evaluate_changes(TermContext *context, const SelectBlock *block, RowSink *sink)
{
	int ninputs = list_length(block->inputs);
	InputForm *forms = palloc(ninputs * sizeof(InputForm));
	int *changed = palloc(ninputs * sizeof(int));
	int nmultiplied;
	int grown = find_grown(context, block);
	int nchanged = find_changed(context, block, grown, changed, &nmultiplied);

	for (int i = 0; i < ninputs; i++)
		forms[i] = FORM_NEW;
	for (int i = nmultiplied; i < nchanged; i++)
		forms[changed[i]] = FORM_OLD;
	if (grown >= 0)
	{
		changed[nchanged++] = grown;
		forms[grown] = FORM_UNCHANGED;
	}

	for (int subset = 1; subset < 1 << nmultiplied; subset++)
	{
		int sign = -1;

		for (int i = 0; i < nmultiplied; i++)
		{
			bool included = (subset & (1 << i)) != 0;

			forms[changed[i]] = included ? FORM_DELTA : FORM_NEW;
			sign = included ? -sign : sign;
		}
		term_run(context, block, forms, sign, sink);
	}

	for (int i = 0; i < nchanged; i++)
	{
		forms[changed[i]] = FORM_DELTA;
		if (i >= nmultiplied)
			term_run(context, block, forms, 1, sink);
		forms[changed[i]] = FORM_NEW;
	}
}

/* The input whose changes only add rows with new primary keys, or -1 if there is none. */
static int
find_grown(TermContext *context, const SelectBlock *block)
{
	ListCell *cell;

	if (context->withheld[0] != NULL)
		return -1;
	foreach(cell, block->inputs)
	{
		int id = ((BlockInput *) lfirst(cell))->collection->id;

		if (bms_is_member(id, context->cache->keyed_sources) && context->deltas[id]->rows > 0 &&
			context->deltas[id]->retractions == 0)
			return foreach_current_index(cell);
	}
	return -1;
}

/*
 * Lists the inputs that have changes, but for one, and returns their number.  Those
 * that will be multiplied out come first; otherwise the order is kept, so that batch
 * after batch runs the same terms.
 */
static int
find_changed(TermContext *context, const SelectBlock *block, int omitted, int *changed,
			 int *nmultiplied)
{
	int count = 0;
	int nprobes = 0;

	for (int i = 0; i < list_length(block->inputs); i++)
	{
		if (i == omitted || (*input_delta(context, block, i))->rows == 0)
			continue;
		changed[count++] = i;
		nprobes += is_probe_input(block, i);
	}

	*nmultiplied = Min(count, Max(MAX_MULTIPLIED_OUT, nprobes));
	if (count == *nmultiplied)
		return count;
	for (int front = 0; front < *nmultiplied; front++)
	{
		int largest = front;
		int input;

		for (int i = front + 1; i < count; i++)
		{
			if (multiplying_gain(context, block, changed[i]) >
				multiplying_gain(context, block, changed[largest]))
				largest = i;
		}
		input = changed[largest];
		memmove(changed + front + 1, changed + front, (largest - front) * sizeof(int));
		changed[front] = input;
	}
	return count;
}

/* How much it matters that an input is multiplied out. */
static int64
multiplying_gain(TermContext *context, const SelectBlock *block, int input)
{
	return is_probe_input(block, input) ? PG_INT64_MAX
										: (*input_delta(context, block, input))->rows;
}

/* Whether an input is the stored result of a subquery, which the block left-joins. */
static bool
is_probe_input(const SelectBlock *block, int input)
{
	return ((BlockInput *) list_nth(block->inputs, input))->collection->is_probe;
}

/* Where the batch keeps the changes of one input. */
static Delta **
input_delta(TermContext *context, const SelectBlock *block, int input)
{
	return &context->deltas[((BlockInput *) list_nth(block->inputs, input))->collection->id];
}
