/*
 * write.c
 *	  Opens a keyed table and writes to it, with its indexes, constraints and
 *	  triggers.
 *
 * To users' triggers, all that is written while the table is open is one INSERT,
 * one UPDATE and one DELETE, each present only if it has rows.  The guard trigger
 * does not fire, but does for whatever those triggers write.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/pg_trigger.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "catalog/ddl.h"
#include "compat/compat.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"
#include "util/assertions.h"
#include "util/snapshot.h"

#define MAX_BUFFERED_BYTES ((Size) 64 * 1024)

static bool adapt_triggers(TriggerDesc *triggers);
static bool has_room_for_found(KeyedTable *table);
static bool is_watched(KeyedTable *table);
static void tell_observer(const KeyedTable *table, ItemPointer old, const Row *new);
static void flush_inserts(KeyedTable *table);
static TupleTableSlot *fill_slot(KeyedTable *table, int number, Row row);
static void begin_write(KeyedTable *table, CmdType command);
static void end_statements(KeyedTable *table);
static void check_trigger_result(KeyedTable *table, bool proceed, TupleTableSlot *slot, Row row);

/*
 * Opens a table.  hints may be NULL.  root is the open partitioned table, if
 * this is one of its partitions; close the partitions first.
 */
KeyedTable *
keyed_open(Oid relid, const Locator *locator, RowHints *hints, KeyedTable *root)
{
	EState *estate = CreateExecutorState();
	MemoryContext previous = MemoryContextSwitchTo(estate->es_query_cxt);
	KeyedTable *table = palloc0(sizeof(KeyedTable));
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Bitmapset *updated = NULL;

	table->rel = table_open(relid, RowExclusiveLock);
	table->estate = estate;
	table->locator = locator;
	table->is_heap = table->rel->rd_tableam == GetHeapamTableAmRoutine();
	table->hints = hints;
	table->root = root != NULL ? root : table;
	table->key = row_key_create(RelationGetDescr(table->rel), locator->columns,
								locator->by_equality ? MATCH_EQUALITY : MATCH_IMAGE);

	push_batch_snapshot();
	estate->es_snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();

	table->info = makeNode(ResultRelInfo);
	InitResultRelInfo(table->info, table->rel, 1, NULL, 0);
	estate->es_opened_result_relations = list_make1(table->info);
	table->has_triggers = adapt_triggers(table->info->ri_TrigDesc) || table->root->has_triggers;

	/* UPDATE OF triggers fire on every update.  Without triggers, this is just a hint to btree. */
	if (table->has_triggers)
		updated = bms_add_range(NULL, 1 - FirstLowInvalidHeapAttributeNumber,
								RelationGetNumberOfAttributes(table->rel) -
									FirstLowInvalidHeapAttributeNumber);
	rte->rtekind = RTE_RELATION;
	rte->relid = relid;
	rte->relkind = table->rel->rd_rel->relkind;
	rte->rellockmode = RowExclusiveLock;
	compat_init_range_table(estate, rte, updated);
	if (table->has_triggers)
		compat_epq_init(&table->epq, estate);
	if (rte->relkind != RELKIND_PARTITIONED_TABLE)
		ExecOpenIndices(table->info, false);
	if (table->rel->rd_tableam != NULL && !table->is_heap)
		table->bulk = GetBulkInsertState();

	MemoryContextSwitchTo(previous);
	return table;
}

/* Finishes the writes, fires AFTER triggers, and frees the table. */
void
keyed_close(KeyedTable *table)
{
	EState *estate = table->estate;

	flush_inserts(table);
	if (table->bulk != NULL)
	{
		FreeBulkInsertState(table->bulk);
		table_finish_bulk_insert(table->rel, 0);
	}
	keyed_end_search(table);
	if (table->index != NULL)
		index_close(table->index, NoLock);
	if (table->in_query)
		end_statements(table);
	if (table->has_triggers)
		EvalPlanQualEnd(&table->epq);

	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	ExecCloseRangeTableRelations(estate);
	UnregisterSnapshot(estate->es_snapshot);
	table_close(table->rel, NoLock);
	FreeExecutorState(estate);
}

/* Inserts a row, by the time the table is closed. */
void
keyed_insert(KeyedTable *table, Row row)
{
	TriggerDesc *triggers = table->info->ri_TrigDesc;
	TupleTableSlot *slot = fill_slot(table, table->nbuffered, row);

	tell_observer(table, NULL, &row);
	begin_write(table, CMD_INSERT);
	if (triggers != NULL && triggers->trig_insert_before_row)
		check_trigger_result(table, ExecBRInsertTriggers(table->estate, table->info, slot), slot,
							 row);
	if (table->rel->rd_att->constr != NULL)
		ExecConstraints(table->info, slot, table->estate);

	table->nbuffered++;
	table->buffered_bytes += ExecFetchSlotHeapTuple(slot, true, NULL)->t_len;

	/* Thousands of partitions may be open at once. */
	if (table->nbuffered >= (table->root == table ? MAX_BUFFERED_ROWS : MAX_BUFFERED_ROWS / 8) ||
		table->buffered_bytes >= MAX_BUFFERED_BYTES)
		flush_inserts(table);
}

