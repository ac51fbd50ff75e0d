/*
 * session_cut.c
 *	  Cuts the held events of one partition into sessions, as far as a watermark.
 *
 * Only events before the watermark are cut, since others can still arrive in any order.  The
 * partition remembers where the cut stands, so an open session is not read again until it closes.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "functions/period.h"
#include "operators/closing/session_cut.h"
#include "row/sort.h"

/* One walk over a partition's events */
typedef struct Cut
{
	HeldEvents *held;
	Partition *partition;
	int64 watermark;
	int64 next_time; /* of the first event that is not before the watermark, or DT_NOEND */

	/* The events since the last closed session; NULL in a walk that stops where one closes */
	Delta *members;
	Delta *others;

	bool only_looks; /* it goes past the sessions that close, and leaves their events */
	bool has_closed; /* it has gone past one */
} Cut;

static void seek_untaken(HeldEvents *held, const Partition *partition);
static bool cut_events(Cut *cut);
static bool cut_continue(Cut *cut, int64 time);
static bool cut_close(Cut *cut);
static bool stays_open_with(HeldEvents *held, Partition *partition, Row event, int64 watermark);
static bool take_event(const ClosedSessionStage *stage, Session *session, Row event);
static bool next_event(HeldEvents *held, const Partition *partition);
static Row position_at(const HeldEvents *held, const Partition *partition, int64 time);
static void flush_if_needed(HeldEvents *held);

/* Outputs and removes the sessions that have ended by the watermark, and sets the next due time. */
void
partition_advance(HeldEvents *held, Partition *partition, int64 watermark)
{
	const ClosedSessionStage *stage = held->stage;
	int nkeys = stage->watermark.ordered.nkeys;
	Cut cut = {.held = held, .partition = partition, .watermark = watermark};

	seek_untaken(held, partition);
	if (!cut_events(&cut))
	{
		partition->session = (Session){0};
		cut.members = delta_create(held->output->desc);
		cut.others = delta_create(held->output->desc);
		flush_if_needed(held);
		multiset_seek_before(held->cursor, position_at(held, partition, 0), nkeys);
		(void) cut_events(&cut);
		delta_destroy(cut.members);
		delta_destroy(cut.others);
	}

	/* An event matters once the watermark has passed it, if it can open or close a session. */
	partition->due = partition->session.is_open ? partition->session.end : DT_NOEND;
	if (cut.next_time != DT_NOEND && (stage->has_closers || !partition->session.is_open))
		partition->due = Min(partition->due, cut.next_time + 1);
	if (partition->due == DT_NOEND)
		partition->due = partition->closed_until + stage->longest;
}

/*
 * Cuts a partition as far as the watermark, but outputs and removes nothing.  Returns whether a
 * session has ended on the way.  The partition then serves partition_admit(), and must not be
 * stored.  Events after its cut must have been flushed.
 */
bool
partition_look_ahead(HeldEvents *held, Partition *partition, int64 watermark)
{
	Cut cut = {.held = held, .partition = partition, .watermark = watermark, .only_looks = true};

	seek_untaken(held, partition);
	(void) cut_events(&cut);
	return cut.has_closed;
}

/*
 * Holds an event that is behind the watermark, if that leaves it in a session which is still open.
 * The partition must have been advanced to the watermark.
 */
bool
partition_admit(HeldEvents *held, Partition *partition, Row event, int64 watermark)
{
	const ClosedSessionStage *stage = held->stage;
	int64 time = held_event_time(stage, event);
	Session session = partition->session;

	if (time < partition->closed_until || time + stage->longest <= watermark)
		return false;
	if (session.is_open && time > session.opened)
	{
		(void) take_event(stage, &session, event);
		if (!session.is_open)
			return false;
		if (time >= partition->taken_until)
			partition->session = session;
	}
	else if (!stays_open_with(held, partition, event, watermark))
		return false;

	partition->taken_until = Max(partition->taken_until, time);
	partition->due = Min(partition->due, partition->session.end);
	multiset_add(held->set, event, 1);
	return true;
}

/* The time of an event that has one. */
int64
held_event_time(const ClosedSessionStage *stage, Row event)
{
	int64 time;

	(void) time_from_datum(event.values[stage->watermark.time_column - 1], stage->rule.type, &time);
	return time;
}

/* Puts the cursor before the first event that a partition's cut has not taken. */
static void
seek_untaken(HeldEvents *held, const Partition *partition)
{
	int nkeys = held->stage->watermark.ordered.nkeys;

	if (partition->taken_until == DT_NOBEGIN)
		multiset_seek_before(held->cursor, position_at(held, partition, 0), nkeys);
	else
		multiset_seek_after(held->cursor, position_at(held, partition, partition->taken_until),
							nkeys + 1);
}

