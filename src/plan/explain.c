/*
 * explain.c
 *	  Describes a plan, for EXPLAIN STREAM.
 *
 * As text, a list has a line for each of its members.  The other formats get arrays and objects.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "compat/compat.h"
#include "plan/explain.h"
#include "plan/join_reach.h"
#include "plan/plan.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/methods.h"
#include "plan/state.h"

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
static void explain_tables(Explanation *out, List *tables);
static void explain_join_indexes(Explanation *out);
static void explain_names(ExplainState *output, const char *text_label, const char *label,
						  List *names);
static List *relation_names(List *relids);
static const char *relation_name(Oid relid);

/* Describes the stages of a plan, and the indexes that its joins use. */
void
plan_explain(Explanation *out)
{
	ListCell *cell;

	ExplainOpenGroup("Stages", "Stages", false, out->output);
	foreach(cell, out->plan->stages)
		explain_stage(out, lfirst(cell), foreach_current_index(cell) + 1);
	ExplainCloseGroup("Stages", "Stages", false, out->output);

	if (out->plan->arrival_clock != NULL)
	{
		int indent = out->output->indent;

		out->output->indent += out->output->format == EXPLAIN_FORMAT_TEXT;
		explain_tables(out, list_make1(out->plan->arrival_clock));
		out->output->indent = indent;
	}
	explain_join_indexes(out);
}

/* The StateTables of a stage: those of its operator, and that of its output. */
List *
plan_stage_tables(const Stage *stage)
{
	List *tables = list_copy(stage->tables);

	return stage->output->table != NULL ? lappend(tables, stage->output->table) : tables;
}

/* What to call a collection. */
char *
plan_collection_name(const StreamPlan *plan, const Collection *collection)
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

/* Opens an object, whose label is NULL in an array.  As text, it is indented under a heading. */
void
explain_begin_item(ExplainState *output, const char *type, const char *label, const char *heading)
{
	ExplainOpenGroup(type, label, true, output);
	if (output->format != EXPLAIN_FORMAT_TEXT)
		return;
	appendStringInfoSpaces(output->str, 2 * output->indent);
	appendStringInfo(output->str, "%s\n", heading);
	output->indent++;
}

/* Closes what explain_begin_item() has opened. */
void
explain_end_item(ExplainState *output, const char *type, const char *label)
{
	if (output->format == EXPLAIN_FORMAT_TEXT)
		output->indent--;
	ExplainCloseGroup(type, label, true, output);
}

/* Describes one stage. */
static void
explain_stage(Explanation *out, const Stage *stage, int number)
{
	ExplainState *output = out->output;
	bool is_text = output->format == EXPLAIN_FORMAT_TEXT;
	const StageMethods *methods = stage_methods(stage);
	const SelectBlock *own = methods->operator_block(stage);
	const char *cost = stage->cost != NULL ? stage->cost : methods->cost;
	const char *kind = stage_label(methods->name);
	bool joins = false;
	ListCell *cell;

	explain_begin_item(output, "Stage", NULL, psprintf("Stage %d: %s", number, kind));
	if (!is_text)
	{
		ExplainPropertyInteger("Stage", NULL, number, output);
		ExplainPropertyText("Kind", kind, output);
	}
	if (stage->loop != NULL && is_text)
		appendStringInfo(output->str, "  Runs in each round of %s\n",
						 plan_collection_name(out->plan, stage->loop->output));
	else if (stage->loop != NULL)
		ExplainPropertyText("Recursion", plan_collection_name(out->plan, stage->loop->output),
							output);

	ExplainOpenGroup("Queries", "Queries", false, output);
	foreach(cell, stage->blocks)
	{
		if (!stage->is_refreshed || ((SelectBlock *) lfirst(cell))->inputs != NIL)
			joins |= explain_block(out, lfirst(cell));
	}
	ExplainCloseGroup("Queries", "Queries", false, output);
	if (stage->is_refreshed)
		explain_refreshed(out, own->query);
	else if (own != NULL && !own->is_unweighted)
		joins |= explain_lookups(out, own->query);

	if (cost == NULL)
		cost = joins ? reach_costs[stage_join_reach(stage)] : "its own rows";
	else if (joins)
		cost = psprintf("%s, and %s", reach_costs[stage_join_reach(stage)], cost);
	ExplainPropertyText(is_text ? "A change costs" : "Change Cost", cost, output);

	explain_tables(out, plan_stage_tables(stage));
	out->extend_stage(out, stage);
	explain_end_item(output, "Stage", NULL);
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
	ExplainState *output = out->output;
	bool joins = list_length(block->inputs) > 1;
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, block->inputs)
		inputs = lappend(
			inputs, plan_collection_name(out->plan, ((BlockInput *) lfirst(cell))->collection));

	ExplainOpenGroup("Query", NULL, true, output);
	if (output->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyList("Inputs", inputs, output);
	else if (inputs == NIL)
		ExplainPropertyText("Reads", "rows that are evaluated once", output);
	else
		ExplainPropertyList(joins ? "Joins" : "Reads", inputs, output);
	joins |= explain_lookups(out, block->query);
	ExplainCloseGroup("Query", NULL, true, output);
	return joins;
}

