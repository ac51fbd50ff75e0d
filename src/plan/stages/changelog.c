/*
 * changelog.c
 *	  The stage of changelog(), in which each event replaces its key's previous row.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/event_window.h"
#include "plan/stages/events.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

static void changelog_sign(const Stage *stage, StringInfo line);

const StageMethods changelog_stage_methods = {
	.name = "changelog",
	.cost = "an index probe per touched key",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = stage_expire_output,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = changelog_sign,
};

/*
 * Builds the stage for changelog(is_ledger, version), to which arrival.c has added the time of
 * arrival.  In a ledger, the old row arrives with the new one.
 */
void
changelog_stage_build(EventWindowBuilder *builder)
{
	ChangelogStage *stage = palloc0(sizeof(ChangelogStage));
	EventStage *ordered = &stage->ordered;
	WindowFunc *call = linitial(builder->calls);
	Node *version = lsecond(call->args);
	Collection *output;
	List *blocks;

	stage->is_ledger = DatumGetBool(streaming_argument_value(linitial(call->args)));
	if (!IsA(version, Const))
	{
		if (!OidIsValid(lookup_type_cache(exprType(version), TYPECACHE_LT_OPR)->lt_opr))
			refuse_construct("a version in changelog() whose type has no order",
							 "Use a number or a time.");
		stage->version_column = event_window_add_input(builder, version);
	}
	if (stage->is_ledger)
		stage->time_column = event_window_read_column(
			builder, llast(call->args), event_window_add_input(builder, llast(call->args)));
	stage->sign_column = event_window_add_result(builder, call);
	blocks = event_window_take_events(builder, ordered, "changelog()");
	stage->number_column = linitial_int(ordered->order);

	ordered->table = keyed_state_create(builder->planner, &ordered->stage, "last row of each key",
										query_outputs(linitial(blocks)), ordered->nkeys);
	ordered->table->is_folded = true;
	output = event_window_add_stage(builder, ordered, STAGE_CHANGELOG, blocks);
	output->append_only = stage->is_ledger;
	if (!stage->is_ledger)
		collection_set_key(
			output,
			(BlockKey){.known = true, .unique = true, .columns = first_columns(ordered->nkeys)});
}

/* Appends to the signature the keys, and whether the output is a ledger. */
static void
changelog_sign(const Stage *stage, StringInfo line)
{
	const ChangelogStage *changelog = (const ChangelogStage *) stage;

	event_stage_sign(&changelog->ordered, line);
	if (changelog->is_ledger)
		appendStringInfoString(line, " ledger");
}
