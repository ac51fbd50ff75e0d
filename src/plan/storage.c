/*
 * storage.c
 *	  Finishes a plan: decides which columns are read, which rows are stored, and
 *	  how stored rows are found.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "compat/compat.h"
#include "plan/open_end.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/events.h"
#include "plan/stages/methods.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

static void find_read_columns(Planner *planner, Query *block, Bitmapset **joined);
static void finish_source(Planner *planner, Source *source, bool is_joined);
static Query *block_over_source(const Source *source);
static Locator collection_locator(const Collection *collection);
static IndexSpec *whole_row_index(const Collection *collection);
static bool is_plain_key(TupleDesc desc, int column);
static void finish_join(Planner *planner, SelectBlock *block);

/* A new state table, with no index yet. */
StateTable *
state_table_create(Planner *planner, const char *purpose, TupleDesc desc)
{
	StateTable *table = palloc0(sizeof(StateTable));

	for (int i = 0; i < desc->natts; i++)
	{
		if (get_typtype(TupleDescAttr(desc, i)->atttypid) == TYPTYPE_PSEUDO)
			refuse_construct(psprintf("storing a value of type %s",
									  format_type_be(TupleDescAttr(desc, i)->atttypid)),
							 "Cast it to a named type, or use its fields.");
	}
	planner->plan->tables = lappend(planner->plan->tables, table);
	table->number = list_length(planner->plan->tables);
	table->purpose = purpose;
	table->desc = desc;
	return table;
}

/* A new state table that is a multiset of rows, in the order of these OrderKeys. */
StateTable *
packed_table_create(Planner *planner, const char *purpose, TupleDesc desc, List *order)
{
	StateTable *table = state_table_create(planner, purpose, desc);

	table->is_packed = true;
	table->is_updated = true;
	table->order = order;
	table->locator.columns = first_columns(1);
	table->locator.index = palloc0(sizeof(IndexSpec));
	table->locator.index->keys = list_make1(index_key(INDEX_KEY_VALUE, table->locator.columns));
	return table;
}

/* Gives a collection a table, unless it has one. */
void
store_collection(Planner *planner, Collection *collection, const char *purpose)
{
	if (collection->table != NULL)
		return;
	collection->table = state_table_create(planner, purpose, collection->desc);
	collection->table->locator = collection_locator(collection);
	collection->table->is_updated = collection->keyed;
	collection->table->is_folded = collection->is_folded;
}

/*
 * A way to find rows by these columns.  A plain btree keeps neighbouring keys
 * together and serves users' queries too; a hash takes any type and width.
 */
Locator
locator_create(TupleDesc desc, List *columns, bool by_equality)
{
	Locator locator = {.columns = columns, .by_equality = by_equality};
	bool plain = list_length(columns) < INDEX_MAX_KEYS / 4;
	ListCell *cell;

	if (columns == NIL)
		return locator;
	foreach(cell, columns)
		plain &= is_plain_key(desc, lfirst_int(cell));

	locator.index = palloc0(sizeof(IndexSpec));
	if (!plain)
	{
		locator.index->keys =
			list_make1(index_key(by_equality ? INDEX_KEY_EQUAL_HASH : INDEX_KEY_IMAGE_HASH,
								 list_truncate(list_copy(columns), FUNC_MAX_ARGS)));
		return locator;
	}
	foreach(cell, columns)
		locator.index->keys = lappend(locator.index->keys,
									  index_key(INDEX_KEY_VALUE, list_make1_int(lfirst_int(cell))));
	return locator;
}

/* One key of an index. */
IndexKey *
index_key(IndexKeyKind kind, List *columns)
{
	IndexKey *key = palloc0(sizeof(IndexKey));

	key->kind = kind;
	key->columns = columns;
	return key;
}

/* Turns a block from the planner's form into the engine's. */
SelectBlock *
block_finish(Planner *planner, Query *query)
{
	SelectBlock *block = palloc0(sizeof(SelectBlock));
	Bitmapset *inputs = block_inputs(query);
	int varno = -1;

	block->id = planner->plan->nblocks++;
	block->query = query;
	while ((varno = bms_next_member(inputs, varno)) >= 0)
	{
		BlockInput *input = palloc(sizeof(BlockInput));

		*input =
			(BlockInput){.varno = varno,
						 .collection = input_collection(planner, rt_fetch(varno, query->rtable))};
		block->inputs = lappend(block->inputs, input);
	}
	return block;
}

/* Finishes a block that an operator runs over rows of its choice, without their weights. */
SelectBlock *
block_finish_unweighted(Planner *planner, Query *query)
{
	SelectBlock *block = block_finish(planner, query);

	block->is_unweighted = true;
	return block;
}

/* Completes a plan that has all its stages and its result. */
void
plan_finish(Planner *planner)
{
	StreamPlan *plan = planner->plan;
	Bitmapset *joined = NULL;
	ListCell *cell;
	ListCell *block;

	foreach(cell, plan->stages)
	{
		foreach(block, ((Stage *) lfirst(cell))->blocks)
			find_read_columns(planner, lfirst(block), &joined);
	}
	foreach(cell, plan->sources)
	{
		Source *source = lfirst(cell);

		finish_source(planner, source, bms_is_member(source->changes->id, joined));
	}

	plan->target = collection_locator(plan->result);
	foreach(cell, plan->stages)
	{
		Stage *stage = lfirst(cell);

		foreach(block, stage->blocks)
		{
			lfirst(block) = block_finish(planner, lfirst(block));
			if (list_length(((SelectBlock *) lfirst(block))->inputs) > 1)
				finish_join(planner, lfirst(block));
		}
		stage_methods(stage)->finish(planner, stage);
	}
}

