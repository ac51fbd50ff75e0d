/*
 * slice.c
 *	  Plans how the result rows that meet a condition are recomputed, with the state behind them.
 *
 *	  SELECT day, k, count(*) FROM dedup(events, id) GROUP BY day, k		-- WHERE day = X
 *
 * The condition is carried back from the result for as long as it divides a stage's state exactly.
 * Here the aggregate is divided: its groups of day X are deleted, and filled again.  What dedup()
 * remembers serves all days, so that stage is shared.  It is filled to get its rows, in a
 * subtransaction that is rolled back.
 *
 * The divided state must go on fitting the shared.  So the rows that a shared stage yields in this
 * way must be those that it stands for in its real state, unless it never retracts one.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "compat/compat.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/prepare.h"
#include "plan/slice/slice.h"
#include "plan/stages/aggregate.h"
#include "querytree/querytree.h"
#include "row/row_key.h"

/* What is known of one collection. */
typedef struct Lineage
{
	const Stage *stage; /* that produces it, or NULL */
	bool has_history;	/* it rests on source rows that a fill would not find */

	/* The condition that all its readers so far have; NULL if they have none in common. */
	Node *condition;
	bool has_readers;

	bool differs_when_filled; /* from what its real state stands for; known once it is shared */
} Lineage;

typedef struct Slicer
{
	StreamPlan *plan;
	const SliceFacts *facts;
	SlicePlan *slice;
	Lineage *lineages; /* by collection */
} Slicer;

static bool has_barrier(Node *node, void *unused);
static void trace_history(Slicer *slicer);
static void divide_stages(Slicer *slicer);
static bool divide_block(Slicer *slicer, SelectBlock *block, Node *condition);
static void add_reader(Lineage *lineage, Node *condition);
static void supply_divided_stage(Slicer *slicer, const Stage *stage);
static bool share(Slicer *slicer, const Collection *collection);
static bool stage_differs_when_filled(const Slicer *slicer, const Stage *stage);
static bool shows_any_equal_value(const AggregateStage *aggregate);
static bool has_appended_aggregates(const AggregateStage *aggregate);
static bool is_read_from_table(const Slicer *slicer, const Collection *collection);
static List *stage_inputs(const Stage *stage);

/*
 * Plans the slice of a condition on a plan's result.  This changes the blocks of the divided
 * stages, so the plan is of no other use afterwards.
 */
SlicePlan *
plan_slice(StreamPlan *plan, Node *condition, const SliceFacts *facts)
{
	int count = list_length(plan->collections);
	SlicePlan *slice = palloc(sizeof(SlicePlan));
	Slicer slicer = {
		.plan = plan, .facts = facts, .slice = slice, .lineages = palloc0(count * sizeof(Lineage))};
	ListCell *cell;

	*slice = (SlicePlan){.result = eval_const_expressions(NULL, condition),
						 .stages = palloc0(count * sizeof(StageSlice))};
	trace_history(&slicer);
	divide_stages(&slicer);

	/* The stream's table stands for the last stage's output, and is written by the difference. */
	if (slice->stages[plan->result->id].role != SLICE_DIVIDED && share(&slicer, plan->result) &&
		!plan->result->append_only)
		slice->obstacle = slicer.lineages[plan->result->id].stage;

	foreach(cell, plan->stages)
	{
		if (slice->stages[((Stage *) lfirst(cell))->output->id].role == SLICE_DIVIDED)
			supply_divided_stage(&slicer, lfirst(cell));
	}
	return slice;
}

/*
 * Refuses a condition that could disclose rows which a view in a stream's definition hides.  It is
 * carried back towards the sources, past that view's own conditions.
 */
void
slice_check_barriers(Query *definition, Node *condition)
{
	if (contain_leaked_vars(condition) && has_barrier((Node *) definition, NULL))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the condition of REFRESH STREAM must be leakproof for this stream"),
				errdetail("The stream reads a view with security_barrier."),
				errhint("Use only leakproof operators and functions, or leave out WHERE."));
}

/* A tree walker that finds a view with security_barrier. */
static bool
has_barrier(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->security_barrier;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_barrier, NULL, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, has_barrier, NULL);
}

