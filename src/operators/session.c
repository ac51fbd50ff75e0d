/*
 * session.c
 *	  The operator for session().
 *
 * It keeps its input by key, time and rank.  The rows that agree in those are a "unit", and each is
 * stored with the state in which its unit found the session.  To apply a change, the operator takes
 * up that state at the unit before, and cuts sessions from there twice: as the rows were, and as
 * they are.  It stops at the first unchanged unit that both cuts reach in the same state.  The old
 * cut is retracted and the new one added.
 *
 * A session's end is known only at its last member.  If all members are to show it, the cuts also
 * start and stop only where no session is open.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "functions/period.h"
#include "functions/session.h"
#include "multiset/multiset.h"
#include "operators/context.h"
#include "operators/operator.h"
#include "operators/session.h"
#include "operators/state.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_sorter.h"
#include "row/sort.h"
#include "util/broken.h"

typedef struct SessionOperator
{
	Operator base;
	RowSorter *changes;
	Delta *output;
} SessionOperator;

/* One way of cutting rows into sessions */
typedef struct Cut
{
	RowSink sink; /* outputs a member with both bounds */
	const SessionStage *stage;
	int sign;
	Session session;
	Delta *output;
	Row result;

	/* The members that wait for the session's end: all of them, or only the last. */
	MemoryContext memory;
	Delta *members; /* or NULL */
	Row last;		/* its values are NULL if there is none */
} Cut;

typedef struct Sweep
{
	const SessionStage *stage;
	TupleDesc desc;
	bool is_filling;
	Multiset *set;
	const RowOrder *order;
	Cut before;
	Cut after;

	RowSorter *sorter;
	Run changes;
	int next_change; /* it is in the run, unless there are no more */

	/* the present stretch of one partition */
	Row partition;
	MultisetCursor *stored;
	bool has_stored; /* the cursor's row is of it, and yet to be cut */
	MemoryContext scratch;
} Sweep;

static Operator *session_begin(OperatorContext *context, const Stage *stage);
static void sort_change(RowSink *sink, Row row, int64 weight);
static Delta *session_finish(Operator *self, DeltaForm form);
static void sweep_stretch(Sweep *sweep);
static void start_stretch(Sweep *sweep);
static bool cuts_agree(const Sweep *sweep);
static void take_unit(Sweep *sweep, Row unit);
static void take_row(Sweep *sweep, Row row, int64 old_copies, int64 new_copies);
static WeightedRow *change_within(const Sweep *sweep, Row key, int nkeys);
static void pass_change(Sweep *sweep);
static void next_stored(Sweep *sweep);
static int unit_keys(const SessionStage *stage);
static Cut cut_create(const SessionStage *stage, int sign, Delta *output);
static void cut_resume(Cut *cut, Row stored);
static void cut_continue(Cut *cut, int64 time);
static void cut_take(Cut *cut, Row row, int64 time);
static void output_last(Cut *cut, bool has_end);
static void output_with_end(RowSink *sink, Row row, int64 weight);
static void output_row(Cut *cut, Row row, bool has_start, bool has_end);
static bool session_is_portable(const Stream *stream, const Stage *stage);

const OperatorMethods session_operator = {
	.begin = session_begin,
	.finish = session_finish,
	.is_portable = session_is_portable,
};

/* A row's time; DT_NOEND if that is null or infinite, which leaves the row in no session. */
int64
session_row_time(const SessionStage *stage, Row row)
{
	int64 time;

	if (row.nulls[stage->time_column - 1] ||
		!time_from_datum(row.values[stage->time_column - 1], stage->rule.type, &time))
		return DT_NOEND;
	return time;
}

/*
 * Notes in a row, as it is to be stored, the state of the session before its unit.  The columns of
 * the bounds take the time of the first member, and that at which the session opened.
 */
void
session_row_set_state(const SessionStage *stage, Row row, const Session *session)
{
	row.nulls[stage->start_column - 1] = row.nulls[stage->end_column - 1] = true;
	if (session->is_open)
		row_set(row, stage->end_column, time_to_datum(session->opened, stage->rule.type));
	if (session->is_open && session->has_members)
		row_set(row, stage->start_column, time_to_datum(session->start, stage->rule.type));
}

