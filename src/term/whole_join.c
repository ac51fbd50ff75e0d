/*
 * whole_join.c
 *	  Computes the changes to a join as its new rows less its old ones.
 *
 * When all rows of two inputs are updated, the terms of their changes yield eight rows for each
 * pair, of which six cancel out.  Joining the inputs as they are, and again as they were, yields
 * only the other two.  Unlike a refill, that needs nothing but the block's own inputs, so it also
 * serves streams with history or lookups.
 */
#include "postgres.h"

#include "term/term.h"
#include "util/relation.h"

/* An input with fewer changes than this is not worth a look at its size. */
#define LEAST_CHANGES 50

/* The terms must yield this many times the join's rows.  The whole join yields two. */
#define LEAST_TERM_VOLUME 2.5

static Delta *changes_of(const TermContext *context, const BlockInput *input);
static bool has_many_changes(const TermContext *context, const BlockInput *input);
static double table_rows(const TermContext *context, const Collection *collection);

/* Whether several inputs of a block have changed by so much that its terms are the longer way. */
bool
whole_join_is_cheaper(const TermContext *context, const SelectBlock *block)
{
	double volume = 1;
	int nchanged = 0;
	ListCell *cell;

	foreach(cell, block->inputs)
		nchanged += has_many_changes(context, lfirst(cell));
	if (nchanged < 2)
		return false;

	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);
		const Delta *delta = changes_of(context, input);
		double rows;

		if (!has_many_changes(context, input))
			continue;

		/* The larger of the old and the new input has at least the retractions or the additions. */
		rows = (double) Max(delta->retractions, delta->rows - delta->retractions);
		rows = Max(rows, table_rows(context, input->collection));
		volume *= 1 + (double) delta->rows / rows;
	}
	return volume - 1 >= LEAST_TERM_VOLUME;
}

/* Sends a block's rows as they were to a sink as retractions, and then those as they are. */
void
whole_join_evaluate(TermContext *context, const SelectBlock *block, RowSink *sink)
{
	int ninputs = list_length(block->inputs);
	InputForm *forms = palloc(ninputs * sizeof(InputForm));

	for (int i = 0; i < ninputs; i++)
		forms[i] = changes_of(context, list_nth(block->inputs, i))->rows > 0 ? FORM_OLD : FORM_NEW;
	term_run(context, block, forms, -1, sink);
	for (int i = 0; i < ninputs; i++)
		forms[i] = FORM_NEW;
	term_run(context, block, forms, 1, sink);
}

/* The batch's changes to an input. */
static Delta *
changes_of(const TermContext *context, const BlockInput *input)
{
	return context->deltas[input->collection->id];
}

/* Whether an input has enough changes for their share of its rows to be worked out. */
static bool
has_many_changes(const TermContext *context, const BlockInput *input)
{
	return changes_of(context, input)->rows >= LEAST_CHANGES;
}

/* About how many rows a joined collection has. */
static double
table_rows(const TermContext *context, const Collection *collection)
{
	return relation_estimate_rows(collection->source != NULL
									  ? collection->source->facts.relid
									  : context->cache->tables[collection->table->number]);
}
