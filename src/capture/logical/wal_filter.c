/*
 * wal_filter.c
 *	  Keeps the WAL of tables that no log takes out of the reorder buffer.
 *
 * That is most of it: our own logs, targets and state, and the users' other
 * tables.  A table is learned when the plugin is shown one of its changes.  All
 * are forgotten at any catalog change, which is in the WAL before the first write
 * that it makes us capture.
 *
 * The plugin sees nothing of a large batch until all of it has been queued, mostly on
 * disk.  So a file with many changes is also looked up in the present catalog.  That
 * can only vouch for a stream's own tables, which are never decoded.
 *
 * The reorder buffer raises an error for TOAST chunks that lack their first ones or
 * their rows.  So skipping neither starts nor stops between those.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "capture/logical/wal_filter.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/logical.h"

#define BYTES_TO_LOOK_UP ((uint64) 256 * 1024)

typedef enum FileState
{
	FILE_COUNTED,
	FILE_TO_LOOK_UP,
	FILE_UNKNOWN,
	FILE_OF_STREAM, /* to be skipped after its next rows */
	FILE_SKIPPED
} FileState;

typedef struct DecodedFile
{
	RelFileLocator locator;
	FileState state;
	uint64 bytes;		  /* of WAL that has been queued */
	RelFileLocator toast; /* FILE_OF_STREAM; its own if it has none */

	/* FILE_SKIPPED: up to this one, a transaction may have TOAST chunks waiting for their row. */
	TransactionId after;
	bool is_toast;
} DecodedFile;

/* A transaction whose last change was a TOAST chunk that has been skipped. */
typedef struct OpenValue
{
	TransactionId xid;
	RelFileLocator toast;
} OpenValue;

static HTAB *files = NULL;
static List *open_values = NIL; /* in TopMemoryContext */
static bool has_files_to_look_up = false;
static XLogRecPtr forgotten_at = InvalidXLogRecPtr;
static TransactionId newest_xid = InvalidTransactionId;

static void open_value(TransactionId xid, RelFileLocator toast);
static bool continues_value(XLogReaderState *reader);
static DecodedFile *provide_file(RelFileLocator locator);
static void note_queued_change(DecodedFile *file, XLogReaderState *reader);
static void look_up(DecodedFile *file);
static bool has_rewritten_toast(Relation rel);
static RelFileLocator toast_file_of(Relation rel);
static void skip_files(RelFileLocator table, RelFileLocator toast, TransactionId after);
static bool ends_its_rows(XLogReaderState *reader);
static bool is_heap_record(XLogReaderState *reader, uint8 operation);
static bool is_catalog_change(XLogReaderState *reader);
static bool is_plain_change(XLogReaderState *reader);

/* Whether the record just read need not be decoded.  Call it for every record. */
bool
wal_filter_skips_record(LogicalDecodingContext *context)
{
	XLogReaderState *reader = context->reader;
	TransactionId xid = XLogRecGetXid(reader);
	RelFileLocator locator;
	DecodedFile *file;

	if (TransactionIdIsValid(xid) && TransactionIdFollows(xid, newest_xid))
		newest_xid = xid;
	if (is_catalog_change(reader))
	{
		hash_destroy(files);
		files = NULL;
		forgotten_at = reader->ReadRecPtr;
	}
	if (continues_value(reader))
		return true;
	if (!is_plain_change(reader))
		return false;

	XLogRecGetBlockTag(reader, 0, &locator, NULL, NULL);
	file = provide_file(locator);
	if (file->state != FILE_SKIPPED || !TransactionIdFollows(xid, file->after))
	{
		note_queued_change(file, reader);
		return false;
	}
	if (file->is_toast && is_heap_record(reader, XLOG_HEAP_INSERT))
		open_value(xid, locator);

	/* Only the first record of a subtransaction names its transaction. */
	if (TransactionIdIsValid(XLogRecGetTopXid(reader)))
		ReorderBufferAssignChild(context->reorder, XLogRecGetTopXid(reader), xid,
								 reader->ReadRecPtr);
	return true;
}

/*
 * Skips later changes to a table and its TOAST table, unless the catalog has
 * changed since this transaction, which found no log for them, began.
 */
