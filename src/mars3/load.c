/*
 * load.c
 *	  Inserts rows: into the row tier, or for a bulk load straight into groups.
 *
 * The rows of a load have no TID and cannot be read until it is finished.  So a
 * table is not loaded if an index, a trigger or logical decoding wants them
 * sooner.  A load that turns out to be small goes into the row tier after all.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "mars3/internal.h"
#include "mars3/queue.h"

/* Each takes memory, and a statement may write to thousands of partitions. */
#define MAX_LOADS 16

typedef struct Load
{
	Oid relid;
	SubTransactionId subxact;
	CommandId cid;
	int options;
	MemoryContext context;
	int min_rows;  /* for a run */
	List *waiting; /* slots */
	Size waiting_bytes;
	TupleDesc desc;
	SortedRun *run;
	int64 nrows;
} Load;

/* What a command has found out about a tree of partitions. */
typedef struct TriggerCheck
{
	FullTransactionId xid;
	CommandId cid;
	Oid root;
	bool found;
} TriggerCheck;

static List *loads = NIL; /* in TopTransactionContext */

static void insert_row(Relation table, TupleTableSlot *slot, CommandId cid, int options,
					   BulkInsertState bulk);
static void insert_speculative(Relation table, TupleTableSlot *slot, CommandId cid, int options,
							   BulkInsertState bulk, uint32 token);
static void insert_rows(Relation table, TupleTableSlot **slots, int nslots, CommandId cid,
						int options, BulkInsertState bulk);
static void finish_load(Relation table, int options);
static Load *provide_load(Relation table, CommandId cid, int options);
static Load *find_load(Relation table);
static bool may_load(Relation table, CommandId cid);
static bool tree_has_insert_trigger(Oid root, CommandId cid);
static bool has_insert_trigger(Relation triggers, Oid relid);
static bool has_after_insert_trigger(Relation table);
static void load_row(Load *load, Relation table, TupleTableSlot *slot);
static void start_run(Load *load, Relation table);
static void on_transaction(XactEvent event, void *arg);
static void on_subtransaction(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent,
							  void *arg);

/* Sets the access method's callbacks for inserting rows. */
void
mars3_add_load_callbacks(TableAmRoutine *routine)
{
	routine->tuple_insert = insert_row;
	routine->tuple_insert_speculative = insert_speculative;
	routine->multi_insert = insert_rows;
	routine->finish_bulk_insert = finish_load;
}

/* tuple_insert */
static void
insert_row(Relation table, TupleTableSlot *slot, CommandId cid, int options, BulkInsertState bulk)
{
	Load *load =
		bulk != NULL && mars3_utility_finishes_loads() ? provide_load(table, cid, options) : NULL;

	if (load != NULL)
		load_row(load, table, slot);
	else
	{
		ROW_TIER->tuple_insert(table, slot, cid, options, bulk);
		seal_queue_note(table, 1, false);
	}
}

/* tuple_insert_speculative */
static void
insert_speculative(Relation table, TupleTableSlot *slot, CommandId cid, int options,
				   BulkInsertState bulk, uint32 token)
{
	ROW_TIER->tuple_insert_speculative(table, slot, cid, options, bulk, token);
	seal_queue_note(table, 1, false);
}

/* multi_insert.  Whoever passes a bulk state must call finish_bulk_insert. */
static void
insert_rows(Relation table, TupleTableSlot **slots, int nslots, CommandId cid, int options,
			BulkInsertState bulk)
{
	Load *load = bulk != NULL ? provide_load(table, cid, options) : NULL;

	if (load == NULL)
	{
		/* The bulk state's ring of buffers would write out rows that are soon sealed. */
		heap_multi_insert(table, slots, nslots, cid, options, NULL);
		seal_queue_note(table, nslots, false);
		return;
	}
	for (int i = 0; i < nslots; i++)
		load_row(load, table, slots[i]);
}

/* finish_bulk_insert */
static void
finish_load(Relation table, int options)
{
	Load *load = find_load(table);
	MemoryContext previous;
	int nwaiting;

	if (load == NULL)
		return;
	previous = MemoryContextSwitchTo(load->context);
	nwaiting = list_length(load->waiting);
	if (load->run != NULL)
	{
		sorted_run_finish(load->run, 0);
		pgstat_count_heap_insert(table, load->nrows);
		seal_queue_note_groups(table);
	}
	else if (nwaiting > 0)
	{
		TupleTableSlot **slots = palloc(nwaiting * sizeof(TupleTableSlot *));

		for (int i = 0; i < nwaiting; i++)
			slots[i] = list_nth(load->waiting, i);
		heap_multi_insert(table, slots, nwaiting, load->cid, load->options, NULL);
		seal_queue_note(table, nwaiting, false);
	}
	MemoryContextSwitchTo(previous);
	loads = list_delete_ptr(loads, load);
	MemoryContextDelete(load->context);
}

/* The table's load, which is started if necessary; NULL if the rows must go into the row tier. */
static Load *
provide_load(Relation table, CommandId cid, int options)
{
	static bool registered = false;
	Load *load = find_load(table);
	MemoryContext context;
	MemoryContext previous;

	if (load != NULL)
		return load;
	if (list_length(loads) >= MAX_LOADS || !may_load(table, cid))
		return NULL;
	if (!registered)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		registered = true;
	}

	context = AllocSetContextCreate(CurTransactionContext, "mars3 load", ALLOCSET_DEFAULT_SIZES);
	previous = MemoryContextSwitchTo(context);
	load = palloc(sizeof(Load));
	*load = (Load){.relid = RelationGetRelid(table),
				   .subxact = GetCurrentSubTransactionId(),
				   .cid = cid,
				   .options = options,
				   .context = context,
				   .min_rows = mars3_options_of(table).group_rows / 2,
				   .desc = CreateTupleDescCopyConstr(RelationGetDescr(table))};
	MemoryContextSwitchTo(TopTransactionContext);
	loads = lappend(loads, load);
	MemoryContextSwitchTo(previous);
	return load;
}