/* Replaces a row. */
void
keyed_update(KeyedTable *table, ItemPointer tid, Row row)
{
	TriggerDesc *triggers = table->info->ri_TrigDesc;
	TupleTableSlot *slot = fill_slot(table, MAX_BUFFERED_ROWS, row);
	List *recheck;

	tell_observer(table, tid, &row);
	begin_write(table, CMD_UPDATE);
	if (triggers != NULL && triggers->trig_update_before_row)
		check_trigger_result(
			table, compat_before_update(table->estate, &table->epq, table->info, tid, slot), slot,
			row);
	if (table->rel->rd_att->constr != NULL)
		ExecConstraints(table->info, slot, table->estate);

	recheck = compat_update_row(table->info, tid, slot, table->estate);
	if (table->hints != NULL)
		row_hints_remember(table->hints, (uint32) row_key_hash(table->key, row), &slot->tts_tid);
	if (table->has_triggers)
		ExecARUpdateTriggers(table->estate, table->info, NULL, NULL, tid, NULL, slot, recheck,
							 table->root->transitions[CMD_UPDATE], false);
	ResetPerTupleExprContext(table->estate);
}

/*
 * Replaces the row that keyed_find() has just found.  Among many, one that must leave its page is
 * deleted and inserted if no one can tell, which costs less than half of such an update.
 */
void
keyed_replace_found(KeyedTable *table, Row row)
{
	if (table->directory != NULL && !has_room_for_found(table) && !is_watched(table))
	{
		keyed_delete(table, &table->found_tid);
		keyed_insert(table, row);
	}
	else
		keyed_update(table, &table->found_tid, row);
}

/* Deletes a row. */
void
keyed_delete(KeyedTable *table, ItemPointer tid)
{
	TriggerDesc *triggers = table->info->ri_TrigDesc;

	tell_observer(table, tid, NULL);
	begin_write(table, CMD_DELETE);
	if (triggers != NULL && triggers->trig_delete_before_row)
		check_trigger_result(table,
							 compat_before_delete(table->estate, &table->epq, table->info, tid),
							 NULL, (Row){0});

	simple_table_tuple_delete(table->rel, tid, table->estate->es_snapshot);
	if (table->has_triggers)
		ExecARDeleteTriggers(table->estate, table->info, tid, NULL,
							 table->root->transitions[CMD_DELETE], false);
	ResetPerTupleExprContext(table->estate);
}

/* Whether an index can reject a row because of another. */
bool
keyed_has_unique_index(const KeyedTable *table)
{
	for (int i = 0; i < table->info->ri_NumIndices; i++)
	{
		const Form_pg_index index = table->info->ri_IndexRelationDescs[i]->rd_index;

		if (index->indisunique || index->indisexclusion)
			return true;
	}
	return false;
}

/*
 * Turns off the guard in our copy of a table's triggers, and returns whether
 * there are others.  None is deferred: it must fire while we are the owner.
 */
static bool
adapt_triggers(TriggerDesc *triggers)
{
	bool others = false;

	if (triggers == NULL)
		return false;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		triggers->triggers[i].tgdeferrable = triggers->triggers[i].tginitdeferred = false;
		if (strcmp(triggers->triggers[i].tgname, GUARD_TRIGGER) == 0)
			triggers->triggers[i].tgenabled = TRIGGER_DISABLED;
		else
			others = true;
	}
	return others;
}

/* Whether the page of a heap's found row has room for another of its size.  Only a guide. */
static bool
has_room_for_found(KeyedTable *table)
{
	return PageGetFreeSpace(BufferGetPage(table->page)) >=
		   MAXALIGN(ExecFetchSlotHeapTuple(table->found_slot, false, NULL)->t_len);
}

/*
 * Whether anyone could tell an update from a delete and an insert: a trigger, logical decoding, or
 * a query that locks rows and follows them to their new versions.  If not, the table is locked
 * against such queries, which then take their snapshots after this transaction.
 */
static bool
is_watched(KeyedTable *table)
{
	if (!table->knows_if_watched)
		table->is_watched = table->has_triggers || RelationIsLogicallyLogged(table->rel) ||
							!ConditionalLockRelation(table->rel, ExclusiveLock);
	table->knows_if_watched = true;
	return table->is_watched;
}

