/*
 * stored_output.c
 *	  Reads the present output of a GROUP BY stage from its groups table.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operators/aggregate/group.h"
#include "operators/aggregate/stored_output.h"

typedef struct GroupReader
{
	RowSink sink;
	GroupLayout layout;
	RowSink *output;
} GroupReader;

static void read_group(RowSink *sink, Row row, int64 weight);

/* Sends a sink the row of each group that the active snapshot sees, as it would be retracted. */
void
aggregate_scan_output(OperatorContext *context, const AggregateStage *stage, RowSink *output)
{
	GroupReader reader = {.sink.put = read_group, .output = output};
	ListCell *cell;

	group_layout_init(&reader.layout, context, stage);
	reader.layout.position.memory = scratch_create();
	state_scan_table(context->tables[stage->groups->number], stage->groups, &reader.sink);
	MemoryContextDelete(reader.layout.position.memory);

	foreach(cell, group_layout_values(&reader.layout))
		multiset_close(((GroupValues *) lfirst(cell))->set);
}

/* A RowSink that turns a stored group into its row of output. */
static void
read_group(RowSink *sink, Row row, int64 weight)
{
	GroupReader *reader = (GroupReader *) sink;
	GroupLayout *layout = &reader->layout;
	MemoryContext previous = MemoryContextSwitchTo(layout->position.memory);
	TouchedGroup *group = palloc0(layout->size);

	group_load(layout, group, row);
	reader->output->put(reader->output, group_output(layout, row, group), 1);
	group_layout_end_pass(layout);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(layout->position.memory);
}
