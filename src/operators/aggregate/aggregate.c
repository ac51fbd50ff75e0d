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

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "operators/aggregate/aggregate.h"
#include "operators/context.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/stages/fold.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "util/broken.h"

/* What a group knows of one argument. */
typedef struct Accumulator
{
	int64 count; /* of values that are not NULL */
	void *sum;
	void *squares;
	Extreme min;
	Extreme max;
} Accumulator;

typedef struct TouchedGroup
{
	int64 rows;
	int64 serial;
	StatePosition position; /* invalid if the group is new */
	bool key_in_doubt;		/* no row may be left that spells the key as the group shows it */
	Row old_output;
	Accumulator accumulators[FLEXIBLE_ARRAY_MEMBER];
} TouchedGroup;

typedef struct Argument
{
	const FoldArgument *spec;
	const SumMethods *sum;
	Extremes *extremes;
} Argument;

typedef struct Aggregator
{
	Operator base;
	const AggregateStage *stage;
	MemoryContext memory;
	int narguments;
	Argument *arguments;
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
static const SumMethods *sum_methods(Oid type);
static void fold_row(RowSink *sink, Row row, int64 weight);
static TouchedGroup *touch_group(Aggregator *aggregator, Row row, uint64 hash);
static void load_group(Aggregator *aggregator, TouchedGroup *group, Row stored);
static Extreme load_extreme(const Aggregator *aggregator, Row stored, int column);
static Delta *aggregate_finish(Operator *self, DeltaForm form);
static void begin_pass(Aggregator *aggregator, int depth);
static void finish_pass(Aggregator *aggregator);
static void flush_counts(Aggregator *aggregator);
static void write_group(Aggregator *aggregator, Row key, TouchedGroup *group);
static Row stored_form(Aggregator *aggregator, Row key, TouchedGroup *group);
static Row output_of(const Aggregator *aggregator, Row key, TouchedGroup *group);

const OperatorMethods aggregate_operator = {
	.begin = aggregate_begin,
	.finish = aggregate_finish,
	.is_portable = operator_is_always_portable,
};

/* Starts the operator. */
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

	aggregator->narguments = list_length(spec->arguments);
	aggregator->arguments = palloc0(aggregator->narguments * sizeof(Argument));
	for (int i = 0; i < aggregator->narguments; i++)
	{
		Argument *argument = &aggregator->arguments[i];

		argument->spec = list_nth(spec->arguments, i);
		if (argument->spec->summed)
			argument->sum = sum_methods(argument->spec->type);
		if ((argument->spec->min_column != 0 || argument->spec->max_column != 0) &&
			argument->spec->arrival_column == 0)
			argument->extremes = extremes_begin(context, argument->spec, stage->input_desc);
	}
	if (spec->spellings != NULL)
		aggregator->spellings = value_counts_begin(context, spec->spellings);
	begin_pass(aggregator, 0);
	return &aggregator->base;
}

/* How values of a type are summed. */
static const SumMethods *
sum_methods(Oid type)
{
	switch (type)
	{
		case INT2OID:
			return &sum_int2;
		case INT4OID:
			return &sum_int4;
		case INT8OID:
			return &sum_int8;
		case MONEYOID:
			return &sum_money;
		case INTERVALOID:
			return &sum_interval;
		case FLOAT4OID:
			return &sum_float4;
		case FLOAT8OID:
			return &sum_float8;
		case NUMERICOID:
			return &sum_numeric;
		default:
			elog(ERROR, "cannot sum values of type %u", type);
	}
}

