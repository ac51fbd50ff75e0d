/*
 * sealer.c
 *	  The process that seals, merges and vacuums the tables of one database.
 *
 * A statement cannot change a row that was moved after its snapshot was taken.
 * It locks its table before it takes that snapshot, so it never meets such a row
 * if we commit under an EXCLUSIVE lock: at a gap between writers.  A table whose
 * rows have lately been changed is locked all along.  Any other is locked only for
 * the commit, and if its writers leave no gap, not at all.  We back out as soon as
 * anyone waits for us.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_index.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/catcache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "mars3/internal.h"
#include "mars3/queue.h"

#define TURN_MS 1000
#define LOCK_TIMEOUT "100ms"
#define RECENT_CHANGE_MS 60000

/* Writers leave no gap if this many commit in this time without one showing. */
#define CROWD_COMMITS 3
#define CROWD_MS 50
#define GAP_TIMEOUT_MS 2000

/* How many rows one transaction moves, at most, with writers locked out and without. */
#define EXCLUSIVE_ROWS ((int64) 128 * 1024)
#define CONCURRENT_ROWS ((int64) 1024 * 1024)

/* Bounds on the garbage for which a table is vacuumed while it is being written. */
#define MIN_BUSY_GARBAGE ((int64) 64 * 1024)
#define MAX_BUSY_GARBAGE ((int64) 4096 * 1024)

#define MANY_PAGES 128

typedef enum Gap
{
	GAP_LOCKED,
	GAP_CROWDED,
	GAP_MISSED
} Gap;

PGDLLEXPORT void mars3_sealer_main(Datum arg);

static void attempt(const QueueEntry *entry);
static bool serve(const QueueEntry *entry, SealOutcome *outcome);
static bool create_toast(Relation table);
static bool wants_sweep(const QueueEntry *entry);
static bool wants_vacuum(Relation table, const QueueEntry *entry, bool is_quiet);
static void vacuum_table(Oid relid, bool is_quiet);
static bool has_many_pages(Oid relid);
static bool seal_between_writers(Relation table, const QueueEntry *entry, SealOutcome *outcome);
static bool needs_exclusion(Relation table, TableKey key);
static bool is_subscribed(Relation table);
static Gap await_gap(Relation table, TableKey key);
static bool is_awaited(Relation table);
static void on_exit_sealer(int code, Datum arg);

/* Main function of the sealer, which takes one turn in a database. */
void
mars3_sealer_main(Datum arg)
{
	static const char *const settings[][2] = {
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"lock_timeout", LOCK_TIMEOUT},
		{"search_path", ""},
		{"synchronous_commit", "off"},
		{"zero_damaged_pages", "off"},
	};
	Oid database = DatumGetObjectId(arg);
	TimestampTz start = GetCurrentTimestamp();
	QueueEntry entry;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	before_shmem_exit(on_exit_sealer, 0);
	seal_queue_set_sealer(database);
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	for (size_t i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);

	/* For what must outlive the transactions of a VACUUM, which includes its statement. */
	PortalContext = AllocSetContextCreate(TopMemoryContext, "mars3 sealer", ALLOCSET_SMALL_SIZES);
	while (seal_queue_next(database, &entry) <= GetCurrentTimestamp())
	{
		attempt(&entry);
		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), TURN_MS))
			break;
	}
}

/* Serves one table.  An error ends the process; only a lock timeout does so silently. */
static void
attempt(const QueueEntry *entry)
{
	TimestampTz start = GetCurrentTimestamp();
	SealOutcome outcome = {0};

	seal_queue_count_attempt(entry->key);
	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		if (serve(entry, &outcome))
		{
			CommitTransactionCommand();
			outcome.rest_until = 2 * GetCurrentTimestamp() - start;
			seal_queue_report(entry->key, &outcome);
		}
		else
			AbortCurrentTransaction();
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
			PG_RE_THROW();
		FlushErrorState();
		proc_exit(0);
	}
	PG_END_TRY();
}

