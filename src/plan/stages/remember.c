/*
 * remember.c
 *	  Moves what cannot be evaluated twice out of blocks, into stages that keep
 *	  the result.
 *
 * A block retracts a row by evaluating it again, with a negative weight.  That
 * is wrong for lookups and volatile calls.  So such a block is split: the join
 * of its streaming inputs stays a block, and the rest is evaluated once for
 * each row that this join adds.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/methods.h"
#include "plan/stages/refresh.h"
#include "plan/stages/remember.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_key.h"

static Query *make_block_retractable(Planner *planner, Query *block);
static Bitmapset *detachable_part(Query *block);
static Bitmapset *connected_inputs(Query *block, int varno);
static bool attaches_to(Query *block, Node *item, Bitmapset *part);
static Query *remember_block(Planner *planner, Query *block);
static List *memory_columns(RememberStage *stage, Query *evaluation);
static void remember_finish(Planner *planner, Stage *stage);
static const SelectBlock *remember_operator_block(const Stage *stage);
static StageExpiry remember_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static ColumnOrigin remember_trace_column(const Stage *stage, int column,
										  const Bitmapset *filtered);
static int memory_column(const RememberStage *stage, int output_column);
static void remember_sign(const Stage *stage, StringInfo line);

const StageMethods remember_stage_methods = {
	.name = "remember",
	.cost = NULL,
	.stores_own_output = false,
	.keeps_join_order = true,
	.may_round_differently = false,
	.finish = remember_finish,
	.operator_block = remember_operator_block,
	.keeps_appending = stage_keeps_appending,
	.plan_expiry = remember_plan_expiry,
	.trace_column = remember_trace_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = remember_sign,
};

/* Blocks with the same rows as these, which are safe to evaluate for retractions. */
List *
make_blocks_retractable(Planner *planner, List *blocks)
{
	List *retractable = NIL;
	ListCell *cell;

	foreach(cell, blocks)
		retractable = lappend(retractable, make_block_retractable(planner, lfirst(cell)));
	return retractable;
}

/* The repeatable conditions of a block's WHERE clause that involve only its streaming inputs. */
List *
block_input_conditions(Query *block)
{
	List *conditions = block_conditions_within(block, block_inputs(block));
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (repeatability(lfirst(cell)) != REPEATABLE_ALWAYS)
			conditions = foreach_delete_current(conditions, cell);
	}
	return conditions;
}

/* The conditions of the WHERE clause that involve only these entries, and can be moved. */
List *
block_conditions_within(Query *block, Bitmapset *varnos)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, conjuncts(block->jointree->quals))
	{
		if (bms_is_subset(referenced_varnos(lfirst(cell)), varnos) &&
			!plan_contains_volatile(lfirst(cell)))
			conditions = lappend(conditions, lfirst(cell));
	}
	return conditions;
}

/*
 * A block with the same rows, from which all that cannot be evaluated again has moved into
 * stages.
 */
static Query *
make_block_retractable(Planner *planner, Query *block)
{
	Bitmapset *part;
	int ninputs;

	block = isolate_refreshed_calls(planner, block);
	while ((part = detachable_part(block)) != NULL)
	{
		List *keys = repeatability((Node *) block) != REPEATABLE_ALWAYS
						 ? input_key_vars(planner, block, part)
						 : NIL;
		Query *detached = block_extract(&block, part, block_conditions_within(block, part), keys);

		block_bind_extracted(block, collect_blocks(planner, list_make1(detached)));
	}

	/* The terms of a join retract rows even if its inputs never do. */
	ninputs = bms_num_members(block_inputs(block));
	if (repeatability((Node *) block) == REPEATABLE_ALWAYS ||
		(ninputs <= 1 && block_is_append_only(planner, block)))
		return block;
	return remember_block(planner, block);
}

/*
 * If streaming inputs are joined to each other only through lookups or
 * functions, their own join is a cross product.  This returns some connected
 * inputs and the other FROM items that hang on them alone, to be computed and
 * stored first; or NULL.
 */
static Bitmapset *
detachable_part(Query *block)
{
	Bitmapset *inputs = block_inputs(block);
	int varno = -1;

	while ((varno = bms_next_member(inputs, varno)) >= 0)
	{
		Bitmapset *component = connected_inputs(block, varno);
		Bitmapset *part = bms_copy(component);
		int size;

		if (bms_equal(component, inputs))
			return NULL;
		do
		{
			ListCell *cell;

			size = bms_num_members(part);
			foreach(cell, block->jointree->fromlist)
			{
				Bitmapset *own = item_varnos(lfirst(cell));

				if (!bms_overlap(own, inputs) && attaches_to(block, lfirst(cell), part))
					part = bms_add_members(part, own);
			}
		} while (bms_num_members(part) > size);

		if (!bms_equal(part, component))
			return part;
	}
	return NULL;
}

/* The inputs that conditions among inputs link to this one. */
static Bitmapset *
connected_inputs(Query *block, int varno)
{
	List *conditions = block_conditions_within(block, block_inputs(block));
	Bitmapset *component = bms_make_singleton(varno);
	int size;

	do
	{
		ListCell *cell;

		size = bms_num_members(component);
		foreach(cell, conditions)
		{
			Bitmapset *linked = referenced_varnos(lfirst(cell));

			if (bms_overlap(linked, component))
				component = bms_add_members(component, linked);
		}
	} while (bms_num_members(component) > size);
	return component;
}

