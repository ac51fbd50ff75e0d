/*
 * signature.c
 *	  Describes the layout of a plan: its stages, what each of its state tables holds, and the
 *	  indexes by which rows are found there and in the target.
 *
 * A stream records these lines when it is built, and its state serves only a plan that
 * gives the same ones.  So they are a stored format.  They have no OID, no name that a
 * user can change and no column number of a source, and so outlast renames and dumps.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/syscache.h"

#include "functions/period.h"
#include "functions/session.h"
#include "plan/plan.h"
#include "plan/stages/bounded_window.h"
#include "plan/stages/events.h"
#include "plan/stages/fold.h"
#include "plan/stages/recompute.h"
#include "plan/stages/remember.h"
#include "plan/state.h"

typedef void (*DescribeStage)(StringInfo line, const Stage *stage);

static void describe_remember(StringInfo line, const Stage *stage);
static void describe_aggregate(StringInfo line, const Stage *stage);
static void describe_recompute(StringInfo line, const Stage *stage);
static void describe_neighbors(StringInfo line, const Stage *stage);
static void describe_session(StringInfo line, const Stage *stage);
static void describe_dedup(StringInfo line, const Stage *stage);
static void describe_lag(StringInfo line, const Stage *stage);
static void describe_changelog(StringInfo line, const Stage *stage);
static void describe_asof(StringInfo line, const Stage *stage);
static void describe_ordered(StringInfo line, const EventStage *stage);
static char *describe_table(const StateTable *table);
static void append_locator(StringInfo line, const Locator *locator);
static void append_columns(StringInfo line, const char *label, List *columns);

static const struct
{
	const char *name;
	DescribeStage describe; /* NULL if the operator has no parameters */
} stage_kinds[STAGE_KINDS] = {
	[STAGE_SELECT] = {"collect", NULL},
	[STAGE_ADMIT] = {"admit", NULL},
	[STAGE_REMEMBER] = {"remember", describe_remember},
	[STAGE_AGGREGATE] = {"aggregate", describe_aggregate},
	[STAGE_SUBQUERY] = {"probe", NULL},
	[STAGE_RECOMPUTE] = {"recompute", describe_recompute},
	[STAGE_BOUNDED_WINDOW] = {"neighbors", describe_neighbors},
	[STAGE_SESSION] = {"session", describe_session},
	[STAGE_DEDUP] = {"dedup", describe_dedup},
	[STAGE_LAG] = {"lag", describe_lag},
	[STAGE_CHANGELOG] = {"changelog", describe_changelog},
	[STAGE_ASOF] = {"asof", describe_asof},
	[STAGE_VERSION] = {"version", NULL},
};

static const char *const fold_names[] = {
	[FOLD_KEY] = "key",
	[FOLD_COUNT_ROWS] = "rows",
	[FOLD_COUNT] = "count",
	[FOLD_SUM] = "sum",
	[FOLD_AVG] = "avg",
	[FOLD_VAR_POP] = "var_pop",
	[FOLD_VAR_SAMP] = "var_samp",
	[FOLD_STDDEV_POP] = "stddev_pop",
	[FOLD_STDDEV_SAMP] = "stddev_samp",
	[FOLD_MIN] = "min",
	[FOLD_MAX] = "max",
};

static const char *const index_key_names[] = {
	[INDEX_KEY_VALUE] = "value",
	[INDEX_KEY_IMAGE_HASH] = "image_hash",
	[INDEX_KEY_EQUAL_HASH] = "key_hash",
};

static const char *const unit_names[] = {
	[PERIOD_MICROSECONDS] = "us",
	[PERIOD_DAYS] = "days",
	[PERIOD_MONTHS] = "months",
};

static const char *const tie_names[] = {
	[TIES_BROKEN] = "row_number",
	[TIES_COUNT_EACH] = "rank",
	[TIES_COUNT_ONCE] = "dense_rank",
};

/*
 * A line for each stage, each state table and the target.  The table of rejected rows is left
 * out, since an option adds and removes it.  So are indexes that only make joins faster.
 */
List *
plan_signature(const StreamPlan *plan)
{
	List *lines = NIL;
	StringInfoData line;
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		initStringInfo(&line);
		appendStringInfoString(&line, stage_kinds[stage->kind].name);
		if (stage_kinds[stage->kind].describe != NULL)
			stage_kinds[stage->kind].describe(&line, stage);
		lines = lappend(lines, line.data);
	}
	foreach(cell, plan->tables)
	{
		if (lfirst(cell) != plan->rejects)
			lines = lappend(lines, describe_table(lfirst(cell)));
	}

	initStringInfo(&line);
	appendStringInfoString(&line, "target");
	append_locator(&line, &plan->target);
	return lappend(lines, line.data);
}

/* How a remembering stage finds what a row produced. */
static void
describe_remember(StringInfo line, const Stage *stage)
{
	const RememberStage *remember = (const RememberStage *) stage;

	append_columns(line, "identity", remember->identity);
	append_columns(line, "target_key", remember->target_key);
}

