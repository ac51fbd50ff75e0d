/*
 * open_end.c
 *	  Finds the columns that a join reads only in one inequality.
 *
 * In "messages m JOIN readers r ON m.room = r.room AND m.sent > r.seen", a later r.seen would
 * retract all matches of the reader and add most of them again.  They differ only by the messages
 * between the two times.  term/open_end.c joins just those, with the blocks that are made here.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat/compat.h"
#include "plan/open_end.h"
#include "plan/rewrite/comparisons.h"
#include "querytree/querytree.h"

static OpenEnd *try_open_end(Planner *planner, const SelectBlock *block, int position,
							 OpExpr *condition);
static bool find_other_columns(const SelectBlock *block, const BlockInput *input, const Var *column,
							   List **others);
static void add_blocks(Planner *planner, const SelectBlock *block, OpenEnd *end, Oid negator,
					   const OpExpr *condition, Expr *other);
static Node *refer_by_position(Var *var, void *input);
static int column_position(const BlockInput *input, const Var *var);

/* Gives a finished join an OpenEnd for each input that has one. */
void
block_find_open_ends(Planner *planner, SelectBlock *block)
{
	for (int position = 0; position < list_length(block->inputs); position++)
	{
		ListCell *cell;

		foreach(cell, conjuncts(block->query->jointree->quals))
		{
			Expr *left;
			Expr *right;
			bool is_equality;
			OpenEnd *end;

			if (!is_join_condition(lfirst(cell), &left, &right, &is_equality) || is_equality)
				continue;
			end = try_open_end(planner, block, position, lfirst(cell));
			if (end == NULL)
				continue;
			block->open_ends = lappend(block->open_ends, end);
			break;
		}
	}
}

/* The OpenEnd that an inequality gives to the input at this position, or NULL. */
static OpenEnd *
try_open_end(Planner *planner, const SelectBlock *block, int position, OpExpr *condition)
{
	const BlockInput *input = list_nth(block->inputs, position);
	bool is_left = bms_is_member((int) input->varno, referenced_varnos(linitial(condition->args)));
	const Var *column = is_left ? linitial(condition->args) : lsecond(condition->args);
	Oid opno = is_left ? condition->opno : get_commutator(condition->opno);
	ThresholdTest test = {0};
	List *others = NIL;
	OpenEnd *end;

	/* Local times are not in the order of their instants where daylight saving time begins. */
	if (input->collection->is_probe || !IsA(column, Var) || column->varno != (int) input->varno ||
		column->varcollid != condition->inputcollid ||
		!describe_comparison(opno, column->vartype, &test) ||
		test.strategy == BTEqualStrategyNumber || test.comparator == F_TIMESTAMP_CMP_TIMESTAMPTZ ||
		!OidIsValid(get_negator(opno)) || !find_other_columns(block, input, column, &others))
		return NULL;

	end = palloc(sizeof(OpenEnd));
	*end = (OpenEnd){.input = position,
					 .column = column_position(input, column),
					 .widens_upward = test.strategy > BTEqualStrategyNumber,
					 .other_columns = others};
	add_blocks(planner, block, end, get_negator(opno), condition,
			   is_left ? lsecond(condition->args) : linitial(condition->args));
	return end;
}

/* Lists the other columns that a block reads of an input.  Returns false if it reads this one
 * twice. */
static bool
find_other_columns(const SelectBlock *block, const BlockInput *input, const Var *column,
				   List **others)
{
	int uses = 0;
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) block->query, 0))
	{
		const Var *var = lfirst(cell);

		if (var->varno != column->varno)
			continue;
		if (var->varattno == column->varattno)
			uses++;
		else
			*others = list_append_unique_int(*others, column_position(input, var));
	}
	return uses == 1;
}

/* Makes the blocks of an OpenEnd.  Its column is no match where "column negator other" holds. */
static void
add_blocks(Planner *planner, const SelectBlock *block, OpenEnd *end, Oid negator,
		   const OpExpr *condition, Expr *other)
{
	BlockInput *input = list_nth(block->inputs, end->input);
	List *columns = query_outputs(block_over(input->collection, input->collection->desc->natts));
	Node *column = list_nth(columns, end->column - 1);
	Query *query = query_replace_vars(block->query, refer_by_position, input);

	columns = lappend(columns, column);
	end->bands = collection_create(planner, desc_of_exprs(columns));
	lfirst(list_nth_cell(query->rtable, (int) input->varno - 1)) = collection_entry(end->bands);
	end->beyond = block_finish(planner, copyObject(query));

	query_add_condition(query, (Node *) make_opclause(
								   negator, BOOLOID, false,
								   (Expr *) column_like(input->varno, list_length(columns), column),
								   copyObject(other), InvalidOid, condition->inputcollid));
	end->between = block_finish(planner, query);
}

/* A VarReplacer that numbers the columns of a BlockInput as its collection has them. */
static Node *
refer_by_position(Var *var, void *input)
{
	const BlockInput *wanted = input;

	if (var->varno != (int) wanted->varno)
		return NULL;
	return (Node *) column_like(wanted->varno, column_position(wanted, var), (Node *) var);
}

/* The position, from 1, of a column in the collection of an input. */
static int
column_position(const BlockInput *input, const Var *var)
{
	return bms_member_index(input->collection->attnums, var->varattno) + 1;
}
