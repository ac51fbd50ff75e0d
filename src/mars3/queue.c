/*
 * queue.c
 *	  Counts the rows that each table has been given, in shared memory, and says
 *	  when it is due.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/procarray.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "mars3/queue.h"

#define QUEUE_NAME "streamext mars3"
#define MAX_ENTRIES 16384

/* A table that never pauses is sealed after this many times the delay. */
#define BUSY_DELAY_FACTOR 30

/* After a failure, the wait doubles a few times; after the last attempt the entry goes. */
#define FIRST_RETRY_MS 250
#define MAX_DOUBLINGS 6
#define MAX_ATTEMPTS 40

#define HORIZON_POLL_MS 1000
#define LAUNCHER_START_MS 5000

typedef struct Queue
{
	LWLock *lock; /* for all of this, and the entries */
	Latch *launcher;
	TimestampTz launcher_requested;
	pid_t sealer;
	Oid sealer_database;
} Queue;

/* What this transaction has done to a table. */
typedef struct Note
{
	Oid relid;
	int64 rows;
	bool has_change;
} Note;

int seal_min_rows = 1024;
static int seal_delay_ms = 2000;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;
static Queue *queue = NULL;
static HTAB *entries;

static HTAB *notes = NULL; /* in TopTransactionContext */
static Note *last_note = NULL;

static void request_memory(void);
static void attach_memory(void);
static void on_transaction(XactEvent event, void *arg);
static void publish_notes(void);
static QueueEntry *provide_entry(TableKey key);
static TimestampTz due_time(const QueueEntry *entry, TimestampTz now);
static bool has_work(const QueueEntry *entry);
static bool needs_vacuum(const QueueEntry *entry);

/* Defines the settings, and asks for shared memory. */
void
seal_queue_init(void)
{
	DefineCustomIntVariable(
		"streamext.seal_delay",
		"How long a mars3 table must be unwritten before a few rows are sealed.", NULL,
		&seal_delay_ms, seal_delay_ms, 0, 24 * 3600 * 1000, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL,
		NULL);
	DefineCustomIntVariable("streamext.seal_min_rows",
							"The fewest rows of a mars3 table that are sealed in the background.",
							NULL, &seal_min_rows, seal_min_rows, 1, BUSY_ROWS, PGC_SIGHUP, 0, NULL,
							NULL, NULL);
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

/* Notes that rows were written, deleted or locked, to be counted if the transaction commits. */
void
seal_queue_note(Relation table, int64 rows, bool is_change)
{
	static bool registered = false;
	Oid relid = OidIsValid(table->rd_rel->relrewrite) ? table->rd_rel->relrewrite : table->rd_id;

	if (queue == NULL || RelationUsesLocalBuffers(table) || IsBinaryUpgrade)
		return;
	if (!registered)
		RegisterXactCallback(on_transaction, NULL);
	registered = true;

	if (last_note == NULL || last_note->relid != relid)
	{
		HASHCTL control = {
			.keysize = sizeof(Oid), .entrysize = sizeof(Note), .hcxt = TopTransactionContext};
		bool found;

		if (notes == NULL)
			notes = hash_create("mars3 notes", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		last_note = hash_search(notes, &relid, HASH_ENTER, &found);
		if (!found)
			*last_note = (Note){.relid = relid};
	}
	last_note->rows += rows;
	last_note->has_change |= is_change;
}

/* Notes that a table's groups may want merging. */
void
seal_queue_note_groups(Relation table)
{
	seal_queue_note(table, seal_min_rows, false);
}

/* Copies the entry that is due first, in a database or in any, and returns when that is. */
TimestampTz
seal_queue_next(Oid database, QueueEntry *next)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz first = NOT_DUE;
	HASH_SEQ_STATUS status;
	QueueEntry *entry;

	LWLockAcquire(queue->lock, LW_SHARED);
	hash_seq_init(&status, entries);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		TimestampTz due = due_time(entry, now);

		if (due < first && (!OidIsValid(database) || entry->key.database == database))
		{
			first = due;
			*next = *entry;
		}
	}
	LWLockRelease(queue->lock);
	return first;
}

/* Postpones an entry as if the attempt that now begins had failed. */
void
seal_queue_count_attempt(TableKey key)
{
	QueueEntry *entry;

	LWLockAcquire(queue->lock, LW_EXCLUSIVE);
	entry = hash_search(entries, &key, HASH_FIND, NULL);
	if (entry != NULL && entry->attempts == MAX_ATTEMPTS)
		hash_search(entries, &key, HASH_REMOVE, NULL);
	else if (entry != NULL)
	{
		entry->not_before = TimestampTzPlusMilliseconds(
			GetCurrentTimestamp(), (int64) FIRST_RETRY_MS << Min(entry->attempts, MAX_DOUBLINGS));
		entry->attempts++;
	}
	LWLockRelease(queue->lock);
}

