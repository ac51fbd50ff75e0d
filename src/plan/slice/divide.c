/*
 * divide.c
 *	  Carries a condition on the output of a stage or a block back to its input.
 *
 * The result is exact: an input row meets it just if all output rows that it bears on meet the
 * original.  Where there is no such condition, as for one on a sum, there is no result.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/closing/closing.h"
#include "plan/prepare/prepare.h"
#include "plan/slice/slice.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/bounded_window.h"
#include "plan/stages/recompute.h"
#include "plan/stages/remember.h"
#include "querytree/querytree.h"
#include "row/row_key.h"

/* Fills in a StageSlice for a condition on the stage's output.  Returns false if there is none. */
typedef bool (*Divider)(const Stage *stage, Node *output, StageSlice *slice);

/* Turns the Vars of a condition into others; see map_columns(). */
typedef struct ColumnMap
{
	List *from;
	List *to;
	bool is_complete;
} ColumnMap;

/* Puts expressions over one input of a block in place of the block's output columns. */
typedef struct BlockTrace
{
	const SelectBlock *block;
	const BlockInput *input;
	bool is_complete;
} BlockTrace;

static bool divide_rows(const Stage *stage, Node *output, StageSlice *slice);
static bool divide_aggregate(const Stage *stage, Node *output, StageSlice *slice);
static int key_shown_by(const AggregateStage *aggregate, const FoldOutput *output);
static bool divide_recompute(const Stage *stage, Node *output, StageSlice *slice);
static bool divide_window(const Stage *stage, Node *output, StageSlice *slice);
static bool divide_close(const Stage *stage, Node *output, StageSlice *slice);
static bool divide_remember(const Stage *stage, Node *output, StageSlice *slice);
static Node *condition_on_keys(Node *output, List *output_keys, List *input_keys);
static Node *map_column(Var *var, void *arg);
static Node *shift_column(Var *var, void *offset);
static bool tells_equal_values_apart(Node *node, void *unused);
static bool is_comparison_of_values(Oid operator, Oid collation, List *args);
static bool has_equal_images(Node *expr);
static Node *trace_output(Var *var, void *arg);
static bool is_function_of(Node *expr, const BlockInput *input);
static Node *refer_to_position(Var *var, void *collection);
static Node *refer_to_output(Var *var, void *outputs);

/* The state of a kind of stage that is not listed cannot be divided. */
static const Divider dividers[STAGE_KINDS] = {
	[STAGE_SELECT] = divide_rows,		  [STAGE_ADMIT] = divide_rows,
	[STAGE_AGGREGATE] = divide_aggregate, [STAGE_RECOMPUTE] = divide_recompute,
	[STAGE_CLOSE] = divide_close,		  [STAGE_BOUNDED_WINDOW] = divide_window,
	[STAGE_REMEMBER] = divide_remember,
};

/* Fills in a StageSlice for a condition on a stage's output, or returns false if there is none. */
bool
slice_divide_stage(const Stage *stage, Node *output, StageSlice *slice)
{
	StageSlice own = {.role = SLICE_DIVIDED};

	if (dividers[stage->kind] == NULL || !dividers[stage->kind](stage, output, &own))
		return false;
	slice_add_table(&own, stage->output->table, output);
	*slice = own;
	return true;
}

/* The condition on one input of a block that matches one on the block's output, or NULL. */
Node *
slice_trace_block(const SelectBlock *block, const BlockInput *input, Node *output)
{
	BlockTrace trace = {.block = block, .input = input, .is_complete = true};
	Node *condition = expression_replace_vars(output, trace_output, &trace);

	return trace.is_complete ? condition : NULL;
}

/* A condition on a block's output, in terms of the block's own range table. */
Node *
slice_block_condition(const SelectBlock *block, Node *output)
{
	return expression_replace_vars(output, refer_to_output, query_outputs(block->query));
}

/* Notes that the rows of a table which meet a condition belong to a slice.  It may be NULL. */
void
slice_add_table(StageSlice *slice, const StateTable *table, Node *condition)
{
	TableSlice *part;

	if (table == NULL)
		return;
	part = palloc(sizeof(TableSlice));
	*part = (TableSlice){.table = table, .condition = condition};
	slice->tables = lappend(slice->tables, part);
}

