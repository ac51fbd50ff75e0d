/*
 * appends.c
 *	  Decides whether a plan's result only ever gains rows.
 *
 * A collection's append_only shapes its storage, so it rests on the query alone.
 * Here the caller also knows which sources are streams that only gain rows.
 */
#include "postgres.h"

#include "plan/event_sources.h"
#include "plan/plan.h"
#include "plan/stages/methods.h"

static bool reads_only(const Stage *stage, Bitmapset *collections);

/* Whether no row of the result is ever revised, if none is in the tables with these OIDs. */
bool
plan_only_appends(const StreamPlan *plan, List *appending_tables)
{
	Bitmapset *appending = NULL;
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->changes->append_only || list_member_oid(appending_tables, source->facts.relid))
			appending = bms_add_member(appending, source->changes->id);
	}
	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		if (stage->output->append_only ||
			(stage_methods(stage)->keeps_appending(stage) && reads_only(stage, appending)))
			appending = bms_add_member(appending, stage->output->id);
	}
	return bms_is_member(plan->result->id, appending);
}

/* Whether all inputs of a stage's blocks are among the collections with these numbers. */
static bool
reads_only(const Stage *stage, Bitmapset *collections)
{
	ListCell *block;
	ListCell *input;

	foreach(block, stage->blocks)
	{
		foreach(input, ((SelectBlock *) lfirst(block))->inputs)
		{
			if (!bms_is_member(((BlockInput *) lfirst(input))->collection->id, collections))
				return false;
		}
	}
	return true;
}
