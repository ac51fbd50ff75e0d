/*
 * keeping.c
 *	  Starts, ends and trims the keeping of a stream's changes, and numbers its batches.
 *
 * A number must never stand for two different contents of a stream, or a client would resume
 * from it with a copy that is wrong.  README.md says how each function here sees to that.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "compat/compat.h"
#include "engine/changes/keeping.h"
#include "engine/changes/kept_table.h"

static bool read_last_part(Relation kept, KeptPart *last);
static int64 unused_number(int64 last);
static bool find_expired(Relation kept, Snapshot snapshot, TimestampTz before, KeptPart *expired,
						 TimestampTz *oldest_kept);

/* Starts to number the batches of a locked stream, if it has the option.  Its rows are batch 0. */
void
keeping_start(const Stream *stream)
{
	if (stream_keeps_changes(stream) && !OidIsValid(internal_relid(kept_table_name(stream->id))))
		kept_table_create(stream->id, stream->target, 0);
}

/*
 * Discards the kept changes of a locked stream that has lost the option.  A marker that no client
 * has seen stays, so that the numbers go on from there if the option is set again.
 */
void
keeping_stop(const Stream *stream)
{
	Relation kept = kept_table_open(stream->id, AccessExclusiveLock);
	int64 next;

	if (kept == NULL)
		return;
	next = keeping_next_number(kept);
	table_close(kept, NoLock);
	kept_table_create(stream->id, stream->target, next);
}

/*
 * Ties a restored table of kept changes to its stream.  Its batches lead to the stream's rows only
 * if both have come whole; otherwise the numbers start again, beyond any that a client may have.
 */
void
keeping_adopt(const Stream *stream, bool has_own_rows)
{
	Relation kept = kept_table_open(stream->id, AccessShareLock);
	KeptPart last = {0};
	bool has_marker = false;

	if (kept == NULL && !stream_keeps_changes(stream))
		return;
	if (kept != NULL)
	{
		ddl_depend(RelationRelationId, RelationGetRelid(kept), stream->target, DEPENDENCY_INTERNAL);
		has_marker = IsBinaryUpgrade || read_last_part(kept, &last);
		table_close(kept, NoLock);
	}
	if (!IsBinaryUpgrade && !(has_own_rows && has_marker))
		kept_table_create(stream->id, stream->target, unused_number(last.batch));
}

/*
 * The number for a locked stream's next batch.  If the last one was written in another line of
 * history, that line may have gone on, so the numbers that follow it are avoided.
 */
int64
keeping_next_number(Relation kept)
{
	KeptPart last;

	if (read_last_part(kept, &last) && last.origin == kept_table_origin(kept))
		return last.batch + 1;
	return unused_number(last.batch);
}

/*
 * Deletes the batches that were written before some time.  Returns when the oldest that is left
 * was written, DT_NOEND if there is none, or "before" if another process is trimming.
 */
TimestampTz
keeping_trim(const Stream *stream, TimestampTz before)
{
	Relation kept = kept_table_open(stream->id, RowExclusiveLock);
	TimestampTz oldest_kept = before;
	Snapshot snapshot;
	KeptPart expired;
	LOCKTAG tag;

	if (kept == NULL)
		return DT_NOEND;

	/* A lock on the relation would conflict with vacuum. */
	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, RelationGetRelid(kept), 0);
	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
	{
		table_close(kept, NoLock);
		return before;
	}

	snapshot = RegisterSnapshot(GetLatestSnapshot());
	if (find_expired(kept, snapshot, before, &expired, &oldest_kept))
	{
		KeptScan *scan = kept_scan_begin(kept, snapshot, PG_INT64_MIN);

		while (kept_scan_next(scan) && scan->found.batch <= expired.batch)
			kept_scan_delete(scan);
		kept_scan_end(scan);
		expired.is_marker = true;
		kept_table_insert(kept, &expired);
	}
	UnregisterSnapshot(snapshot);
	table_close(kept, NoLock);
	return oldest_kept;
}

/* Reads the last row of a table of kept changes, whatever the isolation level. */
static bool
read_last_part(Relation kept, KeptPart *last)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	bool found = kept_table_end(kept, snapshot, BackwardScanDirection, last);

	UnregisterSnapshot(snapshot);
	return found;
}

/*
 * A number beyond "last" that no other line of history has reached: the time, in microseconds.
 * Those lines count by one, from zero or from an earlier time, and a batch takes longer than that.
 */
static int64
unused_number(int64 last)
{
	return Max(last + 1, GetCurrentTimestamp());
}

/*
 * Finds the last part of the last batch that was written wholly before some time, and returns false
 * if there is none.  *oldest_kept is the time of the first part that is not so old, or DT_NOEND.
 */
static bool
find_expired(Relation kept, Snapshot snapshot, TimestampTz before, KeptPart *expired,
			 TimestampTz *oldest_kept)
{
	KeptScan *scan = kept_scan_begin(kept, snapshot, PG_INT64_MIN);
	KeptPart previous = {.is_marker = true};

	*expired = previous;
	*oldest_kept = DT_NOEND;
	for (;;)
	{
		bool more = kept_scan_next(scan);

		if (!more || scan->found.batch != previous.batch)
			*expired = previous;
		if (!more)
			break;
		if (!scan->found.is_marker && scan->found.stamp >= before)
		{
			*oldest_kept = scan->found.stamp;
			break;
		}
		previous = scan->found;
	}
	kept_scan_end(scan);
	return !expired->is_marker;
}
