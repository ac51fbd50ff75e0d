/*
 * trim_changes.c
 *	  Decides when a worker deletes the changes that streams have kept long enough.
 *
 * This is no part of a batch, so it also serves streams that are idle, paused or broken.  Between
 * two rounds the worker may exit: the launcher starts another for the time that it returns.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/options.h"
#include "catalog/streams.h"
#include "engine/changes/keeping.h"
#include "worker/shared.h"
#include "worker/transaction.h"
#include "worker/trim_changes.h"
#include "worker/worker.h"

/* Changes may outlive their time by this part of it, within limits, so that many go at once. */
#define SLACK_DIVISOR 16
#define LEAST_SLACK MILLISECONDS(500)
#define MOST_SLACK MILLISECONDS(300000)

#define RETRY_INTERVAL MILLISECONDS(1000)

/* A stream with "keep_changes". */
typedef struct Keeper
{
	int32 stream_id;
	int64 duration;
	TimestampTz due; /* NEVER if it was found to keep nothing */
	uint64 changes;	 /* workers_change_count() before it was last looked at */
} Keeper;

static List *keepers = NIL; /* in TopMemoryContext */
static uint64 read_generation = 0;
static bool has_read_catalog = false;

static void read_keepers(void);
static TimestampTz trim_stream(const Keeper *keeper);
static int64 slack_of(const Keeper *keeper);

/* Trims the kept changes of the streams for which that is due, and returns when it next is. */
TimestampTz
trim_changes_run(void)
{
	TimestampTz next = NEVER;
	ListCell *cell;

	if (!has_read_catalog || read_generation != catalog_generation_seen())
		read_keepers();
	foreach(cell, keepers)
	{
		Keeper *keeper = lfirst(cell);
		uint64 changes = workers_change_count(keeper->stream_id);
		TimestampTz now = GetCurrentTimestamp();

		if (keeper->due == NEVER && changes != keeper->changes)
			keeper->due = now + keeper->duration + slack_of(keeper);
		if (keeper->due <= now)
		{
			keeper->changes = changes;
			keeper->due = trim_stream(keeper);
		}
		next = Min(next, keeper->due);
	}
	return next;
}

/* Lists the streams that keep changes, each as due.  An error ends the worker; another starts. */
static void
read_keepers(void)
{
	ListCell *cell;

	list_free_deep(keepers);
	keepers = NIL;
	worker_begin_transaction("looking for kept changes", false);
	(void) set_config_option("lock_timeout", "0", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
							 0, false);
	read_generation = catalog_generation();
	foreach(cell, catalog_all_streams())
	{
		const Stream *stream = lfirst(cell);
		MemoryContext previous;
		Keeper *keeper;

		if (!stream_keeps_changes(stream) || stream->format != STREAM_FORMAT)
			continue;
		keeper = MemoryContextAlloc(TopMemoryContext, sizeof(Keeper));
		*keeper = (Keeper){.stream_id = stream->id, .duration = stream_keep_duration(stream)};
		previous = MemoryContextSwitchTo(TopMemoryContext);
		keepers = lappend(keepers, keeper);
		MemoryContextSwitchTo(previous);
	}
	worker_commit();
	has_read_catalog = true;
}

/* Trims one stream's changes, in a transaction of its own, and returns when to do so again. */
static TimestampTz
trim_stream(const Keeper *keeper)
{
	volatile TimestampTz due = GetCurrentTimestamp() + RETRY_INTERVAL;

	PG_TRY();
	{
		TimestampTz oldest = DT_NOEND;
		const Stream *stream;

		worker_begin_transaction("trimming kept changes", true);
		PushActiveSnapshot(GetTransactionSnapshot());

		/* The option may have been lengthened since the keepers were listed. */
		stream = catalog_stream_by_id(keeper->stream_id);
		if (stream != NULL && stream_keeps_changes(stream))
			oldest = keeping_trim(stream, GetCurrentTimestamp() - stream_keep_duration(stream));
		PopActiveSnapshot();
		worker_commit();
		due = oldest == DT_NOEND ? NEVER : oldest + keeper->duration + slack_of(keeper);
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
	return due;
}

/* How long a stream's changes may outlive their time, in microseconds. */
static int64
slack_of(const Keeper *keeper)
{
	return Min(Max(keeper->duration / SLACK_DIVISOR, LEAST_SLACK), MOST_SLACK);
}
