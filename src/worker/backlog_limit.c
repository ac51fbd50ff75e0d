/*
 * backlog_limit.c
 *	  Looks after the streams that run no batches: bounds their backlog, and drops
 *	  the temporary ones whose statement has ended.
 *
 * Neither can become necessary without a commit or a wake-up, so an idle database
 * has no upkeep.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "log/log.h"
#include "worker/backlog.h"
#include "worker/internal.h"
#include "worker/worker.h"

/* The least time between rounds: while rows change, and after a statement about streams. */
#define USUAL_INTERVAL MILLISECONDS(1000)
#define SHORT_INTERVAL MILLISECONDS(20)

/* Measuring a large backlog takes long, so the next round waits this many times as long. */
#define REST_FACTOR 10

/* A warning comes at this many tenths of streamext.max_backlog, and at each further one. */
#define FIRST_WARNING 5

/* In a transaction of its own; returns false if it is to be tried again. */
typedef bool (*Chore)(Stream *stream);

static int max_backlog_kb = 10 * 1024 * 1024;

static TimestampTz due = 0;
static TimestampTz rested_at = 0;
static uint64 seen_wake_ups = 0;

static bool do_round(void);
static bool do_chore(Chore chore, int32 stream_id);
static bool bound_backlog(Stream *stream);
static bool waits_for_other_version(const Stream *stream);
static int64 size_of_logs(const Stream *stream);
static bool drop_abandoned(Stream *stream);
static bool lock_record(const Stream *stream);

/* Defines streamext.max_backlog. */
void
backlog_limit_define(void)
{
	DefineCustomIntVariable(
		"streamext.max_backlog",
		"Maximum size of the changes kept for a stream that is not running, or for a subscriber.",
		"Beyond it the stream becomes broken, and the subscriber gets an error.", &max_backlog_kb,
		max_backlog_kb, 64, INT_MAX, PGC_SIGHUP, GUC_UNIT_KB, NULL, NULL, NULL);
}

/* Does a round if it is time, and returns when it next is. */
TimestampTz
backlog_limit_run(bool saw_changes)
{
	uint64 wake_ups = change_count(ANY_LOG);
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz end;

	if (saw_changes)
		due = Min(due, rested_at + (wake_ups != seen_wake_ups ? SHORT_INTERVAL : USUAL_INTERVAL));
	if (start < due)
		return due;

	seen_wake_ups = wake_ups;
	due = do_round() ? NEVER : start + USUAL_INTERVAL;
	end = GetCurrentTimestamp();
	rested_at = end + (end - start) * REST_FACTOR;
	return due;
}

/* Looks at every stream, newest first.  Returns false if something is left to do. */
static bool
do_round(void)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "streamext upkeep", ALLOCSET_DEFAULT_SIZES);
	List *abandoned = NIL;
	List *stopped = NIL;
	bool done = true;
	ListCell *cell;

	worker_begin_transaction("looking for stopped streams", false);
	(void) set_config_option("lock_timeout", "0", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
							 0, false);
	MemoryContextSwitchTo(context);
	foreach(cell, catalog_all_streams())
	{
		Stream *stream = lfirst(cell);

		if (stream->name == NULL)
			continue;
		if (stream_is_abandoned(stream))
			abandoned = lcons_int(stream->id, abandoned);
		else if (stream_holding_back(stream, true) != NULL)
			stopped = lcons_int(stream->id, stopped);
	}
	worker_commit();

	foreach(cell, abandoned)
		done &= do_chore(drop_abandoned, lfirst_int(cell));
	foreach(cell, stopped)
		done &= do_chore(bound_backlog, lfirst_int(cell));
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextDelete(context);
	return done;
}

/* Runs a chore for a stream, if that still exists. */
static bool
do_chore(Chore chore, int32 stream_id)
{
	volatile bool done = false;

	PG_TRY();
	{
		Stream *stream;
		bool result;

		worker_begin_transaction("looking after a stopped stream", true);
		PushActiveSnapshot(GetTransactionSnapshot());
		stream = catalog_stream_by_id(stream_id);
		result = stream == NULL || stream->name == NULL || chore(stream);
		PopActiveSnapshot();
		worker_commit();
		done = result;
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
			EmitErrorReport();
		MemoryContextSwitchTo(TopMemoryContext);
		FlushErrorState();
		worker_abort();
	}
	PG_END_TRY();
	return done;
}

