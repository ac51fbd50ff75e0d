/*
 * invariants.c
 *	  Asserts the form of a finished plan, which the engine relies on without checking.
 *
 * README.md gives the reasons.  Nothing here runs unless assertions are enabled.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/methods.h"
#include "plan/state.h"
#include "plan/term.h"
#include "querytree/querytree.h"
#include "util/assertions.h"

static void assert_collection(const Collection *collection, int id);
static void assert_table(const StreamPlan *plan, const StateTable *table, int number);
static void assert_locator(const Locator *locator, TupleDesc desc);
static void assert_index(const IndexSpec *index, TupleDesc desc);
static void assert_columns(List *columns, TupleDesc desc);
static void assert_stages(const StreamPlan *plan);
static void assert_block_id(const StreamPlan *plan, const SelectBlock *block, Bitmapset **ids);
static void assert_stage_block(const Stage *stage, const SelectBlock *block,
							   const Bitmapset *computed);
static void assert_normal_form(const SelectBlock *block);

/* Asserts all that holds for a finished plan. */
void
plan_assert_invariants(const StreamPlan *plan)
{
	ListCell *cell;

	if (!ASSERTIONS_ENABLED)
		return;
	foreach(cell, plan->collections)
		assert_collection(lfirst(cell), foreach_current_index(cell));
	foreach(cell, plan->tables)
		assert_table(plan, lfirst(cell), foreach_current_index(cell) + 1);
	assert_stages(plan);
	assert_locator(&plan->target, plan->result->desc);
}

/* Asserts that a collection has its ID, a name for each column, and a key among those. */
static void
assert_collection(const Collection *collection, int id)
{
	ListCell *cell;

	StreamAssert(collection->id == id);
	StreamAssert(collection->desc != NULL);
	StreamAssert(bms_num_members(collection->attnums) == collection->desc->natts);
	StreamAssert(collection->keyed || !collection->unique);
	StreamAssert(!collection->is_probe || (collection->unique && collection->table != NULL));

	/* A source's rows are in the user's table, whose key the stream need not read. */
	if (collection->source != NULL)
	{
		StreamAssert(collection->source->changes == collection);
		StreamAssert(collection->table == NULL);
		return;
	}
	foreach(cell, collection->key)
		StreamAssert(bms_is_member(lfirst_int(cell), collection->attnums));
}

/* Asserts that a state table has its number, one owner, and indexes on columns that it has. */
static void
assert_table(const StreamPlan *plan, const StateTable *table, int number)
{
	int owners = 0;
	ListCell *cell;

	StreamAssert(table->number == number);
	StreamAssert((table->role == STATE_ARRIVAL_CLOCK) == (table == plan->arrival_clock));
	StreamAssert((table->role == STATE_REJECTS) == (table == plan->rejects));

	/* An option adds and removes the rejected rows, which must not renumber the other tables. */
	StreamAssert(table->role != STATE_REJECTS || number == list_length(plan->tables));

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		owners += list_member_ptr(stage->tables, table) + (stage->output->table == table);
	}
	StreamAssert(owners == (table->role == STATE_OF_STAGE ? 1 : 0));

	/* Blocks can read only a table that has a tuple for each row. */
	StreamAssert(!table->is_packed || (!table->is_joined && table->join_indexes == NIL));
	if (!table->is_packed)
		assert_locator(&table->locator, table->desc);
	foreach(cell, table->join_indexes)
		assert_index(lfirst(cell), table->desc);
}

/* Asserts that a locator refers only to columns of rows like these. */
static void
assert_locator(const Locator *locator, TupleDesc desc)
{
	assert_columns(locator->columns, desc);
	if (locator->index != NULL)
		assert_index(locator->index, desc);
}

/* Asserts that an index has keys, each on columns of rows like these or on an expression. */
static void
assert_index(const IndexSpec *index, TupleDesc desc)
{
	ListCell *cell;

	StreamAssert(index != NULL && index->keys != NIL);
	foreach(cell, index->keys)
	{
		const IndexKey *key = lfirst(cell);

		StreamAssert((key->columns == NIL) == (key->expr != NULL));
		assert_columns(key->columns, desc);
	}
}

/* Asserts that column numbers, from 1, are within a descriptor. */
static void
assert_columns(List *columns, TupleDesc desc)
{
	ListCell *cell;

	foreach(cell, columns)
		StreamAssert(lfirst_int(cell) >= 1 && lfirst_int(cell) <= desc->natts);
}

