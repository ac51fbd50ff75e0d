/*
 * state_transfer.c
 *	  Carries a stream's state over from one plan to another that is much like it.
 *
 * The stages with state must correspond one to one.  A table of the new plan takes the rows of its
 * counterpart in the former one, with values converted where a type has widened, and NULL in any
 * further columns.  Writing them anew sorts a multiset and builds indexes for the new types.  A
 * table whose columns are unchanged is kept, and one without a counterpart starts empty.
 *
 * The callers, append.c and ddl/retype/, make sure that this gives the state of the new plan.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "build/counted_rows.h"
#include "build/state_transfer.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "multiset/multiset.h"
#include "operators/aggregate/convert.h"
#include "operators/state.h"
#include "plan/rejects.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/bounded_window.h"
#include "plan/stages/events.h"
#include "row/widening.h"
#include "table/index_spec.h"
#include "table/table.h"

/* A RowSink that writes the rows of a former table to its successor. */
typedef struct TableCopy
{
	RowSink sink;
	Row row;
	int ncolumns;
	int *origins; /* the former position of each column, or -1 */
	ValueWidening *widenings;
	AccumulatorConverter *converter; /* for a table of groups, or NULL */
	int accumulators_column;
	bool changes_hash; /* some value now has another image_hash() */

	/* One of these is the successor. */
	Multiset *set;
	KeyedTable *table;
} TableCopy;

static const Stage *stage_of_table(const StreamPlan *plan, const StateTable *table);
static List *tables_for_purpose(const StreamPlan *plan, const Stage *stage, const char *purpose);
static List *set_tables_aside(const Stream *stream);
static bool can_keep_table(const StateTable *former, const StateTable *table);
static void rename_table(Oid relid, const char *name);
static TableCopy describe_copy(const StreamPlan *former_plan, const StateTable *former,
							   const StreamPlan *plan, const StateTable *table);
static int origin_of_reject(const StreamPlan *former_plan, const StreamPlan *plan, int position);
static bool copy_table(const StreamPlan *former_plan, Oid former_relid, const StreamPlan *plan,
					   const StateTable *table, Oid relid);
static const Source *source_counted_in(const StreamPlan *plan, const StateTable *table);
static void copy_row(RowSink *sink, Row row, int64 weight);

/* The stages of a plan that have a state table, in order. */
List *
stages_with_state(const StreamPlan *plan)
{
	List *stages = NIL;
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		if (stage_all_tables(lfirst(cell)) != NIL)
			stages = lappend(stages, lfirst(cell));
	}
	return stages;
}

/* The tables of a stage's operator, and the one that stores its output. */
List *
stage_all_tables(const Stage *stage)
{
	List *tables = list_copy(stage->tables);

	return stage->output->table != NULL ? list_append_unique_ptr(tables, stage->output->table)
										: tables;
}

/*
 * The table of another plan that corresponds to one of this plan, or NULL.  It has the same purpose
 * in the corresponding stage, and as many with that purpose come before it there.
 */
const StateTable *
state_counterpart(const StreamPlan *plan, const StateTable *table, const StreamPlan *other)
{
	const Stage *stage = stage_of_table(plan, table);
	const Stage *other_stage = NULL;
	ListCell *cell;
	ListCell *other_cell;
	List *stages = stages_with_state(plan);
	List *other_stages = stages_with_state(other);
	List *tables = tables_for_purpose(plan, stage, table->purpose);
	List *other_tables;

	forboth(cell, stages, other_cell, other_stages)
	{
		if (lfirst(cell) == stage)
			other_stage = lfirst(other_cell);
	}
	other_tables = tables_for_purpose(other, other_stage, table->purpose);
	forboth(cell, tables, other_cell, other_tables)
	{
		if (lfirst(cell) == table)
			return lfirst(other_cell);
	}
	return NULL;
}

/* Whether a table only saves work, so that its stage can go on without its rows. */
bool
state_table_is_cache(const StreamPlan *plan, const StateTable *table)
{
	const Stage *stage = stage_of_table(plan, table);

	return stage != NULL && stage->kind == STAGE_BOUNDED_WINDOW &&
		   ((const BoundedWindowStage *) stage)->checkpoints == table;
}