/* The Divider of a stage that passes rows on, and stores at most its output. */
static bool
divide_rows(const Stage *stage, Node *output, StageSlice *slice)
{
	slice->input = output;
	return true;
}

/* The Divider of an aggregate, whose input and groups both start with the keys. */
static bool
divide_aggregate(const Stage *stage, Node *output, StageSlice *slice)
{
	const AggregateStage *aggregate = (const AggregateStage *) stage;
	List *output_keys = NIL;
	List *input_keys = NIL;
	TableSlice *groups;
	ListCell *cell;

	foreach(cell, aggregate->outputs)
	{
		int key = key_shown_by(aggregate, lfirst(cell));

		if (key == 0)
			continue;
		output_keys = lappend_int(output_keys, foreach_current_index(cell) + 1);
		input_keys = lappend_int(input_keys, key);
	}
	slice->input = condition_on_keys(output, output_keys, input_keys);
	slice_add_table(slice, aggregate->groups, slice->input);
	groups = llast(slice->tables);
	groups->serial_column = aggregate->nkeys + GROUP_SERIAL;
	groups->value_tables = list_copy_tail(stage->tables, 1);
	return slice->input != NULL;
}

/*
 * The key, from 1, that an output of an aggregate equals, or 0.  A key whose equal values can look
 * different is shown as their minimum.
 */
static int
key_shown_by(const AggregateStage *aggregate, const FoldOutput *output)
{
	const FoldArgument *argument;

	if (output->kind != FOLD_MIN)
		return output->kind == FOLD_KEY ? output->index + 1 : 0;
	argument = list_nth(aggregate->arguments, output->index);
	for (int key = 1; key <= aggregate->nkeys; key++)
	{
		bool is_same = true;
		ListCell *cell;

		foreach(cell, aggregate->stage.blocks)
		{
			List *columns = query_outputs(((SelectBlock *) lfirst(cell))->query);

			is_same &= equal(list_nth(columns, key - 1), list_nth(columns, argument->column - 1));
		}
		if (is_same)
			return key;
	}
	return 0;
}

/* The Divider of a stage that evaluates groups or partitions afresh. */
static bool
divide_recompute(const Stage *stage, Node *output, StageSlice *slice)
{
	const RecomputeStage *recompute = (const RecomputeStage *) stage;

	slice->input = condition_on_keys(output, recompute->output_key, recompute->input_key);
	slice_add_table(slice, recompute->input_table, slice->input);
	return slice->input != NULL;
}

/* The Divider of a bounded window, whose output and tables all start with the input's columns. */
static bool
divide_window(const Stage *stage, Node *output, StageSlice *slice)
{
	const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

	slice->input = condition_on_keys(output, window->partition, window->partition);
	slice_add_table(slice, window->table, output);
	slice_add_table(slice, window->checkpoints, output);
	return slice->input != NULL;
}

/* The Divider of the stage that holds open windows.  The stream's own watermark judges them. */
static bool
divide_close(const Stage *stage, Node *output, StageSlice *slice)
{
	const CloseStage *close = (const CloseStage *) stage;
	List *keys = first_columns(list_length(close->key_names));

	slice->input = condition_on_keys(output, keys, keys);
	slice_add_table(slice, close->held, output);
	return slice->input != NULL;
}

/* The Divider of a stage that remembers results, for a condition on what it merely passes on. */
static bool
divide_remember(const Stage *stage, Node *output, StageSlice *slice)
{
	const RememberStage *remember = (const RememberStage *) stage;
	int offset = list_length(remember->identity) + 2;
	Node *remembered = expression_replace_vars(output, shift_column, &offset);

	slice->input =
		slice_trace_block(remember->block, linitial(remember->block->inputs), remembered);
	slice_add_table(slice, remember->memory, remember->input_unique ? remembered : slice->input);
	return slice->input != NULL;
}

/*
 * Turns a condition on the keys in a stage's output into one on those in its input.  Returns NULL
 * if it reads another column, or could hold for only some rows of a group.
 */
static Node *
condition_on_keys(Node *output, List *output_keys, List *input_keys)
{
	ColumnMap map = {.from = output_keys, .to = input_keys, .is_complete = true};
	Node *input = expression_replace_vars(output, map_column, &map);

	/* A fill gives a stage without keys its one row, even if no input has met the condition. */
	if (input_keys == NIL && !equal(output, makeBoolConst(true, false)))
		return NULL;
	return map.is_complete && !tells_equal_values_apart(output, NULL) ? input : NULL;
}

