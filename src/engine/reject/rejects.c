/*
 * rejects.c
 *	  Keeps the rows that a stream has rejected out of all that it computes.
 *
 * The stream is its query over the source less those rows, whatever "on_error" says
 * now.  So the retraction of one only takes it off the list, and a join that reads the
 * source's table reads that less the list.
 */
#include "postgres.h"

#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/batch.h"
#include "engine/reject/rejects.h"
#include "engine/runtime.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/rejects.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/scan.h"
#include "util/relation.h"

typedef struct Absorption
{
	RowSink sink;
	State *table;
	Delta *output;
} Absorption;

typedef struct Recorder
{
	RowSink sink;
	State *table;
	int ncolumns; /* of the source's table */
	int first_error_column;
	Row row; /* in the table's layout */
} Recorder;

static void absorb_row(RowSink *sink, Row row, int64 weight);
static void record_row(RowSink *sink, Row row, int64 weight);

/* Gives a plan its table of rejected rows, if the stream's options call for one. */
StreamPlan *
rejects_extend_plan(const Stream *stream, StreamPlan *plan)
{
	if (stream_option(stream, "on_error") != NULL && list_length(plan->sources) == 1)
		plan_add_rejects(plan);
	return plan;
}

/* A stream's table of rejected rows, unlocked; InvalidOid if it has none. */
Oid
rejects_table(const Stream *stream)
{
	List *tables = stream_state_tables(stream->id);

	return tables != NIL && get_attnum(llast_oid(tables), REJECT_MARKER_COLUMN) != InvalidAttrNumber
			   ? llast_oid(tables)
			   : InvalidOid;
}

/*
 * Takes the retractions of rejected rows out of a batch's changes, and deletes those rows from
 * the table of rejects.
 */
void
rejects_absorb(Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;
	Absorption absorption = {.sink.put = absorb_row};
	Delta **changes;

	if (plan->rejects == NULL)
		return;
	changes = rejects_source_changes(batch);
	if ((*changes)->retractions == 0 ||
		!relation_has_pages(batch->runtime->tables[plan->rejects->number]))
		return;

	if ((*changes)->form == DELTA_RAW)
		*changes = delta_consolidate(*changes, NULL);
	absorption.table = state_open(&batch->context, plan->rejects, NULL);
	absorption.output = delta_create((*changes)->desc);
	absorption.output->form = DELTA_NET;
	delta_replay(*changes, &absorption.sink);
	state_close(absorption.table);
	delta_destroy(*changes);
	*changes = absorption.output;
}

/* Stores rejected additions.  Each row has the source's layout, and then the RejectColumns. */
void
rejects_record(Batch *batch, Delta *rejected)
{
	const StateTable *table = batch->runtime->plan->rejects;
	Recorder recorder = {.sink.put = record_row,
						 .table = state_open(&batch->context, table, NULL),
						 .ncolumns = table->desc->natts - REJECT_COLUMNS,
						 .first_error_column = rejected->desc->natts - REJECT_COLUMNS,
						 .row = row_create(table->desc->natts)};

	delta_replay(rejected, &recorder.sink);
	state_close(recorder.table);
}

/* Sends a stream's rejected rows, as the active snapshot sees them, to a sink. */
void
rejects_scan(const Stream *stream, const StreamPlan *plan, RowSink *sink, int64 weight)
{
	Oid relid = plan->rejects != NULL ? rejects_table(stream) : InvalidOid;

	if (!OidIsValid(relid))
		return;
	check_table_columns(relid, plan->rejects->desc);
	scan_table(relid, bms_add_range(NULL, 1, plan->rejects->desc->natts - REJECT_COLUMNS), sink,
			   weight);
}

/* Where a batch keeps the changes of its only source. */
Delta **
rejects_source_changes(const Batch *batch)
{
	const Source *source = linitial(batch->runtime->plan->sources);

	return batch_delta(batch, source->changes);
}

/* A RowSink that passes on what remains of a change.  Of equal rows, the rejected go first. */
static void
absorb_row(RowSink *sink, Row row, int64 weight)
{
	Absorption *absorption = (Absorption *) sink;
	State *table = absorption->table;

	if (weight < 0)
		state_search(table, row);
	for (; weight < 0 && state_next_match(table, row, table->key); weight++)
		state_delete(table, table->position);
	if (weight != 0)
		delta_add(absorption->output, row, weight);
}

/* A RowSink that stores each copy of a rejected row, without the columns of its arrival. */
static void
record_row(RowSink *sink, Row row, int64 weight)
{
	Recorder *recorder = (Recorder *) sink;

	for (int i = 0; i < recorder->ncolumns + REJECT_COLUMNS; i++)
	{
		int from =
			i < recorder->ncolumns ? i : i - recorder->ncolumns + recorder->first_error_column;

		recorder->row.values[i] = row.values[from];
		recorder->row.nulls[i] = row.nulls[from];
	}
	for (int64 i = 0; i < weight; i++)
		state_insert(recorder->table, recorder->row);
}
