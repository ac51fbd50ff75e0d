/*
 * reading.c
 *	  Makes sure that a stream's logs have all that a snapshot sees.
 *
 * The trigger's chunks commit with the changes that they describe.  Decoded ones
 * come later: a reader notes the end of the WAL after it has taken its snapshot,
 * waits for the decoder to get there, and claims its own transaction's changes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "capture/logical/claim.h"
#include "capture/logical/decoder_shmem.h"
#include "catalog/history.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "log/log.h"
#include "util/relation.h"

static const char *gap_of(const Stream *stream, XLogRecPtr whole_since);
static List *late_logs(const Stream *stream);

/* The position to pass to capture_complete() for a snapshot that has just been taken. */
XLogRecPtr
capture_wal_position(List *streams)
{
	ListCell *cell;

	foreach(cell, streams)
	{
		if (stream_is_logical(lfirst(cell)))
			return decoder_wal_end();
	}
	return InvalidXLogRecPtr;
}

/*
 * Gets the commits before a WAL position, and the current transaction's changes, into a stream's
 * logs.  Returns NULL, or the reason why changes are permanently missing.
 */
const char *
capture_complete(const Stream *stream, XLogRecPtr wal_position)
{
	const char *gap;
	ListCell *cell;

	if (!stream_is_logical(stream))
		return NULL;
	gap = gap_of(stream, decoder_await(wal_position));
	foreach(cell, late_logs(stream))
		log_expect_late_chunks(lfirst_oid(cell));
	foreach(cell, stream->sources)
		capture_claim(((StreamSource *) lfirst(cell))->relid,
					  ((StreamSource *) lfirst(cell))->log_id);
	return gap;
}

/* Why a stream has missed changes, if that is known without waiting; otherwise NULL. */
const char *
capture_known_gap(const Stream *stream)
{
	return stream_is_logical(stream) && !RecoveryInProgress()
			   ? gap_of(stream, decoder_whole_since())
			   : NULL;
}

/* Pushes a new snapshot under which to read a stream's backlog without having the stream's lock. */
void
capture_push_snapshot(const Stream *stream)
{
	bool has_backlog = !stream->paused && stream->broken == NULL;
	ListCell *cell;

	if (has_backlog && stream_is_logical(stream) && RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("recovery is in progress"),
				errhint("The backlog of a stream with logical capture is only known on the "
						"primary."));
	if (stream_is_logical(stream))
	{
		foreach(cell, stream->sources)
			capture_check_not_writing(((StreamSource *) lfirst(cell))->relid);
	}
	foreach(cell, late_logs(stream))
		log_prevent_trimming(lfirst_oid(cell));

	PushCopiedSnapshot(GetLatestSnapshot());
	if (has_backlog)
	{
		const char *gap = capture_complete(
			stream, capture_wal_position(list_make1(unconstify(Stream *, stream))));

		if (gap != NULL)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("stream \"%s\" is broken", stream->name), errdetail("Reason: %s.", gap),
					errhint_broken_stream(stream));
	}
	capture_flush();
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}

/* Pops the snapshot of capture_push_snapshot(), and allows trimming again. */
void
capture_pop_snapshot(const Stream *stream)
{
	ListCell *cell;

	PopActiveSnapshot();
	foreach(cell, late_logs(stream))
		log_allow_trimming(lfirst_oid(cell));
}

/* Returns why a stream is broken if its logs are complete only from this position, or NULL. */
static const char *
gap_of(const Stream *stream, XLogRecPtr whole_since)
{
	if (stream->decoded_since >= whole_since)
		return NULL;
	return "its replication slot was dropped, invalidated or advanced";
}

/* The logs of a stream that this process may read under a later snapshot. */
static List *
late_logs(const Stream *stream)
{
	List *logs = NIL;
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		Oid log = internal_relid(log_table_name(((StreamSource *) lfirst(cell))->log_id));

		if (stream_is_logical(stream) || log_has_late_chunks(log))
			logs = lappend_oid(logs, log);
	}
	return logs;
}
