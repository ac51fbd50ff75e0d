/*
 * effect.c
 *	  Works out from a stream's plan whether its state is still good after some changes.
 *
 * Most of a plan's queries are evaluated again to retract a row, and must then give what they
 * gave before.  Two kinds are not: the query of a stage that remembers its results, and a block
 * whose one input only ever gains rows.  A change that reaches no other query leaves the state
 * good, and shows in the rows that come from then on.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "build/sources.h"
#include "capture/capture.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "ddl/meaning/change.h"
#include "ddl/meaning/versions.h"
#include "engine/engine.h"
#include "engine/reliance/collations.h"
#include "engine/reliance/reliance.h"
#include "plan/plan.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/methods.h"
#include "plan/state.h"

/* The queries of a plan, in its order. */
typedef struct PlanQueries
{
	List *evaluated_once;
	List *evaluated_again;
} PlanQueries;

/* The plan that a stream had before some views or functions were replaced. */
typedef struct FormerPlan
{
	const Stream *stream;
	StreamPlan *plan;
} FormerPlan;

static StreamPlan *compile(const Stream *stream);
static bool plan_fits_stream(const Stream *stream, const StreamPlan *plan, List *changes);
static bool log_serves_source(const Stream *stream, const StreamPlan *plan, const Source *source,
							  List *changes);
static PlanQueries queries_of_plan(const StreamPlan *plan);
static RelianceSet *reliances_of_state(const Stream *stream, const StreamPlan *plan, List *queries);
static bool stages_use_collation(const Stream *stream, Oid collation);
static bool compares_rows_walker(Node *node, Oid *collation);
static ChangeEffect effect_of_replacing(const Stream *stream, List *changes,
										const PlanQueries *now);
static void compile_former_plan(void *arg);

/* What some Changes that a locked stream relies on do to it.  Raises if it cannot be planned. */
ChangeEffect
effect_of_changes(const Stream *stream, List *changes)
{
	StreamPlan *plan = compile(stream);
	RelianceSet once = {.stream = stream};
	RelianceSet expanded = {.stream = stream};
	RelianceSet *state;
	PlanQueries queries;
	ChangeEffect effect = EFFECT_NONE;
	List *replaced = NIL;
	ListCell *cell;

	if (!plan_fits_stream(stream, plan, changes))
		return EFFECT_ON_STATE;
	queries = queries_of_plan(plan);
	state = reliances_of_state(stream, plan, queries.evaluated_again);
	reliances_add_tree(&once, (Node *) queries.evaluated_once);
	foreach(cell, plan->refresh.expanded)
		reliances_add_function(&expanded, lfirst_oid(cell));

	foreach(cell, changes)
	{
		Change *change = lfirst(cell);
		bool replaces_view = change->aspect.kind == RELIES_ON_VIEW && change->former_row != NULL;

		if (reliances_include(state, &change->aspect))
			return EFFECT_ON_STATE;
		if (change->aspect.kind == RELIES_ON_COLLATION &&
			stages_use_collation(stream, change->aspect.object))
			return EFFECT_ON_STATE;

		/* A view is among a plan's reliances only if a function reads it; others are expanded. */
		if (!replaces_view || reliances_include(&once, &change->aspect))
			effect = EFFECT_ON_NEW_ROWS;

		/* An expanded function shows only in the plan, and the former one may have had others. */
		if (replaces_view ||
			(change->aspect.kind == RELIES_ON_FUNCTION && change->former_row != NULL))
			replaced = lappend(replaced, change);
		else if (queries.evaluated_again != NIL && reliances_include(&expanded, &change->aspect))
			return EFFECT_ON_STATE;
	}

	if (replaced != NIL)
	{
		ChangeEffect of_replacing = effect_of_replacing(stream, replaced, &queries);

		return Max(effect, of_replacing);
	}
	return effect;
}

/* Has a stream that goes on log the columns that its sources' whole rows have now. */
void
follow_source_columns(Stream *stream)
{
	StreamPlan *plan = compile(stream);
	ListCell *cell;

	foreach(cell, stream->sources)
		((StreamSource *) lfirst(cell))->read_columns = NULL;
	sources_note_needs(stream, plan);
	if (!stream_is_distributed(stream))
		capture_start(stream);
}

/* A stream's plan by the present catalogs; NULL if it would stream a table that is no source. */
static StreamPlan *
compile(const Stream *stream)
{
	List *relations;
	Query *definition = engine_definition(stream, &relations);
	ListCell *cell;

	foreach(cell, plan_streamed_tables(definition))
	{
		if (stream_source(stream, lfirst_oid(cell)) == NULL)
			return NULL;
	}
	return engine_compile(stream, definition);
}

/* Whether a plan has the stream's layout, and reads all its sources and only what they log. */
static bool
plan_fits_stream(const Stream *stream, const StreamPlan *plan, List *changes)
{
	List *tables = NIL;
	ListCell *cell;

	if (plan == NULL || !engine_plan_fits_state(stream, plan))
		return false;
	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (!log_serves_source(stream, plan, source, changes))
			return false;
		tables = list_append_unique_oid(tables, source->facts.relid);
	}
	return list_length(tables) == list_length(stream->sources);
}