/* A VarReplacer that follows a ColumnMap. */
static Node *
map_column(Var *var, void *arg)
{
	ColumnMap *map = arg;
	ListCell *from;
	ListCell *to;

	forboth(from, map->from, to, map->to)
	{
		if (lfirst_int(from) == var->varattno)
			return (Node *) column_like(1, lfirst_int(to), (Node *) var);
	}
	map->is_complete = false;
	return NULL;
}

/* A VarReplacer that adds *offset to a column's number. */
static Node *
shift_column(Var *var, void *offset)
{
	return (Node *) column_like(1, var->varattno + *(int *) offset, (Node *) var);
}

/* Whether an expression could give different results for equal values, such as 1.0 and 1.00. */
static bool
tells_equal_values_apart(Node *node, void *unused)
{
	List *args = NIL;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return !has_equal_images(node);

	if (IsA(node, NullTest))
		args = list_make1(((NullTest *) node)->arg);
	else if (IsA(node, OpExpr) || IsA(node, DistinctExpr))
	{
		const OpExpr *call = (const OpExpr *) node;

		if (is_comparison_of_values(call->opno, call->inputcollid, call->args))
			args = call->args;
	}
	else if (IsA(node, ScalarArrayOpExpr))
	{
		const ScalarArrayOpExpr *call = (const ScalarArrayOpExpr *) node;

		if (is_comparison_of_values(call->opno, call->inputcollid, call->args))
			args = call->args;
	}
	if (args == NIL)
		return expression_tree_walker(node, tells_equal_values_apart, NULL);

	foreach(cell, args)
	{
		Node *arg = lfirst(cell);

		if (IsA(arg, RelabelType))
			arg = (Node *) ((RelabelType *) arg)->arg;
		if (!IsA(arg, Var) && tells_equal_values_apart(arg, NULL))
			return true;
	}
	return false;
}

/* Whether an operator orders the columns among its arguments as GROUP BY does. */
static bool
is_comparison_of_values(Oid operator, Oid collation, List *args)
{
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) args, 0))
	{
		const Var *var = lfirst(cell);
		Oid family = lookup_type_cache(var->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

		if (var->varcollid != collation ||
			(!op_in_opfamily(operator, family) && !op_in_opfamily(get_negator(operator), family)))
			return false;
	}
	return true;
}

/* Whether equal values of an expression are always identical. */
static bool
has_equal_images(Node *expr)
{
	return equality_is_image(exprType(expr), exprTypmod(expr), exprCollation(expr));
}

/* A VarReplacer for a BlockTrace.  It also tries what the block's joins equate with a column. */
static Node *
trace_output(Var *var, void *arg)
{
	BlockTrace *trace = arg;
	Query *query = trace->block->query;
	Node *output = list_nth(query_outputs(query), var->varattno - 1);
	ListCell *cell;

	foreach(cell, time_equivalents(query, output))
	{
		Node *expr = lfirst(cell);

		if (expr != output && (!has_equal_images(expr) || !has_equal_images(output) ||
							   exprCollation(expr) != exprCollation(output)))
			break;
		if (is_function_of(expr, trace->input))
			return expression_replace_vars(expr, refer_to_position, trace->input->collection);
	}
	trace->is_complete = false;
	return NULL;
}

/* Whether an expression of a block has one value for each row of an input, now and later. */
static bool
is_function_of(Node *expr, const BlockInput *input)
{
	return !checkExprHasSubLink(expr) && !expression_returns_set(expr) &&
		   repeatability(expr) != REPEATABLE_NEVER &&
		   bms_is_subset(referenced_varnos(expr), bms_make_singleton((int) input->varno));
}

/* A VarReplacer from the numbers that blocks use to positions in a Collection. */
static Node *
refer_to_position(Var *var, void *collection)
{
	int position = bms_member_index(((Collection *) collection)->attnums, var->varattno);

	return (Node *) column_like(1, position + 1, (Node *) var);
}

/* A VarReplacer that puts an expression from a list in place of a column. */
static Node *
refer_to_output(Var *var, void *outputs)
{
	return list_nth((List *) outputs, var->varattno - 1);
}
