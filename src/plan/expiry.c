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
#include "plan/stages/bounded_window.h"
#include "plan/stages/events.h"
#include "plan/stages/fold.h"
#include "plan/stages/recompute.h"
#include "plan/stages/remember.h"
#include "plan/state.h"

/* What all readers of a collection so far have in common. */
typedef struct Demand
{
	bool has_readers;
	TimeColumn time;
} Demand;

static void add_reader(Demand *demand, TimeColumn time);
static void note_joined_tables(ExpiryPlan *expiry, const SelectBlock *block,
							   const TimeColumn *origins);
static StageExpiry plan_stage(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static TimeColumn plan_remember(ExpiryPlan *expiry, const RememberStage *stage, TimeColumn output);
static TimeColumn plan_aggregate(ExpiryPlan *expiry, const AggregateStage *stage,
								 TimeColumn output);
static TimeColumn recompute_input(const RecomputeStage *stage, TimeColumn output);
static TimeColumn neighbors_input(const BoundedWindowStage *stage, TimeColumn output);
static TimeColumn plan_session(ExpiryPlan *expiry, const SessionStage *stage, TimeColumn output);
static ExpiringTable *expire_table(ExpiryPlan *expiry, const StateTable *table, TimeColumn time);

/* Plans the expiry of rows by this column of the result. */
ExpiryPlan *
plan_expiry(const StreamPlan *plan, int time_column)
{
	ExpiryPlan *expiry = palloc0(sizeof(ExpiryPlan));
	Demand *demands = palloc0(list_length(plan->collections) * sizeof(Demand));

	expiry->type = getBaseType(TupleDescAttr(plan->result->desc, time_column - 1)->atttypid);
	expiry->result.column = time_column;
	expiry->stages = palloc0(list_length(plan->collections) * sizeof(StageExpiry));
	expiry->kept_tables = list_delete_ptr(list_copy(plan->tables), plan->arrival_clock);
	expiry->kept_tables = list_delete_ptr(expiry->kept_tables, plan->rejects);
	add_reader(&demands[plan->result->id], expiry->result);

	for (int i = list_length(plan->stages) - 1; i >= 0; i--)
	{
		const Stage *stage = list_nth(plan->stages, i);
		StageExpiry *own = &expiry->stages[stage->output->id];
		ListCell *block;
		ListCell *input;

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
	return expiry;
}

/* A row has expired only once it has for every reader. */
static void
add_reader(Demand *demand, TimeColumn time)
{
	if (demand->has_readers && demand->time.column != time.column)
		time.column = 0;
	*demand = (Demand){true, {time.column, Max(demand->time.slack, time.slack)}};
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

/* Plans one stage, given the time column of its output. */
static StageExpiry
plan_stage(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	StageExpiry own = {{0}};

	if (output.column == 0)
		return own;
	switch (stage->kind)
	{
		case STAGE_SELECT:
		case STAGE_ADMIT:
		case STAGE_SUBQUERY:
			own.input = output;
			break;
		case STAGE_REMEMBER:
			own.input = plan_remember(expiry, (const RememberStage *) stage, output);
			own.output = output;
			break;
		case STAGE_AGGREGATE:
			own.input = plan_aggregate(expiry, (const AggregateStage *) stage, output);
			if (own.input.column == 0)
				own.output = output;
			break;
		case STAGE_RECOMPUTE:
			own.input = recompute_input((const RecomputeStage *) stage, output);
			expire_table(expiry, ((const RecomputeStage *) stage)->rows->table, own.input);
			break;
		case STAGE_BOUNDED_WINDOW:
			own.input = neighbors_input((const BoundedWindowStage *) stage, output);
			expire_table(expiry, ((const BoundedWindowStage *) stage)->table, own.input);
			if (own.input.column == 0)
				own.output = output;
			break;
		case STAGE_SESSION:
			own.input = plan_session(expiry, (const SessionStage *) stage, output);
			own.output = output;
			break;
		case STAGE_VERSION:
			if (list_member_int(((const VersionStage *) stage)->unit.columns, output.column))
				own.input = output;
			expiry->kept_tables =
				list_delete_ptr(expiry->kept_tables, ((const VersionStage *) stage)->counter);
			break;
		case STAGE_DEDUP:
		case STAGE_LAG:
		case STAGE_CHANGELOG:
		case STAGE_ASOF:
			own.output = output;
			break;
		default:
			break;
	}

	/* Rows may leave a table only if no change to them gets there. */
	if (own.input.column != 0 || own.output.column != 0)
		expire_table(expiry, stage->output->table, output);
	return own;
}

/* Where rows can be alike, each must be remembered for as long as it can be retracted. */
static TimeColumn
plan_remember(ExpiryPlan *expiry, const RememberStage *stage, TimeColumn output)
{
	TimeColumn remembered = {list_length(stage->identity) + 2 + output.column, output.slack};
	TimeColumn input = time_origins(stage->block, remembered)[0];

	expire_table(expiry, stage->memory, stage->input_unique ? remembered : input);
	return input;
}

/* Groups expire if the time is one of their keys. */
static TimeColumn
plan_aggregate(ExpiryPlan *expiry, const AggregateStage *stage, TimeColumn output)
{
	const FoldOutput *fold = list_nth(stage->outputs, output.column - 1);
	TimeColumn key = {fold->index + 1, output.slack};
	ExpiringTable *groups;

	if (fold->kind != FOLD_KEY)
		return (TimeColumn){0};
	groups = expire_table(expiry, stage->groups, key);
	groups->serial_column = stage->nkeys + GROUP_SERIAL;
	groups->value_tables = list_copy_tail(stage->stage.tables, 1);
	expiry->kept_tables = list_difference_ptr(expiry->kept_tables, groups->value_tables);
	return key;
}

/* The same for the groups or partitions that are recomputed. */
static TimeColumn
recompute_input(const RecomputeStage *stage, TimeColumn output)
{
	ListCell *from;
	ListCell *to;

	forboth(from, stage->input_key, to, stage->output_key)
	{
		if (lfirst_int(to) == output.column)
			return (TimeColumn){lfirst_int(from), output.slack};
	}
	return (TimeColumn){0};
}

/* The same for ordered partitions.  Also, if the newest rows rank first, no older one moves them.
 */
static TimeColumn
neighbors_input(const BoundedWindowStage *stage, TimeColumn output)
{
	ListCell *cell;

	if (list_member_int(stage->partition, output.column))
		return output;
	foreach(cell, stage->limit_column != 0 ? stage->order : NIL)
	{
		const IndexKey *key = list_nth(stage->table->locator.index->keys,
									   stage->unordered_keys + foreach_current_index(cell));

		if (lfirst_int(cell) == output.column && key->descending && key->nulls_first)
			return output;
		if (!list_member_int(stage->partition, lfirst_int(cell)))
			break;
	}
	return (TimeColumn){0};
}

/*
 * Changes are taken as far back as the session before an unexpired one can start,
 * so that what is left of a session at the horizon does not pass for a new one.
 * Rows are kept for as long again, to cut the sessions around such a change.
 */
static TimeColumn
plan_session(ExpiryPlan *expiry, const SessionStage *stage, TimeColumn output)
{
	double reach = period_at_most(stage->rule.max_length) + period_at_most(stage->rule.idle);
	double slack = (double) output.slack + (output.column == stage->start_column ? 1 : 2) * reach;
	ExpiringTable *rows;

	if ((output.column != stage->start_column && output.column != stage->end_column &&
		 output.column != stage->time_column) ||
		slack + reach > MAX_SLACK)
		return (TimeColumn){0};
	rows = expire_table(expiry, stage->ordered.table,
						(TimeColumn){stage->time_column, (int64) (slack + reach)});
	rows->session = stage;
	rows->change_slack = (int64) slack;
	expiry->cuts_sessions = true;
	return (TimeColumn){stage->time_column, rows->change_slack};
}

/* Notes that a table's rows expire, unless there is no table or no time column. */
static ExpiringTable *
expire_table(ExpiryPlan *expiry, const StateTable *table, TimeColumn time)
{
	ExpiringTable *entry;

	if (table == NULL || time.column == 0)
		return NULL;
	entry = palloc(sizeof(ExpiringTable));
	*entry = (ExpiringTable){table, time};
	expiry->expiring_tables = lappend(expiry->expiring_tables, entry);
	expiry->kept_tables = list_delete_ptr(expiry->kept_tables, unconstify(StateTable *, table));
	return entry;
}