/* The Chore that warns of a stream's backlog, or gives it up. */
static bool
bound_backlog(Stream *stream)
{
	const char *reason = "its backlog exceeded streamext.max_backlog";
	int64 limit = max_backlog_kb * (int64) 1024;
	int64 bytes = 0;
	uint64 generation = catalog_generation();
	StreamStatus *status;
	int tenths;
	bool is_news;

	/* No batch will do this for a broken stream, or for a subscriber that has read on. */
	trim_note_consumed(stream);
	if (stream->broken != NULL || waits_for_other_version(stream))
		return true;

	if (size_of_logs(stream) >= limit / 10 * FIRST_WARNING)
		bytes = stream_backlog_bytes(stream);
	tenths = (int) Min(bytes * 10 / limit, 10);
	status = status_lock(stream->target);
	is_news = tenths >= FIRST_WARNING && tenths > status->backlog_tenths;
	status->backlog_tenths = tenths;
	status_unlock(status);
	if (is_news)
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("backlog of stream \"%s\" is at %d%% of streamext.max_backlog", stream->name,
					   (int) Min(bytes * 100 / limit, INT_MAX)),
				errdetail("Beyond that, its changes are no longer kept."));
	if (bytes <= limit)
		return true;

	/* It may have been resumed, or have healed, while it was measured. */
	if (!lock_record(stream) || generation != catalog_generation() ||
		(stream = catalog_stream_by_id(stream->id)) == NULL ||
		stream_holding_back(stream, true) == NULL)
		return false;
	if (stream_is_temporary(stream))
	{
		stream->broken = pstrdup(reason);
		catalog_store_stream(stream);
	}
	else
		catalog_mark_broken(stream->id, reason);
	workers_wake_at_commit();
	return true;
}

/* Whether a stream, or one above it, has stored what this library cannot use. */
static bool
waits_for_other_version(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, catalog_with_streams_above(stream))
	{
		const Stream *candidate = lfirst(cell);
		StreamStatus status;

		status_read(candidate->target, &status);
		if (candidate->format != STREAM_FORMAT ||
			(status.failures > 0 && status.error_code == ERRCODE_STREAM_FORMAT_MISMATCH))
			return true;
	}
	return false;
}

/* The size on disk of a stream's logs, which is quick to find and no less than its backlog. */
static int64
size_of_logs(const Stream *stream)
{
	int64 bytes = 0;
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		Oid log = internal_relid(log_table_name(((StreamSource *) lfirst(cell))->log_id));

		if (OidIsValid(log))
			bytes += DatumGetInt64(DirectFunctionCall1(pg_table_size, ObjectIdGetDatum(log)));
	}
	return bytes;
}

/*
 * The Chore that drops a temporary stream, in two steps, neither of which makes a
 * source's writers wait.  The first ends capture for it; only once the writers
 * have let go of a log that nobody else needs can the second drop that.
 */
static bool
drop_abandoned(Stream *stream)
{
	bool is_captured = false;
	ListCell *cell;

	if (!lock_record(stream) || (stream = catalog_stream_by_id(stream->id)) == NULL)
		return false;
	foreach(cell, stream->sources)
	{
		StreamSource *source = lfirst(cell);

		is_captured |= source->needs != 0;
		source->needs = 0;
		source->read_columns = NULL;
	}
	if (is_captured)
	{
		stream->broken = "its SUBSCRIBE statement has ended";
		catalog_store_stream(stream);
		workers_wake_at_commit();
		return false;
	}

	if (catalog_readers_of(stream->target) != NIL)
		return false;
	foreach(cell, stream->sources)
	{
		if (!ConditionalLockRelationOid(((StreamSource *) lfirst(cell))->relid,
										ShareUpdateExclusiveLock))
			return false;
	}
	ddl_drop(RelationRelationId, stream->target);
	catalog_delete_stream(stream->id);
	progress_delete(stream->id);
	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);

		if (catalog_readers_of(source->relid) == NIL)
			capture_uninstall(source->relid, source->log_id, ShareUpdateExclusiveLock);
	}
	workers_wake_at_commit();
	return true;
}

/* Takes the right to change a stream's record, if that needs no wait.  A subscriber has no view. */
static bool
lock_record(const Stream *stream)
{
	return engine_lock_stream(stream, false) &&
		   (!stream_is_temporary(stream) ||
			ConditionalLockRelationOid(stream->target, ShareUpdateExclusiveLock));
}