void
wal_filter_add_table(Relation rel, const ReorderBufferTXN *txn)
{
	if (txn->first_lsn <= forgotten_at || provide_file(compat_file_of(rel))->state == FILE_SKIPPED)
		return;
	skip_files(compat_file_of(rel), toast_file_of(rel), newest_xid);
}

/* Whether wal_filter_look_up_files() has work. */
bool
wal_filter_needs_catalog(void)
{
	return has_files_to_look_up && files != NULL;
}

/*
 * Finds which of the files with many changes belong to a stream.  The caller must see the current
 * catalog, not the historic one.
 */
void
wal_filter_look_up_files(void)
{
	HASH_SEQ_STATUS status;
	DecodedFile *file;

	hash_seq_init(&status, files);
	while ((file = hash_seq_search(&status)) != NULL)
	{
		if (file->state == FILE_TO_LOOK_UP)
			look_up(file);
	}
	has_files_to_look_up = false;
}

/* Notes that a transaction's TOAST chunks are being skipped. */
static void
open_value(TransactionId xid, RelFileLocator toast)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	OpenValue *value = palloc(sizeof(OpenValue));

	*value = (OpenValue){.xid = xid, .toast = toast};
	open_values = lappend(open_values, value);
	MemoryContextSwitchTo(previous);
}

/*
 * Whether a record is a further TOAST chunk of a value that is being skipped.  The value ends
 * with its row, or with an abort.
 */
static bool
continues_value(XLogReaderState *reader)
{
	ListCell *cell;

	foreach(cell, open_values)
	{
		OpenValue *value = lfirst(cell);
		bool is_insert = is_heap_record(reader, XLOG_HEAP_INSERT);
		RelFileLocator locator;

		if (value->xid != XLogRecGetXid(reader))
			continue;
		if (is_insert)
		{
			XLogRecGetBlockTag(reader, 0, &locator, NULL, NULL);
			if (memcmp(&locator, &value->toast, sizeof(locator)) == 0)
				return true;
		}
		if (is_insert || is_plain_change(reader) || XLogRecGetRmid(reader) == RM_XACT_ID)
		{
			pfree(value);
			open_values = foreach_delete_current(open_values, cell);
		}
	}
	return false;
}

/* Returns the entry for a relation file, creating it if necessary. */
static DecodedFile *
provide_file(RelFileLocator locator)
{
	bool found;
	DecodedFile *file;

	if (files == NULL)
	{
		HASHCTL control = {.keysize = sizeof(RelFileLocator), .entrysize = sizeof(DecodedFile)};

		files = hash_create("streamext decoded files", 64, &control, HASH_ELEM | HASH_BLOBS);
	}
	file = hash_search(files, &locator, HASH_ENTER, &found);
	if (!found)
		*file = (DecodedFile){.locator = locator,
							  .state = compat_database_of(locator) == MyDatabaseId ? FILE_COUNTED
																				   : FILE_UNKNOWN};
	return file;
}

/* Notes a change that is not skipped. */
static void
note_queued_change(DecodedFile *file, XLogReaderState *reader)
{
	TransactionId xid = XLogRecGetXid(reader);

	file->bytes += XLogRecGetTotalLen(reader);
	if (file->state == FILE_COUNTED && file->bytes >= BYTES_TO_LOOK_UP)
	{
		file->state = FILE_TO_LOOK_UP;
		has_files_to_look_up = true;
	}
	else if (file->state == FILE_OF_STREAM && ends_its_rows(reader))
	{
		/* No TOAST chunk waits for a row now, and a stream has one writer at a time. */
		TransactionIdRetreat(xid);
		skip_files(file->locator, file->toast, xid);
	}
}

/* Finds whether a file is that of a stream or of its state.  Waits for no lock. */
static void
look_up(DecodedFile *file)
{
	Oid relid = compat_relid_of(file->locator);
	Relation rel;

	file->state = FILE_UNKNOWN;
	if (!OidIsValid(relid) || !catalog_is_installed() ||
		!ConditionalLockRelationOid(internal_relid("stream"), AccessShareLock) ||
		!ConditionalLockRelationOid(relid, AccessShareLock) ||
		(rel = try_relation_open(relid, NoLock)) == NULL)
		return;
	if ((is_state_table(relid) || catalog_stream_holding(relid) != NULL) &&
		!has_rewritten_toast(rel))
	{
		file->state = FILE_OF_STREAM;
		file->toast = toast_file_of(rel);
	}
	relation_close(rel, NoLock);
}

