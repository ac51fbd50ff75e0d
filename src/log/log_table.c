/*
 * log_table.c
 *	  The table that holds a source's chunks: appending, scanning and trimming.
 *
 * Its one index is on (xid, number).  What lies beyond a frontier is therefore
 * one probe for each transaction that was running, and one range, however much
 * consumed or dead log there is.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/ddl.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "log/frontier.h"
#include "log/log.h"
#include "log/progress.h"
#include "log/shared_scan.h"
#include "util/assertions.h"
#include "util/relation.h"

enum LogColumn
{
	LOG_XID,
	LOG_STAMP,
	LOG_NUMBER,
	LOG_CHUNK,
	LOG_NATTS
};

struct LogScan
{
	Relation rel;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	const Frontier *after;
	Snapshot snapshot;
	Snapshot later; /* the one that scans, if the log has late chunks; otherwise NULL */
	int probe;		/* an index into after->running, or one past it for the final range */
};

TimestampTz (*log_stamp_hook)(TimestampTz now) = NULL;

/* The transaction that last wrote a chunk, and how many it wrote. */
static FullTransactionId writing_xid;
static int32 chunks_written;

static Relation open_log_index(Relation rel);
static bool is_log_index(Relation index);
static void start_probe(LogScan *scan);
static bool try_trim_lock(Oid log);
static bool has_reader_of_other_format(List *readers);
static List *read_frontiers(List *readers, Snapshot snapshot, ProgressReader read_progress);
static bool all_contain(List *frontiers, const LogEntry *entry);

/*
 * Creates the log of a source.  It is never truncated, since that would make
 * writers wait, and never compressed by TOAST, since chunks see to that.
 */
void
log_create(int32 log_id, Oid source)
{
	ColumnDef *chunk = makeColumnDef("chunk", internal_type("chunk"), -1, InvalidOid);
	List *columns = list_make4(makeColumnDef("xid", XID8OID, -1, InvalidOid),
							   makeColumnDef("stamp", TIMESTAMPTZOID, -1, InvalidOid),
							   makeColumnDef("number", INT4OID, -1, InvalidOid), chunk);
	List *options = list_make3(
		makeDefElemExtended("toast", "vacuum_truncate", (Node *) makeString("false"),
							DEFELEM_UNSPEC, -1),
		makeDefElem("vacuum_truncate", (Node *) makeString("false"), -1),
		makeDefElem("toast_tuple_target", (Node *) makeInteger(TOAST_TUPLE_TARGET_MAIN), -1));
	Oid log;

	chunk->storage = TYPSTORAGE_EXTERNAL;
	log = ddl_create_internal(log_table_name(log_id), RELKIND_RELATION, columns, options,
							  relation_owner(internal_relid("stream")));
	ddl_create_index(
		log, NULL, "btree",
		list_make2(ddl_index_column(log, LOG_XID + 1), ddl_index_column(log, LOG_NUMBER + 1)));
	log_adopt(log, source);
}

/*
 * Makes a log depend on its source, and lets the database's owner dump it.  The chunks' output
 * function checks the privileges on the source.
 */
void
log_adopt(Oid log, Oid source)
{
	if (ddl_depends_on(RelationRelationId, log, source))
		return;
	ddl_depend(RelationRelationId, log, source, DEPENDENCY_AUTO);
	ddl_run_own(psprintf("GRANT SELECT ON %s TO pg_database_owner",
						 quote_qualified_identifier(INTERNAL_SCHEMA, get_rel_name(log))));
}

/* Moves all chunks of a log, which have come from a dump, before any that will be written here. */
void
log_mark_restored(Oid log)
{
	Frontier *start = palloc0(sizeof(Frontier));
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "streamext chunk", ALLOCSET_DEFAULT_SIZES);
	LogScan *scan;
	LogEntry entry;

	LockRelationOid(log, RowExclusiveLock);
	scan = log_scan_begin(log, start, snapshot);
	while (log_scan_next(scan, &entry))
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		entry.xid = wide_xid_restored(entry.xid);
		log_insert(log, &entry);
		simple_heap_delete(scan->rel, &scan->slot->tts_tid);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	log_scan_end(scan);
	MemoryContextDelete(scratch);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
}

/* Writes a chunk of the current transaction. */
void
log_append(Oid log, bytea *chunk)
{
	TimestampTz now = GetCurrentTimestamp();

	shared_scan_forget(log);
	chunks_written = log_chunks_written();
	writing_xid = GetTopFullTransactionId();
	log_insert(log, &(LogEntry){.xid = wide_xid_current(),
								.number = chunks_written++,
								.stamp = log_stamp_hook != NULL ? log_stamp_hook(now) : now,
								.chunk = PointerGetDatum(chunk)});
}

