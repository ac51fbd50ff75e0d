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

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "multiset/multiset.h"
#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/distinct.h"
#include "operators/aggregate/group.h"
#include "operators/context.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "util/broken.h"

/* Once this many groups are in memory, rows wait in a queue so that those can be prefetched. */
#define MANY_GROUPS 2048
#define QUEUE_ROWS 32
#define QUEUE_BYTES ((Size) 64 * 1024)

/* All memory of the groups is counted whenever they have grown by one part in this many. */
#define FULL_COUNT_SHARE 32

typedef struct RowQueue
{
	MemoryContext memory; /* for values that are passed by reference; NULL until it is needed */
	int count;
	Row rows[QUEUE_ROWS];
	uint64 hashes[QUEUE_ROWS];
	int64 weights[QUEUE_ROWS];
} RowQueue;

typedef struct Aggregator
{
	Operator base;
	const AggregateStage *stage;
	MemoryContext memory;
	GroupLayout layout;
	GroupValues *spellings;
	List *group_values; /* those of the picks and arguments, and the spellings */
	List *distinct_values;
	RowKey *key;
	RowKey *whole_output;
	Delta *output;

	/* the present pass; the table is open only once a row has come */
	RowMap *groups;
	int ngroups;
	int next_full_count; /* the number of groups at which all their memory is next counted */
	RowQueue queue;
	State *table;
	bool is_spilling;
	Spill spill;
} Aggregator;

static Operator *aggregate_begin(OperatorContext *context, const Stage *stage);
static void put_row(RowSink *sink, Row row, int64 weight);
static void enqueue_row(Aggregator *aggregator, Row row, uint64 hash, int64 weight);
static void fold_queue(Aggregator *aggregator);
static void fold_row(Aggregator *aggregator, Row row, uint64 hash, int64 weight);
static bool is_full(Aggregator *aggregator);
static TouchedGroup *touch_group(Aggregator *aggregator, Row row, uint64 hash);
static Delta *aggregate_finish(Operator *self, DeltaForm form);
static void begin_pass(Aggregator *aggregator, int depth);
static void finish_pass(Aggregator *aggregator);
static RowMapEntry **list_groups(Aggregator *aggregator);
static int compare_serials(const void *a, const void *b);
static void write_group(Aggregator *aggregator, Row key, TouchedGroup *group);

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
	ListCell *cell;

	aggregator->base = (Operator){
		.sink = {.put = put_row, .ignores_order = true}, .context = context, .stage = stage};
	aggregator->stage = spec;
	aggregator->memory = CurrentMemoryContext;
	aggregator->key = row_key_create(stage->input_desc, first_columns(spec->nkeys), MATCH_EQUALITY);
	aggregator->whole_output = row_key_whole(stage->output->desc);
	aggregator->output = delta_create(stage->output->desc);
	aggregator->output->form = DELTA_PAIRED;

	group_layout_init(&aggregator->layout, context, spec);
	aggregator->group_values = group_layout_values(&aggregator->layout);
	if (spec->spellings != NULL)
	{
		aggregator->spellings = group_values_open(context, spec->spellings);
		aggregator->group_values = lappend(aggregator->group_values, aggregator->spellings);
	}
	foreach(cell, spec->distinct_sets)
		aggregator->distinct_values =
			lappend(aggregator->distinct_values,
					distinct_begin(context, &aggregator->layout, lfirst(cell)));
	begin_pass(aggregator, 0);
	return &aggregator->base;
}

/* The operator's RowSink. */
static void
put_row(RowSink *sink, Row row, int64 weight)
{
	Aggregator *aggregator = (Aggregator *) sink;
	uint64 hash = row_key_hash(aggregator->key, row);

	if (aggregator->ngroups < MANY_GROUPS)
		fold_row(aggregator, row, hash, weight);
	else
		enqueue_row(aggregator, row, hash, weight);
}

