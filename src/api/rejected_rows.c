/*
 * rejected_rows.c
 *	  The function behind streamext.rejected_rows, and streamext.forget_rejected_rows().
 *
 * A stream's rejected rows are for its owner, and their values and messages only while that
 * user may read what they come from.  Values are shown as their types' output functions
 * give them: a cast to JSON could fail, or run one user's code as another.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_rewrite.h"
#include "funcapi.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/methods.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/reject/rejects.h"
#include "plan/rejects.h"

/* The function's columns before the RejectColumns. */
enum RejectionColumn
{
	REJECTION_SOURCE,
	REJECTION_DATA,
	REJECTION_ERROR
};

/* Where rejected rows are listed, and how much of them the user may see. */
typedef struct Listing
{
	ReturnSetInfo *result;
	const StreamSource *source;
	bool shows_data;
	bool shows_message;
} Listing;

PG_FUNCTION_INFO_V1(streamext_rejections);
PG_FUNCTION_INFO_V1(streamext_forget_rejected_rows);

static Stream *listable_stream(Oid target);
static Relation open_rejects(const Stream **stream);
static bool may_read_source(const StreamSource *source);
static bool may_read_others(const Stream *stream, Oid source);
static void list_row(const Listing *listing, TupleTableSlot *slot);
static Datum row_as_json(const StreamSource *source, TupleTableSlot *slot);
static JsonbValue json_string(char *text);

/* streamext_internal.rejections(stream) */
Datum
streamext_rejections(PG_FUNCTION_ARGS)
{
	Stream *stream;

	InitMaterializedSRF(fcinfo, 0);
	stream = listable_stream(PG_GETARG_OID(0));
	if (stream != NULL)
		monitor_methods(stream)->list_rejected_rows(stream, (ReturnSetInfo *) fcinfo->resultinfo);
	return (Datum) 0;
}

/* MonitorMethods.list_rejected_rows for a local stream. */
void
local_list_rejected_rows(const Stream *stream, ReturnSetInfo *result)
{
	Listing listing = {.result = result};
	Relation rel = open_rejects(&stream);
	MemoryContext scratch;
	TableScanDesc scan;
	TupleTableSlot *slot;

	if (rel == NULL)
		return;
	listing.source = linitial(stream->sources);
	listing.shows_data = may_read_source(listing.source);
	listing.shows_message = listing.shows_data && may_read_others(stream, listing.source->relid);

	scratch = AllocSetContextCreate(CurrentMemoryContext, "streamext row", ALLOCSET_DEFAULT_SIZES);
	slot = table_slot_create(rel, NULL);
	scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		list_row(&listing, slot);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(rel, AccessShareLock);
}

/* streamext.forget_rejected_rows(stream, before): returns how many there were. */
Datum
streamext_forget_rejected_rows(PG_FUNCTION_ARGS)
{
	Stream *stream = catalog_require_stream(PG_GETARG_OID(0));

	PreventCommandIfReadOnly("streamext.forget_rejected_rows()");
	PreventCommandIfParallelMode("streamext.forget_rejected_rows()");
	stream_check_owner(stream);
	PG_RETURN_INT64(
		monitor_methods(stream)->forget_rejected_rows(stream, PG_GETARG_TIMESTAMPTZ(1)));
}

/* MonitorMethods.forget_rejected_rows for a local stream. */
int64
local_forget_rejected_rows(const Stream *stream, TimestampTz before)
{
	int64 count = 0;
	Snapshot snapshot;
	Relation rel;
	TableScanDesc scan;
	TupleTableSlot *slot;

	engine_lock_stream(stream, true);
	stream = catalog_require_stream(stream->target);
	if (!OidIsValid(rejects_table(stream)))
		return 0;
	if (!stream_reads_events(stream))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" needs its rejected rows", stream->name),
				errdetail("They tell it which rows of its source it has left out."),
				errhint("Each goes when its row is corrected or deleted."));

	rel = table_open(rejects_table(stream), RowExclusiveLock);
	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	slot = table_slot_create(rel, NULL);
	scan = table_beginscan(rel, snapshot, 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		int column = RelationGetNumberOfAttributes(rel) - REJECT_COLUMNS + REJECT_TIME + 1;
		bool is_null;

		CHECK_FOR_INTERRUPTS();
		if (DatumGetTimestampTz(slot_getattr(slot, column, &is_null)) >= before)
			continue;
		simple_table_tuple_delete(rel, &slot->tts_tid, snapshot);
		count++;
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	table_close(rel, NoLock);
	return count;
}

