/*
 * explain.c
 *	  Describes a plan, for EXPLAIN STREAM.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "compat/compat.h"
#include "plan/join_reach.h"
#include "plan/plan.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/methods.h"
#include "plan/state.h"

typedef struct Explanation
{
	const StreamPlan *plan;
	const char *table_prefix;
	List *lines;
} Explanation;

static const char *const mode_words[] = {
	[SOURCE_ALL] = "",
	[SOURCE_INSERTS] = "INSERT ",
	[SOURCE_UPDATES] = "UPDATE ",
	[SOURCE_DELETES] = "DELETE ",
	[SOURCE_LEDGER] = "changes of ",
};

static const char *const reach_costs[] = {
	[REACH_MATCHES] = "its matches",
	[REACH_KEY] = "all rows that have its key",
	[REACH_ALL] = "all rows of another input",
};

static void explain_stage(Explanation *out, const Stage *stage, int number);
static char *stage_label(const char *name);
static bool explain_block(Explanation *out, const SelectBlock *block);
static bool explain_lookups(Explanation *out, Query *query);
static void explain_refreshed(Explanation *out, Query *query);
static void explain_table(Explanation *out, const StateTable *table);
static char *collection_name(const StreamPlan *plan, const Collection *collection);
static const char *relation_name(Oid relid);

/* The lines that describe a plan.  A state table's name is the prefix and its number. */
List *
plan_explain(const StreamPlan *plan, const char *table_prefix)
{
	Explanation out = {.plan = plan, .table_prefix = table_prefix};
	List *indexes = NIL;
	ListCell *cell;

	foreach(cell, plan->stages)
		explain_stage(&out, lfirst(cell), foreach_current_index(cell) + 1);
	if (plan->arrival_clock != NULL)
		explain_table(&out, plan->arrival_clock);

	foreach(cell, plan->join_needs)
	{
		JoinNeed *need = lfirst(cell);
		Oid index = join_need_index(need);

		indexes = list_append_unique(
			indexes,
			makeString(psprintf(
				"Join index on %s (%s): %s", relation_name(need->relid), join_need_columns(need),
				OidIsValid(index) ? relation_name(index) : "none, so the table is scanned")));
	}
	foreach(cell, indexes)
		out.lines = lappend(out.lines, strVal(lfirst(cell)));
	return out.lines;
}

/* Describes one stage. */
static void
explain_stage(Explanation *out, const Stage *stage, int number)
{
	const StageMethods *methods = stage_methods(stage);
	const SelectBlock *own = methods->operator_block(stage);
	const char *cost = stage->cost != NULL ? stage->cost : methods->cost;
	bool joins = false;
	ListCell *cell;

	out->lines = lappend(out->lines, psprintf("Stage %d: %s", number, stage_label(methods->name)));
	if (stage->loop != NULL)
		out->lines = lappend(out->lines, psprintf("  Runs in each round of %s",
												  collection_name(out->plan, stage->loop->output)));
	foreach(cell, stage->blocks)
	{
		if (!stage->is_refreshed || ((SelectBlock *) lfirst(cell))->inputs != NIL)
			joins |= explain_block(out, lfirst(cell));
	}
	if (stage->is_refreshed)
		explain_refreshed(out, own->query);
	else if (own != NULL && !own->is_unweighted)
		joins |= explain_lookups(out, own->query);

	if (cost == NULL)
		cost = joins ? reach_costs[stage_join_reach(stage)] : "its own rows";
	else if (joins)
		cost = psprintf("%s, and %s", reach_costs[stage_join_reach(stage)], cost);
	out->lines = lappend(out->lines, psprintf("  A change costs: %s", cost));

	foreach(cell, stage->tables)
		explain_table(out, lfirst(cell));
	if (stage->output->table != NULL)
		explain_table(out, stage->output->table);
}

/* A stage kind's name as a label: "Bounded window" for "bounded_window". */
static char *
stage_label(const char *name)
{
	char *label = pstrdup(name);

	label[0] = (char) pg_ascii_toupper((unsigned char) label[0]);
	for (char *c = label; *c != '\0'; c++)
	{
		if (*c == '_')
			*c = ' ';
	}
	return label;
}

/* Describes what a block reads, and returns whether it joins. */
static bool
explain_block(Explanation *out, const SelectBlock *block)
{
	StringInfoData line;
	ListCell *cell;

	initStringInfo(&line);
	appendStringInfoString(&line, list_length(block->inputs) > 1 ? "  Joins: " : "  Reads: ");
	foreach(cell, block->inputs)
		appendStringInfo(&line, "%s%s", foreach_current_index(cell) > 0 ? ", " : "",
						 collection_name(out->plan, ((BlockInput *) lfirst(cell))->collection));
	if (block->inputs == NIL)
		appendStringInfoString(&line, "rows that are evaluated once");
	out->lines = lappend(out->lines, line.data);
	return explain_lookups(out, block->query) || list_length(block->inputs) > 1;
}

/* Lists the lookups of a query, and returns whether it has any. */
static bool
explain_lookups(Explanation *out, Query *query)
{
	List *lookups = lookup_tables(query);
	ListCell *cell;

	foreach(cell, lookups)
		out->lines = lappend(out->lines, psprintf("  Lookup: %s", relation_name(lfirst_oid(cell))));
	return lookups != NIL;
}

/* Lists the tables and functions that a query reads again at each refresh. */
static void
explain_refreshed(Explanation *out, Query *query)
{
	ListCell *cell;

	foreach(cell, lookup_tables(query))
		out->lines =
			lappend(out->lines, psprintf("  Reads again: %s", relation_name(lfirst_oid(cell))));
	foreach(cell, refreshed_functions((Node *) query))
		out->lines =
			lappend(out->lines, psprintf("  Calls again: %s", format_procedure(lfirst_oid(cell))));
}

/* Describes one state table. */
static void
explain_table(Explanation *out, const StateTable *table)
{
	out->lines = lappend(out->lines, psprintf("  State: %s%d (%s)", out->table_prefix,
											  table->number, table->purpose));
}

/* What to call a collection. */
static char *
collection_name(const StreamPlan *plan, const Collection *collection)
{
	ListCell *cell;

	if (collection->source != NULL)
		return psprintf("STREAMING %s%s", mode_words[collection->source->mode],
						relation_name(collection->source->facts.relid));
	if (collection == plan->clocks[CLOCK_FOLLOWED])
		return pstrdup("the clock");
	if (collection == plan->clocks[CLOCK_REFRESHED])
		return pstrdup("the clock, at each refresh");
	foreach(cell, plan->stages)
	{
		if (((Stage *) lfirst(cell))->output == collection)
			return psprintf("stage %d", foreach_current_index(cell) + 1);
	}
	elog(ERROR, "collection %d has no stage", collection->id);
}

/* A relation's name, qualified if search_path requires. */
static const char *
relation_name(Oid relid)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid)));
}
