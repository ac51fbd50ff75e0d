/*
 * commits.c
 *	  Finds out when the transactions of a backlog committed.
 *
 * That is the stamp of a transaction's last chunk, which is later than the commit of any
 * transaction that it waited for.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "catalog/streams.h"
#include "engine/commits.h"
#include "log/log.h"

struct CommitCursor
{
	int nlogs;
	struct
	{
		LogScan *scan;
		LogEntry entry;
		bool has_entry;
	} logs[FLEXIBLE_ARRAY_MEMBER];
};

/* Starts reading the transactions beyond a frontier that the active snapshot sees in these logs. */
CommitCursor *
commit_cursor_open(List *logs, const Frontier *after)
{
	CommitCursor *cursor =
		palloc(offsetof(CommitCursor, logs) + list_length(logs) * sizeof(cursor->logs[0]));

	cursor->nlogs = list_length(logs);
	for (int i = 0; i < cursor->nlogs; i++)
	{
		cursor->logs[i].scan = log_scan_begin(list_nth_oid(logs, i), after, GetActiveSnapshot());
		cursor->logs[i].has_entry = log_scan_next(cursor->logs[i].scan, &cursor->logs[i].entry);
	}
	return cursor;
}

/* Moves a cursor past a transaction, and returns when that committed. */
TimestampTz
commit_cursor_pass(CommitCursor *cursor, uint64 xid)
{
	TimestampTz stamp = DT_NOBEGIN;

	for (int i = 0; i < cursor->nlogs; i++)
	{
		LogEntry *entry = &cursor->logs[i].entry;

		while (cursor->logs[i].has_entry && entry->xid <= xid)
		{
			if (entry->xid == xid)
				stamp = Max(stamp, entry->stamp);
			cursor->logs[i].has_entry = log_scan_next(cursor->logs[i].scan, entry);
		}
	}
	return stamp;
}

/* Ends a cursor's scans. */
void
commit_cursor_close(CommitCursor *cursor)
{
	for (int i = 0; i < cursor->nlogs; i++)
		log_scan_end(cursor->logs[i].scan);
}

/* The range of all transactions in a stream's logs. */
CommitRange
commit_range_of_all(const Runtime *runtime)
{
	CommitRange range = {.first = DT_NOBEGIN, .last = DT_NOEND};

	for (int i = 0; i < list_length(runtime->plan->sources); i++)
	{
		const Source *source = list_nth(runtime->plan->sources, i);

		range.logs = list_append_unique_oid(range.logs, runtime->logs[i]);
		if (catalog_stream_holding(source->facts.relid) != NULL)
			range.logs_of_streams = lappend_oid(range.logs_of_streams, runtime->logs[i]);
	}
	return range;
}

/* When the transactions in a range that are beyond a frontier committed. */
CommitSpan
commit_span(const CommitRange *range, const Frontier *after)
{
	CommitSpan span = {.first = DT_NOEND, .last = DT_NOBEGIN, .last_of_writer = DT_NOBEGIN};
	CommitCursor *cursor = commit_cursor_open(range->logs, after);

	for (;;)
	{
		int next = -1;
		TimestampTz commit;

		for (int i = 0; i < cursor->nlogs; i++)
		{
			if (cursor->logs[i].has_entry &&
				(next < 0 || cursor->logs[i].entry.xid < cursor->logs[next].entry.xid))
				next = i;
		}
		if (next < 0)
			break;
		commit = commit_cursor_pass(cursor, cursor->logs[next].entry.xid);
		if (commit < range->first || commit > range->last)
			continue;
		span.first = Min(span.first, commit);
		span.last = Max(span.last, commit);
		if (list_member_oid(range->logs_of_streams, list_nth_oid(range->logs, next)))
			span.has_batch = true;
		else
			span.last_of_writer = Max(span.last_of_writer, commit);
	}
	commit_cursor_close(cursor);
	return span;
}