/* Whether a FROM item is joined to these entries, and needs no others. */
static bool
attaches_to(Query *block, Node *item, Bitmapset *part)
{
	Bitmapset *own = item_varnos(item);
	Bitmapset *references = item_references(block, item);
	ListCell *cell;

	if (!bms_is_empty(references))
		return bms_is_subset(references, part);
	foreach(cell, block_conditions_within(block, bms_union(part, own)))
	{
		Bitmapset *linked = referenced_varnos(lfirst(cell));

		if (bms_overlap(linked, own) && bms_overlap(linked, part))
			return true;
	}
	return false;
}

/* Adds a stage that remembers the block's rows, and returns the block that reads them. */
static Query *
remember_block(Planner *planner, Query *block)
{
	RememberStage *stage = palloc0(sizeof(RememberStage));
	Bitmapset *inputs = block_inputs(block);
	BlockKey key = block_key(planner, block);
	Collection *output = collection_create(planner, desc_of_exprs(query_outputs(block)));
	List *keys = input_key_vars(planner, block, inputs);
	Query *join = block_extract(&block, inputs, block_input_conditions(block), keys);
	BlockKey input_key = block_key(planner, join);
	List *columns = query_outputs(join);
	int varno;

	if (bms_get_singleton_member(inputs, &varno))
	{
		Collection *input = input_collection(planner, rt_fetch(varno, join->rtable));

		if (input->source != NULL)
			input->source->needs_order = true;
	}

	stage->stage.input_desc = desc_of_exprs(columns);
	stage->input_unique = input_key.unique;
	for (int i = 1; i <= (input_key.unique ? list_length(keys) : list_length(columns)); i++)
		stage->identity = lappend_int(stage->identity, i);
	if (key.known && key.identifies_inputs)
		stage->target_key = key.columns;

	stage->numbered = collection_create(
		planner, desc_of_exprs(lappend(columns, makeNullConst(INT8OID, -1, InvalidOid))));
	block_bind_extracted(block, stage->numbered);
	query_set_outputs(block, list_concat(memory_columns(stage, block), query_outputs(block)));
	stage->query = block;

	collection_set_key(output, key);
	output->append_only = block_is_append_only(planner, join);
	stage_add(planner, &stage->stage, STAGE_REMEMBER, list_make1(join), output);
	return block_over(output, output->desc->natts);
}

/* The columns of the stage's memory that precede its output. */
static List *
memory_columns(RememberStage *stage, Query *evaluation)
{
	List *numbered = query_outputs(block_over(stage->numbered, stage->numbered->desc->natts));
	List *columns = list_truncate(list_copy(numbered), list_length(stage->identity));

	columns = lappend(columns, llast(numbered));
	ChangeVarNodes((Node *) columns, 1, list_length(evaluation->rtable), 0);
	return lappend(columns, makeBoolConst(true, false));
}

/* Finishes the stage's own block, and gives it a memory unless the target can serve as that. */
static void
remember_finish(Planner *planner, Stage *stage)
{
	RememberStage *remember = (RememberStage *) stage;

	remember->block = block_finish(planner, remember->query);
	if (stage->output->append_only)
		return;
	if (stage->output == planner->plan->result && remember->target_key != NIL &&
		!planner->partitioned_target)
	{
		planner->plan->reads_target = true;
		return;
	}

	/* Without keys, rows are in the order of their columns: by identity, and then oldest first. */
	remember->memory = packed_table_create(planner, "what each row produced",
										   desc_of_exprs(query_outputs(remember->query)), NIL);
	stage->tables = list_make1(remember->memory);
}

/* Returns the block that is evaluated once for each added row. */
static const SelectBlock *
remember_operator_block(const Stage *stage)
{
	return ((const RememberStage *) stage)->block;
}

/* Plans expiry.  Where rows can be alike, each is remembered for as long as it can be retracted. */
static StageExpiry
remember_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const RememberStage *remember = (const RememberStage *) stage;
	TimeColumn remembered = {.column = memory_column(remember, output.column),
							 .slack = output.slack};
	TimeColumn input = time_origins(remember->block, remembered)[0];

	expiry_add_table(expiry, remember->memory, remember->input_unique ? remembered : input);
	return (StageExpiry){.input = input, .output = output};
}

/* Traces an output column to the input columns that its expression reads. */
static ColumnOrigin
remember_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	const RememberStage *remember = (const RememberStage *) stage;
	const SelectBlock *block = remember->block;
	Node *expr = list_nth(query_outputs(block->query), memory_column(remember, column) - 1);
	Bitmapset *read =
		block_columns_read(block, linitial(block->inputs), pull_vars_of_level(expr, 0));

	/* A time such as now() is taken anew whenever any column of the row changes. */
	if (read == NULL)
		read = bms_add_range(NULL, 1, stage->input_desc->natts);
	return (ColumnOrigin){.inputs = read};
}

/* The column of the memory that holds an output column, past the serial number and the flag. */
static int
memory_column(const RememberStage *stage, int output_column)
{
	return list_length(stage->identity) + 2 + output_column;
}

/* Appends to the signature how the stage finds what a row produced. */
static void
remember_sign(const Stage *stage, StringInfo line)
{
	const RememberStage *remember = (const RememberStage *) stage;

	signature_append_columns(line, "identity", remember->identity);
	signature_append_columns(line, "target_key", remember->target_key);
}
