/*
 * join.c
 *	  Computes the changes to a block from the changes to its inputs.
 *
 * Tables hold the inputs as they are after the batch.  With old = new - delta,
 * the change to a join of changed inputs 1..n is the sum over i of
 *
 *		new(1) ... new(i - 1)  delta(i)  old(i + 1) ... old(n)
 *
 * That is one term for each changed input.  If only a few have changed, "old" is multiplied
 * out instead, which gives terms of plain tables and deltas that are faster for large
 * changes: for two, da b + a db - da db.
 *
 * When rows come together with their parents, those three terms yield each pair
 * three times.  So a table that has only gained keys is read without them instead.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "utils/syscache.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/term.h"
#include "row/delta.h"
#include "term/context.h"
#include "term/term.h"

#define MAX_MULTIPLIED_OUT 2

typedef struct ChangedInput
{
	int position; /* among the block's inputs */
	double rank;  /* its term comes before those of a lower rank */
} ChangedInput;

static void consolidate_inputs(TermContext *context, const SelectBlock *block);
static void evaluate_whole(TermContext *context, const SelectBlock *block, RowSink *sink);
static void multiply_out(TermContext *context, const SelectBlock *block,
						 const ChangedInput *changed, int nchanged, InputForm *forms,
						 RowSink *sink);
static int find_grown(TermContext *context, const SelectBlock *block);
static double term_rank(TermContext *context, const SelectBlock *block, int input);
static int compare_ranks(const void *a, const void *b);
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
		term_evaluate_changes(context, block, sink);
		return list_length(block->inputs) == 1 ? (*input_delta(context, block, 0))->form
											   : DELTA_RAW;
	}

	joined = &context->deltas[block->joined->id];
	*joined = delta_create(block->joined->desc);
	term_evaluate_changes(context, block->safe_join, &(*joined)->sink);
	*joined = delta_consolidate(*joined, NULL);
	term_evaluate_changes(context, block->rest, sink);
	return DELTA_NET;
}

/* Sends the changes of a join's first step, which cannot fail, to a sink.  They are raw. */
void
term_evaluate_safe_join(TermContext *context, const SelectBlock *block, RowSink *sink)
{
	consolidate_inputs(context, block);
	term_evaluate_changes(context, block->safe_join, sink);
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
void
term_evaluate_changes(TermContext *context, const SelectBlock *block, RowSink *sink)
{
	int ninputs = list_length(block->inputs);
	InputForm *forms = palloc(ninputs * sizeof(InputForm));
	ChangedInput *changed = palloc(ninputs * sizeof(ChangedInput));
	int nchanged = 0;
	int grown = find_grown(context, block);

	if (probes_need_split(context, block))
	{
		probes_evaluate_split(context, block, sink);
		return;
	}
	if (grown < 0 && whole_join_is_cheaper(context, block))
	{
		whole_join_evaluate(context, block, sink);
		return;
	}

	for (int i = 0; i < ninputs; i++)
	{
		forms[i] = i == grown ? FORM_UNCHANGED : FORM_NEW;
		if (i != grown && (*input_delta(context, block, i))->rows > 0)
			changed[nchanged++] = (ChangedInput){.position = i};
	}
	if (nchanged <= MAX_MULTIPLIED_OUT)
	{
		multiply_out(context, block, changed, nchanged, forms, sink);
		nchanged = 0;
	}

	for (int i = 0; i < nchanged; i++)
	{
		forms[changed[i].position] = FORM_OLD;
		changed[i].rank = term_rank(context, block, changed[i].position);
	}
	qsort(changed, nchanged, sizeof(ChangedInput), compare_ranks);
	if (grown >= 0)
		changed[nchanged++] = (ChangedInput){.position = grown};
	for (int i = 0; i < nchanged; i++)
	{
		forms[changed[i].position] = FORM_DELTA;
		term_run_join(context, block, forms, 1, sink);
		forms[changed[i].position] = FORM_NEW;
	}
}

/* Runs a term for each subset of these inputs, and leaves them in their new form. */
static void
multiply_out(TermContext *context, const SelectBlock *block, const ChangedInput *changed,
			 int nchanged, InputForm *forms, RowSink *sink)
{
	for (int subset = 1; subset < 1 << nchanged; subset++)
	{
		int sign = -1;

		for (int i = 0; i < nchanged; i++)
		{
			bool included = (subset & (1 << i)) != 0;

			forms[changed[i].position] = included ? FORM_DELTA : FORM_NEW;
			sign = included ? -sign : sign;
		}
		term_run_join(context, block, forms, sign, sink);
	}
	for (int i = 0; i < nchanged; i++)
		forms[changed[i].position] = FORM_NEW;
}

/* The input whose changes only add rows with new primary keys, or -1 if there is none. */
static int
find_grown(TermContext *context, const SelectBlock *block)
{
	ListCell *cell;

	if (context->withheld != NULL)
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
 * Where an input's term belongs.  Later terms read fewer inputs in their old form, which is
 * slower.  So those come last whose rows have the most matches: small tables, then probes, then
 * probes without a key.  The order is the same from batch to batch, and so are the plans.
 */
static double
term_rank(TermContext *context, const SelectBlock *block, int input)
{
	const Collection *collection = ((BlockInput *) list_nth(block->inputs, input))->collection;
	Oid relid;
	HeapTuple tuple;
	double rows;

	if (collection->is_probe)
		return collection->key != NIL ? -1 : -2;
	relid = collection->source != NULL ? collection->source->facts.relid
									   : context->cache->tables[collection->table->number];
	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	rows = ((Form_pg_class) GETSTRUCT(tuple))->reltuples;
	ReleaseSysCache(tuple);
	return Max(rows, 0);
}

/* A qsort() comparator that orders ChangedInputs by falling rank, and then by position. */
static int
compare_ranks(const void *a, const void *b)
{
	const ChangedInput *left = a;
	const ChangedInput *right = b;

	if (left->rank != right->rank)
		return left->rank > right->rank ? -1 : 1;
	return left->position - right->position;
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
