/*
 * aggregate.c
 *	  The operator for GROUP BY.
 *
 * A group is read from the groups table when a row first touches it, changed in
 * memory, and written back once.  When memory is full, the rows of further groups
 * are spilled and done in later passes.  Rows may come in any order, so a count
 * can be negative along the way.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/value_counts.h"
#include "operators/context.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "util/assertions.h"
#include "util/broken.h"

/* A group that is in memory.  The states of its aggregates follow its counts. */
typedef struct TouchedGroup
{
	int64 rows;
	int64 serial;
	StatePosition position; /* invalid if the group is new */
	bool key_in_doubt;		/* no row may be left that spells the key as the group shows it */
	Row old_output;
	int64 counts[FLEXIBLE_ARRAY_MEMBER]; /* for each argument, of its values that are not NULL */
} TouchedGroup;

/* A value that is aggregated.  Its aggregates that have state are those from first up to end. */
typedef struct Argument
{
	int position; /* in an input row, from 0 */
	const Aggregate *first;
	const Aggregate *end;
} Argument;

typedef struct Aggregator
{
	Operator base;
	const AggregateStage *stage;
	MemoryContext memory;
	int narguments;
	Argument *arguments;
	List *aggregates;			 /* of all arguments */
	const Aggregate **producers; /* for each output column; NULL for a key or count(*) */
	Size group_size;
	FoldPosition position;
	ValueCounts *spellings;
	RowKey *key;
	RowKey *whole_output;
	Delta *output;
	Row stored;

	/* the present pass; the table is open only once a row has come */
	RowMap *groups;
	State *table;
	bool is_spilling;
	Spill spill;
} Aggregator;

static Operator *aggregate_begin(OperatorContext *context, const Stage *stage);
static void begin_aggregates(Aggregator *aggregator);
static void begin_argument(Aggregator *aggregator, int index);
static void fold_row(RowSink *sink, Row row, int64 weight);
static TouchedGroup *touch_group(Aggregator *aggregator, Row row, uint64 hash);
static void load_group(Aggregator *aggregator, TouchedGroup *group, Row row);
static Delta *aggregate_finish(Operator *self, DeltaForm form);
static void begin_pass(Aggregator *aggregator, int depth);
static void finish_pass(Aggregator *aggregator);
static void flush_counts(Aggregator *aggregator);
static void write_group(Aggregator *aggregator, Row key, TouchedGroup *group);
static Row stored_form(Aggregator *aggregator, Row key, TouchedGroup *group);
static Row output_of(const Aggregator *aggregator, Row key, TouchedGroup *group);
static inline void *state_of(TouchedGroup *group, const Aggregate *aggregate);

const OperatorMethods aggregate_operator = {
	.begin = aggregate_begin,
	.finish = aggregate_finish,
	.is_portable = operator_is_always_portable,
};

/* Starts the operator, which folds rows as they come and so never holds its input. */
static Operator *
aggregate_begin(OperatorContext *context, const Stage *stage)
{
	Aggregator *aggregator = palloc0(sizeof(Aggregator));
	const AggregateStage *spec = (const AggregateStage *) stage;

	aggregator->base = (Operator){
		.sink = {.put = fold_row, .ignores_order = true}, .context = context, .stage = stage};
	aggregator->stage = spec;
	aggregator->memory = CurrentMemoryContext;
	aggregator->key = row_key_create(stage->input_desc, first_columns(spec->nkeys), MATCH_EQUALITY);
	aggregator->whole_output = row_key_whole(stage->output->desc);
	aggregator->output = delta_create(stage->output->desc);
	aggregator->output->form = DELTA_PAIRED;
	aggregator->stored = row_create(spec->groups->desc->natts);

	begin_aggregates(aggregator);
	if (spec->spellings != NULL)
		aggregator->spellings = value_counts_begin(context, spec->spellings);
	begin_pass(aggregator, 0);
	return &aggregator->base;
}

/* Sets up the aggregates of all arguments, and lays out their states in a group. */
static void
begin_aggregates(Aggregator *aggregator)
{
	const AggregateStage *stage = aggregator->stage;

	aggregator->narguments = list_length(stage->arguments);
	aggregator->arguments = palloc(aggregator->narguments * sizeof(Argument));
	aggregator->producers = palloc0(list_length(stage->outputs) * sizeof(Aggregate *));
	aggregator->group_size =
		MAXALIGN(offsetof(TouchedGroup, counts) + aggregator->narguments * sizeof(int64));
	for (int i = 0; i < aggregator->narguments; i++)
		begin_argument(aggregator, i);
}

