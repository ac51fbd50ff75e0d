/*
 * explain.c
 *	  EXPLAIN STREAM.
 *
 * Nothing is run.  ANALYZE shows what the stream's batches have counted (engine/profile.c), and
 * VERBOSE plans their queries as a worker would now.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "build/lookup.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/version.h"
#include "commands/commands.h"
#include "commands/methods.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/profile.h"
#include "engine/refresh.h"
#include "engine/runtime.h"
#include "plan/explain.h"
#include "plan/plan.h"
#include "plan/stages/methods.h"
#include "syntax/syntax.h"
#include "table/index_spec.h"
#include "term/report.h"
#include "util/relation.h"
#include "worker/status.h"

#define MS_PER_SECOND 1000.0

typedef struct StreamExplanation
{
	Explanation base;
	const Stream *stream;
	bool analyze;
	bool verbose;
	bool timing;
	Profile *profile;  /* with ANALYZE */
	TimestampTz since; /* when its first batch began; 0 if it has none */
	Runtime *runtime;  /* with VERBOSE */
} StreamExplanation;

static void read_options(ParseState *pstate, List *options, StreamExplanation *out);
static ExplainFormat read_format(ParseState *pstate, DefElem *option);
static Stream *lock_stream(const StreamStmt *stmt, const StreamExplanation *out);
static void compile(StreamExplanation *out);
static void extend_stage(Explanation *base, const Stage *stage);
static void explain_counts(const StreamExplanation *out, int part);
static void explain_state_size(const StreamExplanation *out, const Stage *stage);
static void explain_plans(const StreamExplanation *out, const Stage *stage);
static void explain_block_plans(const StreamExplanation *out, const SelectBlock *block, bool is_own,
								int64 rows);
static void explain_refresh(const StreamExplanation *out);
static void explain_target(const StreamExplanation *out);
static void explain_batches(const StreamExplanation *out);
static List *output_rows(ExplainState *output);

/* EXPLAIN STREAM.  Returns its rows, as C strings. */
List *
explain_stream(ParseState *pstate, const StreamStmt *stmt)
{
	ExplainState *output = NewExplainState();
	StreamExplanation out = {.base = {.output = output, .extend_stage = extend_stage},
							 .timing = true};

	read_options(pstate, stmt->options, &out);
	out.stream = lock_stream(stmt, &out);
	out.base.table_prefix = psprintf(INTERNAL_SCHEMA ".state_%d_", out.stream->id);
	compile(&out);
	if (out.analyze)
	{
		out.profile =
			profile_create(CurrentMemoryContext, out.base.plan, profile_plan_id(out.stream));
		out.since = status_read_profile(out.stream->target, out.profile);
	}

	ExplainBeginOutput(output);
	ExplainOpenGroup("Stream", NULL, true, output);
	if (output->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Stream", qualified_relation_name(out.stream->target), output);
	plan_explain(&out.base);
	explain_refresh(&out);
	explain_target(&out);
	if (out.analyze)
		explain_batches(&out);
	ExplainCloseGroup("Stream", NULL, true, output);
	ExplainEndOutput(output);
	return output_rows(output);
}

/* StatementMethods.describe_target for a local stream: how a batch finds the rows to change. */
const char *
local_describe_target(const Stream *stream, const StreamPlan *plan)
{
	Oid index = InvalidOid;

	if (plan->target.index != NULL)
	{
		Relation target = table_open(stream->target, NoLock);

		index = index_spec_find(target, plan->target.index);
		table_close(target, NoLock);
	}
	if (OidIsValid(index))
		return psprintf("rows found by index %s", qualified_relation_name(index));
	return plan->result->append_only ? "rows only added" : "rows found by scanning";
}

/*
 * Reads the options.  ANALYZE and VERBOSE stay off in the ExplainState, where they would concern
 * the plans of queries.
 */
static void
read_options(ParseState *pstate, List *options, StreamExplanation *out)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, "analyze") == 0)
			out->analyze = defGetBoolean(option);
		else if (strcmp(option->defname, "verbose") == 0)
			out->verbose = defGetBoolean(option);
		else if (strcmp(option->defname, "timing") == 0)
			out->timing = defGetBoolean(option);
		else if (strcmp(option->defname, "costs") == 0)
			out->base.output->costs = defGetBoolean(option);
		else if (strcmp(option->defname, "format") == 0)
			out->base.output->format = read_format(pstate, option);
		else
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("unrecognized EXPLAIN STREAM option \"%s\"", option->defname),
					errhint("The options are ANALYZE, VERBOSE, COSTS, TIMING and FORMAT."),
					parser_errposition(pstate, option->location));
	}
}

