/*
 * convert_state.c
 *	  Gives the state tables of version 0.1 their present form.
 *
 * That version had a tuple for each value or row.  Where the plan has a packed table instead, the
 * tuples become the rows of a multiset, in a new table of the same name.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "engine/build_tables.h"
#include "multiset/multiset.h"
#include "plan/plan.h"
#include "plan/state.h"
#include "row/delta.h"
#include "table/scan.h"
#include "upgrade/convert_state.h"
#include "util/broken.h"

/* The columns of 0.1's table of the values under min() and max() */
enum OldValuesColumn
{
	OLD_VALUES_GROUP = 1,
	OLD_VALUES_COUNT,
	OLD_VALUES_NARROW,
	OLD_VALUES_WIDE /* only for a type of variable width; has the value if the narrow one is null */
};

/* A RowSink that turns a tuple of that table into copies of a group's number and a value. */
typedef struct ValuesConverter
{
	RowSink sink;
	Delta *output;
} ValuesConverter;

static Delta *read_old_rows(Oid relid, const StreamPlan *plan, const StateTable *table);
static const SessionStage *session_of(const StreamPlan *plan, const StateTable *table);
static void check_old_column(TupleDesc old, int old_column, const StateTable *table, int column);
static void convert_value(RowSink *sink, Row row, int64 weight);

/* Converts the state of a locked stream, as the active snapshot sees it.  Call it as the owner. */
void
convert_state_tables(const Stream *stream, const StreamPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->tables)
	{
		const StateTable *table = lfirst(cell);
		const char *name = state_table_name(stream->id, table->number);
		Multiset *set;
		Delta *rows;

		if (!table->is_packed)
			continue;
		if (!OidIsValid(internal_relid(name)))
			report_broken("a state table is gone");
		rows = read_old_rows(internal_relid(name), plan, table);
		ddl_drop(RelationRelationId, internal_relid(name));
		create_state_table(stream, table, true);

		set = multiset_open(internal_relid(name), table, NULL);
		delta_replay(rows, multiset_sink(set));
		delta_destroy(rows);
		multiset_close(set);
	}
	CommandCounterIncrement();
}

/* The rows of a multiset that a table of 0.1 stands for.  Mostly they are its first columns. */
static Delta *
read_old_rows(Oid relid, const StreamPlan *plan, const StateTable *table)
{
	Relation rel = table_open(relid, AccessExclusiveLock);
	TupleDesc old = RelationGetDescr(rel);
	Delta *rows = delta_create(table->desc);
	ValuesConverter converter = {.sink.put = convert_value, .output = rows};

	if (session_of(plan, table) != NULL)
		convert_session_rows(relid, session_of(plan, table), rows);
	else if (strcmp(table->purpose, "values in order") == 0)
	{
		check_old_column(old, OLD_VALUES_GROUP, table, 1);
		check_old_column(old, OLD_VALUES_NARROW, table, 2);
		scan_table(relid, bms_add_range(NULL, 1, old->natts), &converter.sink, 1);
	}
	else
	{
		for (int column = 1; column <= table->desc->natts; column++)
			check_old_column(old, column, table, column);
		scan_table(relid, bms_add_range(NULL, 1, table->desc->natts), &rows->sink, 1);
	}
	table_close(rel, NoLock);
	return rows;
}

/* The session stage that has a table as its own; NULL if there is none. */
static const SessionStage *
session_of(const StreamPlan *plan, const StateTable *table)
{
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		if (stage->kind == STAGE_SESSION && list_member_ptr(stage->tables, table))
			return (const SessionStage *) stage;
	}
	return NULL;
}

/* Raises an error unless a column of a 0.1 table has the type of the column that it becomes. */
static void
check_old_column(TupleDesc old, int old_column, const StateTable *table, int column)
{
	if (old_column > old->natts || column > table->desc->natts ||
		TupleDescAttr(old, old_column - 1)->atttypid !=
			TupleDescAttr(table->desc, column - 1)->atttypid)
		report_broken("the columns of a state table do not match the stream's query");
}

/* The RowSink of a ValuesConverter. */
static void
convert_value(RowSink *sink, Row row, int64 weight)
{
	int column = row.nulls[OLD_VALUES_NARROW - 1] ? OLD_VALUES_WIDE : OLD_VALUES_NARROW;
	Datum values[] = {row.values[OLD_VALUES_GROUP - 1], row.values[column - 1]};
	bool nulls[] = {false, false};

	delta_add(((ValuesConverter *) sink)->output, (Row){.values = values, .nulls = nulls},
			  row_int64(row, OLD_VALUES_COUNT));
}