/* The load of a table that this subtransaction has under way, or NULL. */
static Load *
find_load(Relation table)
{
	ListCell *cell;

	foreach(cell, loads)
	{
		Load *load = lfirst(cell);

		if (load->relid == RelationGetRelid(table) && load->subxact == GetCurrentSubTransactionId())
			return load;
	}
	return NULL;
}

/* Whether rows may be held back until the load is finished. */
static bool
may_load(Relation table, CommandId cid)
{
	List *indexes = RelationGetIndexList(table);
	bool allowed = indexes == NIL && OidIsValid(table->rd_rel->reltoastrelid) &&
				   !has_after_insert_trigger(table) && !mars3_is_decoded(table);
	List *ancestors;
	ListCell *cell;

	list_free(indexes);
	if (!allowed || !table->rd_rel->relispartition)
		return allowed;

	ancestors = get_partition_ancestors(RelationGetRelid(table));
	if (ancestors != NIL && mars3_utility_is_copy() &&
		tree_has_insert_trigger(llast_oid(ancestors), cid))
		return false;

	/* A parent through which the rows come is locked already. */
	foreach(cell, ancestors)
	{
		Relation parent = RelationIdGetRelation(lfirst_oid(cell));

		if (parent == NULL)
			continue;
		allowed &= !has_after_insert_trigger(parent);
		RelationClose(parent);
	}
	return allowed;
}

/*
 * Whether any table in a tree of partitions has an INSERT trigger, which could look for
 * the rows that COPY loads into another.  The answer is kept for the command, which may
 * ask for thousands of partitions.
 */
static bool
tree_has_insert_trigger(Oid root, CommandId cid)
{
	static TriggerCheck last;
	TriggerCheck check = {.xid = GetTopFullTransactionId(), .cid = cid, .root = root};
	Relation triggers;
	ListCell *cell;

	if (FullTransactionIdEquals(last.xid, check.xid) && last.cid == cid && last.root == root)
		return last.found;
	triggers = table_open(TriggerRelationId, AccessShareLock);
	foreach(cell, find_all_inheritors(root, NoLock, NULL))
		check.found = check.found || has_insert_trigger(triggers, lfirst_oid(cell));
	table_close(triggers, AccessShareLock);
	last = check;
	return check.found;
}

/* Whether a table, which need not be locked, has an INSERT trigger that fires once rows come. */
static bool
has_insert_trigger(Relation triggers, Oid relid)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool found = false;

	ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(triggers, TriggerRelidNameIndexId, true, NULL, 1, &key);
	while (!found && (tuple = systable_getnext(scan)) != NULL)
	{
		int16 type = ((Form_pg_trigger) GETSTRUCT(tuple))->tgtype;

		found = TRIGGER_FOR_INSERT(type) && (TRIGGER_FOR_ROW(type) || TRIGGER_FOR_AFTER(type));
	}
	systable_endscan(scan);
	return found;
}

/* Whether a trigger could look for inserted rows before the load is finished. */
static bool
has_after_insert_trigger(Relation table)
{
	return table->trigdesc != NULL &&
		   (table->trigdesc->trig_insert_after_row || table->trigdesc->trig_insert_after_statement);
}

/* Adds a row to a load. */
static void
load_row(Load *load, Relation table, TupleTableSlot *slot)
{
	MemoryContext previous;
	TupleTableSlot *copy;

	if (!sorted_run_accepts(slot))
	{
		ROW_TIER->tuple_insert(table, slot, load->cid, load->options, NULL);
		return;
	}
	load->nrows++;
	if (load->run != NULL)
	{
		sorted_run_add(load->run, slot);
		return;
	}

	previous = MemoryContextSwitchTo(load->context);
	copy = ExecCopySlot(MakeSingleTupleTableSlot(load->desc, &TTSOpsHeapTuple), slot);
	load->waiting = lappend(load->waiting, copy);
	load->waiting_bytes += ExecFetchSlotHeapTuple(copy, false, NULL)->t_len;
	if (load->nrows >= load->min_rows || load->waiting_bytes >= FULL_GROUP_BYTES / 2)
		start_run(load, table);
	MemoryContextSwitchTo(previous);
}

/* Moves the waiting rows into a run, now that there are enough for a group. */
static void
start_run(Load *load, Relation table)
{
	ListCell *cell;

	load->run = sorted_run_begin(table, load->cid, load->options,
								 load == linitial(loads) ? maintenance_work_mem : work_mem);
	foreach(cell, load->waiting)
	{
		sorted_run_add(load->run, lfirst(cell));
		ExecDropSingleTupleTableSlot(lfirst(cell));
	}
	load->waiting = NIL;
}

/* Keeps a transaction from committing without the rows of a load. */
static void
on_transaction(XactEvent event, void *arg)
{
	if (loads != NIL && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		elog(ERROR, "bulk insert into a mars3 table was not finished");
	loads = NIL;
}

/* Forgets the loads of a subtransaction that aborts. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent, void *arg)
{
	ListCell *cell;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;

	foreach(cell, loads)
	{
		if (((Load *) lfirst(cell))->subxact >= subxact)
			loads = foreach_delete_current(loads, cell);
	}
}
