/*
 * batch_scan.c
 *	  Reads the groups of a Mars3Scan as batches, and filters them.
 *
 * The conditions are applied in the plan's order, each to the rows that have passed those before
 * it.  So no function sees a deleted row, or one that a policy hides.  A column is decoded only
 * when something asks for it, and a condition that the group's bounds prove asks for none.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "mars3/vector/batch_scan.h"
#include "mars3/vector/decimals.h"
#include "mars3/vector/expression.h"

typedef struct Condition
{
	VectorExpr *expr;
	uint64 proof; /* its bit among a listed group's proven tests, or 0 */
} Condition;

struct BatchScan
{
	Batch table;  /* all rows of the present group */
	Batch output; /* the target list, for the present part */
	ScanState *state;
	List *conditions;
	List *targets; /* VectorExprs */

	/* The present group.  What these point to is in its memory context. */
	Mars3Scan *scan;
	Selection selection;
	char *directory; /* NULL until it is asked for */

	/* The present part of the selection, which is all of it unless a target is bulky. */
	Selection part;
	int nsent;					/* rows in this part and the earlier ones */
	MemoryContext part_context; /* the group's, or a child of that */
	Vector *computed;			/* by target; no values until it is asked for */
};

static bool may_fail_for_some_rows(Node *node, void *is_conditional);
static bool is_leaky(Oid function, void *context);
static Selection select_rows(BatchScan *self);
static Selection select_live_rows(const Mars3Scan *scan);
static ColumnValues *decode_column(BatchScan *self, int index, bool needs_values);
static Vector table_column(Batch *batch, int index);
static bool table_decimals(Batch *batch, int index, Decimals *decimals);
static Vector output_column(Batch *batch, int index);
static bool output_decimals(Batch *batch, int index, Decimals *decimals);
static bool describe_output(Batch *batch, int index, ColumnFacts *facts);

/*
 * Whether a condition can be applied to rows that the query may never ask for, as below a LIMIT.
 * It must not raise an error for one row if it passes another.
 */
bool
batch_scan_can_apply_early(Node *condition)
{
	bool is_conditional = false;

	return vector_expr_is_supported(condition) &&
		   !may_fail_for_some_rows(condition, &is_conditional);
}

/* Prepares to apply conditions, and to compute a target list, which may be NIL. */
BatchScan *
batch_scan_create(ScanState *state, const GroupFilter *filter, List *conditions, List *target_list)
{
	BatchScan *self = palloc0(sizeof(BatchScan));
	ListCell *cell;

	self->table.column = table_column;
	self->table.decimals = table_decimals;
	self->output.column = output_column;
	self->output.decimals = output_decimals;
	self->output.describe = describe_output;
	self->state = state;
	foreach(cell, conditions)
	{
		Condition *condition = palloc(sizeof(Condition));

		condition->expr = vector_expr_create(lfirst(cell), state);
		condition->proof = group_filter_proof_bit(filter, lfirst(cell));
		self->conditions = lappend(self->conditions, condition);
	}
	foreach(cell, target_list)
		self->targets =
			lappend(self->targets, vector_expr_create(lfirst_node(TargetEntry, cell)->expr, state));
	return self;
}

/* Moves a scan to the next group in which rows pass, and returns those; none after the last. */
Selection
batch_scan_next(BatchScan *self, Mars3Scan *scan)
{
	self->scan = scan;
	self->selection = (Selection){.count = 0, .rows = NULL};
	while (self->selection.count == 0 && mars3_next_group(scan, ForwardScanDirection))
	{
		MemoryContext previous = MemoryContextSwitchTo(scan->group_context);

		self->table.nrows = scan->group.header.nrows;
		self->directory = NULL;
		self->nsent = 0;
		self->part_context = scan->group_context;
		self->selection = select_rows(self);
		MemoryContextSwitchTo(previous);
	}
	return self->selection;
}

/* One of the table's columns, for all rows of the present group. */
Vector
batch_scan_column(BatchScan *self, int index)
{
	MemoryContext previous = MemoryContextSwitchTo(self->scan->group_context);
	Vector column = table_column(&self->table, index);

	MemoryContextSwitchTo(previous);
	return column;
}

