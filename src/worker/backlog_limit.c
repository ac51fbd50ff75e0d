/*
 * backlog_limit.c
 *	  Enforces streamext.max_backlog on the streams that run no batches.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/graph.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "worker/backlog.h"
#include "worker/housekeeping.h"
#include "worker/input_backlog.h"
#include "worker/status.h"
#include "worker/trim.h"
#include "worker/worker.h"

/* A warning comes at this many tenths of streamext.max_backlog, and at each further one. */
#define FIRST_WARNING 5

int max_backlog_kb = 10 * 1024 * 1024;

static bool waits_for_other_version(const Stream *stream);
static int64 size_of_logs(const Stream *stream);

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

/*
 * Warns of a stopped stream's growing backlog, and marks the stream broken beyond
 * streamext.max_backlog.  Returns false if it is to be tried again.
 */
bool
backlog_limit_enforce(Stream *stream)
{
	const char *reason = "its backlog exceeded streamext.max_backlog";
	int64 limit = max_backlog_kb * (int64) 1024;
	int64 bytes = 0;
	uint64 generation = catalog_generation();
	StreamStatus *status;
	int tenths;
	bool should_warn;

	/* No batch asks for trimming for a broken stream, or for a subscriber that has read on. */
	trim_note_consumed(stream);
	if (stream->broken != NULL || waits_for_other_version(stream))
		return true;

	if (input_backlog_has_subscriber(stream))
	{
		reason = "its backlog exceeded half of streamext.max_backlog";
		limit /= 2;
	}
	if (size_of_logs(stream) >= limit / 10 * FIRST_WARNING)
		bytes = stream_backlog_bytes(stream);
	tenths = (int) Min(bytes * 10 / limit, 10);
	status = status_lock(stream->target);
	should_warn = tenths >= FIRST_WARNING && tenths > status->backlog_tenths;
	status->backlog_tenths = tenths;
	status_unlock(status);
	if (should_warn)
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("backlog of stream \"%s\" is at %d%% of streamext.max_backlog", stream->name,
					   (int) Min(bytes * 100 / limit, INT_MAX)),
				stream_reads_unstored_input(stream)
					? errdetail("Beyond that, the input stream that it reads takes no more events.")
					: errdetail("Beyond that, its changes are no longer kept."));
	if (bytes <= limit || input_backlog_droppable_bytes(stream, bytes) <= limit)
		return true;

	/* It may have been resumed, or have healed, while it was measured. */
	if (!housekeeping_lock_stream(stream) || generation != catalog_generation() ||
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

/* Whether a stream, or one above it, is stored in a format that this library cannot use. */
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

		if (!OidIsValid(log))
			continue;

		/* The stream is not locked, so its log may be dropped until that is. */
		LockRelationOid(log, AccessShareLock);
		if (get_rel_name(log) != NULL)
			bytes += DatumGetInt64(DirectFunctionCall1(pg_table_size, ObjectIdGetDatum(log)));
		UnlockRelationOid(log, AccessShareLock);
	}
	return bytes;
}