/* Notes which stage produces each collection, and which collections have history. */
static void
trace_history(Slicer *slicer)
{
	bool has_any = false;
	ListCell *cell;
	ListCell *input;

	foreach(cell, slicer->plan->sources)
	{
		const Source *source = lfirst(cell);
		bool has_history = source->mode != SOURCE_ALL || source->facts.has_uncounted_rows ||
						   list_member_oid(slicer->facts->expiring_sources, source->facts.relid);

		slicer->lineages[source->changes->id].has_history = has_history;
		has_any |= has_history;
	}
	foreach(cell, slicer->plan->stages)
	{
		const Stage *stage = lfirst(cell);
		Lineage *own = &slicer->lineages[stage->output->id];

		/* The stages of a recursion read each other in a cycle, which one pass cannot follow. */
		own->stage = stage;
		own->has_history = has_any && stage->kind == STAGE_RECURSION;
		foreach(input, stage_inputs(stage))
			own->has_history |= slicer->lineages[((Collection *) lfirst(input))->id].has_history;
	}
}

/* Carries the condition back through the stages, as far as it divides them. */
static void
divide_stages(Slicer *slicer)
{
	const StreamPlan *plan = slicer->plan;

	add_reader(&slicer->lineages[plan->result->id], slicer->slice->result);
	for (int i = list_length(plan->stages) - 1; i >= 0; i--)
	{
		Stage *stage = list_nth(plan->stages, i);
		Node *output = slicer->lineages[stage->output->id].condition;
		StageSlice *own = &slicer->slice->stages[stage->output->id];
		ListCell *cell;

		if (output == NULL || stage->loop != NULL || !slice_divide_stage(stage, output, own))
		{
			foreach(cell, stage_inputs(stage))
				add_reader(&slicer->lineages[((Collection *) lfirst(cell))->id], NULL);
			continue;
		}
		stage->blocks = list_copy(stage->blocks);
		foreach(cell, stage->blocks)
		{
			if (!divide_block(slicer, lfirst(cell), own->input))
				stage->blocks = foreach_delete_current(stage->blocks, cell);
		}
	}
}

/*
 * Passes a condition on a block's output to its inputs, and to its query if that is safe, so that
 * indexes and partitions can serve it.  Returns false if no row of the block can meet it.
 */
static bool
divide_block(Slicer *slicer, SelectBlock *block, Node *condition)
{
	Node *own = slice_block_condition(block, condition);
	bool is_safe = !checkExprHasSubLink(own) && !expression_returns_set(own);
	bool is_empty = false;
	ListCell *cell;

	foreach(cell, pull_var_clause(condition, 0))
	{
		Node *output = slice_block_condition(block, lfirst(cell));

		is_safe = is_safe && repeatability(output) != REPEATABLE_NEVER && !can_fail(output);
	}
	if (is_safe)
	{
		Node *value = eval_const_expressions(NULL, own);

		is_empty = IsA(value, Const) &&
				   (((Const *) value)->constisnull || !DatumGetBool(((Const *) value)->constvalue));
	}

	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);
		Node *traced = is_empty || input->collection->is_probe
						   ? NULL
						   : slice_trace_block(block, input, condition);

		add_reader(&slicer->lineages[input->collection->id], eval_const_expressions(NULL, traced));
	}
	if (is_safe)
	{
		block->query = copyObject(block->query);
		query_add_condition(block->query, own);
	}
	return !is_empty;
}

/* Notes the condition, or NULL, under which one more block reads a collection. */
static void
add_reader(Lineage *lineage, Node *condition)
{
	lineage->condition =
		!lineage->has_readers || equal(lineage->condition, condition) ? condition : NULL;
	lineage->has_readers = true;
}

/* Decides where a divided stage gets the rows of the undivided stages that it reads. */
static void
supply_divided_stage(Slicer *slicer, const Stage *stage)
{
	ListCell *cell;

	foreach(cell, stage_inputs(stage))
	{
		const Collection *input = lfirst(cell);
		const Lineage *lineage = &slicer->lineages[input->id];
		bool differs;

		if (lineage->stage == NULL || slicer->slice->stages[input->id].role == SLICE_DIVIDED ||
			is_read_from_table(slicer, input))
			continue;

		/* A later change to the other side of a join retracts by the rows in the table. */
		differs = share(slicer, input);
		if (input->is_probe || (differs && (!input->append_only || input->table != NULL)))
			slicer->slice->obstacle = lineage->stage;
	}
}