/* Gives a write to the table's observer, if it has one.  Either side may be NULL. */
static void
tell_observer(const KeyedTable *table, ItemPointer old, const Row *new)
{
	RowSink *observer = table->root->observer;

	if (observer == NULL)
		return;
	StreamAssert(old == NULL || old == &table->found_tid);
	if (old != NULL)
		observer->put(observer, table->found, -1);
	if (new != NULL)
		observer->put(observer, *new, 1);
}

/* Writes the buffered rows. */
static void
flush_inserts(KeyedTable *table)
{
	MemoryContext previous;

	if (table->nbuffered == 0)
		return;
	previous = MemoryContextSwitchTo(GetPerTupleMemoryContext(table->estate));
	table_multi_insert(table->rel, table->slots, table->nbuffered, GetCurrentCommandId(true), 0,
					   table->bulk);
	for (int i = 0; i < table->nbuffered; i++)
	{
		TupleTableSlot *slot = table->slots[i];
		List *recheck = NIL;

		if (table->info->ri_NumIndices > 0)
			recheck = compat_index_new_row(table->info, slot, table->estate);
		if (table->has_triggers)
			ExecARInsertTriggers(table->estate, table->info, slot, recheck,
								 table->root->transitions[CMD_INSERT]);
		ExecClearTuple(slot);
	}
	MemoryContextSwitchTo(previous);
	ResetPerTupleExprContext(table->estate);
	table->nbuffered = 0;
	table->buffered_bytes = 0;
}

/* Puts a row into one of the table's slots, without copying its values. */
static TupleTableSlot *
fill_slot(KeyedTable *table, int number, Row row)
{
	int natts = RelationGetNumberOfAttributes(table->rel);
	TupleTableSlot *slot = table->slots[number];

	if (slot == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(table->estate->es_query_cxt);

		if (table->slot_desc == NULL)
			table->slot_desc = CreateTupleDescCopyConstr(RelationGetDescr(table->rel));
		slot = table->slots[number] = ExecAllocTableSlot(
			&table->estate->es_tupleTable, table->slot_desc, table_slot_callbacks(table->rel));
		MemoryContextSwitchTo(previous);
	}
	ExecClearTuple(slot);
	memcpy(slot->tts_values, row.values, natts * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, natts * sizeof(bool));
	slot->tts_tableOid = RelationGetRelid(table->rel);
	return ExecStoreVirtualTuple(slot);
}

/* Before the first row of each kind, starts the statement that triggers see. */
static void
begin_write(KeyedTable *table, CmdType command)
{
	KeyedTable *root = table->root;
	MemoryContext previous;

	if (table->has_triggers)
		table->estate->es_output_cid = GetCurrentCommandId(true);
	if (!table->has_triggers || root->began[command])
		return;
	if (!root->in_query)
		AfterTriggerBeginQuery();
	root->in_query = root->began[command] = true;

	previous = MemoryContextSwitchTo(root->estate->es_query_cxt);
	root->transitions[command] =
		MakeTransitionCaptureState(root->info->ri_TrigDesc, RelationGetRelid(root->rel), command);
	if (command == CMD_INSERT)
		ExecBSInsertTriggers(root->estate, root->info);
	else if (command == CMD_UPDATE)
		ExecBSUpdateTriggers(root->estate, root->info);
	else
		ExecBSDeleteTriggers(root->estate, root->info);
	MemoryContextSwitchTo(previous);
}

/* Ends the statements that begin_write() has started, which fires the AFTER triggers. */
static void
end_statements(KeyedTable *table)
{
	if (table->began[CMD_DELETE])
		ExecASDeleteTriggers(table->estate, table->info, table->transitions[CMD_DELETE]);
	if (table->began[CMD_UPDATE])
		ExecASUpdateTriggers(table->estate, table->info, table->transitions[CMD_UPDATE]);
	if (table->began[CMD_INSERT])
		ExecASInsertTriggers(table->estate, table->info, table->transitions[CMD_INSERT]);
	AfterTriggerEndQuery(table->estate);
}

/*
 * Raises an error if a BEFORE trigger has changed or skipped a row, since the stream must equal
 * its query.
 */
static void
check_trigger_result(KeyedTable *table, bool proceed, TupleTableSlot *slot, Row row)
{
	if (proceed && slot != NULL)
	{
		slot_getallattrs(slot);
		proceed = row_key_equal(row_key_whole(RelationGetDescr(table->rel)), row,
								(Row){.values = slot->tts_values, .nulls = slot->tts_isnull});
	}
	if (!proceed)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a BEFORE trigger changed or skipped a row of stream \"%s\"",
					   RelationGetRelationName(table->root->rel)),
				errhint("Triggers on a stream must return the row as they got it."));
}