/*
 * Gives a locked stream the state tables and the target index of a plan, and records that plan.
 * Returns the StateTables in which some value has got another image_hash().  Call it as the owner.
 */
List *
state_transfer(Stream *stream, const StreamPlan *former_plan, const StreamPlan *plan)
{
	List *former_relids = set_tables_aside(stream);
	List *unused = list_copy(former_relids);
	List *rehashed = NIL;
	ListCell *cell;

	PushActiveSnapshot(GetLatestSnapshot());
	foreach(cell, plan->tables)
	{
		const StateTable *table = lfirst(cell);
		const StateTable *former = state_counterpart(plan, table, former_plan);
		const char *name = state_table_name(stream->id, table->number);
		Oid former_relid = InvalidOid;

		/* A stream that is broken may have lost tables, or never have had any. */
		if (former != NULL && former->number > list_length(former_relids))
			break;
		if (former != NULL && !state_table_is_cache(plan, table))
			former_relid = list_nth_oid(former_relids, former->number - 1);

		if (OidIsValid(former_relid) && can_keep_table(former, table))
		{
			rename_table(former_relid, name);
			unused = list_delete_oid(unused, former_relid);
		}
		else
			create_state_table(stream, table, false);

		if (list_member_oid(unused, former_relid) &&
			copy_table(former_plan, former_relid, plan, table, internal_relid(name)))
			rehashed = lappend(rehashed, lfirst(cell));
		index_state_table(stream, table);
	}
	PopActiveSnapshot();

	foreach(cell, unused)
		ddl_drop(RelationRelationId, lfirst_oid(cell));
	if (list_length(former_relids) == list_length(former_plan->tables))
		analyze_joined_state(stream, plan);
	provide_target_index(stream, plan);

	stream->key_columns = plan->result->keyed ? plan->result->key : NIL;
	note_plan(stream, plan);
	catalog_store_stream(stream);
	return rehashed;
}

/* The stage that a table belongs to, or NULL if it belongs to the plan as a whole. */
static const Stage *
stage_of_table(const StreamPlan *plan, const StateTable *table)
{
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		if (list_member_ptr(stage_all_tables(lfirst(cell)), table))
			return lfirst(cell);
	}
	return NULL;
}

/* The tables with some purpose that belong to a stage, or to none if that is NULL. */
static List *
tables_for_purpose(const StreamPlan *plan, const Stage *stage, const char *purpose)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, plan->tables)
	{
		const StateTable *table = lfirst(cell);

		if (strcmp(table->purpose, purpose) == 0 && stage_of_table(plan, table) == stage)
			tables = lappend(tables, lfirst(cell));
	}
	return tables;
}

/* Locks a stream's state tables, frees their names, and returns their OIDs in order. */
static List *
set_tables_aside(const Stream *stream)
{
	List *relids = stream_state_tables(stream->id);
	ListCell *cell;

	foreach(cell, relids)
	{
		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
		rename_table(lfirst_oid(cell), psprintf("former_%s", get_rel_name(lfirst_oid(cell))));
	}
	return relids;
}

/* Whether the relation of a former table can serve as it is.  A multiset's has no modifiers. */
static bool
can_keep_table(const StateTable *former, const StateTable *table)
{
	if (former->desc->natts != table->desc->natts)
		return false;
	for (int i = 0; i < table->desc->natts; i++)
	{
		Form_pg_attribute before = TupleDescAttr(former->desc, i);
		Form_pg_attribute now = TupleDescAttr(table->desc, i);

		if (before->atttypid != now->atttypid ||
			(before->atttypmod != now->atttypmod && !table->is_packed))
			return false;
	}
	return true;
}

/* Renames a table of the internal schema. */
static void
rename_table(Oid relid, const char *name)
{
	RenameRelationInternal(relid, name, true, false);
	CommandCounterIncrement();
}

