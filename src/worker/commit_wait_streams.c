/*
 * commit_wait_streams.c
 *	  Reads the catalog for a commit that waits: which streams are below its changes, and whether
 *	  they run.
 *
 * The committing process caches all streams of its database, and before each commit only tests
 * which of their sources it has written.  Once it waits, it cannot read the catalog.  So if the
 * wait lasts, it has a worker look whether its streams have been stopped since.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "capture/written.h"
#include "catalog/graph.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "util/relcache_watch.h"
#include "worker/await.h"
#include "worker/commit_wait.h"
#include "worker/shared.h"
#include "worker/status.h"
#include "worker/transaction.h"
#include "worker/worker.h"

/* The relations on which a prepared transaction holds ROW EXCLUSIVE. */
static const char *const prepared_writes_sql =
	"WITH locks AS (SELECT * FROM pg_catalog.pg_locks WHERE pid IS NULL)"
	" SELECT written.relation"
	" FROM pg_catalog.pg_prepared_xacts prepared"
	" JOIN locks own ON own.transactionid OPERATOR(pg_catalog.=) prepared.transaction"
	" JOIN locks written"
	"	ON written.virtualtransaction OPERATOR(pg_catalog.=) own.virtualtransaction"
	" WHERE prepared.gid OPERATOR(pg_catalog.=) $1 AND written.relation IS NOT NULL"
	"	AND written.mode OPERATOR(pg_catalog.=) 'RowExclusiveLock'";

static MemoryContext cache_context = NULL;
static List *cached_streams = NIL; /* AwaitedStreams, each after those that it reads */
static uint64 cached_generation = 0;
static List *decoded_sources = NIL; /* OIDs, with those of their partitions */
static bool has_stale_witnesses = false;

static void update_cache(void);
static AwaitedStream *describe_stream(const Stream *stream);
static const char *catalog_state(const Stream *stream);
static bool is_below_changes(const AwaitedStream *stream, const List *prepared_writes);
static void note_invalidation(Datum arg, Oid relid);

/*
 * Returns the OIDs, in TopTransactionContext, of the relations that a prepared transaction has
 * written.  The views that tell may have been revoked from the user.
 */
List *
commit_wait_prepared_writes(const char *gid)
{
	Oid type = TEXTOID;
	Datum value = CStringGetTextDatum(gid);
	List *writes = NIL;
	Oid user;
	int security_context;

	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security_context | SECURITY_LOCAL_USERID_CHANGE);
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (SPI_execute_with_args(prepared_writes_sql, 1, &type, &value, NULL, true, 0) !=
		SPI_OK_SELECT)
		elog(ERROR, "could not read the locks of a prepared transaction");

	/* SPI_finish() restores the memory context. */
	MemoryContextSwitchTo(TopTransactionContext);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool is_null;

		value = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &is_null);
		writes = lappend_oid(writes, DatumGetObjectId(value));
	}
	SPI_finish();
	PopActiveSnapshot();
	SetUserIdAndSecContext(user, security_context);
	return writes;
}

/*
 * Returns the AwaitedStreams below the current transaction's changes and prepared_writes, and those
 * above them, without which they cannot advance.  The list is in TopTransactionContext.
 */
List *
commit_wait_streams(const List *prepared_writes)
{
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
	List *awaited = NIL;
	ListCell *cell;

	capture_flush();
	update_cache();
	foreach(cell, cached_streams)
	{
		AwaitedStream *stream = lfirst(cell);

		stream->is_awaited = stream->is_below_changes = is_below_changes(stream, prepared_writes);
	}

	for (int i = list_length(cached_streams) - 1; i >= 0; i--)
	{
		AwaitedStream *stream = list_nth(cached_streams, i);

		if (!stream->is_awaited)
			continue;
		foreach(cell, stream->above)
			((AwaitedStream *) lfirst(cell))->is_awaited = true;
		stream->is_done = false;
		stream->state = stream->catalog_state;
		awaited = lcons(stream, awaited);

		/* Making its status entry can fail, which only a transaction that is still open may. */
		status_unlock(status_lock(stream->target));
	}
	MemoryContextSwitchTo(previous);
	return awaited;
}