/* Adds a copy of a row to the queue, and folds the queue if that fills it. */
static void
enqueue_row(Aggregator *aggregator, Row row, uint64 hash, int64 weight)
{
	TupleDesc desc = aggregator->stage->stage.input_desc;
	RowQueue *queue = &aggregator->queue;
	MemoryContext previous;
	Row copy;

	if (unlikely(queue->memory == NULL))
	{
		previous = MemoryContextSwitchTo(aggregator->memory);
		queue->memory = scratch_create();
		for (int i = 0; i < QUEUE_ROWS; i++)
			queue->rows[i] = row_create(desc->natts);
		MemoryContextSwitchTo(previous);
	}

	/* Unlike row_copy(), this leaves values toasted, since count() need not read them. */
	previous = MemoryContextSwitchTo(queue->memory);
	copy = queue->rows[queue->count];
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);

		copy.nulls[i] = row.nulls[i];
		copy.values[i] = attr->attbyval || row.nulls[i]
							 ? row.values[i]
							 : datumCopy(row.values[i], false, attr->attlen);
	}
	MemoryContextSwitchTo(previous);
	queue->hashes[queue->count] = hash;
	queue->weights[queue->count++] = weight;
	if (queue->count == QUEUE_ROWS || queue->memory->mem_allocated > QUEUE_BYTES)
		fold_queue(aggregator);
}

/* Folds the rows of the queue, and empties it. */
static void
fold_queue(Aggregator *aggregator)
{
	RowQueue *queue = &aggregator->queue;
	MemoryContext previous;

	if (queue->count == 0)
		return;
	row_map_prefetch(aggregator->groups, queue->hashes, queue->count);
	previous = MemoryContextSwitchTo(queue->memory);
	for (int i = 0; i < queue->count; i++)
		fold_row(aggregator, queue->rows[i], queue->hashes[i], queue->weights[i]);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(queue->memory);
	queue->count = 0;
}

/* Folds a row, whose key has this hash, into its group, or spills it. */
static void
fold_row(Aggregator *aggregator, Row row, uint64 hash, int64 weight)
{
	GroupLayout *layout = &aggregator->layout;
	RowMap *groups = aggregator->groups;
	RowMapEntry *entry = row_map_find(groups, row, hash);
	TouchedGroup *group;
	ListCell *cell;

	/* Memory can be freed again, but a key that may have been spilled must stay so. */
	if (entry == NULL && !aggregator->is_spilling)
		aggregator->is_spilling = groups->first != NULL && is_full(aggregator) &&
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

	layout->position.row = row;
	layout->position.group = group->serial;
	for (int i = 0, known = group_arguments(layout, group); i < known; i++)
	{
		int position = layout->arguments[i].position;

		if (!row.nulls[position] && !layout->arguments[i].is_distinct)
			group_add_value(layout, group, i, row.values[position], weight);
	}
	foreach(cell, aggregator->distinct_values)
		distinct_add(lfirst(cell), group, row, weight);
}

/* Whether the groups take all that they may, with the memory contexts that aggregates have made. */
static bool
is_full(Aggregator *aggregator)
{
	/*
	 * Each group can have a context of its own, so adding those up every time would be quadratic.
	 */
	if (aggregator->ngroups < aggregator->next_full_count)
		return row_map_is_full(aggregator->groups);
	aggregator->next_full_count = aggregator->ngroups + aggregator->ngroups / FULL_COUNT_SHARE;
	return MemoryContextMemAllocated(aggregator->groups->context, true) > get_hash_memory_limit();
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

	aggregator->ngroups++;
	if (aggregator->table == NULL)
		aggregator->table = state_open(context, aggregator->stage->groups, NULL);
	MemoryContextSwitchTo(previous);

	if (context->terms.filling || !state_find(aggregator->table, row))
	{
		group->serial = context->next_serial++;
		return group;
	}

	group->position = aggregator->table->position;
	group_load(&aggregator->layout, group, aggregator->table->row);
	output = group_output(&aggregator->layout, aggregator->table->row, group);
	MemoryContextSwitchTo(aggregator->groups->context);
	group->old_output = row_copy(output_desc, output_desc->natts, output);
	if (aggregator->stage->ambiguous_keys != NIL)
		entry->row = row_copy(aggregator->stage->groups->desc, aggregator->stage->nkeys,
							  aggregator->table->row);
	MemoryContextSwitchTo(previous);
	return group;
}