/* Makes the operator, which sorts its input as that comes. */
static Operator *
session_begin(OperatorContext *context, const Stage *stage)
{
	const StateTable *table = ((const SessionStage *) stage)->ordered.table;
	SessionOperator *self = palloc(sizeof(SessionOperator));

	self->base = (Operator){
		.sink = {.put = sort_change, .ignores_order = true}, .context = context, .stage = stage};
	self->changes = row_sorter_create(row_order_create(table->desc, table->order));
	self->output = delta_create(table->desc);
	return &self->base;
}

/* The RowSink of a SessionOperator.  A row without a time passes through. */
static void
sort_change(RowSink *sink, Row row, int64 weight)
{
	SessionOperator *self = (SessionOperator *) sink;

	if (session_row_time((const SessionStage *) self->base.stage, row) == DT_NOEND)
		delta_add(self->output, row, weight);
	else
		row_sorter_add(self->changes, row, weight);
}

/* Applies the changes in order. */
static Delta *
session_finish(Operator *self, DeltaForm form)
{
	const SessionStage *stage = (const SessionStage *) self->stage;
	Delta *output = ((SessionOperator *) self)->output;
	MemoryContext memory = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(memory);
	Sweep sweep = {.stage = stage,
				   .desc = stage->ordered.table->desc,
				   .is_filling = self->context->terms.filling,
				   .set = state_open_packed(self->context, stage->ordered.table),
				   .before = cut_create(stage, -1, output),
				   .after = cut_create(stage, 1, output),
				   .sorter = ((SessionOperator *) self)->changes,
				   .scratch = scratch_create()};

	sweep.order = multiset_order(sweep.set);
	sweep.stored = multiset_cursor(sweep.set);
	(void) row_sorter_read(sweep.sorter, &sweep.changes);

	MemoryContextSwitchTo(scratch_create());
	while (sweep.changes.count > 0)
	{
		sweep_stretch(&sweep);
		MemoryContextReset(CurrentMemoryContext);
	}
	row_sorter_destroy(sweep.sorter);
	multiset_close(sweep.set);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(memory);
	return output;
}

/* Applies the next change, and those that come before the cuts agree again. */
static void
sweep_stretch(Sweep *sweep)
{
	const SessionStage *stage = sweep->stage;
	bool has_changed = false;
	MemoryContext previous;

	start_stretch(sweep);
	previous = MemoryContextSwitchTo(sweep->scratch);
	for (;;)
	{
		WeightedRow *change = change_within(sweep, sweep->partition, stage->ordered.nkeys);
		bool is_changed =
			change != NULL &&
			(!sweep->has_stored || row_order_compare_first(sweep->order, unit_keys(stage),
														   change->row, sweep->stored->row) <= 0);
		Row unit = is_changed ? change->row : sweep->stored->row;
		int64 time = is_changed || sweep->has_stored ? session_row_time(stage, unit) : DT_NOEND;

		cut_continue(&sweep->before, time);
		cut_continue(&sweep->after, time);
		if (time == DT_NOEND || (has_changed && !is_changed && cuts_agree(sweep)))
			break;
		has_changed |= is_changed;
		take_unit(sweep, row_copy(sweep->desc, stage->rank_column, unit));
		MemoryContextReset(sweep->scratch);
	}

	/* If a session is open, another member follows. */
	output_last(&sweep->before, false);
	output_last(&sweep->after, false);
	MemoryContextSwitchTo(previous);
}

/* Puts the cursor and both cuts at the last unit, up to the next change's, where they can start. */
static void
start_stretch(Sweep *sweep)
{
	const SessionStage *stage = sweep->stage;
	MultisetCursor *stored = sweep->stored;
	int nkeys = stage->ordered.nkeys;
	Row start =
		row_copy(sweep->desc, stage->rank_column, sweep->changes.rows[sweep->next_change].row);

	sweep->partition = start;
	sweep->before.session = sweep->after.session = (Session){0};
	if (sweep->is_filling)
		return;

	multiset_seek_before(stored, start, unit_keys(stage));
	if (multiset_previous_within(stored, start, nkeys) &&
		period_add(stage->rule.idle, session_row_time(stage, stored->row), stage->rule.type) >
			session_row_time(stage, start))
	{
		while (stage->end_carrier == END_IN_EACH_MEMBER &&
			   !stored->row.nulls[stage->end_column - 1])
		{
			/* Retention may have taken the session's first rows. */
			if (!multiset_previous_within(stored, start, nkeys))
			{
				(void) multiset_next(stored);
				break;
			}
		}
		start = row_copy(sweep->desc, sweep->desc->natts, stored->row);
		cut_resume(&sweep->before, start);
		cut_resume(&sweep->after, start);
	}
	multiset_seek_before(stored, start, unit_keys(stage));
	next_stored(sweep);
}

