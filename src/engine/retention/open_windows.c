/*
 * open_windows.c
 *	  Keeps a stream's horizon behind its windows that have yet to close.
 *
 * Without a timeout, the last windows stay open for as long as no event comes.  Their events were
 * on time, so they must not expire or become final before the stream has shown them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/retention/expiry.h"
#include "multiset/multiset.h"
#include "operators/state.h"
#include "plan/closing/closing.h"

static Timestamp limit_by_state(Batch *batch, const StateTable *table, int column, bool is_sorted,
								Timestamp limit);

/* Returns a horizon, or the time of the oldest open window if that is earlier. */
Timestamp
open_windows_limit(Batch *batch, Timestamp horizon)
{
	const ExpiryPlan *expiry = batch->runtime->expiry;
	ListCell *cell;
	ListCell *table;

	if (TIMESTAMP_IS_NOBEGIN(horizon))
		return horizon;
	foreach(cell, batch->runtime->plan->closes)
	{
		const CloseStage *close = lfirst(cell);
		const WatermarkStage *watermark = close->watermark;

		/* A session is held as its events, and is a group only once it has closed. */
		if (watermark->ordered.stage.kind == STAGE_CLOSED_SESSION &&
			watermark->type == expiry->type)
			horizon = limit_by_state(batch, watermark->ordered.table, watermark->time_column, false,
									 horizon);
		foreach(table, expiry->expiring_tables)
		{
			const ExpiringTable *spec = lfirst(table);

			if (spec->table == close->held)
				horizon = limit_by_state(batch, spec->table, spec->time.column, true, horizon);
		}
	}
	return horizon;
}

/* Returns the least time in a column of a packed state, or a limit if that is earlier. */
static Timestamp
limit_by_state(Batch *batch, const StateTable *table, int column, bool is_sorted, Timestamp limit)
{
	Multiset *set = state_open_packed(&batch->context, table);
	Datum earliest;

	/* That value may be of a row which has left, so only the rows can lower the limit. */
	if (multiset_earliest(set, column, &earliest) &&
		expiry_time(batch->expiry, earliest, 0) < limit)
	{
		MultisetCursor *cursor = multiset_cursor(set);

		multiset_seek_rank(cursor, 0);
		while (multiset_next(cursor))
		{
			CHECK_FOR_INTERRUPTS();
			if (cursor->row.nulls[column - 1])
				continue;
			limit = Min(limit, expiry_time(batch->expiry, cursor->row.values[column - 1], 0));
			if (is_sorted)
				break;
		}
	}
	multiset_close(set);
	return limit;
}