/* Asserts that one pass over the stages computes each collection once, before it is read. */
static void
assert_stages(const StreamPlan *plan)
{
	Bitmapset *computed = NULL;
	Bitmapset *block_ids = NULL;
	ListCell *cell;
	ListCell *block;

	foreach(cell, plan->sources)
		computed = bms_add_member(computed, ((const Source *) lfirst(cell))->changes->id);
	for (ClockKind kind = 0; kind < CLOCK_KINDS; kind++)
	{
		if (plan->clocks[kind] != NULL)
			computed = bms_add_member(computed, plan->clocks[kind]->id);
	}
	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);
		const SelectBlock *own = stage_methods(stage)->operator_block(stage);

		/* Only a recursion and the stages of its loop read rows that are yet to be computed. */
		StreamAssert(!bms_is_member(stage->output->id, computed) || stage->kind == STAGE_RECURSION);
		if (stage->kind == STAGE_RECURSION)
			computed = bms_add_member(computed, stage->output->id);
		for (const Stage *loop = stage->loop; loop != NULL; loop = loop->loop)
			computed = bms_add_member(computed, loop->output->id);

		StreamAssert(stage->blocks != NIL);
		foreach(block, stage->blocks)
		{
			assert_stage_block(stage, lfirst(block), computed);
			assert_block_id(plan, lfirst(block), &block_ids);
		}
		if (own != NULL)
		{
			StreamAssert(list_length(own->inputs) == 1);
			assert_block_id(plan, own, &block_ids);
		}
		computed = bms_add_member(computed, stage->output->id);
	}
	StreamAssert(plan->result->source == NULL && bms_is_member(plan->result->id, computed));
	StreamAssert(bms_num_members(block_ids) == plan->nblocks);
}

/* Asserts that a block, and each of its steps, has an ID of its own, and notes those. */
static void
assert_block_id(const StreamPlan *plan, const SelectBlock *block, Bitmapset **ids)
{
	ListCell *cell;

	foreach(cell, block_with_steps(block))
	{
		int id = ((const SelectBlock *) lfirst(cell))->id;

		StreamAssert(id >= 0 && id < plan->nblocks && !bms_is_member(id, *ids));
		*ids = bms_add_member(*ids, id);
	}
}

/* Asserts that a block can feed a stage, given the collections that are computed before that. */
static void
assert_stage_block(const Stage *stage, const SelectBlock *block, const Bitmapset *computed)
{
	bool joins = list_length(block->inputs) > 1;
	bool sees_retractions = joins;
	ListCell *cell;

	assert_normal_form(block);
	StreamAssert(list_length(query_outputs(block->query)) == stage->input_desc->natts);
	StreamAssert(joins == (block->safe_join != NULL));
	foreach(cell, block->inputs)
	{
		const Collection *input = ((const BlockInput *) lfirst(cell))->collection;

		StreamAssert(bms_is_member(input->id, computed));
		StreamAssert(!joins || input->source != NULL || input->table != NULL);
		sees_retractions |= !input->append_only;
	}

	/* A retraction is evaluated again, and must give what the addition gave. */
	if (sees_retractions)
	{
		StreamAssert(lookup_tables(block->query) == NIL);
		StreamAssert(!plan_contains_volatile((Node *) block->query));
	}
}

/* Asserts that a block only selects, projects and joins, and so is linear in each input. */
static void
assert_normal_form(const SelectBlock *block)
{
	Query *query = block->query;
	Bitmapset *varnos = NULL;
	ListCell *cell;

	StreamAssert(!block->is_unweighted);
	StreamAssert(!is_grouped(query) && !query->hasWindowFuncs && query->distinctClause == NIL);
	StreamAssert(query->limitCount == NULL && query->limitOffset == NULL);
	StreamAssert(query->setOperations == NULL && query->cteList == NIL);

	/* Whatever streams is an input, and each input is in the FROM list. */
	StreamAssert(!is_streaming((Node *) query->targetList));
	StreamAssert(!is_streaming((Node *) query->jointree));
	foreach(cell, query->rtable)
		StreamAssert(!is_streaming((Node *) lfirst_node(RangeTblEntry, cell)->subquery));
	foreach(cell, block->inputs)
		varnos = bms_add_member(varnos, (int) ((const BlockInput *) lfirst(cell))->varno);
	StreamAssert(bms_equal(varnos, block_inputs(query)));
	StreamAssert(bms_is_subset(varnos, item_varnos((Node *) query->jointree)));

	/* The only input that an outer join may hold is a probe. */
	foreach(cell, query->jointree->fromlist)
	{
		if (IsA(lfirst(cell), RangeTblRef))
			continue;
		StreamAssert(IsA(lfirst(cell), JoinExpr));
		StreamAssert(is_probe(query, lfirst(cell)) ||
					 !bms_overlap(item_varnos(lfirst(cell)), varnos));
	}
}
