/*
 * group.c
 *	  Lays out the aggregates of a group, and converts a group to and from rows.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "compat/compat.h"
#include "multiset/multiset.h"
#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/group.h"
#include "operators/context.h"
#include "operators/state.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "util/assertions.h"
#include "util/broken.h"

static void begin_argument(GroupLayout *layout, OperatorContext *context, int index);
static GroupValues *open_candidates(GroupLayout *layout, OperatorContext *context,
									const FoldCall *call);
static void begin_aggregate(GroupLayout *layout, int index, Aggregate *aggregate,
							const Aggregate *model);

/* Opens a multiset of values or spellings, in the current memory context. */
GroupValues *
group_values_open(OperatorContext *context, const StateTable *table)
{
	GroupValues *values = palloc(sizeof(GroupValues));
	Multiset *set = state_open_packed(context, table);

	*values = (GroupValues){.set = set,
							.changes = combiner_create(table->desc, multiset_sink(set)),
							.cursor = multiset_cursor(set)};
	return values;
}

/* Applies the changes to a multiset of values or spellings, so that its cursor sees them. */
void
group_values_flush(GroupValues *values)
{
	combiner_flush(values->changes);
	multiset_flush(values->set);
}

/* Sets up the aggregates of all arguments, and lays out their states in a group. */
void
group_layout_init(GroupLayout *layout, OperatorContext *context, const AggregateStage *stage)
{
	layout->stage = stage;
	layout->narguments = list_length(stage->arguments);
	layout->arguments = palloc(layout->narguments * sizeof(Argument));
	layout->producers = palloc0(list_length(stage->outputs) * sizeof(Aggregate *));
	layout->size = MAXALIGN(offsetof(TouchedGroup, counts) + layout->narguments * sizeof(int64));
	for (int i = 0; i < layout->narguments; i++)
		begin_argument(layout, context, i);
}

/* Sets up the aggregates of one argument. */
static void
begin_argument(GroupLayout *layout, OperatorContext *context, int index)
{
	const FoldArgument *spec = list_nth(layout->stage->arguments, index);
	Argument *argument = &layout->arguments[index];
	List *shared = aggregates_of_argument(spec);
	Aggregate *end = palloc((list_length(shared) + list_length(spec->calls)) * sizeof(Aggregate));
	Aggregate model = {.argument = spec,
					   .attr = TupleDescAttr(layout->stage->stage.input_desc, spec->column - 1),
					   .position = &layout->position};
	ListCell *cell;

	*argument =
		(Argument){.position = spec->column - 1, .is_distinct = spec->set != NULL, .first = end};
	if (spec->values != NULL)
	{
		argument->values = group_values_open(context, spec->values);
		model.values = argument->values->cursor;
	}
	foreach(cell, shared)
	{
		model.methods = lfirst(cell);
		begin_aggregate(layout, index, model.methods->size > 0 ? end++ : palloc(sizeof(Aggregate)),
						&model);
	}
	foreach(cell, spec->calls)
	{
		model.call = lfirst(cell);
		model.methods = aggregate_of_call(model.call);
		model.candidates = open_candidates(layout, context, model.call);
		begin_aggregate(layout, index, end++, &model);
	}
	argument->end = end;
}

/* Returns the multiset of a call's candidates, which is opened only once; NULL if it has none. */
static GroupValues *
open_candidates(GroupLayout *layout, OperatorContext *context, const FoldCall *call)
{
	ListCell *cell;

	if (call->candidates == NULL)
		return NULL;
	foreach(cell, layout->aggregates)
	{
		const Aggregate *other = lfirst(cell);

		if (other->call != NULL && other->call->candidates == call->candidates)
			return other->candidates;
	}
	layout->candidates = lappend(layout->candidates, group_values_open(context, call->candidates));
	return llast(layout->candidates);
}

/* Sets up an aggregate of an argument as a copy of a model, and notes which outputs it produces. */
static void
begin_aggregate(GroupLayout *layout, int index, Aggregate *aggregate, const Aggregate *model)
{
	const AggregateMethods *methods = model->methods;
	ListCell *cell;

	StreamAssert(methods->result != NULL);
	StreamAssert(methods->size == 0 ||
				 (methods->add != NULL && methods->save != NULL && methods->load != NULL));
	*aggregate = *model;
	aggregate->offset = layout->size;
	layout->size += MAXALIGN(methods->size);
	layout->aggregates = lappend(layout->aggregates, aggregate);
	if (methods->begin != NULL)
		methods->begin(aggregate);

	foreach(cell, layout->stage->outputs)
	{
		const FoldOutput *output = lfirst(cell);

		if (output->index == index && output->call == aggregate->call &&
			(methods->results & FOLD_BIT(output->kind)) != 0)
			layout->producers[foreach_current_index(cell)] = aggregate;
	}
}