/* Sets up the aggregates of one argument, and notes which output columns each produces. */
static void
begin_argument(Aggregator *aggregator, int index)
{
	const AggregateStage *stage = aggregator->stage;
	const FoldArgument *spec = list_nth(stage->arguments, index);
	List *all_methods = aggregates_of_argument(spec);
	Aggregate *aggregates = palloc(list_length(all_methods) * sizeof(Aggregate));
	Aggregate *stateless = aggregates + list_length(all_methods);
	Aggregate *end = aggregates;
	ListCell *cell;
	ListCell *column;

	foreach(cell, all_methods)
	{
		const AggregateMethods *methods = lfirst(cell);
		Aggregate *aggregate = methods->size > 0 ? end++ : --stateless;

		StreamAssert(methods->result != NULL);
		StreamAssert(methods->size == 0 ||
					 (methods->add != NULL && methods->save != NULL && methods->load != NULL));
		*aggregate = (Aggregate){.methods = methods,
								 .argument = spec,
								 .attr = TupleDescAttr(stage->stage.input_desc, spec->column - 1),
								 .position = &aggregator->position,
								 .offset = aggregator->group_size};
		aggregator->group_size += MAXALIGN(methods->size);
		aggregator->aggregates = lappend(aggregator->aggregates, aggregate);
		if (methods->begin != NULL)
			methods->begin(aggregate, aggregator->base.context);

		foreach(column, stage->outputs)
		{
			const FoldOutput *output = lfirst(column);

			if (output->index == index && (methods->results & FOLD_BIT(output->kind)) != 0)
				aggregator->producers[foreach_current_index(column)] = aggregate;
		}
	}
	aggregator->arguments[index] =
		(Argument){.position = spec->column - 1, .first = aggregates, .end = end};
}

/* The operator's RowSink, which folds a row into its group, or spills it. */
static void
fold_row(RowSink *sink, Row row, int64 weight)
{
	Aggregator *aggregator = (Aggregator *) sink;
	RowMap *groups = aggregator->groups;
	uint64 hash = row_key_hash(aggregator->key, row);
	RowMapEntry *entry = row_map_find(groups, row, hash);
	TouchedGroup *group;

	/* Memory can be freed again, but a key that may have been spilled must stay so. */
	if (entry == NULL && !aggregator->is_spilling)
		aggregator->is_spilling = groups->first != NULL && row_map_is_full(groups) &&
								  aggregator->spill.depth < SPILL_MAX_DEPTH;
	if (entry == NULL && aggregator->is_spilling)
	{
		spill_add(&aggregator->spill, hash, row, weight);
		return;
	}

	group = entry != NULL ? (TouchedGroup *) entry->extra : touch_group(aggregator, row, hash);
	group->rows += weight;
	if (aggregator->spellings != NULL)
	{
		spellings_count(aggregator->spellings, aggregator->stage, group->serial, row, weight);
		group->key_in_doubt |= weight < 0 || aggregator->stage->shown_column != 0;
	}

	aggregator->position.group = group->serial;
	aggregator->position.row = row;
	for (int i = 0; i < aggregator->narguments; i++)
	{
		const Argument *argument = &aggregator->arguments[i];

		if (row.nulls[argument->position])
			continue;
		group->counts[i] += weight;
		for (const Aggregate *aggregate = argument->first; aggregate < argument->end; aggregate++)
			aggregate->methods->add(aggregate, state_of(group, aggregate),
									row.values[argument->position], weight);
	}
}

/* Brings the group of a row into memory. */
static TouchedGroup *
touch_group(Aggregator *aggregator, Row row, uint64 hash)
{
	OperatorContext *context = aggregator->base.context;
	RowMapEntry *entry = row_map_add(aggregator->groups, row, hash);
	TouchedGroup *group = (TouchedGroup *) entry->extra;
	TupleDesc output_desc = aggregator->output->desc;
	MemoryContext previous = MemoryContextSwitchTo(aggregator->memory);
	Row output;

	if (aggregator->table == NULL)
		aggregator->table = state_open(context, aggregator->stage->groups, NULL);
	MemoryContextSwitchTo(previous);

	if (context->terms.filling || !state_find(aggregator->table, row))
	{
		group->serial = context->next_serial++;
		return group;
	}

	group->position = aggregator->table->position;
	load_group(aggregator, group, aggregator->table->row);
	output = output_of(aggregator, aggregator->table->row, group);
	MemoryContextSwitchTo(aggregator->groups->context);
	group->old_output = row_copy(output_desc, output_desc->natts, output);
	if (aggregator->stage->ambiguous_keys != NIL)
		entry->row = row_copy(aggregator->stage->groups->desc, aggregator->stage->nkeys,
							  aggregator->table->row);
	MemoryContextSwitchTo(previous);
	return group;
}