/* Whether unchanged rows from here on get the same bounds in both cuts, and earlier ones have
 * theirs. */
static bool
cuts_agree(const Sweep *sweep)
{
	const Session *before = &sweep->before.session;
	const Session *after = &sweep->after.session;

	if (!before->is_open || !after->is_open)
		return before->is_open == after->is_open;
	return sweep->stage->end_carrier != END_IN_EACH_MEMBER && before->opened == after->opened &&
		   before->has_members == after->has_members && before->start == after->start;
}

/* Cuts the stored and the changed rows of a unit, and stores them with the new state. */
static void
take_unit(Sweep *sweep, Row unit)
{
	const SessionStage *stage = sweep->stage;
	const Session state = sweep->after.session;
	MultisetCursor *stored = sweep->stored;
	int nkeys = unit_keys(stage);
	Row restated = sweep->after.result;

	for (;;)
	{
		WeightedRow *change = change_within(sweep, unit, nkeys);
		int result = 1; /* of comparing the stored row with the change */

		/* With the same state, the rows of a unit compare as their other columns do. */
		if (change != NULL)
			session_row_set_state(stage, change->row, &state);
		if (sweep->has_stored &&
			row_order_compare_first(sweep->order, nkeys, stored->row, unit) == 0)
		{
			memcpy(restated.values, stored->row.values, sweep->desc->natts * sizeof(Datum));
			memcpy(restated.nulls, stored->row.nulls, sweep->desc->natts * sizeof(bool));
			session_row_set_state(stage, restated, &state);
			result = change != NULL ? row_order_compare(sweep->order, restated, change->row) : -1;
		}
		else if (change == NULL)
			return;

		if (result > 0)
			take_row(sweep, change->row, 0, change->weight);
		else
		{
			if (row_order_compare(sweep->order, restated, stored->row) != 0)
			{
				multiset_add(sweep->set, stored->row, -stored->count);
				multiset_add(sweep->set, restated, stored->count);
			}
			take_row(sweep, stored->row, stored->count,
					 stored->count + (result == 0 ? change->weight : 0));
			next_stored(sweep);
		}
		if (result >= 0)
			pass_change(sweep);
	}
}

/* Has each cut take its copies of a row. */
static void
take_row(Sweep *sweep, Row row, int64 old_copies, int64 new_copies)
{
	int64 time = session_row_time(sweep->stage, row);

	if (new_copies < 0)
		report_broken("a row to be retracted is missing from the stream's state");
	for (int64 i = 0; i < old_copies; i++)
		cut_take(&sweep->before, row, time);
	for (int64 i = 0; i < new_copies; i++)
		cut_take(&sweep->after, row, time);
}

/* The next change, if there is one and it has these first keys; else NULL. */
static WeightedRow *
change_within(const Sweep *sweep, Row key, int nkeys)
{
	WeightedRow *change;

	if (sweep->changes.count == 0)
		return NULL;
	change = &sweep->changes.rows[sweep->next_change];
	return row_order_compare_first(sweep->order, nkeys, change->row, key) == 0 ? change : NULL;
}

/* Stores the next change, which has its state, and moves on. */
static void
pass_change(Sweep *sweep)
{
	const WeightedRow *change = &sweep->changes.rows[sweep->next_change++];

	if (!sweep->is_filling)
		multiset_add(sweep->set, change->row, change->weight);
	if (sweep->next_change < sweep->changes.count)
		return;
	if (sweep->is_filling)
		multiset_apply_run(sweep->set, sweep->changes);
	(void) row_sorter_read(sweep->sorter, &sweep->changes);
	sweep->next_change = 0;
}

/* Moves to the next stored row of the present partition. */
static void
next_stored(Sweep *sweep)
{
	sweep->has_stored =
		multiset_next_within(sweep->stored, sweep->partition, sweep->stage->ordered.nkeys);
}

