/*
 * build_tables.c
 *	  The part of a build that sets up the target and the state tables, and has them filled.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "commands/vacuum.h"
#include "nodes/makefuncs.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "catalog/target_storage.h"
#include "engine/build_tables.h"
#include "engine/changes/keeping.h"
#include "engine/engine.h"
#include "engine/reject/culprit.h"
#include "engine/refresh.h"
#include "multiset/multiset.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/stages/methods.h"
#include "plan/state.h"
#include "table/fill_progress.h"
#include "table/index_spec.h"
#include "table/partition.h"
#include "util/relation.h"

/* Leaves room for every row of a page to be updated in place, in one batch. */
#define GROUPS_FILLFACTOR 50

/* Leaves room for the neighbours of a changed row, whose window functions change with it. */
#define WINDOWS_FILLFACTOR 85

static List *tables_unsearched_by_fill(const Stream *stream, const StreamPlan *plan);
static List *state_table_options(const StateTable *table);
static int target_fillfactor(const StreamPlan *plan);
static List *fillfactor_option(int percent);

/*
 * Records a stream, computes its state and rows under the active snapshot, and pops that.  "widths"
 * is what appended_widths() gave before the stream was planned anew.
 */
void
fill_stream(Stream *stream, const StreamPlan *plan, BuildKind kind, int nformer, List *widths)
{
	List *key = plan->result->keyed ? plan->result->key : NIL;
	FormerRows former = {.ncolumns = nformer,
						 .widths = widths,
						 .is_found_by_key =
							 kind == BUILD_CREATE || equal(key, stream->key_columns)};
	List *indexed_last = tables_unsearched_by_fill(stream, plan);
	ListCell *cell;

	/* The key of a single row has no columns, which is also how the lack of one is recorded. */
	if (plan->result->keyed && key == NIL)
		former.is_found_by_key = !relation_has_rows(stream->target, 2);

	drop_state_tables(stream);
	foreach(cell, plan->tables)
		create_state_table(stream, lfirst(cell), !list_member_ptr(indexed_last, lfirst(cell)));

	/* An index is quicker to build at the end, if the fill does not search it. */
	if ((kind != BUILD_CREATE && (former.is_found_by_key || !plan->result->keyed)) ||
		stream_skips_errors(stream))
		provide_target_index(stream, plan);

	stream->key_columns = key;
	stream->broken = NULL;
	stream->rebuild = NULL;
	stream->awaits_writers = false;
	note_plan(stream, plan);

	/* Were a rebuild that fails to touch the catalog, its worker would take that for news. */
	if (kind != BUILD_REBUILD)
		catalog_store_stream(stream);
	engine_fill(stream, former);
	keeping_start(stream);
	PopActiveSnapshot();

	fill_progress_phase(FILL_INDEXING);
	foreach(cell, indexed_last)
		index_state_table(stream, lfirst(cell));
	provide_target_index(stream, plan);
	analyze_joined_state(stream, plan);
	if (kind == BUILD_REBUILD)
		catalog_store_stream(stream);
}

/* Notes in a stream's record which plan its state is for. */
void
note_plan(Stream *stream, const StreamPlan *plan)
{
	stream->signature = plan_signature(plan);
	stream->is_repeatable = plan->repeatability != REPEATABLE_NEVER;
	refresh_note_plan(stream, plan);
}

/*
 * Locks a stream's table and the relations that its query reads, as a fill must before it takes
 * its snapshot.
 */
void
lock_for_fill(const Stream *stream, List *relations)
{
	ListCell *cell;

	/* Sealing must not move the target's rows after the snapshot. */
	LockRelationOid(stream->target, RowExclusiveLock);
	find_all_inheritors(stream->target, RowExclusiveLock, NULL);
	foreach(cell, relations)
		find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL);
}

/* Drops all state tables of a stream. */
void
drop_state_tables(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream_state_tables(stream->id))
		ddl_drop(RelationRelationId, lfirst_oid(cell));
}

