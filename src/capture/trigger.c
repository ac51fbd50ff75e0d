/*
 * trigger.c
 *	  The trigger that reports a table's changes.
 *
 * It runs before TRUNCATE, and after each inserted, updated or deleted row that its condition has
 * not already logged (condition.c).  Its argument is the number of the log.  It calls no user code,
 * checks no privilege, and does not need the library to be preloaded.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/buffer.h"
#include "capture/logical/claim.h"
#include "capture/spec.h"
#include "capture/trigger.h"
#include "capture/truncate.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "log/chunk.h"
#include "row/row_format.h"

PG_FUNCTION_INFO_V1(streamext_capture);

static void capture_row(const CaptureSpec *spec, const TriggerData *data);
static ChunkRow logged_columns(const CaptureSpec *spec, TupleTableSlot *slot, RowSpace *space);
static CommandId command_that_deleted(HeapTuple tuple);

/* streamext.capture() */
Datum
streamext_capture(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	int32 log_id;

	if (!CALLED_AS_TRIGGER(fcinfo) || data->tg_trigger->tgnargs != 1 ||
		!(TRIGGER_FIRED_BY_TRUNCATE(data->tg_event) ||
		  (TRIGGER_FIRED_FOR_ROW(data->tg_event) && TRIGGER_FIRED_AFTER(data->tg_event))))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("streamext.capture() can only be called by the triggers of a stream"),
				errhint("Use CREATE STREAM."));

	log_id = pg_strtoint32(data->tg_trigger->tgargs[0]);
	if (TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
		capture_truncation(data->tg_relation, log_id);
	else
		capture_row(capture_spec(data->tg_relation, log_id), data);
	return PointerGetDatum(NULL);
}

/*
 * Logs every row of a table that is locked against writers, as attached or removed.  It uses the
 * latest snapshot, because the DDL that calls for this ignores the transaction's.
 */
void
capture_all_rows(Relation leaf, const CaptureSpec *spec, ChangeKind kind)
{
	Snapshot snapshot;

	capture_claim_before_ddl(leaf, spec);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	capture_rows(leaf, spec, snapshot, InvalidSnapshot, kind, GetCurrentCommandId(true));
	UnregisterSnapshot(snapshot);
}

/*
 * Logs the rows that a snapshot sees as attached or removed, less those that "except" sees, if
 * that is valid.
 */
void
capture_rows(Relation leaf, const CaptureSpec *spec, Snapshot snapshot, Snapshot except,
			 ChangeKind kind, CommandId command)
{
	RowSpace space;
	TableScanDesc scan;
	TupleTableSlot *slot;

	if (!OidIsValid(spec->log) || (spec->needs & NEEDS_ROWS) == 0)
		return;
	scan = table_beginscan(leaf, snapshot, 0, NULL);
	slot = table_slot_create(leaf, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		ChunkRow row;

		CHECK_FOR_INTERRUPTS();
		if (except != InvalidSnapshot && table_tuple_satisfies_snapshot(leaf, slot, except))
			continue;
		row = logged_columns(spec, slot, &space);
		capture_buffer_add(spec, kind, command, &row, NULL);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
}

/* Logs one changed row, if any stream cares.  new_slot is for CHANGE_UPDATE. */
void
capture_change(const CaptureSpec *spec, ChangeKind kind, CommandId command, TupleTableSlot *slot,
			   TupleTableSlot *new_slot)
{
	static RowSpace space;
	static RowSpace new_space;
	ChunkRow row;
	ChunkRow new_row = {0};

	if (!OidIsValid(spec->log))
		return;
	row = logged_columns(spec, slot, &space);
	if (kind == CHANGE_UPDATE)
		new_row = logged_columns(spec, new_slot, &new_space);
	if (capture_is_wanted(spec, kind, &row, &new_row))
		capture_buffer_add(spec, kind, command, &row, &new_row);
}

/* Logs the row that the trigger has fired for. */
static void
capture_row(const CaptureSpec *spec, const TriggerData *data)
{
	if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		capture_change(spec, CHANGE_INSERT, capture_command_that_wrote(data->tg_trigtuple),
					   data->tg_trigslot, NULL);
	else if (TRIGGER_FIRED_BY_DELETE(data->tg_event))
		capture_change(spec, CHANGE_DELETE, command_that_deleted(data->tg_trigtuple),
					   data->tg_trigslot, NULL);
	else
		capture_change(spec, CHANGE_UPDATE, capture_command_that_wrote(data->tg_newtuple),
					   data->tg_trigslot, data->tg_newslot);
}

/* Picks the logged columns out of a row. */
static ChunkRow
logged_columns(const CaptureSpec *spec, TupleTableSlot *slot, RowSpace *space)
{
	slot_getsomeattrs(slot, spec->last_attnum);
	for (int i = 0; i < spec->ncolumns; i++)
	{
		space->values[i] = slot->tts_values[spec->attnums[i] - 1];
		space->nulls[i] = slot->tts_isnull[spec->attnums[i] - 1];
	}
	return (ChunkRow){.values = space->values, .nulls = space->nulls};
}

/*
 * Whether two rows may differ.  This compares bytes as they are stored, so an
 * untouched TOAST pointer costs nothing; each stream compares again, exactly.
 */
bool
capture_rows_differ(const CaptureSpec *spec, const ChunkRow *a, const ChunkRow *b)
{
	for (int i = 0; i < spec->ncolumns; i++)
	{
		const PackedColumn *column = &spec->columns[i];

		if (a->nulls[i] != b->nulls[i])
			return true;
		if (!a->nulls[i] && !datumIsEqual(a->values[i], b->values[i],
										  column->storage == STORED_BY_VALUE, column->length))
			return true;
	}
	return false;
}

/*
 * Returns the command that created a row version.  Only heap tuples record it; for others, assume
 * the current command.
 */
CommandId
capture_command_that_wrote(HeapTuple tuple)
{
	if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
		return HeapTupleHeaderGetCmin(tuple->t_data);
	return GetCurrentCommandId(false);
}

/* The command that deleted a row version. */
static CommandId
command_that_deleted(HeapTuple tuple)
{
	if ((tuple->t_data->t_infomask & HEAP_XMAX_INVALID) == 0 &&
		TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(tuple->t_data)))
		return HeapTupleHeaderGetCmax(tuple->t_data);
	return GetCurrentCommandId(false);
}
