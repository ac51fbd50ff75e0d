/*
 * log_only.c
 *	  Passes on the changes of a stream whose table stays empty.
 *
 * The stream of a subscribed query has one reader, which follows its change log.  Once that has
 * the first rows, a batch can write its changes to the log alone, as the capture trigger would.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/pg_type.h"

#include "capture/buffer.h"
#include "capture/spec.h"
#include "catalog/history.h"
#include "catalog/options.h"
#include "compat/compat.h"
#include "engine/changes/log_only.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reliance/reliance.h"
#include "util/assertions.h"

typedef struct ChangeLogger
{
	RowSink sink;
	const CaptureSpec *spec;
	CommandId command;
} ChangeLogger;

static bool may_be_rebuilt(const Stream *stream);
static bool may_change(const Reliance *reliance);
static void log_row(RowSink *sink, Row row, int64 weight);

/* Whether a locked stream could be maintained without the rows of its table. */
bool
log_only_is_possible(const Stream *stream)
{
	OwnerContext owner = engine_become_owner(stream);
	List *relations;
	const StreamPlan *plan = engine_compile(stream, engine_definition(stream, &relations));
	bool is_possible = !plan->reads_target && !may_be_rebuilt(stream);

	engine_leave_owner(owner);
	return is_possible;
}

/*
 * Empties the table of a locked, temporary stream, and records that it stays empty.  A rollback
 * does not bring the rows back, but it ends the subscription too.
 */
void
log_only_begin(Stream *stream)
{
	heap_truncate(list_make1_oid(stream->target));
	stream->options = lappend(stream->options, LOG_ONLY_OPTION "=true");
	catalog_store_stream(stream);
}

/*
 * Logs what store_changes() would write to a log-only stream's table, and returns the number of
 * rows.  *delta may be replaced by its net changes.
 */
int64
log_only_write(const StoreRequest *request, Delta **delta)
{
	List *readers = catalog_readers_of(request->relid);
	ChangeLogger logger = {.sink.put = log_row};
	Relation rel;

	if ((*delta)->retractions > 0)
		*delta = delta_consolidate(
			*delta, request->keyed
						? row_key_create((*delta)->desc, request->locator->columns, MATCH_IMAGE)
						: NULL);
	if ((*delta)->rows == 0 || readers == NIL)
		return 0;

	rel = table_open(request->relid, RowExclusiveLock);
	logger.spec = capture_spec(rel, ((StreamSource *) linitial(readers))->log_id);
	logger.command = GetCurrentCommandId(true);

	/* A subscriber that has left needs nothing. */
	if (OidIsValid(logger.spec->log) && logger.spec->needs != 0)
	{
		StreamAssert(logger.spec->ncolumns == (*delta)->desc->natts);
		delta_replay(*delta, &logger.sink);
	}
	table_close(rel, NoLock);
	return (*delta)->magnitude;
}

/*
 * Whether DDL on a view, function or type would have a stream computed again, which takes its
 * former rows to tell the difference.
 */
static bool
may_be_rebuilt(const Stream *stream)
{
	ListCell *cell;

	if (!stream_is_recomputable(stream))
		return false;
	foreach(cell, reliances_of_stream(stream)->members)
	{
		if (may_change(lfirst(cell)))
			return true;
	}
	return false;
}

/*
 * Whether a change to something is likely enough to keep rows for.  Only a composite type can gain
 * or lose fields, and one of an extension, such as the mark of STREAMING, seldom does.
 */
static bool
may_change(const Reliance *reliance)
{
	if (reliance->kind == RELIES_ON_TYPE_FIELDS)
		return get_typtype(reliance->object) == TYPTYPE_COMPOSITE &&
			   !OidIsValid(getExtensionOfObject(TypeRelationId, reliance->object));
	return reliance->kind != RELIES_ON_COLLATION;
}

/* The RowSink of a ChangeLogger: a change for each copy of the row. */
static void
log_row(RowSink *sink, Row row, int64 weight)
{
	const ChangeLogger *logger = (const ChangeLogger *) sink;
	ChunkRow change = {.values = row.values, .nulls = row.nulls};

	for (int64 copy = 0; copy < Max(weight, -weight); copy++)
		capture_buffer_add(logger->spec, weight > 0 ? CHANGE_INSERT : CHANGE_DELETE,
						   logger->command, &change, NULL);
}
