/*
 * session.c
 *	  The operator for session().
 *
 * It keeps its input in order, without the sessions' bounds.  Each row has an "origin"
 * instead: the last time, up to its own, before which no session was open.  To apply a
 * change, the operator goes back to the origin of the row before it, and cuts sessions
 * from there twice, as the rows were and as they are.  It stops at the first time before
 * which neither cut has a session open.  The old cut is retracted and the new one added.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "functions/period.h"
#include "functions/session.h"
#include "operators/context.h"
#include "operators/events.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/events.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"
#include "table/table.h"
#include "util/broken.h"

/* One way of cutting rows into sessions */
typedef struct Cut
{
	RowSink sink; /* outputs a member with the session's bounds */
	const SessionStage *stage;
	int sign;
	Session session;
	Delta *members; /* of the open session, or NULL */
	Delta *output;
} Cut;

/* A changed row, and its weight less the stored copies that have been deleted */
typedef struct Change
{
	Row row;
	int64 count;
} Change;

typedef struct Sweep
{
	OperatorContext *context;
	const SessionStage *stage;
	MemoryContext memory;
	int ncolumns; /* of the input */
	RowKey *whole;
	State *table;
	DeltaCursor changes;
	bool has_change;
	Cut before;
	Cut after;

	/* the present stretch of one partition */
	Row partition;
	bool has_stored; /* the table's search is on a row of it */
	int64 origin;
} Sweep;

static Delta *session_finish(Operator *self, DeltaForm form);
static void sweep_stretch(Sweep *sweep);
static void start_stretch(Sweep *sweep);
static void take_peers(Sweep *sweep, int64 time);
static bool take_retraction(const Sweep *sweep, List *changes, Row row);
static void keep_row(Sweep *sweep, Row row, const StatePosition *position);
static void next_change(Sweep *sweep);
static bool change_is_here(const Sweep *sweep);
static void next_stored(Sweep *sweep);
static bool time_of(const SessionStage *stage, Row row, int64 *time);
static bool cut_continues(Cut *cut, int64 time);
static void cut_take(Sweep *sweep, Cut *cut, Row row, int64 time);
static void output_member(RowSink *sink, Row row, int64 weight);

const OperatorMethods session_operator = {
	.begin = collector_begin,
	.finish = session_finish,
	.is_portable = operator_is_always_portable,
};