/* The format that the option FORMAT names. */
static ExplainFormat
read_format(ParseState *pstate, DefElem *option)
{
	static const char *const names[] = {[EXPLAIN_FORMAT_TEXT] = "text",
										[EXPLAIN_FORMAT_XML] = "xml",
										[EXPLAIN_FORMAT_JSON] = "json",
										[EXPLAIN_FORMAT_YAML] = "yaml"};
	const char *name = defGetString(option);

	for (ExplainFormat format = 0; format < lengthof(names); format++)
	{
		if (strcmp(name, names[format]) == 0)
			return format;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized EXPLAIN STREAM format \"%s\"", name),
			errhint("The formats are TEXT, JSON, YAML and XML."),
			parser_errposition(pstate, option->location));
}

/*
 * Finds and locks the stream, for whoever may read it or monitors the server.  Plans are for its
 * owner, since their estimates and constants come from what only that role may read.
 */
static Stream *
lock_stream(const StreamStmt *stmt, const StreamExplanation *out)
{
	Stream *stream = find_stream(linitial(stmt->names), false);

	if (pg_class_aclcheck(stream->target, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		!has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for stream %s", stream->name));
	if (out->verbose && !pg_class_ownercheck(stream->target, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of stream %s to see its plans", stream->name),
				errhint("Leave out VERBOSE."));
	if ((out->analyze || out->verbose) && stream_is_distributed(stream))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the batches of distributed stream \"%s\" run on its nodes", stream->name),
				errhint("Explain one of its shards there, or leave out ANALYZE and VERBOSE."));
	table_close(table_open(stream->target, AccessShareLock), NoLock);

	/* OR REPLACE changes the view and the record together. */
	LockRelationOid(internal_relid(definition_name(stream->id)), AccessShareLock);
	stream = catalog_require_stream(stream->target);
	stream_check_format(stream);
	return stream;
}

/* Plans the stream, as its owner.  Only the plans of its queries need its state tables. */
static void
compile(StreamExplanation *out)
{
	OwnerContext owner = engine_become_owner(out->stream);
	List *relations;

	if (out->verbose)
	{
		out->runtime = runtime_create(out->stream);
		out->base.plan = out->runtime->plan;
		for (int number = 1; number <= list_length(out->base.plan->tables); number++)
			LockRelationOid(out->runtime->tables[number], AccessShareLock);
	}
	else
		out->base.plan = engine_compile(out->stream, engine_definition(out->stream, &relations));
	engine_leave_owner(owner);
}

/* Explanation.extend_stage: adds what ANALYZE and VERBOSE say of a stage. */
static void
extend_stage(Explanation *base, const Stage *stage)
{
	const StreamExplanation *out = (StreamExplanation *) base;

	if (out->analyze)
	{
		explain_state_size(out, stage);
		explain_counts(out, profile_stage_part(stage));
	}
	if (out->verbose)
		explain_plans(out, stage);
}

/* Shows the rows and the time of a stage, or of the writes to the stream's table. */
static void
explain_counts(const StreamExplanation *out, int part)
{
	ExplainState *output = out->base.output;
	const ProfileCounts *counts = &out->profile->parts[part];

	if (output->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyInteger("Rows In", NULL, counts->rows_in, output);
		if (part != PROFILE_TARGET)
			ExplainPropertyInteger("Rows Queried", NULL, counts->rows_queried, output);
		ExplainPropertyInteger("Rows Out", NULL, counts->rows_out, output);
	}
	else if (part == PROFILE_TARGET)
		ExplainPropertyText("Rows",
							psprintf("%lld in, %lld out", (long long) counts->rows_in,
									 (long long) counts->rows_out),
							output);
	else
		ExplainPropertyText("Rows",
							psprintf("%lld in, %lld queried, %lld out", (long long) counts->rows_in,
									 (long long) counts->rows_queried,
									 (long long) counts->rows_out),
							output);
	if (out->timing)
		ExplainPropertyFloat("Time", "ms", counts->seconds * MS_PER_SECOND, 3, output);
}

/* Shows the size of a stage's state, with indexes.  It shows none while a fill replaces that. */
static void
explain_state_size(const StreamExplanation *out, const Stage *stage)
{
	ExplainState *output = out->base.output;
	List *tables = plan_stage_tables(stage);
	int64 bytes = 0;
	ListCell *cell;

	foreach(cell, tables)
	{
		Oid relid = internal_relid(
			state_table_name(out->stream->id, ((StateTable *) lfirst(cell))->number));

		if (!OidIsValid(relid) || !relation_try_lock(relid))
			return;
		bytes +=
			DatumGetInt64(DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(relid)));
		UnlockRelationOid(relid, AccessShareLock);
	}

	if (output->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger("State Bytes", NULL, bytes, output);
	else if (tables != NIL)
		ExplainPropertyText(
			"State size",
			TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum(bytes))), output);
}

