/*
 * append.c
 *	  Appends columns to a stream with history, which keeps its rows and its state.
 *
 * The logs may lack columns that the new query reads.  So writers are locked out, and the stream
 * first applies its backlog under the former plan.  Its rows then get NULL in the new columns:
 *
 *	- A group never has the accumulators of later aggregates; see plan/prepare/appended.c.
 *	- Any other row is found by its former columns if it is retracted; see table/store.c.
 *
 * All other state must be what it was.  Were a stage that stores its input to need a further
 * column, it would later pass on old rows with a NULL there, as if that were their value.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "build/append.h"
#include "build/append_trial.h"
#include "build/build.h"
#include "build/options.h"
#include "build/sources.h"
#include "build/state_transfer.h"
#include "capture/capture.h"
#include "catalog/history.h"
#include "catalog/options.h"
#include "compat/compat.h"
#include "engine/changes/keeping.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reject/rejects.h"
#include "plan/prepare/appended.h"
#include "plan/prepare/fallibility.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/methods.h"
#include "querytree/querytree.h"
#include "util/relation.h"
#include "worker/worker.h"

static bool apply_backlog(const Stream *stream);
static List *hide_additions(Query *query, const Query *former, bool by_position);
static bool reads_whole_subquery_row(Query *query);
static bool has_column_named(const Query *query, const char *name);
static bool has_rejected_rows(const Stream *stream);
static void check_state(const FormerStream *former, const Stream *stream, const StreamPlan *plan);
static bool sources_correspond(const StreamPlan *former, const StreamPlan *plan);
static bool stage_can_go_on(const Stage *former, const Stage *stage, int generation);
static bool aggregate_can_go_on(const AggregateStage *former, const AggregateStage *stage,
								int generation);
static bool has_same_input(const Stage *former, const Stage *stage);
static bool has_same_signature(const Stage *former, const Stage *stage);
static bool starts_with_columns(TupleDesc desc, TupleDesc first);
pg_noreturn static void refuse_for_state(const Stream *stream, const char *purpose);

/* Locks out the writers of a stream whose group is locked, and has it apply its backlog. */
FormerStream
append_begin(const Stream *old)
{
	FormerStream former = {0};
	OwnerContext owner;
	ListCell *cell;

	foreach(cell, old->sources)
		source_lock(((StreamSource *) lfirst(cell))->relid, ShareRowExclusiveLock);
	former.has_backlog = !apply_backlog(old);
	former.record = catalog_stream_by_id(old->id);

	owner = engine_become_owner(old);
	former.query = engine_stored_query(old);
	former.plan = engine_plan_unchecked(old);
	engine_leave_owner(owner);
	if (!engine_plan_fits_state(old, former.plan))
		refuse_for_state(old, NULL);
	return former;
}

/* Raises unless the query that a stream's view has now is the former one, with further columns. */
void
append_check_query(const FormerStream *former, bool with_data)
{
	const Stream *stream = former->record;
	Query *query = engine_stored_query(stream);

	(void) hide_additions(query, former->query, true);
	if (with_data != stream->with_data || query->hasAggs > is_grouped(former->query) ||
		strcmp(pg_get_querydef(query, false), pg_get_querydef(former->query, false)) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("replacing stream \"%s\" would discard its history", stream->name),
				errdetail_internal("%s", stream_history_detail(stream)),
				errhint("Only append columns to its query, or create another stream."));
}

/* Plans and records a stream whose table and view have their new columns, and keeps its state. */
void
append_finish(const FormerStream *former, Stream *stream)
{
	const Stream *old = former->record;
	int nformer = former->plan->result->desc->natts;
	OwnerContext owner;
	StreamPlan *plan;
	bool is_fallible;

	stream->broken = old->broken;
	stream->rebuild = old->rebuild;
	stream->decoded_since = old->decoded_since;
	stream->choices = old->choices;
	if (ExecCleanTargetListLength(engine_stored_query(stream)->targetList) > nformer)
		stream->choices = appended_record(old->choices, nformer);
	if (stream_option(stream, "on_error") == NULL && has_rejected_rows(old))
		stream->options = lappend(stream->options, "on_error=retry");

	owner = engine_become_owner(stream);
	plan = replan_over_state(stream);
	check_state(former, stream, plan);
	if (former->has_backlog && sources_need_more_logged(stream, old))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot append columns to stream \"%s\" until it has caught up", stream->name),
			errdetail("Its backlog lacks values that the new columns need."),
			errhint("The view streamext.streams shows what stops it, or a stream above it."));
	is_fallible =
		can_fail((Node *) hide_additions(engine_stored_query(stream), former->query, true));
	if (is_fallible)
		append_try_on_sources(former, stream, plan);

	capture_start(stream);
	(void) state_transfer(stream, former->plan, plan);
	rejects_widen(stream, former->plan, plan);
	if (is_fallible)
		append_try_on_state(former, stream, plan);
	keeping_start(stream);
	engine_leave_owner(owner);
	switch_capture(stream);
	workers_wake_at_commit();
}