/* Reads a group from the row that stored_form() made of it. */
static void
load_group(Aggregator *aggregator, TouchedGroup *group, Row row)
{
	int nkeys = aggregator->stage->nkeys;
	StoredGroup stored = {.row = row};
	bytea *bytes;

	if (row.nulls[nkeys + GROUP_ACCUMULATORS - 1])
		report_broken("the stream's state is damaged");
	bytes = DatumGetByteaPP(row.values[nkeys + GROUP_ACCUMULATORS - 1]);
	stored.bytes.data = VARDATA_ANY(bytes);
	stored.bytes.len = VARSIZE_ANY_EXHDR(bytes);

	group->serial = row_int64(row, nkeys + GROUP_SERIAL);
	group->rows = pq_getmsgint64(&stored.bytes);
	for (int i = 0; i < aggregator->narguments; i++)
	{
		const Argument *argument = &aggregator->arguments[i];

		group->counts[i] = pq_getmsgint64(&stored.bytes);
		if (group->counts[i] <= 0)
			continue;
		for (const Aggregate *aggregate = argument->first; aggregate < argument->end; aggregate++)
			aggregate->methods->load(aggregate, state_of(group, aggregate), &stored);
	}
	pq_getmsgend(&stored.bytes);
}

/* Writes the groups back and returns their changes. */
static Delta *
aggregate_finish(Operator *self, DeltaForm form)
{
	Aggregator *aggregator = (Aggregator *) self;

	/* Without GROUP BY there is a row even if there is no input. */
	if (self->context->terms.filling && aggregator->stage->nkeys == 0 &&
		aggregator->groups->first == NULL)
		touch_group(aggregator, aggregator->stored, 0);
	finish_pass(aggregator);
	return aggregator->output;
}

/* Starts a pass over rows that have been spilled this many times. */
static void
begin_pass(Aggregator *aggregator, int depth)
{
	TupleDesc desc = aggregator->stage->stage.input_desc;

	aggregator->groups =
		row_map_create(desc, aggregator->stage->nkeys, aggregator->key, aggregator->group_size);
	aggregator->position.memory = aggregator->groups->context;
	aggregator->table = NULL;
	aggregator->is_spilling = false;
	aggregator->spill = (Spill){.desc = desc, .depth = depth, .context = aggregator->memory};
}

