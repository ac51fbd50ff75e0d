/*
 * upgrade.c
 *	  Brings streams that version 0.1 built to the present format.
 *
 * All knowledge of that version is in this folder.  It is used once for each stream: by the
 * extension's update script, or at the end of a restore from a 0.1 dump.
 *
 * A stream that can be computed again is rebuilt, which also mends whatever 0.1 got wrong in
 * it.  Any other keeps its state, and records the choices that make the planner give the
 * plan which 0.1 gave.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/row_security.h"
#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/history.h"
#include "catalog/names.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "mars3/mars3.h"
#include "plan/choices.h"
#include "plan/expiry.h"
#include "upgrade/changed_meaning.h"
#include "upgrade/convert_state.h"
#include "upgrade/upgrade.h"
#include "util/subtransaction.h"
#include "worker/worker.h"

#define FORMAT_OF_0_1 1

/* The rules by which 0.1 planned, where the present planner has another default. */
static const char *const choices_of_0_1[] = {
	CHOICE_ANY_EQUAL_VALUE,			CHOICE_GENERAL_AGGREGATES,		CHOICE_INDEPENDENT_TIES,
	CHOICE_JOINED_INEQUALITIES,		CHOICE_LOOKUP_FUNCTIONS,		CHOICE_RECOMPUTED_WINDOWS,
	CHOICE_REEVALUATED_CONVERSIONS, CHOICE_SESSION_END_IN_EACH_ROW, CHOICE_STAMPED_CLOCK,
	CHOICE_UNFIXED_SETTINGS,		CHOICE_JOINED_COMPARISONS,		CHOICE_UNREDUCED_OUTER_JOINS,
	CHOICE_EAGER_EVALUATION,
};

PG_FUNCTION_INFO_V1(streamext_upgrade_streams);

static void quote_sort_keys(void);
static void protect_target(const Stream *stream);
static void convert_capture_triggers(const Stream *stream);
static void reset_replica_identities(const Stream *stream);
static void convert_or_refuse(Stream *stream);
static void record_plan(void *arg);
static void ask_for_rebuild(void *arg);

/* Converts all streams.  The update script calls it once the catalog has its present form. */
Datum
streamext_upgrade_streams(PG_FUNCTION_ARGS)
{
	bool was_creating_extension = creating_extension;
	ListCell *cell;

	quote_sort_keys();

	/* An index that a stream's new plan needs must not become a part of the extension. */
	creating_extension = false;
	PG_TRY();
	{
		foreach(cell, list_concat(catalog_all_streams(), catalog_distributed_streams()))
		{
			Stream *stream;

			engine_lock_stream(lfirst(cell), true);
			stream = catalog_stream_by_id(((Stream *) lfirst(cell))->id);
			if (stream != NULL && stream->name != NULL && upgrade_record(stream))
				upgrade_contents(stream->id);
		}
	}
	PG_FINALLY();
	{
		creating_extension = was_creating_extension;
	}
	PG_END_TRY();
	workers_wake_at_commit();
	PG_RETURN_VOID();
}

/*
 * Converts and stores the record of a locked stream, and returns true, if that is of version
 * 0.1.  Its state is converted too.
 */
bool
upgrade_record(Stream *stream)
{
	if (stream->format != FORMAT_OF_0_1)
		return false;
	stream->format = STREAM_FORMAT;
	for (size_t i = 0; i < lengthof(choices_of_0_1); i++)
		stream->choices = lappend(stream->choices, pstrdup(choices_of_0_1[i]));

	PushActiveSnapshot(GetLatestSnapshot());
	convert_capture_triggers(stream);
	if (!stream_is_temporary(stream))
	{
		protect_target(stream);
		reset_replica_identities(stream);

		/* The workers of 0.1 connected as this role, and batches had its settings. */
		settings_record_defaults(stream, BOOTSTRAP_SUPERUSERID);
		convert_or_refuse(stream);
	}
	PopActiveSnapshot();
	catalog_store_stream(stream);
	return true;
}

/*
 * Has a stream rebuilt if no row can be lost by that.  Call it after upgrade_record(), once the
 * catalog has the streams below.
 */
