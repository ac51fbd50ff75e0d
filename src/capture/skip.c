/*
 * skip.c
 *	  Keeps the WAL of tables that no log takes out of the reorder buffer.
 *
 * That is most of it: our own logs, targets and state, and the users' other
 * tables.  A table is learned when the plugin is shown one of its changes.  All
 * are forgotten at any catalog change, which is in the WAL before the first write
 * that it makes us capture.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/xact.h"
#include "utils/hsearch.h"

#include "capture/internal.h"
#include "capture/logical_compat.h"

typedef struct SkippedFile
{
	RelFileLocator file;

	/* Up to this one, a transaction may have TOAST chunks queued that wait for their row. */
	TransactionId after;
} SkippedFile;

static HTAB *files = NULL;
static XLogRecPtr forgotten_at = InvalidXLogRecPtr;
static TransactionId newest_xid = InvalidTransactionId;

static void skip_file(Relation rel);
static bool is_catalog_change(XLogReaderState *reader);
static bool is_plain_change(XLogReaderState *reader);

/* Whether the record just read need not be decoded.  Call it for every record. */
bool
skip_record(LogicalDecodingContext *context)
{
	XLogReaderState *reader = context->reader;
	TransactionId xid = XLogRecGetXid(reader);
	RelFileLocator file;
	const SkippedFile *skipped;

	if (TransactionIdIsValid(xid) && TransactionIdFollows(xid, newest_xid))
		newest_xid = xid;
	if (is_catalog_change(reader))
	{
		hash_destroy(files);
		files = NULL;
		forgotten_at = reader->ReadRecPtr;
	}
	if (files == NULL || !is_plain_change(reader))
		return false;

	XLogRecGetBlockTag(reader, 0, &file, NULL, NULL);
	skipped = hash_search(files, &file, HASH_FIND, NULL);
	if (skipped == NULL || !TransactionIdFollows(xid, skipped->after))
		return false;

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
skip_table(Relation rel, const ReorderBufferTXN *txn)
{
	Relation toast;

	if (txn->first_lsn <= forgotten_at)
		return;
	if (files == NULL)
	{
		HASHCTL control = {.keysize = sizeof(RelFileLocator), .entrysize = sizeof(SkippedFile)};

		files = hash_create("streamext skipped files", 64, &control, HASH_ELEM | HASH_BLOBS);
	}
	if (hash_search(files, &compat_file_of(rel), HASH_FIND, NULL) != NULL)
		return;

	skip_file(rel);
	if (OidIsValid(rel->rd_rel->reltoastrelid) &&
		(toast = RelationIdGetRelation(rel->rd_rel->reltoastrelid)) != NULL)
	{
		skip_file(toast);
		RelationClose(toast);
	}
}

/* Notes the file of one relation. */
static void
skip_file(Relation rel)
{
	SkippedFile *skipped = hash_search(files, &compat_file_of(rel), HASH_ENTER, NULL);

	skipped->after = newest_xid;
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