/* Cuts from the cursor to the watermark.  Returns false if it stops where a session closes. */
static bool
cut_events(Cut *cut)
{
	const ClosedSessionStage *stage = cut->held->stage;
	MultisetCursor *cursor = cut->held->cursor;
	Session *session = &cut->partition->session;

	cut->next_time = DT_NOEND;
	while (next_event(cut->held, cut->partition))
	{
		int64 time = held_event_time(stage, cursor->row);

		if (time >= cut->watermark)
		{
			cut->next_time = time;
			break;
		}
		for (int64 i = 0; i < cursor->count; i++)
		{
			bool was_open;
			bool is_member;

			if (!cut_continue(cut, time))
				return false;
			was_open = session->is_open;
			is_member = take_event(stage, session, cursor->row);
			if (cut->members != NULL)
				delta_add(is_member ? cut->members : cut->others, cursor->row, 1);
			if (!was_open || session->is_open)
				continue;
			if (!cut_close(cut))
				return false;

			/* An event of the closer's time would come before it, even if that is no member. */
			cut->partition->closed_until = Max(cut->partition->closed_until, time + 1);
		}
		cut->partition->taken_until = time;
	}
	return cut_continue(cut, cut->watermark);
}

/* Closes the open session if it has run out by this time.  Returns false to stop the walk. */
static bool
cut_continue(Cut *cut, int64 time)
{
	Session *session = &cut->partition->session;

	return !session->is_open || session_continues(session, time) || cut_close(cut);
}

/* Outputs the session that has just ended, and removes all events so far; false if it may not. */
static bool
cut_close(Cut *cut)
{
	HeldEvents *held = cut->held;
	const ClosedSessionStage *stage = held->stage;
	const Session *session = &cut->partition->session;
	DeltaCursor cursor = {0};

	if (cut->only_looks)
	{
		cut->has_closed = true;
		cut->partition->closed_until = session->end;
		return true;
	}
	if (cut->members == NULL)
		return false;
	delta_rewind(&cursor, cut->members);
	while (delta_next(&cursor))
	{
		multiset_add(held->set, cursor.row, -1);
		row_set(cursor.row, stage->start_column, time_to_datum(session->start, stage->rule.type));
		row_set(cursor.row, stage->end_column, time_to_datum(session->end, stage->rule.type));
		delta_add(held->output, cursor.row, 1);
	}
	cursor = (DeltaCursor){0};
	delta_rewind(&cursor, cut->others);
	while (delta_next(&cursor))
		multiset_add(held->set, cursor.row, -1);

	delta_destroy(cut->members);
	delta_destroy(cut->others);
	cut->members = delta_create(held->output->desc);
	cut->others = delta_create(held->output->desc);
	cut->partition->closed_until = session->end;
	return true;
}

/*
 * Whether an event, before whose time no session is open, would be in one that lasts beyond the
 * watermark.  If so, that becomes the partition's.
 */
static bool
stays_open_with(HeldEvents *held, Partition *partition, Row event, int64 watermark)
{
	const ClosedSessionStage *stage = held->stage;
	const RowOrder *order = multiset_order(held->set);
	MultisetCursor *cursor = held->cursor;
	Session session = {0};
	bool has_event;

	flush_if_needed(held);
	multiset_seek_before(cursor, event, stage->watermark.ordered.nkeys + 1);
	while ((has_event = next_event(held, partition)) &&
		   row_order_compare(order, cursor->row, event) < 0)
	{
		for (int64 i = 0; i < cursor->count; i++)
			(void) take_event(stage, &session, cursor->row);
	}
	(void) take_event(stage, &session, event);

	for (; has_event && held_event_time(stage, cursor->row) < watermark;
		 has_event = next_event(held, partition))
	{
		for (int64 i = 0; i < cursor->count; i++)
		{
			if (!session_continues(&session, held_event_time(stage, cursor->row)))
				return false;
			(void) take_event(stage, &session, cursor->row);
		}
	}
	if (!session_continues(&session, watermark))
		return false;
	partition->session = session;
	return true;
}

/* Has a session take an event, and returns whether that is a member. */
static bool
take_event(const ClosedSessionStage *stage, Session *session, Row event)
{
	bool is_ranked = !event.nulls[stage->rank_column - 1];

	CHECK_FOR_INTERRUPTS();
	return session_take(session, &stage->rule, held_event_time(stage, event),
						is_ranked ? row_int64(event, stage->rank_column) : 0);
}

/* Moves the cursor to the partition's next event, if it has one. */
static bool
next_event(HeldEvents *held, const Partition *partition)
{
	return multiset_next_within(held->cursor, partition->key, held->stage->watermark.ordered.nkeys);
}

/* A row like an event, with only a partition's keys and a time, for a cursor to seek. */
static Row
position_at(const HeldEvents *held, const Partition *partition, int64 time)
{
	const WatermarkStage *stage = &held->stage->watermark;
	Row position = row_alias(partition->key, stage->ordered.nkeys, held->output->desc->natts);

	row_set(position, stage->time_column, time_to_datum(time, stage->type));
	return position;
}

/* Makes all changes to the held events visible to the cursor, if some may matter. */
static void
flush_if_needed(HeldEvents *held)
{
	if (held->needs_flush)
		multiset_flush(held->set);
}