/* Writes the groups back and returns their changes. */
static Delta *
aggregate_finish(Operator *self, DeltaForm form)
{
	Aggregator *aggregator = (Aggregator *) self;
	ListCell *cell;

	/* Without GROUP BY there is a row even if there is no input. */
	if (self->context->terms.filling && aggregator->stage->nkeys == 0 &&
		aggregator->groups->first == NULL)
		touch_group(aggregator, row_create(0), 0);
	finish_pass(aggregator);
	foreach(cell, aggregator->group_values)
		multiset_close(((GroupValues *) lfirst(cell))->set);
	foreach(cell, aggregator->distinct_values)
		distinct_end(lfirst(cell));
	return aggregator->output;
}

/* Starts a pass over rows that have been spilled this many times. */
static void
begin_pass(Aggregator *aggregator, int depth)
{
	TupleDesc desc = aggregator->stage->stage.input_desc;

	aggregator->groups =
		row_map_create(desc, aggregator->stage->nkeys, aggregator->key, aggregator->layout.size);
	aggregator->layout.position.memory = aggregator->groups->context;
	aggregator->ngroups = 0;
	aggregator->next_full_count = 0;
	aggregator->table = NULL;
	aggregator->is_spilling = false;
	aggregator->spill = (Spill){.desc = desc, .depth = depth, .context = aggregator->memory};
}

/* Writes back the groups in memory, then does the rows that were spilled. */
static void
finish_pass(Aggregator *aggregator)
{
	MemoryContext scratch = scratch_create();
	RowMapEntry **entries;
	Spill spill;
	ListCell *cell;

	fold_queue(aggregator);
	spill = aggregator->spill;
	entries = list_groups(aggregator);

	/* The groups in memory have had all their rows, so no value of theirs has a negative count. */
	foreach(cell, aggregator->group_values)
		group_values_flush(lfirst(cell));
	foreach(cell, aggregator->distinct_values)
		distinct_apply(lfirst(cell), entries);

	MemoryContextSwitchTo(scratch);
	for (int i = 0; i < aggregator->ngroups; i++)
	{
		CHECK_FOR_INTERRUPTS();
		write_group(aggregator, entries[i]->row, (TouchedGroup *) entries[i]->extra);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(aggregator->memory);
	MemoryContextDelete(scratch);

	if (aggregator->table != NULL)
		state_close(aggregator->table);
	group_layout_end_pass(&aggregator->layout);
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

/*
 * The groups in memory.  If the stage has multisets they are in order, so each block is read once.
 */
static RowMapEntry **
list_groups(Aggregator *aggregator)
{
	RowMap *groups = aggregator->groups;
	RowMapEntry **entries =
		MemoryContextAllocHuge(groups->context, aggregator->ngroups * sizeof(RowMapEntry *));
	int count = 0;

	for (RowMapEntry *entry = groups->first; entry != NULL; entry = entry->next)
		entries[count++] = entry;
	if (aggregator->group_values != NIL || aggregator->distinct_values != NIL)
		qsort(entries, count, sizeof(RowMapEntry *), compare_serials);
	return entries;
}

/* A qsort comparator that orders the RowMapEntries of groups by their serial numbers. */
static int
compare_serials(const void *a, const void *b)
{
	int64 first = ((const TouchedGroup *) (*(RowMapEntry *const *) a)->extra)->serial;
	int64 second = ((const TouchedGroup *) (*(RowMapEntry *const *) b)->extra)->serial;

	return (first > second) - (first < second);
}

/* Stores one group, or removes it, and outputs the change if there is one. */
static void
write_group(Aggregator *aggregator, Row key, TouchedGroup *group)
{
	bool existed = state_position_is_valid(group->position);
	bool is_possible = group->rows >= 0;
	Row output;

	for (int i = 0; i < aggregator->layout.narguments; i++)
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

	group_resolve(&aggregator->layout, group);
	if (group->key_in_doubt)
		key =
			spellings_choose(aggregator->spellings->cursor, aggregator->stage, group->serial, key);
	output = group_output(&aggregator->layout, key, group);
	if (!existed || !row_key_equal(aggregator->whole_output, group->old_output, output))
	{
		if (existed)
			delta_add(aggregator->output, group->old_output, -1);
		delta_add(aggregator->output, output, 1);
	}
	if (existed)
		state_replace(aggregator->table, group->position,
					  group_stored_form(&aggregator->layout, key, group));
	else
		state_insert(aggregator->table, group_stored_form(&aggregator->layout, key, group));
}
