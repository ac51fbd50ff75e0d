/*
 * keys.c
 *	  Follows the columns that tell rows apart from a block's inputs to its output.
 *
 * A key lets a table be indexed on few columns, and turns a retraction and an
 * addition into an update.  Only a unique key may be relied on for more.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "querytree/querytree.h"

static bool have_same_origin(Planner *planner, Query *a, Query *b, List *columns);
static Bitmapset *joined_inputs(Planner *planner, const Query *block);
static List *key_vars(Planner *planner, Query *block, int varno);
static int output_position(Query *block, const Var *var);
static bool is_fixed_by(Query *block, List *vars, Bitmapset *others);
static bool is_same_column(Node *node, const Var *var);

/* The key of a block's output. */
BlockKey
block_key(Planner *planner, Query *block)
{
	Bitmapset *inputs = joined_inputs(planner, block);
	Bitmapset *kept = bms_copy(inputs);
	BlockKey key = {.known = !bms_is_empty(inputs), .identifies_inputs = true};
	int varno = -1;

	while ((varno = bms_next_member(inputs, varno)) >= 0)
	{
		Collection *input = input_collection(planner, rt_fetch(varno, block->rtable));
		List *vars = key_vars(planner, block, varno);
		List *positions = NIL;
		ListCell *cell;

		if (!input->keyed)
			return (BlockKey){0};
		foreach(cell, vars)
			positions = lappend_int(positions, output_position(block, lfirst(cell)));

		if (!list_member_int(positions, 0))
		{
			key.columns = list_concat(key.columns, positions);
			key.identifies_inputs &= input->unique;
			continue;
		}

		/* As in a join on a foreign key, the other inputs may pick this one's row. */
		kept = bms_del_member(kept, varno);
		if (bms_is_empty(kept) || !is_fixed_by(block, vars, kept))
			return (BlockKey){0};
		key.identifies_inputs = false;
	}

	key.unique = key.known && key.identifies_inputs && !block->hasTargetSRFs &&
				 bms_equal(item_varnos((Node *) block->jointree), block_inputs(block));
	return key;
}

/*
 * References to the key columns of those of these entries that are keyed
 * inputs.  The caller's results will depend on the keys.
 */
List *
input_key_vars(Planner *planner, Query *block, Bitmapset *varnos)
{
	Bitmapset *inputs = bms_intersect(varnos, joined_inputs(planner, block));
	List *vars = NIL;
	int varno = -1;

	while ((varno = bms_next_member(inputs, varno)) >= 0)
	{
		Collection *input = input_collection(planner, rt_fetch(varno, block->rtable));

		vars = list_concat(vars, key_vars(planner, block, varno));
		if (input->source != NULL && input->keyed)
			input->source->relies_on_key = true;
	}
	return vars;
}

/* Gives a collection the key of the block that feeds it. */
void
collection_set_key(Collection *collection, BlockKey key)
{
	collection->keyed = key.known;
	collection->unique = key.unique;
	collection->key = key.columns;
}

/*
 * Gives the union of some blocks the key that all take from the same inputs, as the
 * parts of an outer join do.  It is not unique, but has at most a row for each block.
 */
void
collection_set_union_key(Planner *planner, Collection *collection, List *blocks)
{
	BlockKey common = block_key(planner, linitial(blocks));
	ListCell *cell;

	foreach(cell, blocks)
	{
		BlockKey key = block_key(planner, lfirst(cell));

		if (collection->leading_column == 0 && key.columns != NIL)
			collection->leading_column = linitial_int(key.columns);
		if (key.columns == NIL || !equal(key.columns, common.columns) ||
			!have_same_origin(planner, linitial(blocks), lfirst(cell), key.columns))
			common = (BlockKey){0};
	}
	common.unique = false;
	collection_set_key(collection, common);
}

/* Whether two blocks take these outputs, which are plain columns, from the same inputs. */
static bool
have_same_origin(Planner *planner, Query *a, Query *b, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		Var *first = list_nth_node(Var, query_outputs(a), lfirst_int(cell) - 1);
		Var *second = list_nth_node(Var, query_outputs(b), lfirst_int(cell) - 1);

		if (first->varattno != second->varattno ||
			input_collection(planner, rt_fetch(first->varno, a->rtable)) !=
				input_collection(planner, rt_fetch(second->varno, b->rtable)))
			return false;
	}
	return true;
}

/* A block's inputs other than its probes, which only add columns to their rows. */
static Bitmapset *
joined_inputs(Planner *planner, const Query *block)
{
	Bitmapset *inputs = block_inputs(block);
	int varno = -1;

	while ((varno = bms_next_member(block_inputs(block), varno)) >= 0)
	{
		if (input_collection(planner, rt_fetch(varno, block->rtable))->is_probe)
			inputs = bms_del_member(inputs, varno);
	}
	return inputs;
}

/* References to the key columns of one input. */
static List *
key_vars(Planner *planner, Query *block, int varno)
{
	RangeTblEntry *rte = rt_fetch(varno, block->rtable);
	Collection *input = input_collection(planner, rte);
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, input->key)
	{
		AttrNumber attnum = (AttrNumber) lfirst_int(cell);
		Var *var = makeVar(varno, attnum, InvalidOid, -1, InvalidOid, 0);

		if (rte->rtekind == RTE_RELATION)
			get_atttypetypmodcoll(rte->relid, attnum, &var->vartype, &var->vartypmod,
								  &var->varcollid);
		else
		{
			var->vartype = list_nth_oid(rte->coltypes, attnum - 1);
			var->vartypmod = list_nth_int(rte->coltypmods, attnum - 1);
			var->varcollid = list_nth_oid(rte->colcollations, attnum - 1);
		}
		vars = lappend(vars, var);
	}
	return vars;
}

/* The output column that is just this input column, or 0. */
static int
output_position(Query *block, const Var *var)
{
	ListCell *cell;

	foreach(cell, block->targetList)
	{
		if (equal(lfirst_node(TargetEntry, cell)->expr, var))
			return lfirst_node(TargetEntry, cell)->resno;
	}
	return 0;
}

/* Whether the WHERE clause equates each of the columns with something of the other inputs. */
static bool
is_fixed_by(Query *block, List *vars, Bitmapset *others)
{
	List *loose = list_copy(vars);
	ListCell *condition;

	foreach(condition, conjuncts(block->jointree->quals))
	{
		Expr *left;
		Expr *right;
		bool is_equality;
		ListCell *cell;

		if (!is_join_condition(lfirst(condition), &left, &right, &is_equality) || !is_equality)
			continue;
		foreach(cell, loose)
		{
			if ((is_same_column((Node *) left, lfirst(cell)) &&
				 bms_is_subset(referenced_varnos((Node *) right), others)) ||
				(is_same_column((Node *) right, lfirst(cell)) &&
				 bms_is_subset(referenced_varnos((Node *) left), others)))
				loose = foreach_delete_current(loose, cell);
		}
	}
	return loose == NIL;
}

/*
 * Whether an expression is this column, perhaps relabelled.  How a cast was written must
 * not matter, since a dump makes implicit ones explicit.
 */
static bool
is_same_column(Node *node, const Var *var)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return equal(node, var);
}
