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
#include "parser/parse_coerce.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "plan/internal.h"

typedef struct CompiledQuery
{
	Query *query;
	List *blocks;
} CompiledQuery;

static List *compile_clauses(Planner *planner, Query *query);
static Node *forget_nulling_joins(Var *var, void *arg);
static List *compile_distinct(Planner *planner, Query *query);
static List *compile_set_operation(Planner *planner, Query *query, Node *operation);
static void coerce_outputs(Query *block, List *types);
static Collection *passed_through(Planner *planner, Query *block);

/* Plans a prepared query, given SourceFacts for its tables. */
StreamPlan *
plan_compile(Query *prepared, List *facts, bool partitioned_target)
{
	StreamPlan *plan = palloc0(sizeof(StreamPlan));
	Planner planner = {.plan = plan, .facts = facts};

	plan->lookups = lookup_tables(prepared);
	plan->steadiness = steadiness((Node *) prepared);
	plan->filters_on_clock = filters_on_clock(prepared);
	plan->result = collect_blocks(&planner, compile_query(&planner, prepared));
	plan_finish(&planner, partitioned_target);
	return plan;
}

/*
 * The blocks of a query.  Equal queries share their stages, unless they are
 * volatile; the references to one volatile CTE share even its rows.
 */
List *
compile_query(Planner *planner, Query *query)
{
	bool is_shared_cte = query->queryId != 0;
	CompiledQuery *compiled;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	foreach(cell, planner->compiled)
	{
		compiled = lfirst(cell);
		if (compiled->query->queryId == query->queryId && equal(compiled->query, query))
			return copyObject(compiled->blocks);
	}

	compiled = palloc(sizeof(CompiledQuery));
	compiled->query = copyObject(query);
	compiled->blocks = compile_clauses(planner, copyObject(query));
	if (is_shared_cte)
		compiled->blocks = list_make1(block_over(collect_blocks(planner, compiled->blocks),
												 list_length(query_outputs(query))));
	if (is_shared_cte || !contain_volatile_functions((Node *) query))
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

	blocks = settle_blocks(planner, blocks);
	if (list_length(blocks) == 1 && (output = passed_through(planner, linitial(blocks))) != NULL)
		return output;

	output = collection_create(planner, desc);
	output->append_only = true;
	foreach(cell, blocks)
		output->append_only &= block_is_append_only(planner, lfirst(cell));
	if (list_length(blocks) == 1)
		collection_set_key(output, block_key(planner, linitial(blocks)));

	/* A stage that remembers may come to rely on this key, and so on those that it comes from. */
	if (output->unique && planner->plan->steadiness != STEADY_ALWAYS)
		(void) input_key_vars(planner, linitial(blocks), block_inputs(linitial(blocks)));
	stage_add(planner, palloc0(sizeof(Stage)), STAGE_COLLECT, blocks, output);
	return output;
}

/* Compiles the clause of a query that is evaluated last, and through it the others. */
static List *
compile_clauses(Planner *planner, Query *query)
{
	query->queryId = 0;
	if (!is_streaming((Node *) query))
		return list_make1(query_select_from(query));
	query = query_replace_vars(query, forget_nulling_joins, NULL);

	if (query->limitCount != NULL || query->limitOffset != NULL)
		refuse("LIMIT or OFFSET", "Apply it when you select from the stream.");
	if (query->hasDistinctOn)
		refuse("DISTINCT ON", "Apply it when you select from the stream.");
	if (query->hasWindowFuncs)
		refuse("a window function", "Apply it when you select from the stream.");

	if (query->setOperations != NULL)
		return compile_set_operation(planner, query, query->setOperations);
	if (query->distinctClause != NIL)
		return compile_distinct(planner, query);
	if (query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		query->havingQual != NULL)
		return compile_aggregate(planner, query);
	return compile_select(planner, query);
}

/* A VarReplacer.  Joins are about to move; each term works out afresh which of them null what. */
static Node *
forget_nulling_joins(Var *var, void *arg)
{
	compat_set_nulling_joins(var, NULL);
	return (Node *) var;
}

/* SELECT DISTINCT is a grouping by all columns. */
static List *
compile_distinct(Planner *planner, Query *query)
{
	List *clauses = query->distinctClause;
	Query *grouping;
	ListCell *cell;

	query->distinctClause = NIL;
	grouping = query_select_from(query);
	grouping->groupClause = clauses;
	foreach(cell, grouping->targetList)
		lfirst_node(TargetEntry, cell)->ressortgroupref =
			list_nth_node(TargetEntry, query->targetList, foreach_current_index(cell))
				->ressortgroupref;
	return compile_aggregate(planner, grouping);
}

/* The blocks of one node in a tree of set operations. */
static List *
compile_set_operation(Planner *planner, Query *query, Node *operation)
{
	SetOperationStmt *node = (SetOperationStmt *) operation;
	List *blocks;
	ListCell *cell;

	check_stack_depth();
	if (IsA(operation, RangeTblRef))
		return compile_select(
			planner, query_select_from(
						 rt_fetch(((RangeTblRef *) operation)->rtindex, query->rtable)->subquery));

	if (node->op != SETOP_UNION || !node->all)
		refuse(node->op == SETOP_UNION		 ? "UNION without ALL"
			   : node->op == SETOP_INTERSECT ? "INTERSECT"
											 : "EXCEPT",
			   "Of the set operations, only UNION ALL is maintained.");

	blocks = compile_set_operation(planner, query, node->larg);
	blocks = list_concat(blocks, compile_set_operation(planner, query, node->rarg));
	foreach(cell, blocks)
	{
		Query *block = lfirst(cell);
		ListCell *entry;

		coerce_outputs(block, node->colTypes);
		foreach(entry, block->targetList)
		{
			TargetEntry *output = lfirst(entry);
			int i = foreach_current_index(entry);

			output->expr = (Expr *) applyRelabelType(
				(Node *) output->expr, list_nth_oid(node->colTypes, i),
				list_nth_int(node->colTypmods, i), list_nth_oid(node->colCollations, i),
				COERCE_IMPLICIT_CAST, -1, false);
		}
	}
	return blocks;
}

/* Casts a block's columns to the types that a set operation resolved them to. */
static void
coerce_outputs(Query *block, List *types)
{
	ListCell *entry;
	ListCell *type;

	forboth(entry, block->targetList, type, types)
	{
		TargetEntry *output = lfirst(entry);

		output->expr =
			(Expr *) coerce_to_common_type(NULL, (Node *) output->expr, lfirst_oid(type), "UNION");
	}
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
