/*
 * version.c
 *	  The operator for emit_version().
 *
 * Its output is stored.  A batch that changes the input retracts the stored rows of each
 * touched unit, which is a window or else a single row, and adds the unit's present rows
 * under the next version.
 */
#include "postgres.h"

#include "operators/context.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"

typedef struct Versioner
{
	RowSink sink;
	const VersionStage *stage;
	State *stored;
	Delta *units;	/* rows with only the unit's columns */
	Delta *present; /* the rows of those units, without versions */
	Delta *output;
	int64 version;
} Versioner;

static Delta *version_finish(Operator *self, DeltaForm form);
static int64 next_version(OperatorContext *context, const VersionStage *stage);
static void replay_to(Versioner *versioner, Delta *delta, void (*put)(RowSink *, Row, int64));
static void note_change(RowSink *sink, Row row, int64 weight);
static void retract_unit(RowSink *sink, Row row, int64 weight);
static void add_versioned(RowSink *sink, Row row, int64 weight);

const OperatorMethods version_operator = {
	.begin = collector_begin,
	.finish = version_finish,
	.is_portable = operator_is_always_portable,
};

/* Retracts the rows of each unit that has changed, and adds them under the next version. */
static Delta *
version_finish(Operator *self, DeltaForm form)
{
	const VersionStage *stage = (const VersionStage *) self->stage;
	const Collection *output = stage->stage.output;
	Delta *changes = delta_consolidate(collector_input(self), NULL);
	Versioner versioner = {.stage = stage};

	if (changes->rows == 0)
		return changes;
	versioner.units = delta_create(output->desc);
	versioner.present = delta_create(output->desc);
	versioner.output = delta_create(output->desc);
	versioner.version = next_version(self->context, stage);
	replay_to(&versioner, changes, note_change);

	versioner.stored = state_open(self->context, output->table, &stage->unit);
	replay_to(&versioner, delta_consolidate(versioner.units, NULL), retract_unit);
	state_close(versioner.stored);

	replay_to(&versioner, delta_consolidate(versioner.present, NULL), add_versioned);
	return versioner.output;
}

/* Counts a batch that changes the result, and returns its version. */
static int64
next_version(OperatorContext *context, const VersionStage *stage)
{
	State *counter = state_open(context, stage->counter, NULL);
	Row row = row_create(1);
	const Row *last = state_get(counter, row);
	int64 version = last != NULL ? row_int64(*last, 1) + 1 : 0;

	row_set(row, 1, Int64GetDatum(version));
	state_put(counter, row);
	state_close(counter);
	return version;
}

/* Sends a delta to the versioner with this function as its RowSink, and destroys the delta. */
static void
replay_to(Versioner *versioner, Delta *delta, void (*put)(RowSink *, Row, int64))
{
	versioner->sink.put = put;
	delta_replay(delta, &versioner->sink);
	delta_destroy(delta);
}

/* A RowSink that applies a change to the present rows, and notes its unit. */
static void
note_change(RowSink *sink, Row row, int64 weight)
{
	Versioner *versioner = (Versioner *) sink;
	int ncolumns = versioner->output->desc->natts;
	Row unit = row_alias(row, ncolumns, ncolumns);

	for (int i = 0; i < ncolumns; i++)
		unit.nulls[i] |= !list_member_int(versioner->stage->unit.columns, i + 1);
	delta_add(versioner->units, unit, 1);
	delta_add(versioner->present, row, weight);
}

/* A RowSink that retracts the stored rows of a unit, and counts them among the present. */
static void
retract_unit(RowSink *sink, Row row, int64 weight)
{
	Versioner *versioner = (Versioner *) sink;
	State *stored = versioner->stored;
	int ncolumns = versioner->output->desc->natts;
	Row unversioned = row_create(ncolumns);

	state_search(stored, row);
	while (state_next_match(stored, row, stored->key))
	{
		memcpy(unversioned.values, stored->row.values, ncolumns * sizeof(Datum));
		memcpy(unversioned.nulls, stored->row.nulls, ncolumns * sizeof(bool));
		unversioned.nulls[ncolumns - 1] = true;
		delta_add(versioner->output, stored->row, -1);
		delta_add(versioner->present, unversioned, 1);
	}
}

/* A RowSink that outputs a present row under the new version. */
static void
add_versioned(RowSink *sink, Row row, int64 weight)
{
	Versioner *versioner = (Versioner *) sink;

	row_set(row, versioner->output->desc->natts, Int64GetDatum(versioner->version));
	delta_add(versioner->output, row, weight);
}