/* Copies an entry, if it exists. */
bool
seal_queue_read(TableKey key, QueueEntry *copy)
{
	QueueEntry *entry;

	LWLockAcquire(queue->lock, LW_SHARED);
	entry = hash_search(entries, &key, HASH_FIND, NULL);
	if (entry != NULL)
		*copy = *entry;
	LWLockRelease(queue->lock);
	return entry != NULL;
}

/* Records an attempt that has succeeded. */
void
seal_queue_report(TableKey key, const SealOutcome *outcome)
{
	QueueEntry *entry;

	LWLockAcquire(queue->lock, LW_EXCLUSIVE);
	entry = hash_search(entries, &key, HASH_FIND, NULL);
	if (entry != NULL)
	{
		entry->rows = Max(0, entry->rows - outcome->rows_handled);
		if (outcome->rows_handled > 0)
			entry->first_write = entry->last_write;
		entry->garbage = (outcome->vacuumed ? 0 : entry->garbage) + outcome->rows_moved;
		if (outcome->vacuumed)
			entry->has_empty_pages = outcome->kept_pages;
		if (outcome->rows_moved > 0)
			entry->garbage_xid = outcome->xid;
		if (outcome->swept || outcome->rows_moved > 0)
			entry->was_swept = outcome->swept;
		entry->attempts = 0;
		entry->not_before = outcome->rest_until;
		if (outcome->is_moot || (entry->rows == 0 && !needs_vacuum(entry)))
			hash_search(entries, &key, HASH_REMOVE, NULL);
	}
	LWLockRelease(queue->lock);
}

/* Removes the entries of a database that has been dropped. */
void
seal_queue_forget_database(Oid database)
{
	HASH_SEQ_STATUS status;
	QueueEntry *entry;

	LWLockAcquire(queue->lock, LW_EXCLUSIVE);
	hash_seq_init(&status, entries);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		if (entry->key.database == database)
			hash_search(entries, &entry->key, HASH_REMOVE, NULL);
	}
	LWLockRelease(queue->lock);
}

/* When a table counts as quiet, unless it is written again. */
TimestampTz
seal_entry_quiet_from(const QueueEntry *entry)
{
	return TimestampTzPlusMilliseconds(entry->last_write, seal_delay_ms);
}

/* When a table is to be sealed. */
TimestampTz
seal_entry_seal_time(const QueueEntry *entry)
{
	if (entry->rows < seal_min_rows)
		return NOT_DUE;
	if (entry->rows >= BUSY_ROWS)
		return entry->first_write;
	return Min(
		seal_entry_quiet_from(entry),
		TimestampTzPlusMilliseconds(entry->first_write, (int64) BUSY_DELAY_FACTOR * seal_delay_ms));
}

/* Whether a table needs a vacuum, and no snapshot sees moved rows in their old place. */
bool
seal_entry_can_vacuum(const QueueEntry *entry)
{
	return needs_vacuum(entry) &&
		   (entry->garbage == 0 ||
			TransactionIdPrecedes(entry->garbage_xid, GetOldestTransactionIdConsideredRunning()));
}

/* Makes this process the launcher, unless there is one. */
bool
seal_queue_attach_launcher(void)
{
	LWLockAcquire(queue->lock, LW_EXCLUSIVE);
	if (queue->launcher == NULL)
		queue->launcher = MyLatch;
	queue->launcher_requested = 0;
	LWLockRelease(queue->lock);
	return queue->launcher == MyLatch;
}

/*
 * Ends this process's role as the launcher, unless work has arrived and "force" is not set.
 * Returns whether the queue has no work.
 */
bool
seal_queue_detach_launcher(bool force)
{
	HASH_SEQ_STATUS status;
	QueueEntry *entry;
	bool is_idle = true;

	LWLockAcquire(queue->lock, LW_EXCLUSIVE);
	hash_seq_init(&status, entries);
	while ((entry = hash_seq_search(&status)) != NULL)
		is_idle &= !has_work(entry);
	if ((is_idle || force) && queue->launcher == MyLatch)
		queue->launcher = NULL;
	LWLockRelease(queue->lock);
	return is_idle;
}

/* Says that this process is the sealer, in this database; or with InvalidOid, that none is. */
void
seal_queue_set_sealer(Oid database)
{
	LWLockAcquire(queue->lock, LW_EXCLUSIVE);
	queue->sealer = MyProcPid;
	queue->sealer_database = database;
	LWLockRelease(queue->lock);
}

