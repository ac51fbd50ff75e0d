/*
 * rejects.c
 *	  Plans the table of rejected rows, which is the last of a stream's state tables.
 *
 * It has the source's columns that the stream reads, and then those of RejectColumn.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "functions/row_key.h"
#include "plan/internal.h"
#include "plan/rejects.h"
#include "plan/streaming.h"

/* Gives a finished plan with one source that table. */
void
plan_add_rejects(StreamPlan *plan)
{
	const Source *source = linitial(plan->sources);
	int ncolumns = bms_num_members(source_table_columns(source));
	TupleDesc desc = CreateTemplateTupleDesc(ncolumns + REJECT_COLUMNS);
	Planner planner = {.plan = plan};
	Locator *locator;

	for (int i = 1; i <= ncolumns; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(source->changes->desc, i - 1);

		TupleDescInitEntry(desc, (AttrNumber) i, psprintf("c%d", i), attr->atttypid,
						   attr->atttypmod, 0);
		TupleDescInitEntryCollation(desc, (AttrNumber) i, attr->attcollation);
	}
	describe_reject_columns(desc);
	plan->rejects = state_table_create(&planner, "rejected rows", desc);

	/* An event is never taken back, so none is looked for. */
	locator = &plan->rejects->locator;
	locator->columns = first_columns(ncolumns);
	if (source->mode == SOURCE_ALL && ncolumns > 0)
	{
		locator->index = palloc0(sizeof(IndexSpec));
		locator->index->keys = list_make1(
			index_key(INDEX_KEY_IMAGE_HASH, first_columns(Min(ncolumns, FUNC_MAX_ARGS))));
	}
}

/* Makes the last columns of a descriptor those of RejectColumn. */
void
describe_reject_columns(TupleDesc desc)
{
	static const char *const names[REJECT_COLUMNS] = {[REJECT_SQLSTATE] = REJECT_MARKER_COLUMN,
													  [REJECT_MESSAGE] = "message",
													  [REJECT_DETAIL] = "detail",
													  [REJECT_TIME] = "rejected_at"};

	for (int i = 0; i < REJECT_COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (desc->natts - REJECT_COLUMNS + i + 1), names[i],
						   i == REJECT_TIME ? TIMESTAMPTZOID : TEXTOID, -1, 0);
}
