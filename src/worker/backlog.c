/*
 * backlog.c
 *	  What a stream has yet to apply, and which stream is holding it back.
 *
 * Nothing here waits for a lock on a stream's relations, so monitoring never hangs.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/graph.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "log/log.h"
#include "log/progress.h"
#include "util/relation.h"
#include "worker/backlog.h"
#include "worker/status.h"

/*
 * Returns the stream, or the nearest one above it, that is stopped, or with count_failing is
 * failing.  Returns NULL if there is none.
 */
Stream *
stream_holding_back(const Stream *stream, bool count_failing)
{
	ListCell *cell;

	foreach(cell, catalog_with_streams_above(stream))
	{
		Stream *candidate = lfirst(cell);
		StreamStatus status;

		status_read(candidate->target, &status);
		if (stream_is_stopped(candidate) || (count_failing && status.failures > 0))
			return candidate;
	}
	return NULL;
}

/* The size of a stream's unconsumed chunks, as far as they can be read now. */
int64
stream_backlog_bytes(const Stream *stream)
{
	Backlog backlog = {0};

	(void) backlog_measure(stream, &backlog);
	return backlog.bytes;
}

/* Adds up a stream's unconsumed chunks; false if that cannot be done now. */
bool
backlog_measure(const Stream *stream, Backlog *backlog)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Progress progress = {0};
	bool is_kept = stream->broken == NULL || stream_reads_unstored_input(stream);
	bool known = is_kept && status_read_progress(stream, &progress, snapshot);
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		Oid log = internal_relid(log_table_name(((StreamSource *) lfirst(cell))->log_id));
		LogScan *scan;
		LogEntry entry;

		known = known && relation_try_lock(log);
		if (!known)
			break;
		scan = log_scan_begin(log, &progress.frontier, snapshot);
		while (log_scan_next(scan, &entry))
		{
			backlog->bytes += (int64) toast_datum_size(entry.chunk);
			backlog->oldest = Min(backlog->oldest, entry.stamp);
		}
		log_scan_end(scan);
	}
	UnregisterSnapshot(snapshot);
	return known;
}