/* An aggregate's keys, the accumulators of each argument, and the results made of them. */
static void
describe_aggregate(StringInfo line, const Stage *stage)
{
	const AggregateStage *aggregate = (const AggregateStage *) stage;
	ListCell *cell;

	appendStringInfo(line, " keys(%d)", aggregate->nkeys);
	append_columns(line, "spelled", aggregate->ambiguous_keys);
	if (aggregate->shown_column != 0)
		appendStringInfo(line, " shown(%d)", aggregate->shown_column);
	if (aggregate->ignores_repeats)
		appendStringInfoString(line, " uncounted");
	foreach(cell, aggregate->arguments)
	{
		const FoldArgument *argument = lfirst(cell);

		appendStringInfo(line, " argument(%d%s%s%s%s%s)", argument->column,
						 argument->summed ? ",sum" : "", argument->squared ? ",squares" : "",
						 argument->min_column != 0 ? ",min" : "",
						 argument->max_column != 0 ? ",max" : "",
						 argument->arrival_column != 0 ? ",arrival" : "");
	}
	foreach(cell, aggregate->outputs)
	{
		const FoldOutput *output = lfirst(cell);

		appendStringInfo(line, " %s(%d)", fold_names[output->kind], output->index);
	}
}

/* The columns of a recomputing stage's groups. */
static void
describe_recompute(StringInfo line, const Stage *stage)
{
	append_columns(line, "key", ((const RecomputeStage *) stage)->input_key);
}

/* A window's partition and order, and its limit or reach. */
static void
describe_neighbors(StringInfo line, const Stage *stage)
{
	const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

	append_columns(line, "partition", window->partition);
	append_columns(line, "order", window->order);
	if (window->limit_column != 0)
		appendStringInfo(line, " %s(" INT64_FORMAT ")", tie_names[window->ties], window->limit);
	else
		appendStringInfo(line, " reach(%d)", window->reach);
	if (window->keeps_output_only)
		appendStringInfoString(line, " output_only");
}

/* The keys of a session stage, and the rule that ends a session. */
static void
describe_session(StringInfo line, const Stage *stage)
{
	const SessionRule *rule = &((const SessionStage *) stage)->rule;

	describe_ordered(line, (const EventStage *) stage);
	appendStringInfo(line, " idle(" INT64_FORMAT " %s) max_length(" INT64_FORMAT " %s)",
					 rule->idle.length, unit_names[rule->idle.unit], rule->max_length.length,
					 unit_names[rule->max_length.unit]);
}

/* The keys of a dedup stage, and for how long it keeps them. */
static void
describe_dedup(StringInfo line, const Stage *stage)
{
	const DedupStage *dedup = (const DedupStage *) stage;

	describe_ordered(line, &dedup->ordered);
	appendStringInfo(line, " ttl(" INT64_FORMAT ") limit(" INT64_FORMAT ")", dedup->ttl,
					 dedup->limit);
}

/* The keys of a lag stage, and how many rows it keeps of each. */
static void
describe_lag(StringInfo line, const Stage *stage)
{
	const LagStage *lag = (const LagStage *) stage;

	describe_ordered(line, &lag->ordered);
	appendStringInfo(line, " depth(%d)", lag->depth);
}

/* The keys of a changelog stage, and which form of it this is. */
static void
describe_changelog(StringInfo line, const Stage *stage)
{
	const ChangelogStage *changelog = (const ChangelogStage *) stage;

	describe_ordered(line, &changelog->ordered);
	if (changelog->is_ledger)
		appendStringInfoString(line, " ledger");
}

/* The keys of an as-of join, and the btree strategy of its inequality. */
static void
describe_asof(StringInfo line, const Stage *stage)
{
	const AsofStage *asof = (const AsofStage *) stage;

	describe_ordered(line, &asof->ordered);
	appendStringInfo(line, " strategy(%d)", asof->strategy);
}

/* What all stages that take rows in order have. */
static void
describe_ordered(StringInfo line, const EventStage *stage)
{
	appendStringInfo(line, " keys(%d)", stage->nkeys);
	append_columns(line, "order", stage->order);
	append_columns(line, "hashed", stage->hashed);
}

/* A state table's purpose, column types and index.  Users can rename their types: no names. */
static char *
describe_table(const StateTable *table)
{
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(&line, "table %d, %s:", table->number, table->purpose);
	for (int i = 0; i < table->desc->natts; i++)
	{
		Oid type = TupleDescAttr(table->desc, i)->atttypid;
		HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for type %u", type);
		appendStringInfo(&line, " %s",
						 type < FirstNormalObjectId
							 ? NameStr(((Form_pg_type) GETSTRUCT(tuple))->typname)
							 : "user_type");
		ReleaseSysCache(tuple);
	}
	append_locator(&line, &table->locator);
	return line.data;
}

/* Appends the method and keys of the index by which a table's rows are found, if it has one. */
static void
append_locator(StringInfo line, const Locator *locator)
{
	ListCell *cell;

	if (locator->index == NULL)
		return;
	appendStringInfoString(line, locator->index->use_hash_method ? "; hash" : "; btree");
	foreach(cell, locator->index->keys)
	{
		const IndexKey *key = lfirst(cell);

		if (key->columns == NIL)
			appendStringInfoString(line, " expression");
		append_columns(line, index_key_names[key->kind], key->columns);
		if (key->descending)
			appendStringInfoString(line, " desc");
		if (key->nulls_first)
			appendStringInfoString(line, " nulls_first");
	}
}

/* Appends a list of column numbers, unless it is empty. */
static void
append_columns(StringInfo line, const char *label, List *columns)
{
	ListCell *cell;

	if (columns == NIL)
		return;
	appendStringInfo(line, " %s(", label);
	foreach(cell, columns)
		appendStringInfo(line, "%s%d", foreach_current_index(cell) > 0 ? "," : "",
						 lfirst_int(cell));
	appendStringInfoChar(line, ')');
}
