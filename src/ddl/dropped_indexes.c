/*
 * dropped_indexes.c
 *	  Warns when a statement drops an index that a stream's join needs.
 *
 * Such a stream stays right, but scans the table in each batch.  It is judged when the statement
 * ends, since that may also drop the stream, or add another index that serves.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/names.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "ddl/dropped_indexes.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "util/relation.h"

typedef struct DroppedIndex
{
	Oid index;
	Oid table;
	NameData column; /* its first; empty if that is an expression */
} DroppedIndex;

/* A stream, and the needs of its joins once it has been planned. */
typedef struct JoinNeeds
{
	const Stream *stream;
	List *needs;
} JoinNeeds;

/* In TopMemoryContext, since DROP INDEX CONCURRENTLY takes several transactions. */
static List *dropped_indexes = NIL;

static List *table_with_ancestors(Oid relid);
static void warn_for_stream(const Stream *stream, List *indexes);
static void find_needs(void *arg);
static bool could_have_met(const DroppedIndex *dropped, const JoinNeed *need);

/* Notes an index that is about to be dropped. */
void
dropped_indexes_note(Oid index)
{
	HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));
	Form_pg_index row = (Form_pg_index) GETSTRUCT(tuple);
	const char *column = get_attname(row->indrelid, row->indkey.values[0], true);
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	DroppedIndex *dropped = palloc(sizeof(DroppedIndex));

	*dropped = (DroppedIndex){.index = index, .table = row->indrelid};
	if (column != NULL)
		strlcpy(NameStr(dropped->column), column, NAMEDATALEN);
	dropped_indexes = lappend(dropped_indexes, dropped);
	MemoryContextSwitchTo(previous);
}

/* Gives the warnings for a statement that has ended.  One that failed has left its indexes. */
void
dropped_indexes_warn(void)
{
	List *noted = dropped_indexes;
	List *indexes = NIL;
	List *stream_ids = NIL;
	ListCell *cell;
	ListCell *table;
	ListCell *reader;

	if (noted == NIL)
		return;
	dropped_indexes = NIL;
	CommandCounterIncrement();
	foreach(cell, noted)
	{
		const DroppedIndex *dropped = lfirst(cell);

		if (get_rel_name(dropped->index) == NULL && get_rel_name(dropped->table) != NULL)
			indexes = lappend(indexes, memcpy(palloc(sizeof(*dropped)), dropped, sizeof(*dropped)));
	}
	list_free_deep(noted);
	if (indexes == NIL || !catalog_is_installed())
		return;

	foreach(cell, indexes)
	{
		foreach(table, table_with_ancestors(((DroppedIndex *) lfirst(cell))->table))
		{
			foreach(reader, catalog_readers_of(lfirst_oid(table)))
				stream_ids = list_append_unique_int(stream_ids,
													((StreamSource *) lfirst(reader))->stream_id);
		}
	}
	list_sort(stream_ids, list_int_cmp);

	PushActiveSnapshot(GetLatestSnapshot());
	foreach(cell, stream_ids)
	{
		const Stream *stream = catalog_stream_by_id(lfirst_int(cell));

		if (stream != NULL && stream->name != NULL && !stream_is_temporary(stream))
			warn_for_stream(stream, indexes);
	}
	PopActiveSnapshot();
}

/* The OIDs of a table and of those that it is a partition of. */
static List *
table_with_ancestors(Oid relid)
{
	return lcons_oid(relid, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL);
}

/* Warns of each join of a stream that has lost its last index among these DroppedIndexes. */
static void
warn_for_stream(const Stream *stream, List *indexes)
{
	JoinNeeds joins = {.stream = stream};
	ListCell *cell;
	ListCell *index;

	/* A stream that cannot be planned runs no joins. */
	if (owner_try_quietly(stream, find_needs, &joins) != NULL)
		return;
	foreach(cell, joins.needs)
	{
		const JoinNeed *need = lfirst(cell);
		List *candidates = NIL;

		foreach(index, indexes)
		{
			if (could_have_met(lfirst(index), need))
				candidates = lappend(candidates, lfirst(index));
		}
		if (candidates == NIL || OidIsValid(join_need_index(need)))
			continue;
		indexes = list_difference_ptr(indexes, candidates);
		ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" needs an index on table \"%s\" for a join", stream->name,
					   get_rel_name(need->relid)),
				errdetail("Without one, every batch scans the whole table."),
				errhint("Run: CREATE INDEX ON %s (%s);", qualified_relation_name(need->relid),
						join_need_columns(need)));
	}
}

/* The SubtransactionAction that fills in a JoinNeeds. */
static void
find_needs(void *arg)
{
	JoinNeeds *joins = arg;
	OwnerContext owner = engine_become_owner(joins->stream);

	joins->needs = engine_plan_unchecked(joins->stream)->join_needs;
	engine_leave_owner(owner);
}

/* Whether a dropped index was on the table of a JoinNeed, and began with one of its keys. */
static bool
could_have_met(const DroppedIndex *dropped, const JoinNeed *need)
{
	ListCell *cell;

	if (!list_member_oid(table_with_ancestors(dropped->table), need->relid))
		return false;
	foreach(cell, need->exprs)
	{
		const Var *key = (const Var *) strip_implicit_coercions(lfirst(cell));
		const char *column = IsA(key, Var) ? get_attname(need->relid, key->varattno, false) : "";

		if (strcmp(column, NameStr(dropped->column)) == 0)
			return true;
	}
	return false;
}