/* Reads a group from the row that group_stored_form() made of it. */
void
group_load(const GroupLayout *layout, TouchedGroup *group, Row row)
{
	int nkeys = layout->stage->nkeys;
	StoredGroup stored = {.row = row, .desc = layout->stage->groups->desc};
	bytea *bytes;

	if (row.nulls[nkeys + GROUP_ACCUMULATORS - 1])
		report_broken("the stream's state is damaged");
	bytes = DatumGetByteaPP(row.values[nkeys + GROUP_ACCUMULATORS - 1]);
	stored.bytes.data = VARDATA_ANY(bytes);
	stored.bytes.len = VARSIZE_ANY_EXHDR(bytes);

	group->serial = row_int64(row, nkeys + GROUP_SERIAL);
	group->rows = pq_getmsgint64(&stored.bytes);
	for (int i = 0; i < layout->narguments; i++)
	{
		const Argument *argument = &layout->arguments[i];

		if (stored.bytes.cursor == stored.bytes.len &&
			((FoldArgument *) list_nth(layout->stage->arguments, i))->generation > 0)
		{
			group->lacking = layout->narguments - i;
			break;
		}
		group->counts[i] = pq_getmsgint64(&stored.bytes);
		for (const Aggregate *aggregate = argument->first; aggregate < argument->end; aggregate++)
		{
			if (group->counts[i] > 0 || aggregate->methods->has_empty_result)
				aggregate->methods->load(aggregate, group_state(group, aggregate), &stored);
		}
	}
	pq_getmsgend(&stored.bytes);
}

/* Completes the states of a group that has had all its rows, in the current memory context. */
void
group_resolve(GroupLayout *layout, TouchedGroup *group)
{
	layout->position.group = group->serial;
	for (int i = 0; i < group_arguments(layout, group); i++)
	{
		const Argument *argument = &layout->arguments[i];

		for (const Aggregate *aggregate = argument->first; aggregate < argument->end; aggregate++)
		{
			if (aggregate->methods->resolve != NULL)
				aggregate->methods->resolve(aggregate, group_state(group, aggregate),
											group->counts[i]);
		}
	}
}

/* A new list of the GroupValues that a layout has opened: those of its picks and arguments. */
List *
group_layout_values(const GroupLayout *layout)
{
	List *values = list_copy(layout->candidates);

	for (int i = 0; i < layout->narguments; i++)
	{
		if (layout->arguments[i].values != NULL)
			values = lappend(values, layout->arguments[i].values);
	}
	return values;
}

/* Tells the aggregates that the groups in memory are about to be freed. */
void
group_layout_end_pass(const GroupLayout *layout)
{
	ListCell *cell;

	foreach(cell, layout->aggregates)
	{
		const Aggregate *aggregate = lfirst(cell);

		if (aggregate->methods->end_pass != NULL)
			aggregate->methods->end_pass(aggregate);
	}
}

/*
 * A group as a row of the groups table.  Its accumulators are its number of rows, and then for
 * each argument the number of values and the states of its aggregates.
 */
Row
group_stored_form(const GroupLayout *layout, Row key, TouchedGroup *group)
{
	int nkeys = layout->stage->nkeys;
	StoredGroup stored = {.row = row_create(layout->stage->groups->desc->natts),
						  .desc = layout->stage->groups->desc};

	memset(stored.row.nulls, true, layout->stage->groups->desc->natts * sizeof(bool));
	memcpy(stored.row.values, key.values, nkeys * sizeof(Datum));
	memcpy(stored.row.nulls, key.nulls, nkeys * sizeof(bool));

	pq_begintypsend(&stored.bytes);
	pq_sendint64(&stored.bytes, group->rows);
	for (int i = 0; i < group_arguments(layout, group); i++)
	{
		const Argument *argument = &layout->arguments[i];

		pq_sendint64(&stored.bytes, group->counts[i]);
		for (const Aggregate *aggregate = argument->first; aggregate < argument->end; aggregate++)
		{
			if (group->counts[i] > 0 || aggregate->methods->has_empty_result)
				aggregate->methods->save(aggregate, group_state(group, aggregate), &stored);
		}
	}
	row_set(stored.row, nkeys + GROUP_SERIAL, Int64GetDatum(group->serial));
	row_set(stored.row, nkeys + GROUP_ACCUMULATORS, PointerGetDatum(pq_endtypsend(&stored.bytes)));
	return stored.row;
}

/* A group as a row of the stage's output. */
Row
group_output(const GroupLayout *layout, Row key, TouchedGroup *group)
{
	Row row = row_create(list_length(layout->stage->outputs));
	ListCell *cell;

	foreach(cell, layout->stage->outputs)
	{
		const FoldOutput *output = lfirst(cell);
		Datum *value = &row.values[foreach_current_index(cell)];
		bool *isnull = &row.nulls[foreach_current_index(cell)];
		const Aggregate *aggregate = layout->producers[foreach_current_index(cell)];

		StreamAssert((aggregate == NULL) ==
					 (output->kind == FOLD_KEY || output->kind == FOLD_COUNT_ROWS));
		if (output->kind == FOLD_KEY)
		{
			*value = key.values[output->index];
			*isnull = key.nulls[output->index];
		}
		else if (output->kind == FOLD_COUNT_ROWS)
			*value = Int64GetDatum(group->rows);
		else if (output->index >= group_arguments(layout, group) ||
				 (group->counts[output->index] == 0 && !aggregate->methods->has_empty_result))
			*isnull = true;
		else
			*value = aggregate->methods->result(aggregate, group_state(group, aggregate),
												group->counts[output->index], output->kind, isnull);
	}
	return row;
}