/*
 * Makes the stage behind a collection shared, and those that it needs.  Returns whether a fill may
 * then give it other rows than it has.
 */
static bool
share(Slicer *slicer, const Collection *collection)
{
	Lineage *lineage = &slicer->lineages[collection->id];
	StageSlice *own = &slicer->slice->stages[collection->id];
	const Stage *stage = lineage->stage;
	bool differs;
	ListCell *cell;

	check_stack_depth();
	if (stage == NULL)
		return lineage->has_history || collection == slicer->plan->clocks[CLOCK_REFRESHED];
	if (own->role == SLICE_SHARED)
		return lineage->differs_when_filled;
	if (stage->loop == NULL && collection != slicer->plan->result &&
		is_read_from_table(slicer, collection))
		return false;

	/* A fill of these could output a window or a number that their real state will output too. */
	if (stage->kind == STAGE_CLOSE || stage->kind == STAGE_CLOSED_SESSION ||
		stage->kind == STAGE_VERSION)
		slicer->slice->obstacle = stage;

	own->role = SLICE_SHARED;
	slicer->slice->has_shared_stages = true;
	differs = stage_differs_when_filled(slicer, stage);
	foreach(cell, stage_inputs(stage))
		differs |= share(slicer, lfirst(cell));
	foreach(cell, slicer->plan->stages)
	{
		const Stage *inner = lfirst(cell);

		if (inner->loop == stage)
			differs |= share(slicer, inner->output);
	}
	lineage->differs_when_filled = differs;
	return differs;
}

/* Whether a stage could turn the same input into other rows than it once did. */
static bool
stage_differs_when_filled(const Slicer *slicer, const Stage *stage)
{
	ListCell *cell;

	foreach(cell, stage->blocks)
	{
		const SelectBlock *block = lfirst(cell);

		if (block->inputs == NIL && repeatability((Node *) block->query) == REPEATABLE_NEVER)
			return true;
	}
	if (stage->kind == STAGE_AGGREGATE)
		return shows_any_equal_value((const AggregateStage *) stage) ||
			   has_appended_aggregates((const AggregateStage *) stage);
	if (stage->kind == STAGE_SESSION)
		return slicer->facts->expiry != NULL && slicer->facts->expiry->cuts_sessions;
	return stage->kind == STAGE_REMEMBER || stage->kind == STAGE_REFRESH;
}

/* Whether an aggregate's output can depend on which of 1.0 and 1.00 came first. */
static bool
shows_any_equal_value(const AggregateStage *aggregate)
{
	ListCell *cell;

	foreach(cell, aggregate->arguments)
	{
		const FoldArgument *argument = lfirst(cell);
		Form_pg_attribute attr = TupleDescAttr(aggregate->stage.input_desc, argument->column - 1);

		if ((argument->values != NULL || argument->set != NULL) &&
			!equality_is_image(attr->atttypid, attr->atttypmod, attr->attcollation))
			return true;
	}
	return aggregate->ambiguous_keys != NIL;
}

/* Whether an aggregate has results that its older groups lack, and that a fill would give them. */
static bool
has_appended_aggregates(const AggregateStage *aggregate)
{
	return aggregate->arguments != NIL &&
		   ((const FoldArgument *) llast(aggregate->arguments))->generation > 0;
}

/* Whether a stage's output is stored, and its table has all the rows that a fill would give. */
static bool
is_read_from_table(const Slicer *slicer, const Collection *collection)
{
	ListCell *cell;

	if (collection->table == NULL || !collection->table->is_joined ||
		slicer->lineages[collection->id].has_history)
		return false;
	foreach(cell, slicer->facts->has_final_rows ? slicer->facts->expiry->expiring_tables : NIL)
	{
		if (((ExpiringTable *) lfirst(cell))->table == collection->table)
			return false;
	}
	return true;
}

/* The Collections that a stage's blocks read. */
static List *
stage_inputs(const Stage *stage)
{
	List *inputs = NIL;
	ListCell *block;
	ListCell *input;

	foreach(block, stage->blocks)
	{
		foreach(input, ((SelectBlock *) lfirst(block))->inputs)
			inputs = lappend(inputs, ((BlockInput *) lfirst(input))->collection);
	}
	return inputs;
}