/* Shows the plans of a stage's queries, for one change or, with ANALYZE, for its average batch. */
static void
explain_plans(const StreamExplanation *out, const Stage *stage)
{
	const SelectBlock *own = stage_methods(stage)->operator_block(stage);
	int64 rows = 1;
	ListCell *cell;

	if (out->analyze && out->profile->batches > 0)
		rows =
			Max(out->profile->parts[profile_stage_part(stage)].rows_in / out->profile->batches, 1);

	ExplainOpenGroup("Plans", "Plans", false, out->base.output);
	foreach(cell, stage->blocks)
		explain_block_plans(out, lfirst(cell), false, rows);
	if (own != NULL)
		explain_block_plans(out, own, true, rows);
	ExplainCloseGroup("Plans", "Plans", false, out->base.output);
}

/*
 * Shows the plan of a block for so many changes to each of its inputs.  With is_own, it is the
 * block that the stage's operator runs over rows of its choice.
 */
static void
explain_block_plans(const StreamExplanation *out, const SelectBlock *block, bool is_own, int64 rows)
{
	ExplainState *output = out->base.output;
	const char *count =
		psprintf("%lld %s%s", (long long) rows, is_own ? "row" : "change", rows == 1 ? "" : "s");
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		const Collection *input = ((BlockInput *) lfirst(cell))->collection;
		const char *name = is_own ? "this stage" : plan_collection_name(out->base.plan, input);
		OwnerContext owner;

		explain_begin_item(output, "Query", NULL, psprintf("Plan for %s of %s:", count, name));
		if (output->format != EXPLAIN_FORMAT_TEXT)
		{
			ExplainPropertyText("Input", name, output);
			ExplainPropertyInteger("Input Rows", NULL, rows, output);
		}

		/* Planning evaluates functions. */
		owner = engine_become_owner(out->stream);
		term_explain(output, &out->runtime->terms, block, foreach_current_index(cell), rows);
		engine_leave_owner(owner);
		explain_end_item(output, "Query", NULL);
	}
}

/* Says what the stream evaluates again, and how often, if there is anything. */
static void
explain_refresh(const StreamExplanation *out)
{
	ExplainState *output = out->base.output;
	const char *interval;
	const char *parts;

	if (!refresh_is_needed(out->base.plan))
		return;
	interval = refresh_interval_text(out->stream);
	parts = refresh_parts_text(out->base.plan);
	if (output->format == EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Refresh interval", psprintf("%s, for %s", interval, parts), output);
	else
	{
		ExplainPropertyText("Refresh Interval", interval, output);
		ExplainPropertyText("Refreshed", parts, output);
	}
}

/* Says how the stream's table is written. */
static void
explain_target(const StreamExplanation *out)
{
	ExplainState *output = out->base.output;
	const char *name = qualified_relation_name(out->stream->target);
	const char *access =
		statement_methods(out->stream)->describe_target(out->stream, out->base.plan);

	explain_begin_item(output, "Target", "Target", psprintf("Target: %s, %s", name, access));
	if (output->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Access", access, output);
	if (out->analyze)
		explain_counts(out, PROFILE_TARGET);
	explain_end_item(output, "Target", "Target");
}

/* Shows the totals of the batches that the counts cover. */
static void
explain_batches(const StreamExplanation *out)
{
	ExplainState *output = out->base.output;
	bool is_text = output->format == EXPLAIN_FORMAT_TEXT;
	const Profile *profile = out->profile;
	const ProfileCounts *backlog = &profile->parts[PROFILE_BACKLOG];

	explain_begin_item(output, "Batches", "Batches",
					   psprintf("Batches: %lld", (long long) profile->batches));
	if (!is_text)
		ExplainPropertyInteger("Count", NULL, profile->batches, output);
	if (out->timing && out->since != 0)
		ExplainPropertyText(
			"Since",
			DatumGetCString(DirectFunctionCall1(timestamptz_out, TimestampTzGetDatum(out->since))),
			output);
	if (!is_text || profile->refills > 0)
		ExplainPropertyInteger("Recomputations", NULL, profile->refills, output);
	ExplainPropertyInteger(is_text ? "Changes read" : "Changes Read", NULL, backlog->rows_out,
						   output);
	if (out->timing)
	{
		ExplainPropertyFloat(is_text ? "Reading time" : "Reading Time", "ms",
							 backlog->seconds * MS_PER_SECOND, 3, output);
		ExplainPropertyFloat(is_text ? "Total time" : "Total Time", "ms",
							 profile->seconds * MS_PER_SECOND, 3, output);
	}
	explain_end_item(output, "Batches", "Batches");
}

/* The rows of finished output: one for each line of text, and one in all for another format. */
static List *
output_rows(ExplainState *output)
{
	char *line = output->str->data;
	List *rows = NIL;

	if (output->format != EXPLAIN_FORMAT_TEXT)
		return list_make1(line);
	for (char *end; (end = strchr(line, '\n')) != NULL; line = end + 1)
	{
		*end = '\0';
		rows = lappend(rows, line);
	}
	return rows;
}