/* How many keys of the stored order the rows of a unit share. */
static int
unit_keys(const SessionStage *stage)
{
	return list_length(stage->ordered.order);
}

/* A cut that outputs its rows with this sign, under the current memory context. */
static Cut
cut_create(const SessionStage *stage, int sign, Delta *output)
{
	return (Cut){.sink.put = output_with_end,
				 .stage = stage,
				 .sign = sign,
				 .output = output,
				 .result = row_create(output->desc->natts),
				 .memory = scratch_create()};
}

/* Gives a cut, in which no session is open, the state that a stored row has. */
static void
cut_resume(Cut *cut, Row stored)
{
	const SessionStage *stage = cut->stage;
	const SessionRule *rule = &stage->rule;
	Session *session = &cut->session;

	if (stored.nulls[stage->end_column - 1])
		return;
	session->is_open = true;
	(void) time_from_datum(stored.values[stage->end_column - 1], rule->type, &session->opened);
	session->end = session->limit = period_add(rule->max_length, session->opened, rule->type);
	session->has_members = !stored.nulls[stage->start_column - 1];
	if (session->has_members)
		(void) time_from_datum(stored.values[stage->start_column - 1], rule->type, &session->start);
}

/* Brings a cut up to a time.  If its session has ended by then, the waiting members are output. */
static void
cut_continue(Cut *cut, int64 time)
{
	if (session_continues(&cut->session, time))
		return;
	output_last(cut, true);
	if (cut->members != NULL)
	{
		delta_replay(cut->members, &cut->sink);
		delta_destroy(cut->members);
		cut->members = NULL;
	}
}

/* Has a cut take a row.  One that is in no session is output at once, without bounds. */
static void
cut_take(Cut *cut, Row row, int64 time)
{
	const SessionStage *stage = cut->stage;
	bool is_member =
		session_take(&cut->session, &stage->rule, time, row_int64(row, stage->rank_column));
	MemoryContext previous = MemoryContextSwitchTo(cut->memory);

	CHECK_FOR_INTERRUPTS();
	if (!is_member || stage->end_carrier == END_IN_NO_MEMBER)
		output_row(cut, row, is_member, false);
	else if (stage->end_carrier == END_IN_LAST_MEMBER)
	{
		output_last(cut, false);
		cut->last = row_copy(cut->output->desc, cut->output->desc->natts, row);
	}
	else
	{
		if (cut->members == NULL)
			cut->members = delta_create(cut->output->desc);
		delta_add(cut->members, row, 1);
	}
	MemoryContextSwitchTo(previous);
	cut_continue(cut, time);
}

/* Outputs the member that a cut has held back in case it is the last, if there is one. */
static void
output_last(Cut *cut, bool has_end)
{
	if (cut->last.values == NULL)
		return;
	output_row(cut, cut->last, true, has_end);
	cut->last = (Row){0};
	MemoryContextReset(cut->memory);
}

/* The RowSink of a Cut. */
static void
output_with_end(RowSink *sink, Row row, int64 weight)
{
	output_row((Cut *) sink, row, true, true);
}

/* Outputs a row with those bounds of a cut's session that it is to have. */
static void
output_row(Cut *cut, Row row, bool has_start, bool has_end)
{
	const SessionStage *stage = cut->stage;
	Row result = cut->result;

	memcpy(result.values, row.values, cut->output->desc->natts * sizeof(Datum));
	memcpy(result.nulls, row.nulls, cut->output->desc->natts * sizeof(bool));
	result.nulls[stage->start_column - 1] = result.nulls[stage->end_column - 1] = true;
	if (has_start)
		row_set(result, stage->start_column, time_to_datum(cut->session.start, stage->rule.type));
	if (has_end)
		row_set(result, stage->end_column, time_to_datum(cut->session.end, stage->rule.type));
	delta_add(cut->output, result, cut->sign);
}

/* Whether the cut survives a restore, which can change the order of the rows within a unit. */
static bool
session_is_portable(const Stream *stream, const Stage *stage)
{
	const SessionStage *session = (const SessionStage *) stage;

	return (!session->has_closers && session->rule.includes_opener) ||
		   !operator_ties_depend_on_oids(stream, session->ordered.table, unit_keys(session));
}