/* Applies the changes in the order of the table's index. */
static Delta *
session_finish(Operator *self, DeltaForm form)
{
	const SessionStage *stage = (const SessionStage *) self->stage;
	Delta *input = events_in_order(self);
	Delta *output = delta_create(input->desc);
	Sweep sweep = {.context = self->context,
				   .stage = stage,
				   .memory = CurrentMemoryContext,
				   .ncolumns = input->desc->natts,
				   .whole = row_key_whole(input->desc)};
	MemoryContext scratch = scratch_create();

	sweep.table = state_open(self->context, stage->ordered.table, NULL);
	sweep.before = (Cut){.sink.put = output_member, .stage = stage, .sign = -1, .output = output};
	sweep.after = (Cut){.sink.put = output_member, .stage = stage, .sign = 1, .output = output};
	delta_rewind(&sweep.changes, input);
	next_change(&sweep);

	MemoryContextSwitchTo(scratch);
	while (sweep.has_change)
	{
		sweep_stretch(&sweep);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(sweep.memory);
	MemoryContextDelete(scratch);
	state_close(sweep.table);
	delta_destroy(input);
	return output;
}

/* Applies the next change, and those that come before both cuts are between sessions again. */
static void
sweep_stretch(Sweep *sweep)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	int64 last_time = DT_NOBEGIN;
	int64 first_change;

	start_stretch(sweep);
	time_of(sweep->stage, sweep->partition, &first_change);
	previous = MemoryContextSwitchTo(scratch);
	for (;;)
	{
		int64 stored_time = DT_NOEND;
		int64 change_time = DT_NOEND;
		int64 time;

		if (sweep->has_stored)
			time_of(sweep->stage, sweep->table->row, &stored_time);
		if (change_is_here(sweep))
			time_of(sweep->stage, sweep->changes.row, &change_time);
		time = Min(stored_time, change_time);

		if (time != last_time)
		{
			bool was_open = cut_continues(&sweep->before, time);

			if (!cut_continues(&sweep->after, time))
			{
				if (!was_open && time > first_change && (time < change_time || time == DT_NOEND))
					break;
				sweep->origin = time;
			}
		}
		last_time = time;
		take_peers(sweep, time);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
}

/* Starts the table's search at a time, up to the next change's, before which no session is open. */
static void
start_stretch(Sweep *sweep)
{
	const SessionStage *stage = sweep->stage;
	const StateTable *spec = stage->ordered.table;
	State *table = sweep->table;
	int nequal = SESSION_PARTITION_KEYS(stage);
	Row start;
	int64 time;
	int64 before;

	sweep->partition = row_copy(spec->desc, sweep->ncolumns, sweep->changes.row);
	start = row_alias(sweep->partition, sweep->ncolumns, sweep->ncolumns);
	time_of(stage, start, &time);

	state_range(table, start, nequal, RANGE_BEYOND, BackwardScanDirection);
	if (state_next_match(table, start, table->key) && time_of(stage, table->row, &before) &&
		period_add(stage->rule.idle, before, stage->rule.type) > time)
		row_set(start, stage->time_column,
				time_to_datum(row_int64(table->row, sweep->ncolumns + SESSION_ORIGIN),
							  stage->rule.type));

	state_range(table, start, nequal, RANGE_FROM, ForwardScanDirection);
	next_stored(sweep);
}

/*
 * Feeds both cuts with the rows that have this timestamp and the lowest remaining rank: first the
 * stored rows, then the added ones.
 */
static void
take_peers(Sweep *sweep, int64 time)
{
	const SessionStage *stage = sweep->stage;
	State *table = sweep->table;
	int64 rank = PG_INT64_MAX;
	int64 own_time;
	List *changes = NIL;
	ListCell *cell;

	if (sweep->has_stored && time_of(stage, table->row, &own_time) && own_time == time)
		rank = row_int64(table->row, stage->rank_column);
	while (change_is_here(sweep) && time_of(stage, sweep->changes.row, &own_time) &&
		   own_time == time && row_int64(sweep->changes.row, stage->rank_column) <= rank)
	{
		Change *last = changes != NIL ? llast(changes) : NULL;

		rank = row_int64(sweep->changes.row, stage->rank_column);
		if (last == NULL || !row_key_equal(sweep->whole, last->row, sweep->changes.row))
		{
			changes = lappend(changes, last = palloc0(sizeof(Change)));
			last->row = row_copy(stage->ordered.table->desc, sweep->ncolumns, sweep->changes.row);
		}
		last->count += sweep->changes.weight;
		next_change(sweep);
	}

	while (sweep->has_stored && time_of(stage, table->row, &own_time) && own_time == time &&
		   row_int64(table->row, stage->rank_column) == rank)
	{
		cut_take(sweep, &sweep->before, table->row, time);
		if (take_retraction(sweep, changes, table->row))
			state_delete(table, table->position);
		else
		{
			cut_take(sweep, &sweep->after, table->row, time);
			keep_row(sweep, table->row, &table->position);
		}
		next_stored(sweep);
	}

	foreach(cell, changes)
	{
		Change *change = lfirst(cell);

		if (change->count < 0)
			report_broken("a row to be retracted is missing from the stream's state");
		for (int64 i = 0; i < change->count; i++)
		{
			cut_take(sweep, &sweep->after, change->row, time);
			keep_row(sweep, change->row, NULL);
		}
	}
}

/* Whether one of these changes retracts a stored row, which is then counted off. */
static bool
take_retraction(const Sweep *sweep, List *changes, Row row)
{
	ListCell *cell;

	foreach(cell, changes)
	{
		Change *change = lfirst(cell);

		if (change->count < 0 && row_key_equal(sweep->whole, change->row, row))
		{
			change->count++;
			return true;
		}
	}
	return false;
}

/* Stores a row with the present origin: at its position, or as a new row if that is NULL. */
static void
keep_row(Sweep *sweep, Row row, const StatePosition *position)
{
	int ncolumns = sweep->ncolumns;
	Row stored;

	if (position != NULL && row_int64(row, ncolumns + SESSION_ORIGIN) == sweep->origin)
		return;
	stored = row_alias(row, ncolumns, ncolumns + SESSION_ORIGIN);
	row_set(stored, ncolumns + SESSION_SERIAL,
			Int64GetDatum(position != NULL ? row_int64(row, ncolumns + SESSION_SERIAL)
										   : sweep->context->next_serial++));
	row_set(stored, ncolumns + SESSION_ORIGIN, Int64GetDatum(sweep->origin));
	if (position != NULL)
		state_replace(sweep->table, *position, stored);
	else
		state_insert(sweep->table, stored);
	pfree(stored.values);
}

/* Moves to the next change that has a time.  The others are in no session, and pass through. */
static void
next_change(Sweep *sweep)
{
	DeltaCursor *changes = &sweep->changes;
	int64 time;

	while ((sweep->has_change = delta_next(changes)) && !time_of(sweep->stage, changes->row, &time))
		delta_add(sweep->after.output, changes->row, changes->weight);
}

/* Whether there is a change left in the present partition. */
static bool
change_is_here(const Sweep *sweep)
{
	return sweep->has_change &&
		   row_key_equal(sweep->table->key, sweep->partition, sweep->changes.row);
}

/* Moves to the next stored row of the present partition. */
static void
next_stored(Sweep *sweep)
{
	sweep->has_stored = state_next_match(sweep->table, sweep->partition, sweep->table->key);
}

/* Gets a row's timestamp; false if it is null or infinite. */
static bool
time_of(const SessionStage *stage, Row row, int64 *time)
{
	*time = DT_NOEND;
	return !row.nulls[stage->time_column - 1] &&
		   time_from_datum(row.values[stage->time_column - 1], stage->rule.type, time);
}

/* Whether a cut's session is still open at this time.  If not, its members are output. */
static bool
cut_continues(Cut *cut, int64 time)
{
	if (session_continues(&cut->session, time))
		return true;
	if (cut->members != NULL)
	{
		delta_replay(cut->members, &cut->sink);
		delta_destroy(cut->members);
		cut->members = NULL;
	}
	return false;
}

/* Has a cut take a row.  One that is in no session is output at once, without bounds. */
static void
cut_take(Sweep *sweep, Cut *cut, Row row, int64 time)
{
	const SessionStage *stage = cut->stage;

	if (!session_take(&cut->session, &stage->rule, time, row_int64(row, stage->rank_column)))
		delta_add(cut->output, row, cut->sign);
	else
	{
		if (cut->members == NULL)
		{
			MemoryContext previous = MemoryContextSwitchTo(sweep->memory);

			cut->members = delta_create(cut->output->desc);
			MemoryContextSwitchTo(previous);
		}
		delta_add(cut->members, row, 1);
	}
	cut_continues(cut, time);
}

/* A RowSink that outputs a member of a cut's session, with the session's bounds. */
static void
output_member(RowSink *sink, Row row, int64 weight)
{
	Cut *cut = (Cut *) sink;
	const SessionStage *stage = cut->stage;

	row_set(row, stage->start_column, time_to_datum(cut->session.start, stage->rule.type));
	row_set(row, stage->end_column, time_to_datum(cut->session.end, stage->rule.type));
	delta_add(cut->output, row, cut->sign);
}