/* Whether WAL that is yet to be decoded may name another file for a table's TOAST table. */
static bool
has_rewritten_toast(Relation rel)
{
	Relation toast;
	bool is_rewritten;

	if (!OidIsValid(rel->rd_rel->reltoastrelid))
		return false;
	toast = RelationIdGetRelation(rel->rd_rel->reltoastrelid);
	if (toast == NULL)
		return true;
	is_rewritten = toast->rd_rel->relfilenode != RelationGetRelid(toast);
	RelationClose(toast);
	return is_rewritten;
}

/* The file of a table's TOAST table, or else its own. */
static RelFileLocator
toast_file_of(Relation rel)
{
	RelFileLocator locator = compat_file_of(rel);
	Relation toast;

	if (OidIsValid(rel->rd_rel->reltoastrelid) &&
		(toast = RelationIdGetRelation(rel->rd_rel->reltoastrelid)) != NULL)
	{
		locator = compat_file_of(toast);
		RelationClose(toast);
	}
	return locator;
}

/* Skips later transactions' changes to a table's file and its TOAST file, which may be the same. */
static void
skip_files(RelFileLocator table, RelFileLocator toast, TransactionId after)
{
	*provide_file(toast) =
		(DecodedFile){.locator = toast, .state = FILE_SKIPPED, .after = after, .is_toast = true};
	*provide_file(table) = (DecodedFile){.locator = table, .state = FILE_SKIPPED, .after = after};
}

/* Whether a change is the last for the rows that were written at once, after all their chunks. */
static bool
ends_its_rows(XLogReaderState *reader)
{
	return XLogRecGetRmid(reader) != RM_HEAP2_ID ||
		   (((const xl_heap_multi_insert *) XLogRecGetData(reader))->flags &
			XLH_INSERT_LAST_IN_MULTI) != 0;
}

/* Whether a record is this operation on a heap. */
static bool
is_heap_record(XLogReaderState *reader, uint8 operation)
{
	return XLogRecGetRmid(reader) == RM_HEAP_ID &&
		   (XLogRecGetInfo(reader) & XLOG_HEAP_OPMASK) == operation;
}

/* Whether a record ends a command or a transaction that has changed the catalog. */
static bool
is_catalog_change(XLogReaderState *reader)
{
	uint8 operation = XLogRecGetInfo(reader) & XLOG_XACT_OPMASK;
	xl_xact_parsed_commit commit;

	if (XLogRecGetRmid(reader) != RM_XACT_ID)
		return false;
	if (operation != XLOG_XACT_COMMIT && operation != XLOG_XACT_COMMIT_PREPARED)
		return operation == XLOG_XACT_INVALIDATIONS;
	ParseCommitRecord(XLogRecGetInfo(reader), (xl_xact_commit *) XLogRecGetData(reader), &commit);
	return commit.nmsgs > 0;
}

/* Whether a record changes rows, other than by a speculative insertion, whose records pair up. */
static bool
is_plain_change(XLogReaderState *reader)
{
	uint8 operation = XLogRecGetInfo(reader) & XLOG_HEAP_OPMASK;
	const char *data = XLogRecGetData(reader);

	if (XLogRecGetRmid(reader) == RM_HEAP2_ID)
		return operation == XLOG_HEAP2_MULTI_INSERT;
	if (XLogRecGetRmid(reader) != RM_HEAP_ID)
		return false;
	if (operation == XLOG_HEAP_INSERT)
		return (((const xl_heap_insert *) data)->flags & XLH_INSERT_IS_SPECULATIVE) == 0;
	if (operation == XLOG_HEAP_DELETE)
		return (((const xl_heap_delete *) data)->flags & XLH_DELETE_IS_SUPER) == 0;
	return operation == XLOG_HEAP_UPDATE || operation == XLOG_HEAP_HOT_UPDATE;
}