/* Creates one state table of a stream.  Call it as the stream's owner. */
void
create_state_table(const Stream *stream, const StateTable *table, bool with_indexes)
{
	Oid relid = ddl_create_internal(state_table_name(stream->id, table->number), RELKIND_RELATION,
									ddl_column_definitions(state_table_columns(table)),
									state_table_options(table), GetUserId());

	ddl_depend(RelationRelationId, relid, stream->target, DEPENDENCY_INTERNAL);
	if (with_indexes)
		index_state_table(stream, table);
}

/* The state tables that a fill only appends to, and whose indexes can therefore wait. */
static List *
tables_unsearched_by_fill(const Stream *stream, const StreamPlan *plan)
{
	List *tables = NIL;
	ListCell *cell;

	/* A fill that tries or purges rows searches its state as a batch does. */
	if (culprit_search_is_running() || stream_skips_errors(stream) ||
		stream_option(stream, "time_column") != NULL || stream_has_final_rows(stream) ||
		plan->closes != NIL)
		return NIL;

	/* So do the rounds of a recursion. */
	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		if (stage->loop == NULL)
			tables = list_concat(tables, stage_methods(stage)->unsearched_by_fill(stage));
	}
	return tables;
}

/* Gives a state table its indexes. */
void
index_state_table(const Stream *stream, const StateTable *table)
{
	Oid relid = internal_relid(state_table_name(stream->id, table->number));
	ListCell *cell;

	if (table->locator.index != NULL)
		index_spec_ensure(relid, table->locator.index);
	foreach(cell, table->join_indexes)
		index_spec_ensure(relid, lfirst(cell));
}

/* Gives a new target its partitions, and a target room for the updates that its plan makes. */
void
prepare_target(Stream *stream, const StreamPlan *plan, BuildKind kind)
{
	int fillfactor = target_fillfactor(plan);

	if (stream->partitioning != NIL && kind == BUILD_CREATE)
		partition_create_declared(stream);
	else if (stream->partitioning == NIL && fillfactor != HEAP_DEFAULT_FILLFACTOR &&
			 !stream_uses_mars3(stream) && stream_option(stream, "fillfactor") == NULL)
		ddl_alter_by_oid(stream->target, AT_SetRelOptions, (Node *) fillfactor_option(fillfactor));
}

/* Gathers statistics on the state that joins read; without, the planner would rather scan it. */
void
analyze_joined_state(const Stream *stream, const StreamPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->tables)
	{
		const StateTable *table = lfirst(cell);
		Relation rel =
			table_open(internal_relid(state_table_name(stream->id, table->number)), NoLock);
		VacuumStmt *analyze = makeNode(VacuumStmt);
		bool is_empty = RelationGetNumberOfBlocks(rel) == 0;

		analyze->rels = list_make1(makeVacuumRelation(NULL, RelationGetRelid(rel), NIL));
		table_close(rel, NoLock);
		if (table->is_joined && !is_empty)
			ddl_run((Node *) analyze);
	}
}

/* The storage options of a state table. */
static List *
state_table_options(const StateTable *table)
{
	if (table->is_packed)
		return multiset_table_options();
	return table->is_folded ? fillfactor_option(GROUPS_FILLFACTOR) : NIL;
}

/* How full the pages of a plan's target should be, in percent. */
static int
target_fillfactor(const StreamPlan *plan)
{
	bool is_union = plan->result->leading_column != 0; /* whose groups only find matches */
	ListCell *cell;

	if (!plan->result->keyed || is_union)
		return HEAP_DEFAULT_FILLFACTOR;
	foreach(cell, plan->tables)
	{
		if (((StateTable *) lfirst(cell))->is_folded)
			return GROUPS_FILLFACTOR;
	}
	foreach(cell, plan->stages)
	{
		if (((Stage *) lfirst(cell))->kind == STAGE_BOUNDED_WINDOW)
			return WINDOWS_FILLFACTOR;
	}
	return HEAP_DEFAULT_FILLFACTOR;
}

/* The storage options that set a fill factor. */
static List *
fillfactor_option(int percent)
{
	return list_make1(makeDefElem("fillfactor", (Node *) makeInteger(percent), -1));
}
