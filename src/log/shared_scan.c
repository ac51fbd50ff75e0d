/*
 * shared_scan.c
 *	  Scans of a log that the streams of one transaction share.
 *
 * The first scan of a log keeps a copy of its chunks, up to work_mem for all logs.  That serves
 * each later scan whose frontier has passed all that the first one's had.  Under one snapshot only
 * the transaction's own chunks can differ between scans, so writing to a log discards its copy,
 * and scans at a command ID that may not see the write share nothing from then on.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "log/shared_scan.h"

/* The chunks of a log beyond a frontier. */
typedef struct LogCopy
{
	Oid log;
	Frontier after;
	List *entries; /* LogEntries */
} LogCopy;

typedef struct Sharing
{
	MemoryContext context;
	MemoryContextCallback on_reset;
	TransactionId xmax;		 /* of the snapshot */
	uint32 xcnt;			 /* a later snapshot with the same xmax can only have a smaller one */
	CommandId least_command; /* at which a scan sees all chunks that the transaction has written */
	List *copies;
	Size memory_left;
} Sharing;

struct SharedScan
{
	const Frontier *after;
	LogScan *scan; /* NULL if it reads the copy */
	LogCopy *copy; /* that it reads or makes, or NULL */
	int position;
};

/* NULL unless the current transaction has called shared_scan_enable(). */
static Sharing *sharing = NULL;

static LogCopy *begin_copy(Oid log, const Frontier *after);
static void copy_entry(SharedScan *scan, LogEntry *entry);
static void end_sharing(void *arg);

/* Shares the scans under this snapshot until the transaction ends. */
void
shared_scan_enable(Snapshot snapshot)
{
	MemoryContext context = AllocSetContextCreate(TopTransactionContext, "streamext log copies",
												  ALLOCSET_DEFAULT_SIZES);

	sharing = MemoryContextAlloc(context, sizeof(Sharing));
	*sharing = (Sharing){.context = context,
						 .on_reset.func = end_sharing,
						 .xmax = snapshot->xmax,
						 .xcnt = snapshot->xcnt,
						 .memory_left = (Size) work_mem * 1024};
	MemoryContextRegisterResetCallback(context, &sharing->on_reset);
}

/* Discards the copies of a log, because the current transaction is writing to it. */
void
shared_scan_forget(Oid log)
{
	ListCell *cell;

	if (sharing == NULL)
		return;
	sharing->least_command = GetCurrentCommandId(false) + 1;
	foreach(cell, sharing->copies)
	{
		if (((LogCopy *) lfirst(cell))->log == log)
			sharing->copies = foreach_delete_current(sharing->copies, cell);
	}
}

/* Like log_scan_begin(). */
SharedScan *
shared_scan_begin(Oid log, const Frontier *after, Snapshot snapshot)
{
	SharedScan *scan = palloc0(sizeof(SharedScan));
	ListCell *cell;

	scan->after = after;
	if (sharing != NULL && sharing->xmax == snapshot->xmax && sharing->xcnt == snapshot->xcnt &&
		snapshot->curcid >= sharing->least_command)
	{
		foreach(cell, sharing->copies)
		{
			scan->copy = lfirst(cell);
			if (scan->copy->log == log && frontier_includes(after, &scan->copy->after))
				return scan;
		}
		scan->copy = begin_copy(log, after);
	}
	scan->scan = log_scan_begin(log, after, snapshot);
	return scan;
}

/* Like log_scan_next(). */
bool
shared_scan_next(SharedScan *scan, LogEntry *entry)
{
	if (scan->scan == NULL)
	{
		while (scan->position < list_length(scan->copy->entries))
		{
			CHECK_FOR_INTERRUPTS();
			*entry = *(LogEntry *) list_nth(scan->copy->entries, scan->position++);
			if (!frontier_contains(scan->after, entry->xid, entry->number))
				return true;
		}
		return false;
	}

	if (log_scan_next(scan->scan, entry))
	{
		if (scan->copy != NULL)
			copy_entry(scan, entry);
		return true;
	}

	/* Only a complete copy is offered to others. */
	if (scan->copy != NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(sharing->context);

		sharing->copies = lappend(sharing->copies, scan->copy);
		scan->copy = NULL;
		MemoryContextSwitchTo(previous);
	}
	return false;
}

/* Like log_scan_end(). */
void
shared_scan_end(SharedScan *scan)
{
	if (scan->scan != NULL)
		log_scan_end(scan->scan);
	pfree(scan);
}

/* A copy that has no chunks yet. */
static LogCopy *
begin_copy(Oid log, const Frontier *after)
{
	LogCopy *copy = MemoryContextAlloc(sharing->context, sizeof(LogCopy));

	*copy = (LogCopy){.log = log, .after = frontier_copy(after, sharing->context)};
	return copy;
}

/*
 * Adds a chunk to a scan's copy, and points the entry at it.  Gives the copy up if memory is full.
 */
static void
copy_entry(SharedScan *scan, LogEntry *entry)
{
	Size size = sizeof(LogEntry) + toast_raw_datum_size(entry->chunk);
	MemoryContext previous;

	if (size > sharing->memory_left)
	{
		scan->copy = NULL;
		return;
	}
	sharing->memory_left -= size;

	previous = MemoryContextSwitchTo(sharing->context);
	entry->chunk = PointerGetDatum(PG_DETOAST_DATUM_COPY(entry->chunk));
	scan->copy->entries =
		lappend(scan->copy->entries, memcpy(palloc(sizeof(LogEntry)), entry, sizeof(LogEntry)));
	MemoryContextSwitchTo(previous);
}

/* Memory context callback: the transaction has ended. */
static void
end_sharing(void *arg)
{
	sharing = NULL;
}