/* Terminates the sealer, if it is in this database. */
void
seal_queue_stop_sealer(Oid database)
{
	LWLockAcquire(queue->lock, LW_SHARED);
	if (queue->sealer_database == database)
		(void) kill(queue->sealer, SIGTERM);
	LWLockRelease(queue->lock);
}

/* shmem_request_hook */
static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(Queue) + hash_estimate_size(MAX_ENTRIES, sizeof(QueueEntry)));
	RequestNamedLWLockTranche(QUEUE_NAME, 1);
}

/* shmem_startup_hook */
static void
attach_memory(void)
{
	HASHCTL control = {.keysize = sizeof(TableKey), .entrysize = sizeof(QueueEntry)};
	bool found;

	if (next_startup_hook != NULL)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	queue = ShmemInitStruct(QUEUE_NAME, sizeof(Queue), &found);
	if (!found)
		*queue = (Queue){.lock = &GetNamedLWLockTranche(QUEUE_NAME)->lock};
	entries = ShmemInitHash(QUEUE_NAME " tables", MAX_ENTRIES, MAX_ENTRIES, &control,
							HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);
	LWLockRelease(AddinShmemInitLock);
}

/* Publishes or discards the notes of a transaction that ends. */
static void
on_transaction(XactEvent event, void *arg)
{
	if (notes == NULL || event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		return;
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
		publish_notes();
	notes = NULL;
	last_note = NULL;
}

/* Adds the transaction's notes to the queue, and starts or wakes the launcher.  Must not fail. */
static void
publish_notes(void)
{
	TimestampTz now = GetCurrentTimestamp();
	HASH_SEQ_STATUS status;
	bool needs_launcher = false;
	Note *note;

	LWLockAcquire(queue->lock, LW_EXCLUSIVE);
	hash_seq_init(&status, notes);
	while ((note = hash_seq_search(&status)) != NULL)
	{
		QueueEntry *entry =
			provide_entry((TableKey){.database = MyDatabaseId, .relid = note->relid});
		TimestampTz was_due;

		if (entry == NULL)
			continue;
		was_due = seal_entry_seal_time(entry);
		if (entry->rows == 0)
			entry->first_write = now;
		if (note->has_change)
			entry->last_change = now;
		entry->rows += note->rows;
		entry->last_write = now;
		entry->commits++;
		needs_launcher |= has_work(entry);
		if (queue->launcher != NULL && seal_entry_seal_time(entry) < was_due)
			SetLatch(queue->launcher);
	}
	if (needs_launcher && queue->launcher == NULL &&
		TimestampDifferenceExceeds(queue->launcher_requested, now, LAUNCHER_START_MS) &&
		seal_launcher_start())
		queue->launcher_requested = now;
	LWLockRelease(queue->lock);
}

/* A table's entry.  In a full queue, those without work make room; NULL if none does. */
static QueueEntry *
provide_entry(TableKey key)
{
	bool found;
	QueueEntry *entry = hash_search(entries, &key, HASH_ENTER_NULL, &found);

	if (entry == NULL)
	{
		HASH_SEQ_STATUS status;

		hash_seq_init(&status, entries);
		while ((entry = hash_seq_search(&status)) != NULL)
		{
			if (!has_work(entry))
				hash_search(entries, &entry->key, HASH_REMOVE, NULL);
		}
		entry = hash_search(entries, &key, HASH_ENTER_NULL, &found);
	}
	if (entry != NULL && !found)
		*entry = (QueueEntry){.key = key};
	return entry;
}

/* When a table is to be sealed or vacuumed, or its garbage looked at again. */
static TimestampTz
due_time(const QueueEntry *entry, TimestampTz now)
{
	TimestampTz vacuum = needs_vacuum(entry) ? seal_entry_quiet_from(entry) : NOT_DUE;

	if (vacuum <= now && !seal_entry_can_vacuum(entry))
		vacuum = TimestampTzPlusMilliseconds(now, HORIZON_POLL_MS);
	return Max(entry->not_before, Min(vacuum, seal_entry_seal_time(entry)));
}

/* Whether an entry falls due even if its table is not written again. */
static bool
has_work(const QueueEntry *entry)
{
	return entry->rows >= seal_min_rows || needs_vacuum(entry);
}

/* Whether a table has space to give back, now or later. */
static bool
needs_vacuum(const QueueEntry *entry)
{
	return entry->garbage > 0 || entry->has_empty_pages;
}