void
upgrade_contents(int32 stream_id)
{
	Stream *stream = catalog_stream_by_id(stream_id);
	RetentionState *retention;

	PushActiveSnapshot(GetLatestSnapshot());
	if (!stream_is_temporary(stream))
		warn_of_changed_meaning(stream);
	retention = retention_state_read(stream->id, NULL);
	if (retention != NULL)
	{
		/* 0.1 kept some rows of joins for ever, so the next purge must look at all. */
		retention->oldest = DT_NOBEGIN;
		retention_state_store(retention);
	}
	if (retention != NULL && catalog_readers_of(stream->target) != NIL)
	{
		/* The streams below go on keeping what they derived from rows that expire. */
		stream->choices = lappend(stream->choices, pstrdup(CHOICE_UNCAPTURED_EXPIRY));
		catalog_store_stream(stream);
	}
	else if (stream_is_recomputable(stream) && stream->broken == NULL &&
			 !stream_is_distributed(stream))
		(void) subtransaction_try(ask_for_rebuild, stream);
	PopActiveSnapshot();
}

/* Quotes the names in each mars3 table's order_by option, which 0.1 stored as it was written. */
static void
quote_sort_keys(void)
{
	Oid mars3 = get_table_am_oid(MARS3_NAME, false);
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(classes, InvalidOid, false, NULL, 0, NULL);
	List *tables = NIL;
	HeapTuple tuple;
	ListCell *cell;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_class table = (Form_pg_class) GETSTRUCT(tuple);

		if (table->relam == mars3)
			tables = lappend_oid(tables, table->oid);
	}
	systable_endscan(scan);
	table_close(classes, AccessShareLock);

	foreach(cell, tables)
		mars3_store_options_again(lfirst_oid(cell));
}

/*
 * Under 0.1, partitions did not follow their stream's row security, and ENABLE TRIGGER ALL left
 * a guard that does not fire in the replica role.
 */
static void
protect_target(const Stream *stream)
{
	ListCell *cell;

	if (stream_is_distributed(stream))
		return;
	foreach(cell, find_all_inheritors(stream->target, ShareRowExclusiveLock, NULL))
		ddl_guard(lfirst_oid(cell));
	pass_on_row_security(stream);
}

/* The row triggers of 0.1 had no condition, and so queued an event for each row. */
static void
convert_capture_triggers(const Stream *stream)
{
	ListCell *cell;

	if (stream_is_distributed(stream))
		return;
	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);

		capture_add_conditions(source->relid, source->log_id);
	}
}

/* 0.1 published its state tables, and so had each update write the whole old row to the WAL. */
static void
reset_replica_identities(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream_state_tables(stream->id))
	{
		ReplicaIdentityStmt *identity = makeNode(ReplicaIdentityStmt);

		identity->identity_type = REPLICA_IDENTITY_DEFAULT;
		ddl_alter_table(lfirst_oid(cell), AT_ReplicaIdentity, (Node *) identity);
	}
}

/*
 * Converts a stream's state.  Going on without that would cost a stream its history, so a failure
 * is an error, unless the stream is broken already or can be computed again.
 */
static void
convert_or_refuse(Stream *stream)
{
	ErrorData *error = subtransaction_try(record_plan, stream);

	if (error == NULL || stream->broken != NULL || !stream_holds_history(stream))
		return;
	ereport(ERROR, errcode(error->sqlerrcode),
			errmsg("could not convert stream \"%s\" from version 0.1: %s", stream->name,
				   error->message),
			errhint("Remove the cause, or drop the stream, and try again."));
}

/* The SubtransactionAction that converts a Stream's state for the plan that its choices give. */
static void
record_plan(void *arg)
{
	Stream *stream = arg;
	OwnerContext owner = engine_become_owner(stream);
	StreamPlan *plan = engine_plan_unchecked(stream);

	/* The coordinator has no state of a distributed stream. */
	if (!stream_is_distributed(stream))
		convert_state_tables(stream, plan);
	note_plan(stream, plan);
	engine_leave_owner(owner);
}

/* The SubtransactionAction that has a Stream rebuilt.  If it fails, the stream goes on as it is. */
static void
ask_for_rebuild(void *arg)
{
	schedule_rebuild(arg, "it was built by version 0.1");
}
