/*
 * decoding.c
 *	  Reads WAL through the slot, stores the chunks with the position that they
 *	  reach, and confirms the slot.
 *
 * The stored position is where decoding resumes, so each commit is logged once.
 * The slot is confirmed only up to a position that is on disk.  A slot found
 * beyond the stored position is therefore a new one, or was advanced by hand, and
 * the commits in between are lost.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "access/xlogutils.h"
#include "catalog/indexing.h"
#include "replication/decode.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "storage/standby.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"

#include "capture/logical/decoder_shmem.h"
#include "capture/logical/decoding.h"
#include "capture/logical/slot.h"
#include "capture/logical/spool.h"
#include "capture/logical/stored_position.h"
#include "capture/logical/wal_filter.h"
#include "catalog/names.h"
#include "compat/logical.h"
#include "util/assertions.h"

/* The most WAL that one call of decoding_read() reads. */
#define ROUND_BYTES ((uint64) 2 * 1024 * 1024)

static LogicalDecodingContext *context = NULL;
static XLogRecPtr whole_since = InvalidXLogRecPtr;
static XLogRecPtr start_position = InvalidXLogRecPtr;
static XLogRecPtr stored_position = InvalidXLogRecPtr;
static ItemPointerData row_hint;

/* The transaction that stored the position, and the end of the last other commit that was read. */
static TransactionId stored_by = InvalidTransactionId;
static XLogRecPtr last_commit_end = InvalidXLogRecPtr;

/* No catalog change that this process has heard of was committed beyond this. */
static XLogRecPtr catalog_changed_at = PG_UINT64_MAX;
static uint64 invalidations_seen = PG_UINT64_MAX;

static void begin_present_transaction(void);
static void commit_present_transaction(void);
static bool catalog_has_moved_on(void);
static Relation open_decoder_table(void);
static HeapTuple read_decoder_row(Relation rel, Datum *values);
static void store_position(XLogRecPtr position);
static int read_page(XLogReaderState *reader, XLogRecPtr page, int length, XLogRecPtr record,
					 char *buffer);

/* Acquires the slot, and returns the position since which no commit is missing from the logs. */
XLogRecPtr
decoding_start(void)
{
	Datum values[DECODER_NATTS] = {LSNGetDatum(0), LSNGetDatum(0)};
	Relation rel;

	StartTransactionCommand();
	compat_acquire_slot(decoder_slot_name());
	rel = open_decoder_table();
	if (rel != NULL)
	{
		read_decoder_row(rel, values);
		table_close(rel, NoLock);
	}
	whole_since = DatumGetLSN(values[DECODER_WHOLE_SINCE]);
	start_position = DatumGetLSN(values[DECODER_POSITION]);
	if (start_position < MyReplicationSlot->data.confirmed_flush)
		whole_since = start_position = MyReplicationSlot->data.confirmed_flush;

	/* Made outside a transaction, the context would have vacuum ignore our snapshots. */
	MemoryContextSwitchTo(TopMemoryContext);
	spool_create();
	context =
		CreateDecodingContext(start_position, NIL, false,
							  XL_ROUTINE(.page_read = read_page, .segment_open = wal_segment_open,
										 .segment_close = wal_segment_close),
							  NULL, NULL, NULL);
	XLogBeginRead(context->reader, MyReplicationSlot->data.restart_lsn);
	commit_present_transaction();
	return whole_since;
}

/* Decodes some of the flushed WAL into the spool, and returns whether that was all of it. */
bool
decoding_read(void)
{
	XLogReaderState *reader = context->reader;
	XLogRecPtr flushed = GetFlushRecPtr(NULL);
	XLogRecPtr end = Min(flushed, reader->EndRecPtr + ROUND_BYTES);
	ResourceOwner resources;

	if (reader->EndRecPtr >= flushed)
		return true;

	/* Each commit is replayed in a subtransaction, which does not count as a rollback. */
	StartTransactionCommand();
	resources = CurrentResourceOwner;
	while (reader->EndRecPtr < end && !wal_filter_needs_catalog())
	{
		char *error = NULL;

		/* The reader allocates its buffers as it goes, and a replay leaves another context. */
		MemoryContextSwitchTo(context->context);
		CHECK_FOR_INTERRUPTS();
		if (XLogReadRecord(reader, &error) == NULL)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("could not read WAL at %X/%X: %s", LSN_FORMAT_ARGS(reader->EndRecPtr),
						   error != NULL ? error : "no record"));
		if (stored_position_must_pass(reader, stored_by))
			last_commit_end = reader->EndRecPtr;
		if (!wal_filter_skips_record(context))
			LogicalDecodingProcessRecord(context, reader);
		CurrentResourceOwner = resources;
	}
	CommitTransactionCommand();

	if (wal_filter_needs_catalog())
	{
		begin_present_transaction();
		wal_filter_look_up_files();
		commit_present_transaction();
	}
	return reader->EndRecPtr >= flushed;
}

/* The position before which all commits are in the logs or the spool. */
XLogRecPtr
decoding_position(void)
{
	return Max(start_position, context->reader->EndRecPtr);
}

/* Whether there are chunks to store, or a commit that a standby cannot know to have none. */
bool
decoding_should_store(void)
{
	return !spool_is_empty() || last_commit_end > Max(start_position, stored_position);
}

/* Moves the spool's chunks to their logs, and records the position, in one transaction. */
void
decoding_store(void)
{
	Oid busy;

	begin_present_transaction();
	while (OidIsValid(busy = spool_lock_logs()))
	{
		/* Wait for it with no other lock held, lest a user be the victim of a deadlock. */
		commit_present_transaction();
		begin_present_transaction();
		LockRelationOid(busy, RowExclusiveLock);
	}
	PushActiveSnapshot(GetTransactionSnapshot());
	spool_write();
	store_position(decoding_position());
	stored_by = GetTopTransactionIdIfAny();
	PopActiveSnapshot();
	commit_present_transaction();
	stored_position = decoding_position();
}

