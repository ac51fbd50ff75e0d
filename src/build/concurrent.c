/*
 * concurrent.c
 *	  Builds a stream without blocking the writers of its sources.
 *
 * As for CREATE INDEX CONCURRENTLY, one transaction announces the stream, so that
 * whoever starts to write from then on logs what it needs.  Once the earlier
 * writers have ended, another fills it under a snapshot: every change is then
 * either visible to that snapshot or in the log.  In between, and for good if the
 * second transaction fails, the stream is broken.
 *
 * A stream that is refreshed has its capture already, so it needs the first transaction only if
 * that is damaged or logs too little.  It keeps its plan and its state until the second commits.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "build/build.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "log/progress.h"
#include "table/fill_progress.h"
#include "worker/worker.h"

static Stream *await_announcement(const Stream *stream, TransactionId version);
static Stream *await_capture(const Stream *stream);
static void wait_for_writers(const Stream *stream);
static bool has_been_filled(const Stream *stream);
static TransactionId definition_version(const Stream *stream);

/*
 * Does what build_stream() does, for CREATE with or without OR REPLACE.  It commits, and
 * returns in a new transaction with an active snapshot.
 */
void
build_concurrently(Stream *stream, BuildKind kind, int nformer)
{
	TransactionId version = definition_version(stream);

	announce_stream(stream, kind);
	do
	{
		stream = await_announcement(stream, version);
	} while (!has_been_filled(stream) && !fill_announced_stream(stream, kind, nformer));
	workers_wake_at_commit();
}

/*
 * Has the sources of a locked stream log all that fill_announced_stream() needs to recompute it
 * with all their rows.  This may commit.  Returns the stream's record, locked.
 */
Stream *
capture_for_refresh(Stream *stream)
{
	if (!extend_capture(stream, true))
		return stream;
	do
	{
		workers_wake_at_commit();
		stream = await_capture(stream);
	} while (extend_capture(stream, false));
	workers_wake_at_commit();
	return stream;
}

/* Like await_capture(), but raises if the stream is unfilled and its query has another version. */
static Stream *
await_announcement(const Stream *stream, TransactionId version)
{
	Stream *announced = await_capture(stream);

	if (!has_been_filled(announced) && definition_version(announced) != version)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("stream \"%s\" was replaced while it was being built", stream->name),
				errhint("The statement that replaced it fills it."));
	return announced;
}

/*
 * Commits a change to a stream's capture and waits for the writers that may not know of it.
 * Returns the stream's record, locked, with an active snapshot.
 */
static Stream *
await_capture(const Stream *stream)
{
	Stream *announced;

	next_transaction();
	fill_progress_phase(FILL_AWAITING_WRITERS);
	wait_for_writers(stream);

	fill_progress_phase(FILL_LOCKING);
	(void) engine_lock_group(stream->id);
	announced = catalog_stream_by_id(stream->id);
	if (announced == NULL || announced->name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("stream \"%s\" was dropped while it was being built", stream->name));

	PushActiveSnapshot(GetTransactionSnapshot());
	return announced;
}

/*
 * Commits in the middle of a statement, and starts a transaction that holds no
 * snapshot and keeps none from one use to the next.  The memory context stays.
 */
void
next_transaction(void)
{
	MemoryContext context = CurrentMemoryContext;

	while (ActiveSnapshotSet())
		PopActiveSnapshot();
	if (SPI_inside_nonatomic_context())
		SPI_commit();
	else
	{
		CommitTransactionCommand();
		StartTransactionCommand();
	}
	XactIsoLevel = XACT_READ_COMMITTED;
	InvalidateCatalogSnapshot();
	MemoryContextSwitchTo(context);
}

/* Waits for the transactions that may have written to a source without knowing of the stream. */
static void
wait_for_writers(const Stream *stream)
{
	List *tags = NIL;
	ListCell *source;
	ListCell *table;

	foreach(source, stream->sources)
	{
		foreach(table, find_all_inheritors(((StreamSource *) lfirst(source))->relid, NoLock, NULL))
		{
			LOCKTAG *tag = palloc(sizeof(LOCKTAG));

			SET_LOCKTAG_RELATION(*tag, MyDatabaseId, lfirst_oid(table));
			tags = lappend(tags, tag);
		}
	}
	InvalidateCatalogSnapshot();
	WaitForLockersMultiple(tags, ShareLock, false);
}

/* Whether an announced stream has been filled already, by a REFRESH that came first. */
static bool
has_been_filled(const Stream *stream)
{
	Progress progress = {.stream_id = stream->id};
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	bool found = progress_read(&progress, snapshot);

	UnregisterSnapshot(snapshot);
	return found;
}

/* The transaction that stored the query of a locked stream. */
static TransactionId
definition_version(const Stream *stream)
{
	Oid view = internal_relid(definition_name(stream->id));
	HeapTuple rule =
		SearchSysCache2(RULERELNAME, ObjectIdGetDatum(view), CStringGetDatum(ViewSelectRuleName));
	TransactionId xid;

	if (!HeapTupleIsValid(rule))
		return InvalidTransactionId;
	xid = HeapTupleHeaderGetRawXmin(rule->t_data);
	ReleaseSysCache(rule);
	return xid;
}
