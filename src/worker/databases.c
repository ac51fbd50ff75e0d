/*
 * databases.c
 *	  Which databases can have workers, and what statements about a database need of them.
 */
#include "postgres.h"

#include <signal.h>

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/logical/slot.h"
#include "compat/compat.h"
#include "worker/databases.h"
#include "worker/decoder_launcher.h"
#include "worker/shared.h"
#include "worker/worker.h"

static bool rescan_at_commit = false;

static void on_transaction(XactEvent event, void *arg);

/* The OIDs of the databases that accept connections. */
List *
databases_allowing_connections(void)
{
	List *databases = NIL;
	Relation rel;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	rel = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(rel, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

		if (database->datallowconn && !database_is_invalid_form(database))
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(previous);
	}
	table_endscan(scan);
	table_close(rel, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	return databases;
}

/*
 * Raises an error if a database has a decoder's slot.  After SET TABLESPACE, no table would match
 * the files named in the WAL that is yet to be decoded.
 */
void
workers_check_movable(const char *database)
{
	if (list_member_oid(decoder_slot_databases(), get_database_oid(database, true)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot move database \"%s\" while it has logical capture", database),
				errdetail("What was written before the move could no longer be decoded."),
				errhint("Give its streams capture = 'trigger' meanwhile, with streamext.keep_slot "
						"off."));
}

/*
 * Ends the workers and the decoder of a database, at once.  The caller holds a lock
 * on the database that keeps new ones from connecting.
 */
void
workers_terminate(Oid database)
{
	for (WorkerSlot *slot = worker_shared->slots; slot < worker_shared->slots + worker_pool_size;
		 slot++)
	{
		Latch *latch = slot->latch;
		int pid = latch != NULL ? latch->owner_pid : 0;

		if (pid != 0 && pg_atomic_read_u32(&slot->database) == database)
			(void) kill(pid, SIGTERM);
	}
	decoder_stop(database);
	workers_request(database);
}

/* Makes the launcher visit every database once this transaction, which opens one, has committed. */
void
workers_rescan_at_commit(void)
{
	static bool registered = false;

	if (!registered)
		RegisterXactCallback(on_transaction, NULL);
	registered = rescan_at_commit = true;
}

/* Carries out workers_rescan_at_commit(). */
static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && rescan_at_commit)
		workers_request(InvalidOid);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		rescan_at_commit = false;
}