/* Runs a batch of a stream's group.  Returns whether the stream, even if paused, has caught up. */
static bool
apply_backlog(const Stream *stream)
{
	List *group = engine_lock_group(stream->id);
	BatchResult *results;
	int position = 0;

	while (((Stream *) list_nth(group, position))->id != stream->id)
		position++;
	((Stream *) list_nth(group, position))->paused = false;
	results = engine_catch_up(group, InvalidOid);
	PopActiveSnapshot();
	return results[position].outcome == BATCH_IDLE || results[position].outcome == BATCH_APPLIED;
}

/*
 * Makes junk of the columns that a query has beyond a former one, unless they bear on its rows.
 * That includes those of subqueries, since a streaming function's selects all that is mentioned.
 * Returns their expressions.
 */
static List *
hide_additions(Query *query, const Query *former, bool by_position)
{
	int nformer = ExecCleanTargetListLength(former->targetList);
	bool is_distinct = query->distinctClause != NIL && !query->hasDistinctOn;
	List *hidden = NIL;
	ListCell *cell;
	ListCell *before;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (entry->resjunk || is_distinct || expression_returns_set((Node *) entry->expr))
			continue;
		entry->resjunk =
			by_position ? entry->resno > nformer : !has_column_named(former, entry->resname);
		if (entry->resjunk)
			hidden = lappend(hidden, entry->expr);
	}
	if (reads_whole_subquery_row(query))
		return hidden;
	forboth(cell, query->rtable, before, former->rtable)
	{
		Query *subquery = lfirst_node(RangeTblEntry, cell)->subquery;
		const Query *former_subquery = lfirst_node(RangeTblEntry, before)->subquery;

		if (subquery != NULL && former_subquery != NULL)
			hidden = list_concat(
				hidden, hide_additions(subquery, former_subquery, query->setOperations != NULL));
	}
	return hidden;
}

/* Whether a query uses a subquery's or a join's row as one value, which a new column alters. */
static bool
reads_whole_subquery_row(Query *query)
{
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) query, 0))
	{
		const Var *var = lfirst(cell);

		if (var->varattno == InvalidAttrNumber &&
			rt_fetch(var->varno, query->rtable)->rtekind != RTE_RELATION)
			return true;
	}
	return false;
}

/* Whether a query returns a column with this name. */
static bool
has_column_named(const Query *query, const char *name)
{
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!entry->resjunk && strcmp(entry->resname, name) == 0)
			return true;
	}
	return false;
}

/* Whether a locked stream has rejected any rows, whatever the isolation level. */
static bool
has_rejected_rows(const Stream *stream)
{
	Oid table = rejects_table(stream);
	bool found;

	if (!OidIsValid(table))
		return false;
	LockRelationOid(table, AccessShareLock);
	PushActiveSnapshot(GetLatestSnapshot());
	found = relation_has_rows(table, 1);
	PopActiveSnapshot();
	return found;
}

/* Raises unless the former state can serve a plan, which is NULL if it streams further tables. */
static void
check_state(const FormerStream *former, const Stream *stream, const StreamPlan *plan)
{
	List *former_stages = stages_with_state(former->plan);
	int generation = list_length(appended_widths(stream->choices));
	List *stages;
	ListCell *before;
	ListCell *cell;

	if (plan == NULL || !sources_correspond(former->plan, plan))
		refuse_for_state(stream, "changes to another source");
	stages = stages_with_state(plan);
	forboth(before, former_stages, cell, stages)
	{
		if (!stage_can_go_on(lfirst(before), lfirst(cell), generation))
			refuse_for_state(stream,
							 ((StateTable *) linitial(stage_all_tables(lfirst(cell))))->purpose);
	}
	if (list_length(stages) != list_length(former_stages))
		refuse_for_state(stream, NULL);

	/* A stage that looks up its earlier output in the target does so by the key. */
	if (plan->reads_target &&
		(!former->plan->reads_target || !equal(plan->result->key, former->plan->result->key)))
		refuse_for_state(stream, "what each row produced");

	/* The retraction of a rejected row is recognized by all its columns. */
	if (plan->rejects != NULL && plan->rejects->locator.index != NULL &&
		has_rejected_rows(former->record) &&
		plan->rejects->desc->natts != former->plan->rejects->desc->natts)
		refuse_for_state(stream, plan->rejects->purpose);
}

/* Whether two plans read the same tables in the same modes. */
static bool
sources_correspond(const StreamPlan *former, const StreamPlan *plan)
{
	ListCell *before;
	ListCell *cell;

	forboth(before, former->sources, cell, plan->sources)
	{
		const Source *former_source = lfirst(before);
		const Source *source = lfirst(cell);

		if (source->facts.relid != former_source->facts.relid ||
			source->mode != former_source->mode)
			return false;
	}
	return list_length(former->sources) == list_length(plan->sources);
}