/* In a worker: tells the commits that have inquired about a stream if it has stopped running. */
void
commit_wait_answer_inquiries(void)
{
	static uint64 answered = 0;
	uint64 inquiries = workers_change_count(STATE_INQUIRIES);
	bool has_news = false;
	List *targets;
	uint64 ticket;
	ListCell *cell;

	if (inquiries == answered)
		return;
	answered = inquiries;

	worker_begin_transaction("looking for stopped streams", false);
	(void) set_config_option("lock_timeout", "0", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
							 0, false);
	targets = status_take_inquiries();
	ticket = await_draw_ticket();
	foreach(cell, targets)
	{
		const char *state = catalog_state(catalog_stream_by_target(lfirst_oid(cell)));
		StreamStatus *status;

		if (state == NULL)
			continue;
		status = status_lock(lfirst_oid(cell));
		status->stopped_ticket = Max(status->stopped_ticket, ticket);
		strlcpy(status->stopped_state, state, sizeof(status->stopped_state));
		status_unlock(status);
		has_news = true;
	}
	worker_commit();
	if (has_news)
		await_announce(ticket);
}

/* Reads the streams again, if anything has changed that cached_streams depends on. */
static void
update_cache(void)
{
	uint64 generation;
	MemoryContext previous;
	ListCell *group;
	ListCell *cell;

	if (cache_context == NULL)
	{
		cache_context = AllocSetContextCreate(CacheMemoryContext, "streamext commit wait",
											  ALLOCSET_SMALL_SIZES);
		relcache_watch(note_invalidation);
	}
	AcceptInvalidationMessages();
	generation = catalog_generation();
	if (generation == cached_generation && !has_stale_witnesses)
		return;

	cached_generation = 0;
	has_stale_witnesses = false;
	cached_streams = decoded_sources = NIL;
	MemoryContextReset(cache_context);
	previous = MemoryContextSwitchTo(cache_context);
	foreach(group, catalog_stream_groups(catalog_all_streams()))
	{
		foreach(cell, (List *) lfirst(group))
		{
			const Stream *stream = lfirst(cell);

			if (stream->name != NULL && !stream_is_temporary(stream))
				cached_streams = lappend(cached_streams, describe_stream(stream));
		}
	}
	MemoryContextSwitchTo(previous);
	cached_generation = generation;
}

/* A new AwaitedStream.  The streams that it reads are in cached_streams. */
static AwaitedStream *
describe_stream(const Stream *stream)
{
	AwaitedStream *awaited = palloc(sizeof(AwaitedStream));
	ListCell *cell;

	*awaited = (AwaitedStream){.target = stream->target,
							   .name = stream->name,
							   .log_id = await_log_of(stream),
							   .is_logical = stream_is_logical(stream),
							   .catalog_state = catalog_state(stream)};
	foreach(cell, cached_streams)
	{
		if (stream_source(stream, ((AwaitedStream *) lfirst(cell))->target) != NULL)
			awaited->above = lappend(awaited->above, lfirst(cell));
	}
	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);

		awaited->witnesses =
			list_concat(awaited->witnesses, capture_write_witnesses(stream, source));
	}
	if (stream_is_logical(stream))
		decoded_sources = list_concat(decoded_sources, awaited->witnesses);
	return awaited;
}

/* The state of a stream, or of one that is gone, if its record shows that it is not running. */
static const char *
catalog_state(const Stream *stream)
{
	if (stream == NULL || stream->name == NULL)
		return "dropped";
	if (stream->broken != NULL)
		return "broken";
	if (stream->paused)
		return "paused";
	if (stream_is_stopped(stream))
		return "waiting";
	return stream->rebuild != NULL ? "rebuilding" : NULL;
}

/* Whether a stream reads a table that has been written, or a stream that is below one. */
static bool
is_below_changes(const AwaitedStream *stream, const List *prepared_writes)
{
	ListCell *cell;

	foreach(cell, stream->above)
	{
		if (((AwaitedStream *) lfirst(cell))->is_below_changes)
			return true;
	}
	foreach(cell, prepared_writes)
	{
		if (list_member_oid(stream->witnesses, lfirst_oid(cell)))
			return true;
	}
	return capture_has_written(stream->witnesses);
}

/* Relcache callback: a decoded source may have a new partition. */
static void
note_invalidation(Datum arg, Oid relid)
{
	has_stale_witnesses |= cached_generation == 0 || list_member_oid(decoded_sources, relid);
}
