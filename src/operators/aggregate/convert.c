/*
 * convert.c
 *	  Converts the stored accumulators of groups whose arguments have become wider.
 *
 * All integer types have the same accumulators, and so do a variance's arguments of any type.  Only
 * a sum of integers that becomes one of numerics has to change, as sum(sum(v)) does when v becomes
 * a bigint.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"

#include "compat/compat.h"
#include "operators/aggregate/convert.h"
#include "operators/aggregate/group.h"
#include "operators/aggregate/sum_numeric.h"
#include "operators/context.h"

struct AccumulatorConverter
{
	GroupLayout layout; /* the former one */
	Bitmapset *sums;	/* the indexes of the arguments whose sums become numeric */
};

static void save_as_numeric(const Aggregate *sum, void *state, int64 count, StringInfo output);

/*
 * A converter between two stages that differ only in their types, or NULL if the accumulators can
 * stay as they are.  Call it as the stream's owner.
 */
AccumulatorConverter *
accumulator_converter_create(const StreamPlan *former_plan, const AggregateStage *former,
							 const AggregateStage *stage)
{
	AccumulatorConverter *converter = palloc0(sizeof(AccumulatorConverter));
	int ntables = list_length(former_plan->tables) + 1;
	OperatorContext *context = palloc(sizeof(OperatorContext));
	ListCell *before;
	ListCell *now;

	forboth(before, former->arguments, now, stage->arguments)
	{
		const FoldArgument *argument = lfirst(before);

		if (argument->summed && argument->type != NUMERICOID &&
			((const FoldArgument *) lfirst(now))->type == NUMERICOID)
			converter->sums = bms_add_member(converter->sums, foreach_current_index(before));
	}
	if (converter->sums == NULL)
		return NULL;

	/* Loading a group reads no other table. */
	*context = (OperatorContext){.tables = palloc0(ntables * sizeof(Oid)),
								 .hints = palloc0(ntables * sizeof(RowHints *))};
	group_layout_init(&converter->layout, context, former);
	return converter;
}

/* The new accumulators for a row of the former groups table, in the current memory context. */
Datum
accumulator_converter_apply(AccumulatorConverter *converter, Row former_group)
{
	GroupLayout *layout = &converter->layout;
	TouchedGroup *group = palloc0(layout->size);
	TupleDesc desc = layout->stage->groups->desc;
	StoredGroup stored = {.row = row_create(desc->natts), .desc = desc};

	layout->position.memory = CurrentMemoryContext;
	group_load(layout, group, former_group);

	pq_begintypsend(&stored.bytes);
	pq_sendint64(&stored.bytes, group->rows);
	for (int i = 0; i < group_arguments(layout, group); i++)
	{
		const Argument *argument = &layout->arguments[i];

		pq_sendint64(&stored.bytes, group->counts[i]);
		for (const Aggregate *aggregate = argument->first; aggregate < argument->end; aggregate++)
		{
			void *state = group_state(group, aggregate);

			if (group->counts[i] == 0 && !aggregate->methods->has_empty_result)
				continue;
			if (bms_is_member(i, converter->sums) &&
				(aggregate->methods->results & FOLD_BIT(FOLD_SUM)) != 0)
				save_as_numeric(aggregate, state, group->counts[i], &stored.bytes);
			else
				aggregate->methods->save(aggregate, state, &stored);
		}
	}
	group_layout_end_pass(layout);
	return PointerGetDatum(pq_endtypsend(&stored.bytes));
}

/* Writes a sum of this many integers as the sum of as many numerics of scale 0. */
static void
save_as_numeric(const Aggregate *sum, void *state, int64 count, StringInfo output)
{
	bool isnull = false;
	Datum total = sum->methods->result(sum, state, count, FOLD_SUM, &isnull);
	NumericSum converted = {0};

	if (sum->argument->type != INT8OID)
		total = NumericGetDatum(int64_to_numeric(DatumGetInt64(total)));
	numeric_sum_add(&converted, total, 1, CurrentMemoryContext);
	if (count > 1)
		numeric_sum_add(&converted, NumericGetDatum(int64_to_numeric(0)), count - 1,
						CurrentMemoryContext);
	numeric_sum_save(&converted, output);
}