/* Vacuums a table or seals it, whichever is due.  Returns false to back out. */
static bool
serve(const QueueEntry *entry, SealOutcome *outcome)
{
	TimestampTz now = GetCurrentTimestamp();
	bool wants_seal = seal_entry_seal_time(entry) <= now;
	bool is_quiet = !wants_seal && seal_entry_quiet_from(entry) <= now;
	Relation table;
	bool done = true;

	if (!ConditionalLockRelationOid(entry->key.relid, ShareUpdateExclusiveLock))
		return false;
	table = try_relation_open(entry->key.relid, NoLock);
	outcome->is_moot = table == NULL || !is_mars3(table) || !mars3_options_of(table).autoseal;
	if (!outcome->is_moot && !OidIsValid(table->rd_rel->reltoastrelid))
		done = create_toast(table);
	else if (!outcome->is_moot)
	{
		outcome->swept = is_quiet && wants_sweep(entry);
		outcome->vacuumed = !outcome->swept && wants_vacuum(table, entry, is_quiet);
		pgstat_report_activity(STATE_RUNNING,
							   psprintf("%s %s", outcome->vacuumed ? "vacuuming" : "sealing",
										RelationGetRelationName(table)));
		if (!outcome->vacuumed && (wants_seal || outcome->swept))
			done = seal_between_writers(table, entry, outcome);
	}
	if (table != NULL)
		relation_close(table, NoLock);
	if (outcome->vacuumed)
	{
		vacuum_table(entry->key.relid, is_quiet);

		/* VACUUM skips a page that a reader has pinned, and cannot cut there.  Try once more. */
		outcome->kept_pages = !is_quiet || (entry->garbage > 0 && has_many_pages(entry->key.relid));
	}
	return done;
}

/* Gives a table its missing TOAST relation, unless it is in use.  It stays due for sealing. */
static bool
create_toast(Relation table)
{
	if (!ConditionalLockRelation(table, AccessExclusiveLock))
		return false;
	PushActiveSnapshot(GetTransactionSnapshot());
	mars3_ensure_toast(table);
	PopActiveSnapshot();
	return true;
}

/*
 * Whether to seal a quiet table's last few rows, which would keep VACUUM from giving
 * back the pages before them.  This is tried once, so that it cannot put VACUUM off.
 */
static bool
wants_sweep(const QueueEntry *entry)
{
	return entry->rows > 0 && !entry->was_swept && entry->attempts == 0 &&
		   has_many_pages(entry->key.relid);
}

/*
 * Whether to vacuum a table now.  That reads whole indexes, so a large table waits for more
 * garbage.
 */
static bool
wants_vacuum(Relation table, const QueueEntry *entry, bool is_quiet)
{
	int64 enough = table->rd_rel->relhasindex ? (int64) table->rd_rel->reltuples / 10 : 0;

	return seal_entry_can_vacuum(entry) &&
		   (is_quiet || entry->garbage >= Min(Max(enough, MIN_BUSY_GARBAGE), MAX_BUSY_GARBAGE));
}