/* The operator's RowSink. */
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
	for (int i = 0; i < aggregator->narguments; i++)
	{
		const Argument *argument = &aggregator->arguments[i];
		Accumulator *accumulator = &group->accumulators[i];
		Datum value = row.values[argument->spec->column - 1];

		if (row.nulls[argument->spec->column - 1])
			continue;
		accumulator->count += weight;
		if (argument->sum != NULL)
			argument->sum->add(accumulator->sum, value, weight, groups->context);
		if (argument->spec->squared)
			variance_add(accumulator->squares, argument->spec->type, value, weight,
						 groups->context);
		if (argument->spec->arrival_column != 0)
			latest_fold(argument->spec, aggregator->stage->stage.input_desc, row, &accumulator->min,
						&accumulator->max, groups->context);
		if (argument->extremes == NULL)
			continue;
		extremes_count(argument->extremes, group->serial, value, weight);
		if (argument->spec->min_column != 0)
			extremes_fold(argument->extremes, &accumulator->min, false, value, weight,
						  groups->context);
		if (argument->spec->max_column != 0)
			extremes_fold(argument->extremes, &accumulator->max, true, value, weight,
						  groups->context);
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

	for (int i = 0; i < aggregator->narguments; i++)
	{
		if (aggregator->arguments[i].sum != NULL)
			group->accumulators[i].sum = MemoryContextAllocZero(aggregator->groups->context,
																aggregator->arguments[i].sum->size);
		if (aggregator->arguments[i].spec->squared)
			group->accumulators[i].squares =
				MemoryContextAllocZero(aggregator->groups->context, variance_size());
	}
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

/* Reads what stored_form() wrote. */
static void
load_group(Aggregator *aggregator, TouchedGroup *group, Row stored)
{
	int nkeys = aggregator->stage->nkeys;
	StringInfoData buffer = {0};
	bytea *bytes;

	if (stored.nulls[nkeys + GROUP_ACCUMULATORS - 1])
		report_broken("the stream's state is damaged");
	bytes = DatumGetByteaPP(stored.values[nkeys + GROUP_ACCUMULATORS - 1]);
	buffer.data = VARDATA_ANY(bytes);
	buffer.len = VARSIZE_ANY_EXHDR(bytes);

	group->serial = DatumGetInt64(stored.values[nkeys + GROUP_SERIAL - 1]);
	group->rows = pq_getmsgint64(&buffer);
	for (int i = 0; i < aggregator->narguments; i++)
	{
		const Argument *argument = &aggregator->arguments[i];
		Accumulator *accumulator = &group->accumulators[i];

		accumulator->count = pq_getmsgint64(&buffer);
		if (argument->sum != NULL && accumulator->count > 0)
			argument->sum->load(accumulator->sum, &buffer, aggregator->groups->context);
		if (argument->spec->squared && accumulator->count > 0)
			variance_load(accumulator->squares, &buffer, aggregator->groups->context);
		accumulator->min = load_extreme(aggregator, stored, argument->spec->min_column);
		accumulator->max = load_extreme(aggregator, stored, argument->spec->max_column);
	}
	pq_getmsgend(&buffer);
}

/* The minimum or maximum in a column of a stored group.  Column 0 has none. */
static Extreme
load_extreme(const Aggregator *aggregator, Row stored, int column)
{
	Extreme extreme = {.present = column != 0 && !stored.nulls[column - 1]};

	if (extreme.present)
	{
		Form_pg_attribute attr = TupleDescAttr(aggregator->stage->groups->desc, column - 1);
		MemoryContext previous = MemoryContextSwitchTo(aggregator->groups->context);

		extreme.value = value_copy(stored.values[column - 1], attr->attbyval, attr->attlen);
		MemoryContextSwitchTo(previous);
	}
	return extreme;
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

	aggregator->groups = row_map_create(desc, aggregator->stage->nkeys, aggregator->key,
										offsetof(TouchedGroup, accumulators) +
											aggregator->narguments * sizeof(Accumulator));
	aggregator->table = NULL;
	aggregator->is_spilling = false;
	aggregator->spill = (Spill){desc, depth, aggregator->memory};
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
	for (int i = 0; i < aggregator->narguments; i++)
		extremes_flush(aggregator->arguments[i].extremes);
	value_counts_flush(aggregator->spellings);
}

/* Stores one group, or removes it, and outputs the change if there is one. */
static void
write_group(Aggregator *aggregator, Row key, TouchedGroup *group)
{
	bool existed = state_position_is_valid(group->position);
	bool is_possible = group->rows >= 0;
	Row output;

	for (int i = 0; i < aggregator->narguments; i++)
		is_possible &=
			group->accumulators[i].count >= 0 && group->accumulators[i].count <= group->rows;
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

	for (int i = 0; i < aggregator->narguments; i++)
	{
		Accumulator *accumulator = &group->accumulators[i];

		extremes_resolve(aggregator->arguments[i].extremes, &accumulator->min, false,
						 group->serial);
		extremes_resolve(aggregator->arguments[i].extremes, &accumulator->max, true, group->serial);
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

/* A group as a row of the groups table. */
static Row
stored_form(Aggregator *aggregator, Row key, TouchedGroup *group)
{
	int nkeys = aggregator->stage->nkeys;
	Row row = aggregator->stored;
	StringInfoData buffer;

	memcpy(row.values, key.values, nkeys * sizeof(Datum));
	memcpy(row.nulls, key.nulls, nkeys * sizeof(bool));

	pq_begintypsend(&buffer);
	pq_sendint64(&buffer, group->rows);
	for (int i = 0; i < aggregator->narguments; i++)
	{
		const Argument *argument = &aggregator->arguments[i];
		Accumulator *accumulator = &group->accumulators[i];

		pq_sendint64(&buffer, accumulator->count);
		if (argument->sum != NULL && accumulator->count > 0)
			argument->sum->save(accumulator->sum, &buffer);
		if (argument->spec->squared && accumulator->count > 0)
			variance_save(accumulator->squares, &buffer);
		if (argument->spec->min_column != 0)
		{
			row.values[argument->spec->min_column - 1] = accumulator->min.value;
			row.nulls[argument->spec->min_column - 1] = !accumulator->min.present;
		}
		if (argument->spec->max_column != 0)
		{
			row.values[argument->spec->max_column - 1] = accumulator->max.value;
			row.nulls[argument->spec->max_column - 1] = !accumulator->max.present;
		}
	}
	row.values[nkeys + GROUP_SERIAL - 1] = Int64GetDatum(group->serial);
	row.values[nkeys + GROUP_ACCUMULATORS - 1] = PointerGetDatum(pq_endtypsend(&buffer));
	return row;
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
		Accumulator *accumulator = &group->accumulators[output->index];

		if (output->kind == FOLD_KEY)
		{
			*value = key.values[output->index];
			*isnull = key.nulls[output->index];
		}
		else if (output->kind == FOLD_COUNT_ROWS)
			*value = Int64GetDatum(group->rows);
		else if (output->kind == FOLD_COUNT)
			*value = Int64GetDatum(accumulator->count);
		else if (accumulator->count == 0)
			*isnull = true;
		else if (output->kind == FOLD_SUM)
			*value =
				aggregator->arguments[output->index].sum->sum(accumulator->sum, accumulator->count);
		else if (output->kind == FOLD_AVG)
			*value = aggregator->arguments[output->index].sum->average(accumulator->sum,
																	   accumulator->count);
		else if (output->kind != FOLD_MIN && output->kind != FOLD_MAX)
			*value = variance_result(accumulator->squares,
									 aggregator->arguments[output->index].spec->type,
									 accumulator->count, output->kind, isnull);
		else
		{
			const Extreme *extreme =
				output->kind == FOLD_MIN ? &accumulator->min : &accumulator->max;

			if (!extreme->present)
				report_broken("a group's values are missing from the stream's state");
			*value = extreme->value;
		}
	}
	return row;
}