/* Whether confirming the slot would release WAL, now or after the next look at the snapshot. */
bool
decoding_should_confirm(void)
{
	const ReplicationSlot *slot = MyReplicationSlot;

	return decoding_position() >= slot->data.confirmed_flush + NEGLIGIBLE_BYTES ||
		   slot->candidate_restart_lsn >= slot->data.restart_lsn + NEGLIGIBLE_BYTES;
}

/* Confirms the slot up to the stored position. */
void
decoding_confirm(void)
{
	bool has_read_much =
		stored_position >= MyReplicationSlot->data.confirmed_flush + NEGLIGIBLE_BYTES;

	/* The WAL of a chunk that has not been stored must stay decodable. */
	StreamAssert(spool_is_empty() && stored_position <= decoding_position());
	XLogFlush(XactLastCommitEnd);
	LogicalConfirmReceivedLocation(stored_position);

	/* A slot moves only to records of the running transactions, which are 15 seconds apart. */
	if (has_read_much && stored_position >= MyReplicationSlot->data.restart_lsn + wal_segment_size)
	{
		StartTransactionCommand();
		XLogFlush(LogStandbySnapshot());
		CommitTransactionCommand();
	}
}

/*
 * Drops the slot and returns true if it is invalid or no stream needs it.  Sets
 * *ask_again if that depends on a transaction that has not ended.
 */
bool
decoding_end_if_unneeded(bool *ask_again)
{
	bool is_over;

	begin_present_transaction();
	is_over = !decoder_slot_is_needed();
	*ask_again = is_over && !decoder_slot_try_lock();
	AcceptInvalidationMessages();
	is_over = is_over && !*ask_again && !decoder_slot_is_needed();
	if (is_over)
	{
		if (MyReplicationSlot != NULL)
			ReplicationSlotRelease();
		decoder_slot_drop();
	}
	commit_present_transaction();
	InvalidateSystemCaches();
	return is_over;
}

/* Starts a transaction that sees the catalog as it is, not as it was at the decoded position. */
static void
begin_present_transaction(void)
{
	StartTransactionCommand();
	if (catalog_has_moved_on())
		InvalidateSystemCaches();
}

/* Ends begin_present_transaction(), leaving nothing in the caches that is too new for decoding. */
static void
commit_present_transaction(void)
{
	CommitTransactionCommand();
	if (catalog_has_moved_on())
		InvalidateSystemCaches();
}

/* Whether the catalog may have changed since the decoded position. */
static bool
catalog_has_moved_on(void)
{
	if (invalidations_seen != SharedInvalidMessageCounter)
	{
		invalidations_seen = SharedInvalidMessageCounter;
		catalog_changed_at = decoder_wal_end();
	}
	return context == NULL || context->reader->EndRecPtr < catalog_changed_at;
}

/* Opens the "decoder" catalog table; returns NULL if the extension has been dropped. */
static Relation
open_decoder_table(void)
{
	return catalog_is_installed() ? try_table_open(internal_relid("decoder"), RowExclusiveLock)
								  : NULL;
}

/*
 * Reads the only row of the "decoder" table.  Trying the last known TID first keeps this cheap
 * when an old snapshot stops the row's versions from being pruned.
 */
static HeapTuple
read_decoder_row(Relation rel, Datum *values)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	bool nulls[DECODER_NATTS];
	HeapTuple tuple;

	if (!ItemPointerIsValid(&row_hint) ||
		ItemPointerGetBlockNumber(&row_hint) >= RelationGetNumberOfBlocks(rel) ||
		!table_tuple_fetch_row_version(rel, &row_hint, snapshot, slot))
	{
		TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);

		if (!table_scan_getnextslot(scan, ForwardScanDirection, slot))
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("table \"%s\" has lost its row", RelationGetRelationName(rel)));
		row_hint = slot->tts_tid;
		ExecMaterializeSlot(slot);
		table_endscan(scan);
	}
	tuple = ExecCopySlotHeapTuple(slot);
	tuple->t_self = row_hint;
	heap_deform_tuple(tuple, RelationGetDescr(rel), values, nulls);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	return tuple;
}

/*
 * Records the decoded position.  It never goes back: a recreated extension starts with a later
 * one.
 */
static void
store_position(XLogRecPtr position)
{
	Relation rel = open_decoder_table();
	Datum values[DECODER_NATTS];
	bool nulls[DECODER_NATTS] = {0};
	HeapTuple old;
	HeapTuple new;

	if (rel == NULL)
		return;
	old = read_decoder_row(rel, values);
	values[DECODER_WHOLE_SINCE] = LSNGetDatum(whole_since);
	values[DECODER_POSITION] = LSNGetDatum(Max(position, DatumGetLSN(values[DECODER_POSITION])));
	new = heap_form_tuple(RelationGetDescr(rel), values, nulls);
	CatalogTupleUpdate(rel, &old->t_self, new);
	row_hint = new->t_self;
	table_close(rel, NoLock);
}

/*
 * Reads a page of WAL, flushing it first: an earlier flush may have ended inside a record, and no
 * other process needs the rest on disk.
 */
static int
read_page(XLogReaderState *reader, XLogRecPtr page, int length, XLogRecPtr record, char *buffer)
{
	XLogFlush(page + length);
	return read_local_xlog_page(reader, page, length, record, buffer);
}