/*
 * Whether a plan can go on from the changes that are logged for a source.  A whole-row reference
 * reads columns that nothing keeps from being altered.  Logged events can do without a column that
 * is newer than they are, but rejected rows are stored with the columns that they had.
 */
static bool
log_serves_source(const Stream *stream, const StreamPlan *plan, const Source *source, List *changes)
{
	const StreamSource *record = stream_source(stream, source->facts.relid);
	Bitmapset *unlogged = bms_difference(source_table_columns(source), record->read_columns);
	ListCell *cell;

	foreach(cell, changes)
	{
		const Change *change = lfirst(cell);

		if (change->aspect.kind != RELIES_ON_TYPE_FIELDS ||
			change->aspect.object != get_rel_type_id(record->relid))
			continue;
		if (bms_overlap(change->retyped_columns, record->read_columns) ||
			(plan->rejects != NULL &&
			 !bms_equal(source_table_columns(source), record->read_columns)))
			return false;
		if (source->mode != SOURCE_ALL)
			unlogged = bms_del_members(unlogged, change->added_columns);
	}
	return (record->needs & source_needs(source)) == source_needs(source) && bms_is_empty(unlogged);
}

/* Sorts a plan's queries by whether they are ever evaluated for a row that is already counted. */
static PlanQueries
queries_of_plan(const StreamPlan *plan)
{
	PlanQueries queries = {0};
	ListCell *cell;
	ListCell *block_cell;

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);
		const SelectBlock *own = stage_methods(stage)->operator_block(stage);

		foreach(block_cell, stage->blocks)
		{
			const SelectBlock *block = lfirst(block_cell);

			if (list_length(block->inputs) == 1 &&
				((BlockInput *) linitial(block->inputs))->collection->append_only)
				queries.evaluated_once = lappend(queries.evaluated_once, block->query);
			else
				queries.evaluated_again = lappend(queries.evaluated_again, block->query);
		}

		/*
		 * A transition state stands for rows that are counted, and only the same functions read it.
		 */
		queries.evaluated_again = list_concat(queries.evaluated_again, stage->aggregates);
		if (own != NULL && own->is_unweighted)
			queries.evaluated_again = lappend(queries.evaluated_again, own->query);
		else if (own != NULL)
			queries.evaluated_once = lappend(queries.evaluated_once, own->query);
	}
	return queries;
}

/* What a plan's state relies on: these queries, and the comparison of the values that it stores. */
static RelianceSet *
reliances_of_state(const Stream *stream, const StreamPlan *plan, List *queries)
{
	RelianceSet *set = palloc(sizeof(RelianceSet));
	ListCell *cell;

	*set = (RelianceSet){.stream = stream};
	reliances_add_tree(set, (Node *) queries);
	if (plan->target.index != NULL)
		reliances_add_columns(set, RELIES_ON_TYPE_FIELDS, stream->target);
	foreach(cell, plan->tables)
	{
		TupleDesc desc = ((StateTable *) lfirst(cell))->desc;

		for (int i = 0; i < desc->natts; i++)
		{
			TypeCacheEntry *type =
				lookup_type_cache(TupleDescAttr(desc, i)->atttypid,
								  TYPECACHE_EQ_OPR | TYPECACHE_CMP_PROC | TYPECACHE_HASH_PROC);

			reliances_add_type(set, RELIES_ON_TYPE_FIELDS, type->type_id);
			reliances_add_function(set, get_opcode(type->eq_opr));
			reliances_add_function(set, type->cmp_proc);
			reliances_add_function(set, type->hash_proc);
		}
	}
	return set;
}

/* Whether a stream sorts, groups or aggregates its rows by a collation.  No block shows that. */
static bool
stages_use_collation(const Stream *stream, Oid collation)
{
	List *relations;

	return compares_rows_walker((Node *) engine_definition(stream, &relations), &collation);
}

/* The tree walker of stages_use_collation().  It skips the subqueries that only read lookups. */
static bool
compares_rows_walker(Node *node, Oid *collation)
{
	if (node == NULL || (IsA(node, Query) && !is_streaming(node)))
		return false;
	if ((IsA(node, Query) || IsA(node, SetOperationStmt) || IsA(node, Aggref) ||
		 IsA(node, WindowFunc)) &&
		list_member_oid(collations_used_by_node(node), *collation))
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, compares_rows_walker, collation, 0);
	return expression_tree_walker(node, compares_rows_walker, collation);
}

/*
 * The effect of replacing some views or functions, from the queries in which the two plans differ.
 */
static ChangeEffect
effect_of_replacing(const Stream *stream, List *changes, const PlanQueries *now)
{
	FormerPlan former = {.stream = stream};
	PlanQueries before;

	if (!changes_rehearse_undone(changes, compile_former_plan, &former) || former.plan == NULL)
		return EFFECT_ON_STATE;
	before = queries_of_plan(former.plan);
	if (!versions_trees_equal((Node *) before.evaluated_again, (Node *) now->evaluated_again))
		return EFFECT_ON_STATE;
	if (!versions_trees_equal((Node *) before.evaluated_once, (Node *) now->evaluated_once))
		return EFFECT_ON_NEW_ROWS;
	return EFFECT_NONE;
}

/* The SubtransactionAction that fills in a FormerPlan, with the former definitions in place. */
static void
compile_former_plan(void *arg)
{
	FormerPlan *former = arg;

	former->plan = compile(former->stream);
}