/*
 * The target list for the next of the present group's selected rows, or NULL if none is left.  It
 * lasts until the next call.  Bulky targets are computed at once, since they decide how many fit.
 */
Batch *
batch_scan_next_output(BatchScan *self)
{
	int count = self->selection.count - self->nsent;
	MemoryContext previous;
	ListCell *cell;

	if (count == 0)
		return NULL;
	if (self->nsent > 0)
	{
		/* What one target computes beyond the rows that the next has room for is wasted. */
		count = Min(count, 2 * self->part.count);
		if (self->part_context == self->scan->group_context)
			self->part_context =
				AllocSetContextCreate(self->part_context, "mars3 part", ALLOCSET_DEFAULT_SIZES);
		MemoryContextReset(self->part_context);
	}

	previous = MemoryContextSwitchTo(self->part_context);
	self->part = selection_slice(self->selection, self->nsent, count);
	self->computed = palloc0(list_length(self->targets) * sizeof(Vector));
	foreach(cell, self->targets)
	{
		if (vector_expr_is_bulky(lfirst(cell)))
			self->computed[foreach_current_index(cell)] =
				vector_expr_evaluate_some(lfirst(cell), &self->table, &self->part);
	}
	MemoryContextSwitchTo(previous);
	self->nsent += self->part.count;
	self->output.nrows = self->part.count;
	return &self->output;
}

/*
 * Whether an expression may raise an error for some rows and not for others.  A part that reads no
 * column fails for all or none, unless it is below an AND or OR, which is what is_conditional says.
 * contain_leaked_vars() overlooks that case, and constructs such as a multidimensional ARRAY[].
 */
static bool
may_fail_for_some_rows(Node *node, void *is_conditional)
{
	bool below_is_conditional = *(bool *) is_conditional;

	if (node == NULL || (!below_is_conditional && !contain_var_clause(node)))
		return false;
	switch (nodeTag(node))
	{
		case T_Param:
			/* The executor's own parameter may run a subquery when it is first read. */
			return ((Param *) node)->paramkind != PARAM_EXTERN;
		case T_ArrayExpr:
			if (((ArrayExpr *) node)->multidims)
				return true;
			break;
		case T_BoolExpr:
			below_is_conditional |= ((BoolExpr *) node)->boolop != NOT_EXPR;
			break;
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_OpExpr:
		case T_ScalarArrayOpExpr:
			if (check_functions_in_node(node, is_leaky, NULL))
				return true;
			break;
		case T_BooleanTest:
		case T_Const:
		case T_List:
		case T_NullTest:
		case T_RelabelType:
		case T_Var:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, may_fail_for_some_rows, &below_is_conditional);
}

/* Whether a function is not leakproof, and so may raise an error for some arguments. */
static bool
is_leaky(Oid function, void *context)
{
	return !get_func_leakproof(function);
}

/* The rows of the present group that are visible and pass all conditions. */
static Selection
select_rows(BatchScan *self)
{
	uint64 proven = self->scan->groups[self->scan->position].proven;
	Selection selection = select_live_rows(self->scan);
	int live = selection.count;
	ListCell *cell;

	mars3_count_rows_read(self->state->ss_currentRelation, live);
	foreach(cell, self->conditions)
	{
		Condition *condition = lfirst(cell);

		if (selection.count > 0 && (proven & condition->proof) == 0)
			selection = selection_where_true(
				selection, vector_expr_evaluate(condition->expr, &self->table, selection));
	}
	InstrCountFiltered1(self->state, live - selection.count);
	return selection;
}

/* The rows of a scan's present group that have no tombstone. */
static Selection
select_live_rows(const Mars3Scan *scan)
{
	int nrows = scan->group.header.nrows;
	uint16 *rows;
	int count = 0;

	if (scan->tombstones == NULL)
		return (Selection){.count = nrows, .rows = NULL};
	rows = palloc(nrows * sizeof(uint16));
	for (int i = 0; i < nrows; i++)
	{
		rows[count] = i;
		count += !TransactionIdIsValid(scan->tombstones[i].xid);
	}
	return (Selection){.count = count, .rows = rows};
}