/* Whether a stage can go on from the state of a former one. */
static bool
stage_can_go_on(const Stage *former, const Stage *stage, int generation)
{
	List *former_tables = stage_all_tables(former);
	List *tables = stage_all_tables(stage);
	ListCell *before;
	ListCell *cell;

	if (stage->kind != former->kind)
		return false;
	if (stage->kind == STAGE_AGGREGATE)
		return aggregate_can_go_on((const AggregateStage *) former, (const AggregateStage *) stage,
								   generation);

	/* The rows that it holds are still in the source; see counted_rows.c. */
	if (stage->kind == STAGE_ADMIT)
		return stage->output->table->is_packed == former->output->table->is_packed;

	/* It holds an aggregate's output, which for those groups is NULL in any new columns. */
	if (stage->kind == STAGE_CLOSE)
		return starts_with_columns(stage->output->desc, former->output->desc) &&
			   list_length(tables) == list_length(former_tables);

	if (list_length(tables) != list_length(former_tables))
		return false;
	forboth(before, former_tables, cell, tables)
	{
		TupleDesc former_desc = ((StateTable *) lfirst(before))->desc;
		TupleDesc desc = ((StateTable *) lfirst(cell))->desc;

		if (desc->natts != former_desc->natts || !starts_with_columns(desc, former_desc))
			return false;
	}

	/* These pass on columns without storing them. */
	if (stage->kind == STAGE_DEDUP || stage->kind == STAGE_LAG || stage->kind == STAGE_WATERMARK)
		return true;
	return has_same_signature(former, stage) && has_same_input(former, stage);
}

/* Whether an aggregate stage is a former one, with at most further arguments of this generation. */
static bool
aggregate_can_go_on(const AggregateStage *former, const AggregateStage *stage, int generation)
{
	ListCell *cell;

	if (stage->nkeys != former->nkeys || !equal(stage->ambiguous_keys, former->ambiguous_keys) ||
		(stage->spellings == NULL) != (former->spellings == NULL) ||
		(stage->stage.output->table == NULL) != (former->stage.output->table == NULL) ||
		!starts_with_columns(stage->groups->desc, former->groups->desc) ||
		!starts_with_columns(stage->stage.output->desc, former->stage.output->desc) ||
		list_length(stage->arguments) < list_length(former->arguments))
		return false;

	foreach(cell, stage->arguments)
	{
		const FoldArgument *argument = lfirst(cell);
		const FoldArgument *before;

		if (foreach_current_index(cell) >= list_length(former->arguments))
		{
			if (argument->generation != generation)
				return false;
			continue;
		}
		before = list_nth(former->arguments, foreach_current_index(cell));
		if (argument->generation != before->generation || argument->type != before->type ||
			argument->summed != before->summed || argument->squared != before->squared ||
			argument->min_column != before->min_column ||
			argument->max_column != before->max_column ||
			list_length(argument->calls) != list_length(before->calls) ||
			(argument->values == NULL) != (before->values == NULL) ||
			(argument->set == NULL) != (before->set == NULL))
			return false;
	}

	/* Any further result must be NULL for the groups that exist. */
	foreach(cell, stage->outputs)
	{
		const FoldOutput *output = lfirst(cell);
		const FoldOutput *before;

		if (foreach_current_index(cell) >= list_length(former->outputs))
		{
			if (output->kind == FOLD_KEY || output->kind == FOLD_COUNT_ROWS ||
				output->index < list_length(former->arguments))
				return false;
			continue;
		}
		before = list_nth(former->outputs, foreach_current_index(cell));
		if (output->kind != before->kind || output->index != before->index)
			return false;
	}
	return true;
}

/* Whether the blocks of two stages select the same columns of the same rows. */
static bool
has_same_input(const Stage *former, const Stage *stage)
{
	ListCell *before;
	ListCell *cell;

	forboth(before, former->blocks, cell, stage->blocks)
	{
		const Query *former_query = ((SelectBlock *) lfirst(before))->query;
		const Query *query = ((SelectBlock *) lfirst(cell))->query;

		if (!equal(query_outputs(query), query_outputs(former_query)))
			return false;
	}
	return list_length(stage->blocks) == list_length(former->blocks);
}

/* Whether two stages of one kind have the same parameters. */
static bool
has_same_signature(const Stage *former, const Stage *stage)
{
	StringInfoData before;
	StringInfoData now;

	initStringInfo(&before);
	initStringInfo(&now);
	stage_methods(former)->sign(former, &before);
	stage_methods(stage)->sign(stage, &now);
	return strcmp(before.data, now.data) == 0;
}

/* Whether the columns of one descriptor have the types of another's, and then perhaps more. */
static bool
starts_with_columns(TupleDesc desc, TupleDesc first)
{
	for (int i = 0; i < first->natts; i++)
	{
		if (i == desc->natts ||
			TupleDescAttr(desc, i)->atttypid != TupleDescAttr(first, i)->atttypid)
			return false;
	}
	return true;
}

/* Refuses new columns for want of state, whose purpose is given if it is known. */
static void
refuse_for_state(const Stream *stream, const char *purpose)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("cannot append these columns to stream \"%s\" and keep its history", stream->name),
		purpose != NULL
			? errdetail("They need more than it has kept of its past input, as \"%s\".", purpose)
			: errdetail("They need more than it has kept of its past input."),
		errhint("Compute them in another stream, and join the two in a view."));
}
