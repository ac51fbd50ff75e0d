/*
 * unstored.c
 *	  The table access method of input streams that store nothing.
 *
 * It is a heap that stays empty: an inserted row goes straight to the change log.  The executor
 * has by then applied defaults, BEFORE triggers, constraints and policies, as for any table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_trigger.h"

#include "capture/capture.h"
#include "capture/spec.h"
#include "capture/trigger.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "inputs/unstored.h"
#include "worker/input_backlog.h"

/* The input stream that this process last let a command write to. */
typedef struct Admission
{
	Oid relid;
	int32 log_id;
	uint64 generation; /* of the catalog, when the stream was found to have a reader */
	FullTransactionId xid;
	CommandId command;
} Admission;

PG_FUNCTION_INFO_V1(streamext_unstored_handler);

static TableAmRoutine routine;
static Admission admitted;

static const TupleTableSlotOps *slot_callbacks(Relation table);
static void insert_row(Relation table, TupleTableSlot *slot, CommandId command, int options,
					   struct BulkInsertStateData *bulk);
static void insert_rows(Relation table, TupleTableSlot **slots, int count, CommandId command,
						int options, struct BulkInsertStateData *bulk);
static const CaptureSpec *admit_writer(Relation table, CommandId command);
static bool has_after_insert_trigger(Relation table);
static bool needs_toast_table(Relation table);
static double refuse_index(Relation table, Relation index, struct IndexInfo *info, bool allow_sync,
						   bool any_visible, bool progress, BlockNumber start, BlockNumber count,
						   IndexBuildCallback callback, void *state, TableScanDesc scan);

/* The access method's handler. */
Datum
streamext_unstored_handler(PG_FUNCTION_ARGS)
{
	if (routine.type != T_TableAmRoutine)
	{
		routine = *GetHeapamTableAmRoutine();
		routine.slot_callbacks = slot_callbacks;
		routine.tuple_insert = insert_row;
		routine.multi_insert = insert_rows;
		routine.relation_needs_toast_table = needs_toast_table;
		routine.index_build_range_scan = refuse_index;
	}
	PG_RETURN_POINTER(&routine);
}

/* Refuses something that needs stored rows.  pstate may be NULL. */
void
unstored_refuse(ParseState *pstate, int location, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("an input stream that stores nothing cannot have %s", what),
			errhint("Do without it, or give the stream a retention that is not zero."),
			parser_errposition(pstate, location));
}

/* Raises if a locked table has a trigger that would fetch each inserted row again. */
void
unstored_check_triggers(ParseState *pstate, int location, Oid relid)
{
	Relation table = table_open(relid, NoLock);
	const TriggerDesc *triggers = table->trigdesc;
	int ntriggers = triggers != NULL ? triggers->numtriggers : 0;

	for (int i = 0; i < ntriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (TRIGGER_TYPE_MATCHES(trigger->tgtype, TRIGGER_TYPE_ROW, TRIGGER_TYPE_AFTER,
								 TRIGGER_TYPE_INSERT) &&
			capture_trigger_log_id(trigger->tgname) == 0)
			unstored_refuse(pstate, location, UNSTORED_NO_AFTER_TRIGGER);
	}
	table_close(table, NoLock);
}

/* No scan finds a tuple to put in a slot, and a virtual one spares INSERT forming one. */
static const TupleTableSlotOps *
slot_callbacks(Relation table)
{
	return &TTSOpsVirtual;
}

/* Logs one row. */
static void
insert_row(Relation table, TupleTableSlot *slot, CommandId command, int options,
		   struct BulkInsertStateData *bulk)
{
	insert_rows(table, &slot, 1, command, options, bulk);
}

/* Logs some rows. */
static void
insert_rows(Relation table, TupleTableSlot **slots, int count, CommandId command, int options,
			struct BulkInsertStateData *bulk)
{
	const CaptureSpec *spec = admit_writer(table, command);

	for (int i = 0; i < count; i++)
	{
		slots[i]->tts_tableOid = RelationGetRelid(table);
		capture_change(spec, CHANGE_INSERT, command, slots[i], NULL);
	}
}

/* Returns what to log of a row, or raises if no stream is sure to get it. */
static const CaptureSpec *
admit_writer(Relation table, CommandId command)
{
	Oid relid = RelationGetRelid(table);
	uint64 generation = catalog_generation();
	FullTransactionId xid = GetTopFullTransactionId();
	const CaptureSpec *spec;

	if (has_after_insert_trigger(table))
		unstored_refuse(NULL, -1, UNSTORED_NO_AFTER_TRIGGER);

	if (admitted.relid != relid || admitted.generation != generation)
	{
		int32 log_id = input_backlog_require_reader(relid);

		admitted = (Admission){.relid = relid, .log_id = log_id, .generation = generation};
	}
	if (!FullTransactionIdEquals(admitted.xid, xid) || admitted.command != command)
	{
		input_backlog_require_room(relid, admitted.log_id);
		admitted.xid = xid;
		admitted.command = command;
	}

	/* A subscriber goes without waiting for writers, and may have been the last reader. */
	spec = capture_spec(table, admitted.log_id);
	if (!OidIsValid(spec->log))
		input_backlog_report_no_reader(relid);
	return spec;
}

/* Whether the executor would try to fetch each inserted row again. */
static bool
has_after_insert_trigger(Relation table)
{
	return table->trigdesc != NULL && table->trigdesc->trig_insert_after_row;
}

/* No value is stored, so none is toasted. */
static bool
needs_toast_table(Relation table)
{
	return false;
}

/* Refuses to build an index. */
static double
refuse_index(Relation table, Relation index, struct IndexInfo *info, bool allow_sync,
			 bool any_visible, bool progress, BlockNumber start, BlockNumber count,
			 IndexBuildCallback callback, void *state, TableScanDesc scan)
{
	unstored_refuse(NULL, -1, UNSTORED_NO_INDEX);
}