/* Works out how the rows of a former table become those of its successor. */
static TableCopy
describe_copy(const StreamPlan *former_plan, const StateTable *former, const StreamPlan *plan,
			  const StateTable *table)
{
	const Stage *stage = stage_of_table(plan, table);
	int ncolumns = table->desc->natts;
	TableCopy copy = {.sink.put = copy_row,
					  .row = row_create(ncolumns),
					  .ncolumns = ncolumns,
					  .origins = palloc(ncolumns * sizeof(int)),
					  .widenings = palloc0(ncolumns * sizeof(ValueWidening))};

	for (int i = 0; i < ncolumns; i++)
	{
		PackedColumn stored;

		copy.origins[i] = i < former->desc->natts ? i : -1;
		if (table->role == STATE_REJECTS)
			copy.origins[i] = origin_of_reject(former_plan, plan, i);
		if (copy.origins[i] < 0)
			continue;
		stored = packed_column(TupleDescAttr(former->desc, copy.origins[i]));
		copy.widenings[i] = widening_to(&stored, TupleDescAttr(table->desc, i)->atttypid);
	}

	if (stage != NULL && stage->kind == STAGE_AGGREGATE &&
		((const AggregateStage *) stage)->groups == table)
	{
		copy.converter = accumulator_converter_create(
			former_plan, (const AggregateStage *) stage_of_table(former_plan, former),
			(const AggregateStage *) stage);
		copy.accumulators_column = ((const AggregateStage *) stage)->nkeys + GROUP_ACCUMULATORS;
	}
	return copy;
}

/* The former position of a column of rejected rows, or -1 if the stream did not read that. */
static int
origin_of_reject(const StreamPlan *former_plan, const StreamPlan *plan, int position)
{
	Bitmapset *before = source_table_columns(linitial(former_plan->sources));
	Bitmapset *now = source_table_columns(linitial(plan->sources));
	int attnum = -1;

	if (position >= bms_num_members(now))
		return position - bms_num_members(now) + bms_num_members(before);
	for (int i = 0; i <= position; i++)
		attnum = bms_next_member(now, attnum);
	return bms_member_index(before, attnum);
}

/*
 * Copies the rows that the active snapshot sees in a former table to its empty successor.  Returns
 * whether some value has got another image_hash().
 */
static bool
copy_table(const StreamPlan *former_plan, Oid former_relid, const StreamPlan *plan,
		   const StateTable *table, Oid relid)
{
	const StateTable *former = state_counterpart(plan, table, former_plan);
	const Source *source = source_counted_in(plan, table);
	bool is_completed = source != NULL && table->desc->natts > former->desc->natts;
	TableCopy copy = is_completed ? describe_copy(plan, table, plan, table)
								  : describe_copy(former_plan, former, plan, table);

	if (table->is_packed)
	{
		/* A multiset finds its blocks through the index. */
		(void) index_spec_ensure(relid, table->locator.index);
		copy.set = multiset_open(relid, table, NULL);
	}
	else
		copy.table = keyed_open(relid, &table->locator, NULL, NULL);

	if (is_completed)
	{
		Delta *counted = delta_create(former->desc);

		state_scan_table(former_relid, former, &counted->sink);
		counted_rows_complete(source_counted_in(former_plan, former), counted, source, &copy.sink);
		delta_destroy(counted);
	}
	else
		state_scan_table(former_relid, former, &copy.sink);

	if (table->is_packed)
		multiset_close(copy.set);
	else
		keyed_close(copy.table);
	CommandCounterIncrement();
	return copy.changes_hash;
}

/* The source whose counted rows a table holds, if it does. */
static const Source *
source_counted_in(const StreamPlan *plan, const StateTable *table)
{
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->mode == SOURCE_ALL && source->rows->table == table)
			return source;
	}
	return NULL;
}

/* The RowSink of a TableCopy. */
static void
copy_row(RowSink *sink, Row row, int64 weight)
{
	TableCopy *copy = (TableCopy *) sink;

	for (int i = 0; i < copy->ncolumns; i++)
	{
		copy->row.nulls[i] = copy->origins[i] < 0 || row.nulls[copy->origins[i]];
		if (copy->row.nulls[i])
			continue;
		copy->row.values[i] = row.values[copy->origins[i]];
		copy->changes_hash |= !widening_keeps_hash(&copy->widenings[i], copy->row.values[i]);
	}
	widening_apply_to_row(copy->widenings, copy->ncolumns, copy->row);
	if (copy->converter != NULL)
		row_set(copy->row, copy->accumulators_column,
				accumulator_converter_apply(copy->converter, row));

	if (copy->set != NULL)
		multiset_add(copy->set, copy->row, weight);
	for (int64 i = 0; copy->table != NULL && i < weight; i++)
		keyed_insert(copy->table, copy->row);
}
