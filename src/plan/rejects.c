/*
 * rejects.c
 *	  Plans the table of rejected rows, which is the last of a stream's state tables.
 *
 * It has the source's columns that the stream reads, and then those of RejectColumn.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "optimizer/clauses.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/rejects.h"
#include "plan/stages/events.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/delta.h"
#include "row/row_key.h"

static bool block_can_fail_on_table(const SelectBlock *block);
static bool can_fail_on(Node *condition, Bitmapset *varnos);

/* Gives a finished plan with one source a table of rejected rows. */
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
	plan->rejects->role = STATE_REJECTS;

	/* An event is never taken back, so none is looked for. */
	locator = &plan->rejects->locator;
	locator->columns = first_columns(ncolumns);
	if (source->mode == SOURCE_ALL && ncolumns > 0)
	{
		locator->index = palloc0(sizeof(IndexSpec));
		locator->index->keys = list_make1(
			index_key(INDEX_KEY_IMAGE_HASH, first_columns(Min(ncolumns, FUNC_MAX_ARGS))));
	}
	plan_assert_invariants(plan);
}

/*
 * Whether a plan looks rows of a source's table up by an expression that could raise an
 * error.  Rejected rows are still in the table, and are taken out only after that.
 */
bool
plan_can_fail_on_table(const StreamPlan *plan)
{
	ListCell *stage;
	ListCell *block;

	foreach(stage, plan->stages)
	{
		foreach(block, ((Stage *) lfirst(stage))->blocks)
		{
			const SelectBlock *join = ((SelectBlock *) lfirst(block))->safe_join;

			if (join != NULL && block_can_fail_on_table(join))
				return true;
		}
	}
	return false;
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

/* Describes an error in the RejectColumns of a row, which start at this column number. */
void
set_reject_columns(Row row, int first, const ErrorData *error)
{
	row_set(row, first + REJECT_SQLSTATE, CStringGetTextDatum(unpack_sql_state(error->sqlerrcode)));
	row_set(row, first + REJECT_MESSAGE,
			CStringGetTextDatum(error->message != NULL ? error->message : ""));
	row_set(row, first + REJECT_TIME, TimestampTzGetDatum(GetCurrentTimestamp()));
	row.nulls[first + REJECT_DETAIL - 1] = true;
	if (error->detail != NULL)
		row_set(row, first + REJECT_DETAIL, CStringGetTextDatum(error->detail));
}

/* Whether a condition of a safe join could raise an error on a row of a source's table. */
static bool
block_can_fail_on_table(const SelectBlock *block)
{
	Bitmapset *tables = NULL;
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);

		if (input->collection->source != NULL)
			tables = bms_add_member(tables, (int) input->varno);
	}
	foreach(cell, block->query->jointree->fromlist)
	{
		if (IsA(lfirst(cell), JoinExpr) && can_fail_on(((JoinExpr *) lfirst(cell))->quals, tables))
			return true;
	}
	return can_fail_on(block->query->jointree->quals, tables);
}

/* Whether a condition could fail on a row of these entries.  Comparisons and hashes cannot. */
static bool
can_fail_on(Node *condition, Bitmapset *varnos)
{
	Expr *left;
	Expr *right;
	bool is_equality;
	ListCell *cell;

	if (condition == NULL)
		return false;
	if (is_join_condition(condition, &left, &right, &is_equality))
		return can_fail_on((Node *) left, varnos) || can_fail_on((Node *) right, varnos);
	if (IsA(condition, FuncExpr) &&
		((FuncExpr *) condition)->funcid == own_function_oid(OWN_KEY_HASH))
		return can_fail_on((Node *) ((FuncExpr *) condition)->args, varnos);
	if (!IsA(condition, BoolExpr))
		return bms_overlap(referenced_varnos(condition), varnos) && contain_leaked_vars(condition);
	foreach(cell, ((BoolExpr *) condition)->args)
	{
		if (can_fail_on(lfirst(cell), varnos))
			return true;
	}
	return false;
}