/* Runs VACUUM, which ends the transaction and starts another.  A busy table keeps its pages. */
static void
vacuum_table(Oid relid, bool is_quiet)
{
	MemoryContext previous = MemoryContextSwitchTo(PortalContext);
	VacuumStmt *statement = makeNode(VacuumStmt);

	statement->is_vacuumcmd = true;
	statement->rels = list_make1(makeVacuumRelation(NULL, relid, NIL));
	statement->options = list_make2(makeDefElem("skip_locked", NULL, -1),
									makeDefElem("parallel", (Node *) makeInteger(0), -1));
	if (!is_quiet)
		statement->options =
			lappend(statement->options, makeDefElem("truncate", (Node *) makeBoolean(false), -1));
	MemoryContextSwitchTo(previous);

	SetConfigOption("lock_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	PushActiveSnapshot(GetTransactionSnapshot());
	ExecVacuum(make_parsestate(NULL), statement, true);
	if (ActiveSnapshotSet())
		PopActiveSnapshot();
	SetConfigOption("lock_timeout", LOCK_TIMEOUT, PGC_SUSET, PGC_S_OVERRIDE);
}

/* Whether a table's row tier is large enough to be worth more work.  Waits for no lock. */
static bool
has_many_pages(Oid relid)
{
	Relation table;
	bool has_many;

	if (!ConditionalLockRelationOid(relid, AccessShareLock) ||
		(table = try_relation_open(relid, NoLock)) == NULL)
		return false;
	has_many = RelationGetNumberOfBlocks(table) > MANY_PAGES;
	relation_close(table, NoLock);
	return has_many;
}

/* Seals a table, and returns whether to commit. */
static bool
seal_between_writers(Relation table, const QueueEntry *entry, SealOutcome *outcome)
{
	Gap gap = await_gap(table, entry->key);
	bool is_exclusive = needs_exclusion(table, entry->key);
	SealRules rules = {.thorough = false,
					   .min_rows = outcome->swept ? 1 : seal_min_rows,
					   .max_rows = is_exclusive ? EXCLUSIVE_ROWS : CONCURRENT_ROWS};
	QueueEntry present = *entry;

	if (gap == GAP_MISSED)
		return false;
	if (gap == GAP_CROWDED && is_exclusive)
		LockRelation(table, ExclusiveLock);
	else if (gap == GAP_LOCKED && !is_exclusive)
		UnlockRelation(table, ExclusiveLock);

	seal_queue_read(entry->key, &present);
	outcome->rows_moved = mars3_seal(table, rules);
	outcome->xid = GetTopTransactionIdIfAny();

	/* At the limit, there may be more than the entry has counted. */
	outcome->rows_handled =
		outcome->rows_moved < rules.max_rows
			? present.rows
			: Max(0, Min(outcome->rows_moved, present.rows - (int64) seal_min_rows));
	if (is_exclusive || outcome->rows_moved == 0)
		return true;
	gap = await_gap(table, entry->key);
	return gap == GAP_LOCKED || (gap == GAP_CROWDED && !needs_exclusion(table, entry->key));
}

/* Whether sealing must lock writers out, because they could miss a row that moves or fail on it. */
static bool
needs_exclusion(Relation table, TableKey key)
{
	QueueEntry entry;
	bool needed =
		seal_queue_read(key, &entry) &&
		!TimestampDifferenceExceeds(entry.last_change, GetCurrentTimestamp(), RECENT_CHANGE_MS);
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		needed |= index->rd_index->indisexclusion;
		index_close(index, AccessShareLock);
	}
	return needed || is_subscribed(table);
}

/*
 * Whether a subscription writes to a table, or to one that it is a partition of.  Its
 * worker looks rows up without a snapshot, and drops a change whose row it has missed.
 */
static bool
is_subscribed(Relation table)
{
	List *relids = list_make1_oid(RelationGetRelid(table));
	bool found = false;
	ListCell *cell;

	if (table->rd_rel->relispartition)
		relids = list_concat(relids, get_partition_ancestors(RelationGetRelid(table)));
	foreach(cell, relids)
	{
		CatCList *subscriptions =
			SearchSysCacheList1(SUBSCRIPTIONRELMAP, ObjectIdGetDatum(lfirst_oid(cell)));

		found |= subscriptions->n_members > 0;
		ReleaseSysCacheList(subscriptions);
	}
	return found;
}

/* Tries to lock writers out, without making any of them wait in line. */
static Gap
await_gap(Relation table, TableKey key)
{
	TimestampTz start = GetCurrentTimestamp();
	QueueEntry first = {0};
	QueueEntry last = {0};

	seal_queue_read(key, &first);
	while (!ConditionalLockRelation(table, ExclusiveLock))
	{
		TimestampTz now = GetCurrentTimestamp();

		if (is_awaited(table) || TimestampDifferenceExceeds(start, now, GAP_TIMEOUT_MS))
			return GAP_MISSED;
		if (TimestampDifferenceExceeds(start, now, CROWD_MS) && seal_queue_read(key, &last) &&
			last.commits - first.commits >= CROWD_COMMITS)
			return GAP_CROWDED;
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 1, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
	return GAP_LOCKED;
}

/* Whether another process waits for this transaction, or for its lock on the table. */
static bool
is_awaited(Relation table)
{
	TransactionId xid = GetTopTransactionIdIfAny();
	LOCKTAG tag;

	SET_LOCKTAG_TRANSACTION(tag, xid);
	return LockHasWaitersRelation(table, ShareUpdateExclusiveLock) ||
		   (TransactionIdIsValid(xid) && LockHasWaiters(&tag, ExclusiveLock, false));
}

/* Exit callback: records that no sealer is running. */
static void
on_exit_sealer(int code, Datum arg)
{
	seal_queue_set_sealer(InvalidOid);
}
