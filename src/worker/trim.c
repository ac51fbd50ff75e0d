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
#include "worker/status.h"
#include "worker/transaction.h"
#include "worker/trim.h"

#define TRIM_INTERVAL MILLISECONDS(1000)

/* Logs share a transaction, and so a transaction ID.  Each takes up to five locks. */
#define LOGS_PER_TRANSACTION 128

typedef struct TrimmedLog
{
	Oid source;
	bool has_consumed;
	Frontier trimmed;
} TrimmedLog;

static MemoryContext trim_context = NULL;
static List *logs = NIL;
static TimestampTz due = NEVER;

static bool trim_logs(List *some);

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
	List *consumed = NIL;
	MemoryContext previous;
	ListCell *cell;

	if (!at_once && GetCurrentTimestamp() < due)
		return due;

	previous = MemoryContextSwitchTo(trim_context);
	for (int i = 0; i < list_length(logs); i++)
	{
		TrimmedLog *log = list_nth(logs, i);

		if (log->has_consumed)
			consumed = lappend(consumed, log);
		if (list_length(consumed) < LOGS_PER_TRANSACTION && i + 1 < list_length(logs))
			continue;

		/* A log that cannot be trimmed must not hold up the others. */
		if (consumed != NIL && !trim_logs(consumed) && list_length(consumed) > 1)
		{
			foreach(cell, consumed)
			{
				List *one = list_make1(lfirst(cell));

				(void) trim_logs(one);
				list_free(one);
			}
		}
		list_free(consumed);
		consumed = NIL;
	}
	MemoryContextSwitchTo(previous);

	due = NEVER;
	foreach(cell, logs)
	{
		if (((TrimmedLog *) lfirst(cell))->has_consumed)
			due = GetCurrentTimestamp() + TRIM_INTERVAL;
	}
	return due;
}

/* Trims some TrimmedLogs in one transaction.  Returns false if that has failed. */
static bool
trim_logs(List *some)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "streamext trim", ALLOCSET_DEFAULT_SIZES);
	TrimmedLog *reached = MemoryContextAlloc(scratch, list_length(some) * sizeof(TrimmedLog));
	volatile bool succeeded = true;

	PG_TRY();
	{
		worker_begin_transaction("trimming change logs", true);
		for (int i = 0; i < list_length(some); i++)
		{
			TrimmedLog *log = &reached[i];

			*log = *(TrimmedLog *) list_nth(some, i);
			log->has_consumed = !log_trim(log->source, status_read_progress, &log->trimmed);
			log->trimmed = frontier_copy(&log->trimmed, scratch);
		}
		worker_commit();
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE && list_length(some) == 1)
			EmitErrorReport();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		worker_abort();
		succeeded = false;
	}
	PG_END_TRY();

	for (int i = 0; succeeded && i < list_length(some); i++)
	{
		TrimmedLog *log = list_nth(some, i);

		if (log->trimmed.running != NULL)
			pfree(log->trimmed.running);
		log->trimmed = frontier_copy(&reached[i].trimmed, trim_context);
		log->has_consumed = reached[i].has_consumed;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return succeeded;
}