/* Lists the lookups of a query, and returns whether it has any. */
static bool
explain_lookups(Explanation *out, Query *query)
{
	List *lookups = lookup_tables(query);

	explain_names(out->output, "Lookup", "Lookups", relation_names(lookups));
	return lookups != NIL;
}

/* Lists the tables and functions that a query reads again at each refresh. */
static void
explain_refreshed(Explanation *out, Query *query)
{
	List *functions = NIL;
	ListCell *cell;

	foreach(cell, refreshed_functions((Node *) query))
		functions = lappend(functions, format_procedure(lfirst_oid(cell)));
	explain_names(out->output, "Reads again", "Refreshed Tables",
				  relation_names(lookup_tables(query)));
	explain_names(out->output, "Calls again", "Refreshed Functions", functions);
}

/* Lists some StateTables. */
static void
explain_tables(Explanation *out, List *tables)
{
	ExplainState *output = out->output;
	ListCell *cell;

	ExplainOpenGroup("State", "State", false, output);
	foreach(cell, tables)
	{
		const StateTable *table = lfirst(cell);
		const char *name = psprintf("%s%d", out->table_prefix, table->number);

		if (output->format == EXPLAIN_FORMAT_TEXT)
		{
			ExplainPropertyText("State", psprintf("%s (%s)", name, table->purpose), output);
			continue;
		}
		ExplainOpenGroup("State Table", NULL, true, output);
		ExplainPropertyText("Table", name, output);
		ExplainPropertyText("Purpose", table->purpose, output);
		ExplainCloseGroup("State Table", NULL, true, output);
	}
	ExplainCloseGroup("State", "State", false, output);
}

/* Lists, once each, the columns by which joins look rows up, with their indexes. */
static void
explain_join_indexes(Explanation *out)
{
	ExplainState *output = out->output;
	List *listed = NIL;
	ListCell *cell;

	ExplainOpenGroup("Join Indexes", "Join Indexes", false, output);
	foreach(cell, out->plan->join_needs)
	{
		JoinNeed *need = lfirst(cell);
		Oid index = join_need_index(need);
		const char *table = relation_name(need->relid);
		const char *columns = join_need_columns(need);
		String *line = makeString(
			psprintf("Join index on %s (%s): %s\n", table, columns,
					 OidIsValid(index) ? relation_name(index) : "none, so the table is scanned"));

		if (list_member(listed, line))
			continue;
		listed = lappend(listed, line);
		if (output->format == EXPLAIN_FORMAT_TEXT)
		{
			appendStringInfoString(output->str, strVal(line));
			continue;
		}
		ExplainOpenGroup("Join Index", NULL, true, output);
		ExplainPropertyText("Table", table, output);
		ExplainPropertyText("Columns", columns, output);
		if (OidIsValid(index))
			ExplainPropertyText("Index", relation_name(index), output);
		ExplainCloseGroup("Join Index", NULL, true, output);
	}
	ExplainCloseGroup("Join Indexes", "Join Indexes", false, output);
}

/* Lists some C strings: as text on a line each, and otherwise as an array. */
static void
explain_names(ExplainState *output, const char *text_label, const char *label, List *names)
{
	ListCell *cell;

	if (output->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyList(label, names, output);
		return;
	}
	foreach(cell, names)
		ExplainPropertyText(text_label, lfirst(cell), output);
}

/* The relation_name() of each OID in a list. */
static List *
relation_names(List *relids)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, relids)
		names = lappend(names, unconstify(char *, relation_name(lfirst_oid(cell))));
	return names;
}

/* A relation's name, qualified if search_path requires. */
static const char *
relation_name(Oid relid)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid)));
}
