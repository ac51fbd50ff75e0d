/*
 * compile.c
 *	  Takes a query apart, clause by clause, into blocks and stages.
 *
 * Compiling a query yields blocks whose union is its result, and adds to the
 * plan the stages that those blocks read.  The blocks are left open, so that
 * the enclosing query can merge with them and no rows need be stored between.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/clock.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/postpone.h"
#include "plan/prepare/prepare.h"
#include "plan/recursion/recursion.h"
#include "plan/rewrite/session_end.h"
#include "plan/stages/refresh.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

typedef struct CompiledQuery
{
	Query *query;
	RankLimit limit;
	List *blocks;
} CompiledQuery;

static List *compile_clauses(Planner *planner, Query *query, RankLimit limit);
static Collection *passed_through(Planner *planner, Query *block);

/* Plans a prepared query, given SourceFacts for its tables. */
StreamPlan *
plan_compile(Query *prepared, List *facts, bool partitioned_target)
{
	StreamPlan *plan = palloc0(sizeof(StreamPlan));
	Planner planner = {.plan = plan, .facts = facts, .partitioned_target = partitioned_target};
	Repeatability own;

	prepared = compile_polled(&planner, prepared);
	plan->lookups = lookup_tables(prepared);
	prepared = clock_make_input(&planner, prepared);
	own = repeatability((Node *) prepared);
	plan->repeatability = Max(plan->repeatability, own);
	prepared = forget_nulling(recursions_mark_streaming(prepared));
	simplify_subqueries(prepared);
	plan->result = collect_blocks(&planner, compile_query(&planner, prepared));
	plan_finish(&planner);
	clock_finish_plan(plan);
	plan_assert_invariants(plan);
	return plan;
}

/*
 * The blocks of a query.  Equal queries share their stages, unless they are
 * volatile; the references to one volatile CTE share even its rows.
 */
List *
compile_query(Planner *planner, Query *query)
{
	return compile_limited(planner, query, (RankLimit){0});
}

/* Like compile_query(), for a caller that drops the rows beyond a limit; those may be missing. */
List *
compile_limited(Planner *planner, Query *query, RankLimit limit)
{
	bool is_shared_cte = query_shared_id(query) != 0;
	CompiledQuery *compiled;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	foreach(cell, planner->compiled)
	{
		compiled = lfirst(cell);
		if (query_shared_id(compiled->query) == query_shared_id(query) &&
			equal(compiled->query, query) && equal(compiled->limit.call, limit.call) &&
			compiled->limit.count == limit.count)
			return copyObject(compiled->blocks);
	}

	compiled = palloc(sizeof(CompiledQuery));
	compiled->query = copyObject(query);
	compiled->limit = (RankLimit){.call = copyObject(limit.call), .count = limit.count};
	compiled->blocks = compile_clauses(planner, copyObject(query), limit);
	if (is_shared_cte)
		compiled->blocks = list_make1(block_over(collect_blocks(planner, compiled->blocks),
												 list_length(query_outputs(query))));
	if (is_shared_cte || !plan_contains_volatile((Node *) query))
		planner->compiled = lappend(planner->compiled, compiled);
	return copyObject(compiled->blocks);
}

/* The collection that is the union of these blocks. */
Collection *
collect_blocks(Planner *planner, List *blocks)
{
	TupleDesc desc = desc_of_exprs(query_outputs(linitial(blocks)));
	Collection *output;
	ListCell *cell;

	blocks = make_blocks_retractable(planner, blocks);
	if (list_length(blocks) == 1 && (output = passed_through(planner, linitial(blocks))) != NULL)
		return output;

	output = collection_create(planner, desc);
	output->append_only = true;
	foreach(cell, blocks)
		output->append_only &= block_is_append_only(planner, lfirst(cell));
	if (list_length(blocks) == 1)
		collection_set_key(output, block_key(planner, linitial(blocks)));
	else
		collection_set_union_key(planner, output, blocks);

	/* A stage that remembers may come to rely on this key, and so on those that it comes from. */
	if (output->unique && planner->plan->repeatability != REPEATABLE_ALWAYS)
		(void) input_key_vars(planner, linitial(blocks), block_inputs(linitial(blocks)));
	stage_add(planner, palloc0(sizeof(Stage)), STAGE_SELECT, blocks, output);
	return output;
}

/* Compiles the clause of a query that is evaluated last, and through it the others. */
static List *
compile_clauses(Planner *planner, Query *query, RankLimit limit)
{
	List *blocks;

	query_set_shared_id(query, 0);
	if (!is_streaming((Node *) query))
		return list_make1(query_select_from(query));
	if (is_clock_subquery(query))
		return compile_clock_rows(planner, query);
	if (query->cteList != NIL)
		return compile_recursion(planner, query);

	query = lower_row_limits(postpone_past_limit(query));
	if (query->setOperations != NULL)
		return compile_set_operation(planner, query);
	if (query->distinctClause != NIL)
		return compile_distinct(planner, query);
	if ((blocks = compile_streaming_functions(planner, query)) != NIL)
		return blocks;
	if (query->hasWindowFuncs)
		return compile_windows(planner, query, limit);
	if (!is_grouped(query))
		return compile_select(planner, query);
	if ((blocks = compile_session_groups(planner, query)) != NIL)
		return blocks;
	return compile_aggregate(planner, query);
}

/* The stage output that a block merely repeats, or NULL. */
static Collection *
passed_through(Planner *planner, Query *block)
{
	RangeTblEntry *rte;
	Collection *input;

	if (list_length(block->rtable) != 1 || block->jointree->quals != NULL)
		return NULL;
	rte = linitial(block->rtable);
	if (rte->rtekind != RTE_NAMEDTUPLESTORE)
		return NULL;
	input = input_collection(planner, rte);
	return equal(query_outputs(block), query_outputs(block_over(input, input->desc->natts))) ? input
																							 : NULL;
}