/* Notes the source columns that a block reads, and the collections that it joins. */
static void
find_read_columns(Planner *planner, Query *block, Bitmapset **joined)
{
	Bitmapset *inputs = block_inputs(block);
	List *vars = pull_vars_of_level((Node *) block, 0);
	int varno = -1;

	while ((varno = bms_next_member(inputs, varno)) >= 0)
	{
		Collection *input = input_collection(planner, rt_fetch(varno, block->rtable));
		ListCell *cell;

		if (bms_membership(inputs) == BMS_MULTIPLE)
			*joined = bms_add_member(*joined, input->id);
		foreach(cell, vars)
		{
			if (input->source != NULL && lfirst_node(Var, cell)->varno == varno)
				input->attnums = bms_add_member(input->attnums, lfirst_node(Var, cell)->varattno);
		}
	}
}

/*
 * Fixes a source's columns.  If its table does not hold just the rows that
 * count, and those matter, a first stage keeps them.
 */
static void
finish_source(Planner *planner, Source *source, bool is_joined)
{
	Collection *changes = source->changes;
	bool admits = source->mode == SOURCE_ALL && source->facts.has_uncounted_rows;
	Relation rel = table_open(source->facts.relid, NoLock);
	Stage *stage = palloc0(sizeof(Stage));
	Query *block;
	AttrNumber position = 0;
	int attnum = -1;
	ListCell *cell;

	if (admits)
	{
		source->needs_order = true;
		source->relies_on_key = changes->keyed;
		foreach(cell, changes->key)
			changes->attnums = bms_add_member(changes->attnums, lfirst_int(cell));
	}

	changes->desc = CreateTemplateTupleDesc(bms_num_members(changes->attnums));
	while ((attnum = bms_next_member(source_table_columns(source), attnum)) >= 0)
		TupleDescCopyEntry(changes->desc, ++position, RelationGetDescr(rel), (AttrNumber) attnum);
	table_close(rel, NoLock);
	source_add_arrival_columns(planner, source);

	if (!admits && !(is_joined && source->mode != SOURCE_ALL))
		return;
	block = block_over_source(source);
	source->rows = collection_create(planner, desc_of_exprs(query_outputs(block)));
	source->rows->attnums = changes->attnums;
	source->rows->append_only = changes->append_only;
	collection_set_key(
		source->rows,
		(BlockKey){.known = changes->keyed, .unique = changes->unique, .columns = changes->key});
	if (is_joined)
		store_collection(planner, source->rows, admits ? "counted rows" : "events");
	else
		source->rows->table = packed_table_create(planner, "counted rows", source->rows->desc, NIL);

	stage_add(planner, stage, admits ? STAGE_ADMIT : STAGE_SELECT, list_make1(block), source->rows);
	planner->plan->stages = lcons(stage, list_delete_last(planner->plan->stages));
}

/* The block that selects the columns read from a source, as its log has them. */
static Query *
block_over_source(const Source *source)
{
	const Collection *changes = source->changes;
	Query *block = block_over(changes, changes->desc->natts);
	int attnum = -1;
	ListCell *cell;

	foreach(cell, query_outputs(block))
	{
		attnum = bms_next_member(changes->attnums, attnum);
		lfirst_node(Var, cell)->varattno = (AttrNumber) attnum;
	}
	return block;
}

/* How to find a collection's rows in a table.  If none is ever retracted, no index is needed. */
static Locator
collection_locator(const Collection *collection)
{
	Locator locator = {.columns = first_columns(collection->desc->natts)};
	List *key = NIL;
	ListCell *cell;

	if (collection->append_only)
		return locator;
	if (!collection->keyed)
	{
		if (locator.columns != NIL)
			locator.index = whole_row_index(collection);
		return locator;
	}
	foreach(cell, collection->key)
		key = lappend_int(key, bms_member_index(collection->attnums, lfirst_int(cell)) + 1);
	return locator_create(collection->desc, key, false);
}

/*
 * An index on a hash of whole rows.  That scatters them, so a column that is nearly a
 * key goes first, which keeps new rows together and a row's versions on one page.
 */
static IndexSpec *
whole_row_index(const Collection *collection)
{
	IndexSpec *index = palloc0(sizeof(IndexSpec));
	int leading = collection->leading_column;

	if (leading != 0 && is_plain_key(collection->desc, leading))
		index->keys = list_make1(index_key(INDEX_KEY_VALUE, list_make1_int(leading)));
	index->keys =
		lappend(index->keys, index_key(INDEX_KEY_IMAGE_HASH,
									   first_columns(Min(collection->desc->natts, FUNC_MAX_ARGS))));
	return index;
}

/* Whether a column's values can be an index's key as they are. */
static bool
is_plain_key(TupleDesc desc, int column)
{
	Form_pg_attribute attr = TupleDescAttr(desc, column - 1);

	return attr->attlen > 0 && fits_btree(attr->atttypid, attr->atttypmod);
}

/* Provides what a join needs: its inputs' rows, indexes on them, and its two-step form. */
static void
finish_join(Planner *planner, SelectBlock *block)
{
	Query *rest = block->query;
	Query *safe_join = split_off_safe_join(&rest);
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		Collection *input = ((BlockInput *) lfirst(cell))->collection;

		if (input->source != NULL)
			input->source->table_is_joined = true;
		else
		{
			store_collection(planner, input, "rows to join");
			input->table->is_joined = true;
		}
	}
	plan_join_indexes(planner->plan, block);

	block->safe_join = block_finish(planner, safe_join);
	block->joined = collection_create(planner, desc_of_exprs(query_outputs(safe_join)));
	block_bind_extracted(rest, block->joined);
	block->rest = block_finish(planner, rest);
	block_find_open_ends(planner, block);
	block_split_probes(planner, block);
	block_split_probes(planner, block->safe_join);
}
