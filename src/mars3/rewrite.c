/*
 * rewrite.c
 *	  VACUUM FULL.
 *
 * The rows that every snapshot sees become one frozen run.  Those that only some
 * see go into the new row tier, where each can keep its own transaction IDs.
 */
#include "postgres.h"

#include "access/rewriteheap.h"
#include "access/xact.h"
#include "executor/executor.h"

#include "mars3/internal.h"
#include "mars3/queue.h"

static void copy_table(Relation old, Relation new, Relation index, bool use_sort,
					   TransactionId oldest_xmin, TransactionId *freeze_xid,
					   MultiXactId *freeze_multi, double *nkept, double *nremoved,
					   double *nrecently_dead);
static void copy_to_row_tier(RewriteState rewrite, TupleTableSlot *slot, Relation new,
							 TransactionId oldest_xmin);

/* Sets the access method's callback for VACUUM FULL. */
void
mars3_add_rewrite_callbacks(TableAmRoutine *routine)
{
	routine->relation_copy_for_cluster = copy_table;
}

/* relation_copy_for_cluster */
static void
copy_table(Relation old, Relation new, Relation index, bool use_sort, TransactionId oldest_xmin,
		   TransactionId *freeze_xid, MultiXactId *freeze_multi, double *nkept, double *nremoved,
		   double *nrecently_dead)
{
	RewriteState rewrite;
	SortedRun *run = NULL;
	TableScanDesc scan;
	TupleTableSlot *slot;

	if (index != NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot cluster mars3 table \"%s\" on an index", RelationGetRelationName(old)),
			errhint("VACUUM FULL sorts it by its option order_by."));
	rewrite = begin_heap_rewrite(old, new, oldest_xmin, *freeze_xid, *freeze_multi);
	if (OidIsValid(new->rd_rel->reltoastrelid))
		run = sorted_run_begin(new, GetCurrentCommandId(true), TABLE_INSERT_FROZEN,
							   maintenance_work_mem);

	scan = table_beginscan(old, SnapshotAny, 0, NULL);
	slot = table_slot_create(old, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		HTSV_Result status = mars3_row_status(slot, oldest_xmin);
		HeapTuple tuple = ExecFetchSlotHeapTuple(slot, false, NULL);

		CHECK_FOR_INTERRUPTS();
		if (status == HEAPTUPLE_DEAD)
		{
			*nremoved += 1;
			if (!tid_is_sealed(&slot->tts_tid))
				rewrite_heap_dead_tuple(rewrite, tuple);
			continue;
		}

		*nkept += 1;
		*nrecently_dead += status == HEAPTUPLE_RECENTLY_DEAD;
		if (run != NULL && status == HEAPTUPLE_LIVE &&
			TransactionIdPrecedes(HeapTupleHeaderGetXmin(tuple->t_data), oldest_xmin) &&
			sorted_run_accepts(slot))
			sorted_run_add(run, slot);
		else
			copy_to_row_tier(rewrite, slot, new, oldest_xmin);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);

	/* The rewrite adds pages behind the buffer manager's back, so it must end first. */
	end_heap_rewrite(rewrite);
	if (run != NULL)
		sorted_run_finish(run, 0);
}

/* Copies a row with its visibility, in the table's present shape. */
static void
copy_to_row_tier(RewriteState rewrite, TupleTableSlot *slot, Relation new,
				 TransactionId oldest_xmin)
{
	HeapTuple tuple = ExecFetchSlotHeapTuple(slot, false, NULL);
	TupleDesc desc = RelationGetDescr(new);
	HeapTuple copy;

	/* A group's xmin is bounded by the relfrozenxid of the TOAST relation, not the table's. */
	if (tid_is_sealed(&slot->tts_tid) &&
		TransactionIdPrecedes(HeapTupleHeaderGetXmin(tuple->t_data), oldest_xmin))
		HeapTupleHeaderSetXminFrozen(tuple->t_data);

	slot_getallattrs(slot);
	for (int i = 0; i < desc->natts; i++)
		slot->tts_isnull[i] |= TupleDescAttr(desc, i)->attisdropped;
	copy = heap_form_tuple(desc, slot->tts_values, slot->tts_isnull);
	rewrite_heap_tuple(rewrite, tuple, copy);
	heap_freetuple(copy);
	seal_queue_note(new, 1, false);
}
