/*
 * changelog.c
 *	  The operator for changelog() with a key: each row replaces the key's last.
 */
#include "postgres.h"

#include "operators/events.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"

typedef struct Changelog
{
	RowSink sink;
	const ChangelogStage *stage;
	State *rows;
	SortSupport version_order;
	int64 last_number; /* of a ledger's entries */
	int64 arrival_step;
	Delta *output;
} Changelog;

static Delta *changelog_finish(Operator *self, DeltaForm form);
static void replace_row(RowSink *sink, Row row, int64 weight);
static Datum number_entry(Changelog *changelog, Row row);
static bool is_late(const Changelog *changelog, Row row, Row old);

const OperatorMethods changelog_operator = {
	.begin = collector_begin,
	.finish = changelog_finish,
	.is_portable = operator_is_always_portable,
};

/* Whether a ledger raised an error because it had no number left for an event's next entry. */
bool
is_full_event_error(const ErrorData *error)
{
	return error->funcname != NULL && strcmp(error->funcname, "number_entry") == 0;
}

/* Turns the batch's rows, in the order of arrival, into changes to their keys' rows. */
static Delta *
changelog_finish(Operator *self, DeltaForm form)
{
	const ChangelogStage *stage = (const ChangelogStage *) self->stage;
	Changelog changelog = {.sink.put = replace_row,
						   .stage = stage,
						   .arrival_step = self->context->arrival_step,
						   .rows = state_open(self->context, stage->ordered.table, NULL)};

	if (stage->version_column != 0)
	{
		changelog.version_order =
			sort_support_for_column(self->stage->input_desc, stage->version_column);
		changelog.version_order->ssup_nulls_first = true;
	}
	changelog.output = delta_create(self->stage->output->desc);
	events_replay(events_in_order(self), &changelog.sink);
	state_close(changelog.rows);
	return changelog.output;
}

/* A RowSink that outputs the end of the key's old row, then the new one. */
static void
replace_row(RowSink *sink, Row row, int64 weight)
{
	Changelog *changelog = (Changelog *) sink;
	const ChangelogStage *stage = changelog->stage;
	int ncolumns = changelog->output->desc->natts;
	const Row *old = state_get(changelog->rows, row);

	if (old != NULL && is_late(changelog, row, *old))
	{
		state_flush_if_full(changelog->rows);
		return;
	}

	if (old != NULL && stage->is_ledger)
	{
		Row entry = row_alias(*old, ncolumns, ncolumns);

		row_set(entry, stage->sign_column, Int32GetDatum(-1));
		row_set(entry, stage->number_column, number_entry(changelog, row));
		row_set(entry, stage->time_column, row.values[stage->time_column - 1]);
		delta_add(changelog->output, entry, 1);
	}
	else if (old != NULL)
		delta_add(changelog->output, *old, -1);

	if (stage->is_ledger)
		row_set(row, stage->number_column, number_entry(changelog, row));
	row_set(row, stage->sign_column, Int32GetDatum(1));
	delta_add(changelog->output, row, 1);
	state_put(changelog->rows, row);
	state_flush_if_full(changelog->rows);
}

/*
 * The number of arrival of a ledger's next entry: after the last, but within the row's event.  If
 * there is none, raises the error upon which the engine repeats the batch with a wider step.
 */
static Datum
number_entry(Changelog *changelog, Row row)
{
	int64 number = row_int64(row, changelog->stage->number_column);
	int64 step = changelog->arrival_step;

	changelog->last_number = Max(number, changelog->last_number + 1);
	if (changelog->last_number / step != number / step)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("an event has more than %lld entries in a ledger", (long long) step));
	return Int64GetDatum(changelog->last_number);
}

/* Whether a row has a lower version than the key's.  NULL is lower than any other. */
static bool
is_late(const Changelog *changelog, Row row, Row old)
{
	int position = changelog->stage->version_column - 1;

	return changelog->version_order != NULL &&
		   ApplySortComparator(row.values[position], row.nulls[position], old.values[position],
							   old.nulls[position], changelog->version_order) < 0;
}