/* A stored column of the present group, which is kept in the group's memory context. */
static ColumnValues *
decode_column(BatchScan *self, int index, bool needs_values)
{
	MemoryContext previous = MemoryContextSwitchTo(self->scan->group_context);
	ColumnValues *column =
		sealed_group_column(&self->scan->tier, &self->scan->group,
							RelationGetDescr(self->state->ss_currentRelation), index);

	if (needs_values)
		column_make_numerics(column, self->table.nrows);
	MemoryContextSwitchTo(previous);
	return column;
}

/* A column of the present group. */
static Vector
table_column(Batch *batch, int index)
{
	BatchScan *self = (BatchScan *) batch;
	TupleDesc desc = RelationGetDescr(self->state->ss_currentRelation);
	ColumnValues *column;

	if (index >= self->scan->group.header.ncolumns)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, index);
		bool is_null;
		Datum value = getmissingattr(desc, index + 1, &is_null);

		return vector_repeat(attr->attbyval ? vector_extend(value, attr->attlen) : value, is_null,
							 batch->nrows);
	}
	column = decode_column(self, index, true);
	return (Vector){.values = column->values, .nulls = column->has_nulls ? column->nulls : NULL};
}

/* A column of the present group as decimals. */
static bool
table_decimals(Batch *batch, int index, Decimals *decimals)
{
	BatchScan *self = (BatchScan *) batch;
	const ColumnValues *column;

	if (index >= self->scan->group.header.ncolumns)
		return false;
	column = decode_column(self, index, false);
	if (column->decimals == NULL)
		return decimals_of_numerics(table_column(batch, index), batch->nrows, decimals);
	decimals->vector =
		(Vector){.values = column->decimals, .nulls = column->has_nulls ? column->nulls : NULL};
	decimals->scale = column->scale;
	return true;
}

/* An entry of the target list, for the present part. */
static Vector
output_column(Batch *batch, int index)
{
	BatchScan *self = (BatchScan *) ((char *) batch - offsetof(BatchScan, output));

	if (self->computed[index].values == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(self->part_context);

		self->computed[index] =
			vector_expr_evaluate(list_nth(self->targets, index), &self->table, self->part);
		MemoryContextSwitchTo(previous);
	}
	return self->computed[index];
}

/* An entry of the target list as decimals, for the present part. */
static bool
output_decimals(Batch *batch, int index, Decimals *decimals)
{
	BatchScan *self = (BatchScan *) ((char *) batch - offsetof(BatchScan, output));
	MemoryContext previous = MemoryContextSwitchTo(self->part_context);
	bool found =
		vector_expr_decimals(list_nth(self->targets, index), &self->table, self->part, decimals);

	MemoryContextSwitchTo(previous);
	return found;
}

/* Describes an entry of the target list that is a plain column, if the part is the whole group. */
static bool
describe_output(Batch *batch, int index, ColumnFacts *facts)
{
	BatchScan *self = (BatchScan *) ((char *) batch - offsetof(BatchScan, output));
	Mars3Scan *scan = self->scan;
	int column = vector_expr_column(list_nth(self->targets, index));
	BoundOrder order = {.width = sizeof(Datum), .by_value = true};
	BoundSpace space[2];
	Summary summary;

	if (column < 0 || self->part.rows != NULL)
		return false;
	if (self->directory == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(scan->group_context);

		self->directory = sealed_group_directory(&scan->tier, &scan->group, scan->base.rs_snapshot);
		MemoryContextSwitchTo(previous);
	}
	if (!directory_summary(self->directory, column + 1, &summary))
		return false;

	/* Bounds in another type's order, as before a change from oid to integer, are of no use. */
	order.type = vector_expr_type(list_nth(self->targets, index));
	facts->type = order.type;
	facts->nvalues = batch->nrows - summary.header.nnulls;
	facts->has_bounds = type_compares_as_int64(order.type) &&
						summary_bounds(&summary, &order, facts->bounds, space);
	return true;
}