/* Writes a chunk of any transaction, unless the log has since been dropped. */
void
log_insert(Oid log, const LogEntry *entry)
{
	Relation rel = try_table_open(log, RowExclusiveLock);
	Datum values[LOG_NATTS];
	bool nulls[LOG_NATTS] = {0};
	Datum keys[2];
	IndexInfo index_info = {.type = T_IndexInfo, .ii_Context = CurrentMemoryContext};
	HeapTuple tuple;
	ListCell *cell;

	if (rel == NULL)
		return;
	values[LOG_XID] = keys[0] = UInt64GetDatum(entry->xid);
	values[LOG_NUMBER] = keys[1] = Int32GetDatum(entry->number);
	values[LOG_STAMP] = TimestampTzGetDatum(entry->stamp);
	values[LOG_CHUNK] = entry->chunk;
	tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls);
	simple_heap_insert(rel, tuple);

	foreach(cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (index->rd_index->indisready && is_log_index(index))
			index_insert(index, keys, nulls, &tuple->t_self, rel, UNIQUE_CHECK_NO, false,
						 &index_info);
		index_close(index, NoLock);
	}
	table_close(rel, NoLock);
	heap_freetuple(tuple);
}

/* How many chunks the current transaction has written, those of aborted savepoints included. */
int32
log_chunks_written(void)
{
	return FullTransactionIdEquals(writing_xid, GetTopFullTransactionIdIfAny()) ? chunks_written
																				: 0;
}

/* Starts a scan of the chunks that the snapshot sees and the frontier has not passed. */
LogScan *
log_scan_begin(Oid log, const Frontier *after, Snapshot snapshot)
{
	LogScan *scan = palloc0(sizeof(LogScan));

	StreamAssert(frontier_is_valid(after));
	StreamAssert(IsMVCCSnapshot(snapshot));
	scan->rel = table_open(log, AccessShareLock);
	scan->index = open_log_index(scan->rel);
	scan->snapshot = snapshot;
	scan->later = log_has_late_chunks(log) ? log_later_snapshot(snapshot) : NULL;
	scan->scan = compat_index_beginscan(scan->rel, scan->index,
										scan->later != NULL ? scan->later : snapshot, 1);
	scan->slot = table_slot_create(scan->rel, NULL);
	scan->after = after;
	start_probe(scan);
	return scan;
}

/* Returns the next chunk, in the order of (xid, number).  It lasts until the next call. */
bool
log_scan_next(LogScan *scan, LogEntry *entry)
{
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (!index_getnext_slot(scan->scan, ForwardScanDirection, scan->slot))
		{
			if (scan->probe++ == scan->after->nrunning)
				return false;
			start_probe(scan);
			continue;
		}

		slot_getallattrs(scan->slot);
		entry->xid = DatumGetUInt64(scan->slot->tts_values[LOG_XID]);
		entry->number = DatumGetInt32(scan->slot->tts_values[LOG_NUMBER]);
		entry->stamp = DatumGetTimestampTz(scan->slot->tts_values[LOG_STAMP]);
		entry->chunk = scan->slot->tts_values[LOG_CHUNK];
		if (!frontier_contains(scan->after, entry->xid, entry->number) &&
			(scan->later == NULL || wide_xid_is_visible(scan->snapshot, entry->xid)))
			return true;
	}
}

/* Ends a scan. */
void
log_scan_end(LogScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	index_endscan(scan->scan);
	UnregisterSnapshot(scan->later);
	index_close(scan->index, NoLock);
	table_close(scan->rel, NoLock);
	pfree(scan);
}

/* Keeps a log from being trimmed until this transaction, which may store a frontier, ends. */
void
log_prevent_trimming(Oid log)
{
	LockDatabaseObject(RelationRelationId, log, 0, ShareLock);
}

/* Undoes log_prevent_trimming() before the transaction ends. */
void
log_allow_trimming(Oid log)
{
	UnlockDatabaseObject(RelationRelationId, log, 0, ShareLock);
}

/*
 * Deletes the chunks of a source that every stream on it has passed.  Broken
 * streams generally do not count: they start afresh.  *trimmed is how far an earlier call
 * got, or all zeroes; it is advanced, and holds once this transaction commits.
 * Returns false if another process is trimming.
 *
 * The catalog is read after the snapshot is taken.  A stream missing from it has writers
 * locked out, so it needs no chunk that the snapshot sees.  One that is being built
 * concurrently has called log_prevent_trimming() instead.
 */
