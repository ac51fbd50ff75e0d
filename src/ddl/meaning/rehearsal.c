/*
 * rehearsal.c
 *	  Runs an action with views and functions as they were before the statement.
 *
 * The rewriter takes a view's query only from the catalog.  So the former rows are put back
 * there, in a subtransaction that is then rolled back.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "utils/inval.h"
#include "utils/rel.h"

#include "ddl/meaning/change.h"
#include "util/subtransaction.h"

/* An action, and the Changes to undo for it. */
typedef struct Rehearsal
{
	List *changes;
	SubtransactionAction action;
	void *arg;
} Rehearsal;

static void undo_and_act(void *arg);
static void put_back(Oid catalog, AttrNumber oid_column, HeapTuple former);

/* Runs an action with the former rows of some Changes in place.  Returns false if it raised. */
bool
changes_rehearse_undone(List *changes, SubtransactionAction action, void *arg)
{
	Rehearsal rehearsal = {.changes = changes, .action = action, .arg = arg};

	return subtransaction_rehearse(undo_and_act, &rehearsal) == NULL;
}

/* The SubtransactionAction that carries out a Rehearsal. */
static void
undo_and_act(void *arg)
{
	const Rehearsal *rehearsal = arg;
	ListCell *cell;

	foreach(cell, rehearsal->changes)
	{
		const Change *change = lfirst(cell);

		if (change->former_row == NULL)
			continue;
		if (change->aspect.kind == RELIES_ON_VIEW)
		{
			put_back(RewriteRelationId, Anum_pg_rewrite_oid, change->former_row);
			CacheInvalidateRelcacheByRelid(change->aspect.object);
		}
		else
			put_back(ProcedureRelationId, Anum_pg_proc_oid, change->former_row);
		CommandCounterIncrement();
	}
	rehearsal->action(rehearsal->arg);
}

/* Replaces a row of a catalog with a former version of it. */
static void
put_back(Oid catalog, AttrNumber oid_column, HeapTuple former)
{
	Relation rel = table_open(catalog, RowExclusiveLock);
	bool isnull;
	Oid object = DatumGetObjectId(heap_getattr(former, oid_column, RelationGetDescr(rel), &isnull));
	HeapTuple present = get_catalog_object_by_oid(rel, oid_column, object);

	CatalogTupleUpdate(rel, &present->t_self, heap_copytuple(former));
	table_close(rel, RowExclusiveLock);
}