/* Returns the stream with this table if the user owns it and it has one source, or else NULL. */
static Stream *
listable_stream(Oid target)
{
	Stream *stream = catalog_stream_by_target(target);

	if (stream == NULL || stream->name == NULL || !pg_class_ownercheck(target, GetUserId()) ||
		list_length(stream->sources) != 1)
		return NULL;
	return stream;
}

/* Opens a stream's table of rejected rows, or returns NULL.  Reads *stream again once locked. */
static Relation
open_rejects(const Stream **stream)
{
	Oid locked = InvalidOid;

	/* While we wait for the lock, a fill may replace the table. */
	while (*stream != NULL)
	{
		Oid table = rejects_table(*stream);

		if (!OidIsValid(table))
			return NULL;
		if (table == locked)
			return table_open(table, NoLock);
		LockRelationOid(table, AccessShareLock);
		locked = table;
		*stream = listable_stream((*stream)->target);
	}
	return NULL;
}

/* Whether the user may read, in all rows of a source, the columns that a stream does. */
static bool
may_read_source(const StreamSource *source)
{
	int column = -1;

	if (check_enable_rls(source->relid, InvalidOid, true) == RLS_ENABLED)
		return false;
	if (pg_class_aclcheck(source->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return true;
	while ((column = bms_next_member(source->read_columns, column)) >= 0)
	{
		if (pg_attribute_aclcheck(source->relid, (AttrNumber) column, GetUserId(), ACL_SELECT) !=
			ACLCHECK_OK)
			return false;
	}
	return true;
}

/* Whether the user may read all of the other relations that a stream names.  Errors quote them. */
static bool
may_read_others(const Stream *stream, Oid source)
{
	Oid view = internal_relid(definition_name(stream->id));
	ListCell *cell;

	foreach(cell,
			ddl_dependencies(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, true)))
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId != RelationRelationId || object->objectId == view ||
			object->objectId == source ||
			get_rel_relkind(object->objectId) == RELKIND_COMPOSITE_TYPE)
			continue;
		if (pg_class_aclcheck(object->objectId, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
			check_enable_rls(object->objectId, InvalidOid, true) == RLS_ENABLED)
			return false;
	}
	return true;
}

/* Adds a rejected row to the function's result. */
static void
list_row(const Listing *listing, TupleTableSlot *slot)
{
	int ncolumns = slot->tts_tupleDescriptor->natts - REJECT_COLUMNS;
	Datum values[REJECTION_ERROR + REJECT_COLUMNS] = {0};
	bool nulls[REJECTION_ERROR + REJECT_COLUMNS] = {0};

	slot_getallattrs(slot);
	values[REJECTION_SOURCE] = ObjectIdGetDatum(listing->source->relid);
	if (listing->shows_data)
		values[REJECTION_DATA] = row_as_json(listing->source, slot);
	nulls[REJECTION_DATA] = !listing->shows_data;
	for (int i = 0; i < REJECT_COLUMNS; i++)
	{
		values[REJECTION_ERROR + i] = slot->tts_values[ncolumns + i];
		nulls[REJECTION_ERROR + i] =
			slot->tts_isnull[ncolumns + i] ||
			(!listing->shows_message && (i == REJECT_MESSAGE || i == REJECT_DETAIL));
	}
	tuplestore_putvalues(listing->result->setResult, listing->result->setDesc, values, nulls);
}

/* A jsonb object of the source's columns in a rejected row, under their present names. */
static Datum
row_as_json(const StreamSource *source, TupleTableSlot *slot)
{
	int ncolumns = slot->tts_tupleDescriptor->natts - REJECT_COLUMNS;
	JsonbParseState *state = NULL;
	int column = -1;

	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < ncolumns && (column = bms_next_member(source->read_columns, column)) >= 0;
		 i++)
	{
		JsonbValue name = json_string(get_attname(source->relid, (AttrNumber) column, false));
		JsonbValue value = {.type = jbvNull};
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(slot->tts_tupleDescriptor, i)->atttypid, &output,
						  &is_varlena);
		if (!slot->tts_isnull[i])
			value = json_string(OidOutputFunctionCall(output, slot->tts_values[i]));
		(void) pushJsonbValue(&state, WJB_KEY, &name);
		(void) pushJsonbValue(&state, WJB_VALUE, &value);
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}

/* A string, as jsonb takes it. */
static JsonbValue
json_string(char *text)
{
	return (JsonbValue){.type = jbvString, .val.string = {.len = (int) strlen(text), .val = text}};
}