/* Writes back the groups in memory, then does the rows that were spilled. */
static void
finish_pass(Aggregator *aggregator)
{
	Spill spill = aggregator->spill;
	MemoryContext scratch = scratch_create();

	flush_counts(aggregator);

	MemoryContextSwitchTo(scratch);
	for (RowMapEntry *entry = aggregator->groups->first; entry != NULL; entry = entry->next)
	{
		CHECK_FOR_INTERRUPTS();
		write_group(aggregator, entry->row, (TouchedGroup *) entry->extra);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(aggregator->memory);
	MemoryContextDelete(scratch);

	flush_counts(aggregator);
	if (aggregator->table != NULL)
		state_close(aggregator->table);
	row_map_destroy(aggregator->groups);

	for (int i = 0; i < SPILL_PARTS; i++)
	{
		if (spill.parts[i] == NULL)
			continue;
		begin_pass(aggregator, spill.depth + 1);
		delta_replay(spill.parts[i], &aggregator->base.sink);
		delta_destroy(spill.parts[i]);
		finish_pass(aggregator);
	}
}

/* Writes the pending changes to the tables of values and spellings, and closes those. */
static void
flush_counts(Aggregator *aggregator)
{
	ListCell *cell;

	foreach(cell, aggregator->aggregates)
	{
		const Aggregate *aggregate = lfirst(cell);

		if (aggregate->methods->flush != NULL)
			aggregate->methods->flush(aggregate);
	}
	value_counts_flush(aggregator->spellings);
}

/* Stores one group, or removes it, and outputs the change if there is one. */
static void
write_group(Aggregator *aggregator, Row key, TouchedGroup *group)
{
	bool existed = state_position_is_valid(group->position);
	bool is_possible = group->rows >= 0;
	ListCell *cell;
	Row output;

	for (int i = 0; i < aggregator->narguments; i++)
		is_possible &= group->counts[i] >= 0 && group->counts[i] <= group->rows;
	if (!is_possible)
		report_broken("more rows were retracted from a group than it had");

	if (existed && aggregator->stage->ignores_repeats)
		return;
	if (group->rows == 0 && aggregator->stage->nkeys > 0)
	{
		if (existed)
		{
			delta_add(aggregator->output, group->old_output, -1);
			state_delete(aggregator->table, group->position);
		}
		return;
	}

	aggregator->position.group = group->serial;
	foreach(cell, aggregator->aggregates)
	{
		const Aggregate *aggregate = lfirst(cell);

		if (aggregate->methods->resolve != NULL)
			aggregate->methods->resolve(aggregate, state_of(group, aggregate));
	}
	if (group->key_in_doubt)
		key = spellings_choose(aggregator->spellings, aggregator->stage, group->serial, key);
	output = output_of(aggregator, key, group);
	if (!existed || !row_key_equal(aggregator->whole_output, group->old_output, output))
	{
		if (existed)
			delta_add(aggregator->output, group->old_output, -1);
		delta_add(aggregator->output, output, 1);
	}
	if (existed)
		state_replace(aggregator->table, group->position, stored_form(aggregator, key, group));
	else
		state_insert(aggregator->table, stored_form(aggregator, key, group));
}

/*
 * A group as a row of the groups table.  Its accumulators are its number of rows, and then for
 * each argument the number of values and, if there are any, the states of its aggregates.
 */
static Row
stored_form(Aggregator *aggregator, Row key, TouchedGroup *group)
{
	int nkeys = aggregator->stage->nkeys;
	StoredGroup stored = {.row = aggregator->stored};

	memset(stored.row.nulls, true, aggregator->stage->groups->desc->natts * sizeof(bool));
	memcpy(stored.row.values, key.values, nkeys * sizeof(Datum));
	memcpy(stored.row.nulls, key.nulls, nkeys * sizeof(bool));

	pq_begintypsend(&stored.bytes);
	pq_sendint64(&stored.bytes, group->rows);
	for (int i = 0; i < aggregator->narguments; i++)
	{
		const Argument *argument = &aggregator->arguments[i];

		pq_sendint64(&stored.bytes, group->counts[i]);
		if (group->counts[i] == 0)
			continue;
		for (const Aggregate *aggregate = argument->first; aggregate < argument->end; aggregate++)
			aggregate->methods->save(aggregate, state_of(group, aggregate), &stored);
	}
	row_set(stored.row, nkeys + GROUP_SERIAL, Int64GetDatum(group->serial));
	row_set(stored.row, nkeys + GROUP_ACCUMULATORS, PointerGetDatum(pq_endtypsend(&stored.bytes)));
	return stored.row;
}

/* A group as a row of the stage's output. */
static Row
output_of(const Aggregator *aggregator, Row key, TouchedGroup *group)
{
	Row row = row_create(aggregator->output->desc->natts);
	ListCell *cell;

	foreach(cell, aggregator->stage->outputs)
	{
		const FoldOutput *output = lfirst(cell);
		Datum *value = &row.values[foreach_current_index(cell)];
		bool *isnull = &row.nulls[foreach_current_index(cell)];
		const Aggregate *aggregate = aggregator->producers[foreach_current_index(cell)];

		StreamAssert((aggregate == NULL) ==
					 (output->kind == FOLD_KEY || output->kind == FOLD_COUNT_ROWS));
		if (output->kind == FOLD_KEY)
		{
			*value = key.values[output->index];
			*isnull = key.nulls[output->index];
		}
		else if (output->kind == FOLD_COUNT_ROWS)
			*value = Int64GetDatum(group->rows);
		else if (group->counts[output->index] == 0 && !aggregate->methods->has_empty_result)
			*isnull = true;
		else
			*value = aggregate->methods->result(aggregate, state_of(group, aggregate),
												group->counts[output->index], output->kind, isnull);
	}
	return row;
}

/* The state that a group has for an aggregate. */
static inline void *
state_of(TouchedGroup *group, const Aggregate *aggregate)
{
	return (char *) group + aggregate->offset;
}
