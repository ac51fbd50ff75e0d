/*
 * expiry.c
 *	  Follows a stream's time column back through its stages.
 *
 * Wherever the time of the result rows that a row bears on is known, changes to
 * expired rows are dropped and stored ones deleted.  Further up, as above an
 * aggregate whose groups are not by time, old input still counts and is kept.
 * Nothing here changes the plan, so retention can be added to any stream.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/stages/methods.h"
#include "plan/state.h"

/* What all readers of a collection so far have in common. */
typedef struct Demand
{
	bool has_readers;
	TimeColumn time;
} Demand;

static bool reads_only_clocks(const StreamPlan *plan, const Stage *stage);
static void trace_time(ExpiryPlan *expiry, const StreamPlan *plan, const CloseStage *close);
static void add_reader(Demand *demand, TimeColumn time);
static void note_joined_tables(ExpiryPlan *expiry, const SelectBlock *block,
							   const TimeColumn *origins);
static StageExpiry plan_stage(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);

/* Plans the expiry of rows by this column of the result. */
ExpiryPlan *
plan_expiry(const StreamPlan *plan, int time_column)
{
	ExpiryPlan *expiry = palloc0(sizeof(ExpiryPlan));
	ListCell *cell;

	expiry->type = getBaseType(TupleDescAttr(plan->result->desc, time_column - 1)->atttypid);
	expiry->result.column = time_column;
	foreach(cell, plan->tables)
	{
		StateTable *table = lfirst(cell);

		if (table->role == STATE_OF_STAGE && !table->is_freed_by_watermark)
			expiry->kept_tables = lappend(expiry->kept_tables, table);
	}
	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		if (reads_only_clocks(plan, stage))
			expiry->kept_tables = list_delete_ptr(expiry->kept_tables, stage->output->table);
	}
	trace_time(expiry, plan, NULL);
	return expiry;
}

/* Plans the expiry of what lies between a watermark and the stage that closes its windows. */
ExpiryPlan *
plan_closing_expiry(const StreamPlan *plan, const CloseStage *close)
{
	ExpiryPlan *expiry = palloc0(sizeof(ExpiryPlan));

	expiry->type = close->watermark->type;
	trace_time(expiry, plan, close);
	return expiry;
}

/* Notes that a table's rows expire.  Returns NULL if there is no table or no time column. */
ExpiringTable *
expiry_add_table(ExpiryPlan *expiry, const StateTable *table, TimeColumn time)
{
	ExpiringTable *entry;

	if (table == NULL || time.column == 0)
		return NULL;
	entry = palloc(sizeof(ExpiringTable));
	*entry = (ExpiringTable){.table = table, .time = time};
	expiry->expiring_tables = lappend(expiry->expiring_tables, entry);
	expiry->kept_tables = list_delete_ptr(expiry->kept_tables, unconstify(StateTable *, table));
	return entry;
}

/* Whether a stage has no input other than a clock, so that its rows do not pile up. */
static bool
reads_only_clocks(const StreamPlan *plan, const Stage *stage)
{
	ListCell *block;
	ListCell *input;

	foreach(block, stage->blocks)
	{
		foreach(input, ((SelectBlock *) lfirst(block))->inputs)
		{
			const Collection *collection = ((BlockInput *) lfirst(input))->collection;

			if (collection != plan->clocks[CLOCK_FOLLOWED] &&
				collection != plan->clocks[CLOCK_REFRESHED])
				return false;
		}
	}
	return true;
}

/* Follows the time from the result, or else the end of the windows that a stage closes. */
static void
trace_time(ExpiryPlan *expiry, const StreamPlan *plan, const CloseStage *close)
{
	Demand *demands = palloc0(list_length(plan->collections) * sizeof(Demand));

	expiry->stages = palloc0(list_length(plan->collections) * sizeof(StageExpiry));
	add_reader(&demands[plan->result->id], expiry->result);
	for (int i = list_length(plan->stages) - 1; i >= 0; i--)
	{
		const Stage *stage = list_nth(plan->stages, i);
		StageExpiry *own = &expiry->stages[stage->output->id];
		ListCell *block;
		ListCell *input;

		if (close != NULL && stage == &close->watermark->ordered.stage)
			break;
		if (close != NULL && stage == &close->stage)
			own->input.column = close->end_column;
		else
			*own = plan_stage(expiry, stage, demands[stage->output->id].time);
		foreach(block, stage->blocks)
		{
			TimeColumn *origins = time_origins(lfirst(block), own->input);

			note_joined_tables(expiry, lfirst(block), origins);
			foreach(input, ((SelectBlock *) lfirst(block))->inputs)
				add_reader(&demands[((BlockInput *) lfirst(input))->collection->id],
						   origins[foreach_current_index(input)]);
		}
	}
}

/* Adds one reader's time column to a demand.  A row has expired once it has for every reader. */
static void
add_reader(Demand *demand, TimeColumn time)
{
	if (demand->has_readers && demand->time.column != time.column)
		time.column = 0;
	demand->has_readers = true;
	demand->time.column = time.column;
	demand->time.slack = Max(demand->time.slack, time.slack);
}

/* Notes the sources' tables that a block joins, given the time column of each of its inputs. */
static void
note_joined_tables(ExpiryPlan *expiry, const SelectBlock *block, const TimeColumn *origins)
{
	ListCell *cell;

	if (list_length(block->inputs) < 2)
		return;
	foreach(cell, block->inputs)
	{
		const Collection *input = ((BlockInput *) lfirst(cell))->collection;
		TimeColumn origin = origins[foreach_current_index(cell)];
		JoinedTable *table;

		if (input->source == NULL)
			continue;
		table = palloc(sizeof(JoinedTable));
		*table = (JoinedTable){.relid = input->source->facts.relid, .time.slack = origin.slack};
		for (int i = 0; i < origin.column; i++)
			table->time.column = bms_next_member(input->attnums, table->time.column);
		expiry->joined_tables = lappend(expiry->joined_tables, table);
	}
}

/* Plans the expiry of one stage, given the time column of its output. */
static StageExpiry
plan_stage(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	TimeAlias alias = stage->output->time_alias;
	StageExpiry own;

	if (output.column == 0)
		return (StageExpiry){0};
	if (output.column == alias.column && (double) output.slack + alias.slack <= MAX_SLACK)
	{
		TimeColumn key = {.column = alias.key, .slack = output.slack + (int64) alias.slack};

		own = stage_methods(stage)->plan_expiry(expiry, stage, key);
		own.output = output;
	}
	else
		own = stage_methods(stage)->plan_expiry(expiry, stage, output);

	/* Rows may leave a table only if no change to them gets there. */
	if (own.input.column != 0 || own.output.column != 0)
		expiry_add_table(expiry, stage->output->table, output);
	return own;
}