bool
log_trim(Oid source, ProgressReader read_progress, Frontier *trimmed)
{
	List *readers = catalog_readers_of(source);
	uint64 limit = PG_UINT64_MAX;
	Frontier common = {.next_xid = PG_UINT64_MAX};
	Oid log;
	Snapshot snapshot;
	List *frontiers;
	LogScan *scan;
	LogEntry entry;
	ListCell *cell;

	if (readers == NIL || has_reader_of_other_format(readers))
		return true;
	log = internal_relid(log_table_name(((StreamSource *) linitial(readers))->log_id));
	if (!OidIsValid(log))
		return true;
	if (!try_trim_lock(log))
		return false;

	snapshot = RegisterSnapshot(GetLatestSnapshot());
	frontiers = read_frontiers(catalog_readers_of(source), snapshot, read_progress);
	foreach(cell, frontiers)
	{
		Frontier *frontier = lfirst(cell);

		common = frontier_intersect(&common, frontier);
		limit = Min(limit, Max(frontier->next_xid, frontier->own_xid + 1));
	}

	scan = log_scan_begin(log, trimmed, snapshot);
	while (log_scan_next(scan, &entry) && entry.xid < limit)
	{
		if (all_contain(frontiers, &entry))
			simple_heap_delete(scan->rel, &scan->slot->tts_tid);
	}
	log_scan_end(scan);
	UnregisterSnapshot(snapshot);

	if (frontiers != NIL)
		*trimmed = common;
	return true;
}

/* Opens the index of a log, for reading. */
static Relation
open_log_index(Relation rel)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisvalid && is_log_index(index))
			return index;
		index_close(index, AccessShareLock);
	}
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("change log \"%s\" has lost its index", RelationGetRelationName(rel)));
}

/* Whether an index is the one on (xid, number), or its copy during REINDEX CONCURRENTLY. */
static bool
is_log_index(Relation index)
{
	const int2vector *columns = &index->rd_index->indkey;

	return columns->dim1 == 2 && columns->values[0] == LOG_XID + 1 &&
		   columns->values[1] == LOG_NUMBER + 1;
}

/* Positions the scan on a running transaction, or on all from next_xid. */
static void
start_probe(LogScan *scan)
{
	ScanKeyData key;

	if (scan->probe < scan->after->nrunning)
		ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_XID8EQ,
					UInt64GetDatum(scan->after->running[scan->probe]));
	else
		ScanKeyInit(&key, 1, BTGreaterEqualStrategyNumber, F_XID8GE,
					UInt64GetDatum(scan->after->next_xid));
	index_rescan(scan->scan, &key, 1, NULL, 0);
}

/*
 * Tries to take the lock that excludes other trimmers and log_prevent_trimming().  It is an
 * object lock, because a relation lock would conflict with vacuum.
 */
static bool
try_trim_lock(Oid log)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, log, 0);
	return ConditionalLockRelationOid(log, RowExclusiveLock) &&
		   LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

/*
 * Returns the frontiers of the StreamSources' streams.  Broken ones count only if the log has the
 * sole copy of their events.  A stream that is too new for the snapshot has passed nothing.
 */
static List *
read_frontiers(List *readers, Snapshot snapshot, ProgressReader read_progress)
{
	List *frontiers = NIL;
	ListCell *cell;

	foreach(cell, readers)
	{
		Progress *progress = palloc0(sizeof(Progress));
		const StreamSource *source = lfirst(cell);
		Stream *stream = catalog_stream_by_id(source->stream_id);
		bool has_frontier;

		if (stream == NULL || stream->name == NULL)
			continue;
		has_frontier = read_progress(stream, progress, snapshot);
		if (stream->broken != NULL &&
			(!has_frontier || stream_is_temporary(stream) || !is_unstored_input(source->relid)))
			continue;
		frontiers = lappend(frontiers, &progress->frontier);
	}
	return frontiers;
}

/* Whether one of these StreamSources is of a stream whose frontier this library may misread. */
static bool
has_reader_of_other_format(List *readers)
{
	ListCell *cell;

	foreach(cell, readers)
	{
		Stream *stream = catalog_stream_by_id(((StreamSource *) lfirst(cell))->stream_id);

		if (stream != NULL && stream->format != STREAM_FORMAT)
			return true;
	}
	return false;
}

/* Whether all the frontiers have passed a chunk. */
static bool
all_contain(List *frontiers, const LogEntry *entry)
{
	ListCell *cell;

	foreach(cell, frontiers)
	{
		if (!frontier_contains(lfirst(cell), entry->xid, entry->number))
			return false;
	}
	return true;
}
