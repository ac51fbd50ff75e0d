/*
 * version.c
 *	  Compiles emit_version().
 *
 * The query without it yields all else that the select list needs, and its group
 * keys.  A stage stores those rows, each with the version that last wrote it.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/events.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

#define OUTSIDE_HINT "Select it in a subquery, and use it outside."

typedef struct Versioning
{
	List *grouped;	/* the query's GROUP BY expressions */
	List *inputs;	/* the columns of the query without versions */
	List *versions; /* the references to the version, which comes after them */
} Versioning;

static bool find_call(Node *node, FuncExpr **call);
static Node *refer_to_versioned(Node *node, Versioning *versioning);
static Node *input_column(Versioning *versioning, Node *expr);
static Query *without_versions(const Query *query, List *outputs);
static StageExpiry version_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);

const StageMethods version_stage_methods = {
	.name = "version",
	.cost = "the touched rows or windows",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = version_plan_expiry,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = stage_sign_nothing,
};

/* The blocks of a query, which is consumed, if it selects emit_version(); otherwise NIL. */
List *
compile_versions(Planner *planner, Query *query)
{
	Versioning versioning = {.grouped =
								 get_sortgrouplist_exprs(query->groupClause, query->targetList)};
	FuncExpr *call = NULL;
	VersionStage *stage;
	BlockKey key = {.known = query->groupingSets == NIL, .unique = query->groupingSets == NIL};
	int nwindow;
	List *outputs = NIL;
	List *blocks;
	Collection *output;
	Query *result;
	ListCell *cell;

	if (!find_call((Node *) query->targetList, &call))
		return NIL;

	foreach(cell, call->args)
	{
		if (!IsA(lfirst(cell), Const))
			position_in(&versioning.inputs, lfirst(cell));
	}
	nwindow = list_length(versioning.inputs);
	foreach(cell, versioning.grouped)
		key.columns = lappend_int(key.columns, position_in(&versioning.inputs, lfirst(cell)));
	foreach(cell, query_outputs(query))
	{
		FuncExpr *own;

		outputs = lappend(outputs, find_call(lfirst(cell), &own)
									   ? refer_to_versioned(lfirst(cell), &versioning)
									   : input_column(&versioning, lfirst(cell)));
	}
	versioning.inputs = lappend(versioning.inputs, null_like((Node *) call));
	foreach(cell, versioning.versions)
		lfirst_node(Var, cell)->varattno = (AttrNumber) list_length(versioning.inputs);

	blocks = make_blocks_retractable(
		planner, compile_query(planner, without_versions(query, versioning.inputs)));
	output = collection_create(planner, desc_of_exprs(versioning.inputs));
	if (is_grouped(query) && !query->hasTargetSRFs)
		collection_set_key(output, key);
	store_collection(planner, output, "output rows");

	stage = palloc0(sizeof(VersionStage));
	stage->unit = locator_create(output->desc,
								 nwindow > 0	 ? first_columns(nwindow)
								 : output->keyed ? output->key
												 : first_columns(output->desc->natts - 1),
								 false);
	if (stage->unit.index != NULL)
		output->table->join_indexes = lappend(output->table->join_indexes, stage->unit.index);
	stage->counter = keyed_state_create(planner, &stage->stage, "last version",
										list_make1(bigint_constant(0)), 0);
	stage_add(planner, &stage->stage, STAGE_VERSION, blocks, output);

	result = block_over(output, output->desc->natts);
	query_set_outputs(result, outputs);
	return compile_select(planner, result);
}

/* Whether an expression calls emit_version(), outside subqueries.  *call is set if so. */
static bool
find_call(Node *node, FuncExpr **call)
{
	if (node == NULL)
		return false;
	*call = own_call_of(node, OWN_EMIT_VERSION);
	return *call != NULL || expression_tree_walker(node, find_call, call);
}

/* A mutator that replaces the calls, and all that comes from the groups, by columns. */
static Node *
refer_to_versioned(Node *node, Versioning *versioning)
{
	FuncExpr *call;

	if (node == NULL)
		return NULL;
	if (own_call_of(node, OWN_EMIT_VERSION) != NULL)
	{
		versioning->versions = lappend(versioning->versions, column_like(1, 0, node));
		return llast(versioning->versions);
	}
	if (!belongs_to_level(node, 0) && !IsA(node, WindowFunc) && !IsA(node, SubLink) &&
		!list_member(versioning->grouped, node))
		return expression_tree_mutator(node, refer_to_versioned, versioning);
	if (find_call(node, &call))
		refuse_construct("emit_version() in a group key, aggregate, window function or subquery",
						 OUTSIDE_HINT);
	return input_column(versioning, node);
}

/* The input column for an expression, which is added if need be. */
static Node *
input_column(Versioning *versioning, Node *expr)
{
	return (Node *) column_like(1, position_in(&versioning->inputs, expr), expr);
}

/* The query with other columns, but grouped and windowed as before. */
static Query *
without_versions(const Query *query, List *outputs)
{
	Query *inner = copyObject(unconstify(Query *, query));
	List *grouped = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	FuncExpr *call;
	ListCell *cell;

	if (find_call((Node *) lappend(grouped, query->havingQual), &call))
		refuse_construct("emit_version() in GROUP BY or HAVING", OUTSIDE_HINT);

	inner->targetList = inner->sortClause = NIL;
	foreach(cell, outputs)
		query_add_output(inner, lfirst(cell));
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = copyObject(lfirst_node(TargetEntry, cell));

		if (entry->ressortgroupref == 0)
			continue;
		if (find_call((Node *) entry->expr, &call) && query->hasWindowFuncs)
			refuse_construct("ordering by emit_version() beside a window function", OUTSIDE_HINT);
		entry->resjunk = true;
		entry->resno = (AttrNumber) (list_length(inner->targetList) + 1);
		if (call == NULL)
			inner->targetList = lappend(inner->targetList, entry);
	}
	return inner;
}

/* Plans expiry.  Input expires if the time is among the columns of rows numbered together. */
static StageExpiry
version_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const VersionStage *version = (const VersionStage *) stage;

	/* The counter has a single row, so it does not count as state that is kept. */
	expiry->kept_tables = list_delete_ptr(expiry->kept_tables, version->counter);
	if (!list_member_int(version->unit.columns, output.column))
		return (StageExpiry){0};
	return (StageExpiry){.input = output};
}
