/*
 * trim.c
 *	  Decides when a worker trims the logs that its batches have consumed.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/streams.h"
#include "log/frontier.h"
#include "log/log.h"
#include "worker/shared.h"
#include "worker/transaction.h"
#include "worker/trim.h"

#define TRIM_INTERVAL MILLISECONDS(1000)

typedef struct TrimmedLog
{
	Oid source;
	bool has_consumed;
	Frontier trimmed;
} TrimmedLog;

static MemoryContext trim_context = NULL;
static List *logs = NIL;
static TimestampTz due = NEVER;

static void trim_log(TrimmedLog *log);

/* Forgets which logs are to be trimmed, and how far each has been. */
void
trim_reset(void)
{
	if (trim_context == NULL)
		trim_context =
			AllocSetContextCreate(TopMemoryContext, "streamext trim", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(trim_context);
	logs = NIL;
}

/* Notes that a stream's logs may have chunks that nobody needs. */
void
trim_note_consumed(const Stream *stream)
{
	MemoryContext previous = MemoryContextSwitchTo(trim_context);
	ListCell *source;
	ListCell *cell;

	foreach(source, stream->sources)
	{
		Oid relid = ((StreamSource *) lfirst(source))->relid;
		TrimmedLog *log = NULL;

		foreach(cell, logs)
		{
			if (((TrimmedLog *) lfirst(cell))->source == relid)
				log = lfirst(cell);
		}
		if (log == NULL)
			logs = lappend(logs, log = palloc0(sizeof(TrimmedLog)));
		log->source = relid;
		log->has_consumed = true;
	}
	if (due == NEVER)
		due = GetCurrentTimestamp() + TRIM_INTERVAL;
	MemoryContextSwitchTo(previous);
}

/*
 * Trims the logs noted by trim_note_consumed(), at once or when due, and returns when that next
 * is.
 */
TimestampTz
trim_run(bool at_once)
{
	ListCell *cell;

	if (!at_once && GetCurrentTimestamp() < due)
		return due;
	due = NEVER;
	foreach(cell, logs)
	{
		TrimmedLog *log = lfirst(cell);

		if (log->has_consumed)
			trim_log(log);
		if (log->has_consumed)
			due = GetCurrentTimestamp() + TRIM_INTERVAL;
	}
	return due;
}

/* Trims one log, in a transaction.  If that fails, it is tried again later. */
static void
trim_log(TrimmedLog *log)
{
	PG_TRY();
	{
		Frontier reached = log->trimmed;
		bool done;
		uint64 *running;

		worker_begin_transaction("trimming a change log", true);
		done = log_trim(log->source, &reached);
		running = MemoryContextAlloc(trim_context, (reached.nrunning + 1) * sizeof(uint64));
		for (int i = 0; i < reached.nrunning; i++)
			running[i] = reached.running[i];
		worker_commit();

		if (log->trimmed.running != NULL)
			pfree(log->trimmed.running);
		log->trimmed = reached;
		log->trimmed.running = running;
		log->has_consumed = !done;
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
}
