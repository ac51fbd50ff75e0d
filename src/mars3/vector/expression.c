/*
 * expression.c
 *	  Evaluates an expression for many rows of a batch at once.
 *
 * The outer operators that have loops run as those.  Whatever is left goes to PostgreSQL's own
 * evaluator, a row at a time, and only for the selected rows.  If it depends on one column, its
 * results are remembered by that column's Datum.  A decoded group holds each distinct string once,
 * so a LIKE is matched once for each string, and not for each row.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "mars3/vector/decimals.h"
#include "mars3/vector/expression.h"
#include "mars3/vector/integer_set.h"
#include "mars3/vector/operators.h"
#include "mars3/vector/time_steps.h"
#include "util/assertions.h"

#define MEMO_BITS 10

/* A bulky expression stops when its values for one vector take this much. */
#define MAX_RESULT_BYTES ((Size) 4 * 1024 * 1024)

/* A longer AND or OR would take too many vectors, and gains more from stopping early. */
#define MAX_TERMS 32

typedef Vector (*Evaluator)(VectorExpr *expr, Batch *batch, Selection selection);

struct VectorExpr
{
	Evaluator evaluate;
	Expr *expr;
	Oid type; /* after any relabeling */
	bool can_fail;
	List *arguments; /* VectorExprs */
	OperatorLoop loop;
	IntegerSet set;
	Oid decimal_function; /* the outermost, if decimals.c can stand in for it */

	/* For PostgreSQL's evaluator, which reads the parent's scan slot. */
	ScanState *parent;
	ExprState *state;
	int ncolumns;
	int *columns; /* of the batch, that the expression reads */
	int16 width;
	bool by_value;
	Size result_bytes; /* copied for the present vector */
	bool has_steps;
	TimeSteps steps;
};

static bool has_special_column(Node *node, void *context);
static bool collect_columns(Node *node, List **columns);
static bool create_arguments(VectorExpr *self, List *arguments);
static void prepare_decimals(VectorExpr *self);
static void prepare_row_evaluation(VectorExpr *self, List *columns);
static Vector evaluate_column(VectorExpr *self, Batch *batch, Selection selection);
static Vector evaluate_constant(VectorExpr *self, Batch *batch, Selection selection);
static Vector evaluate_operator(VectorExpr *self, Batch *batch, Selection selection);
static Vector evaluate_decimal_comparison(VectorExpr *self, Batch *batch, Selection selection);
static Vector evaluate_membership(VectorExpr *self, Batch *batch, Selection selection);
static Vector evaluate_null_test(VectorExpr *self, Batch *batch, Selection selection);
static Vector evaluate_and_or(VectorExpr *self, Batch *batch, Selection selection);
static Vector evaluate_by_row(VectorExpr *self, Batch *batch, Selection selection);
static Vector evaluate_rows(VectorExpr *self, Batch *batch, Selection *selection);
static int evaluate_distinct(VectorExpr *self, Vector input, int count, Datum *values, bool *nulls);
static Datum evaluate_row(VectorExpr *self, const Vector *inputs, int position, bool *is_null);
static Datum evaluate_state(VectorExpr *self, bool *is_null);

/*
 * Whether an expression, or a list of them, can be evaluated here: it reads only user columns, and
 * it does not matter how often or in what order it is computed.
 */
bool
vector_expr_is_supported(Node *expr)
{
	return !has_special_column(expr, NULL) && !contain_volatile_functions(expr) &&
		   !contain_subplans(expr);
}

/* Prepares a supported expression over the columns of a node's scan slot, which is virtual. */
VectorExpr *
vector_expr_create(Expr *expr, ScanState *parent)
{
	VectorExpr *self = palloc0(sizeof(VectorExpr));
	VectorOperator operator;
	List *columns = NIL;
	Oid type = exprType((Node *) expr);

	/* A relabeling changes no bits. */
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	*self = (VectorExpr){.expr = expr, .type = type, .parent = parent, .can_fail = true};
	collect_columns((Node *) expr, &columns);

	/* This also checks the privileges on functions that a loop then stands in for. */
	prepare_row_evaluation(self, columns);

	if (IsA(expr, Var))
	{
		self->evaluate = evaluate_column;
		self->can_fail = false;
	}
	else if (columns == NIL)
	{
		self->evaluate = evaluate_constant;
		self->can_fail = !IsA(expr, Const);
	}
	else if (vector_operator_find(expr, &operator))
	{
		self->evaluate = operator.takes_decimals ? evaluate_decimal_comparison : evaluate_operator;
		self->loop = operator.loop;
		self->can_fail = create_arguments(self, operator.arguments) || operator.can_fail;
	}
	else if (integer_set_of(expr, &self->set))
	{
		self->evaluate = evaluate_membership;
		self->can_fail =
			create_arguments(self, list_make1(linitial(((ScalarArrayOpExpr *) expr)->args)));
	}
	else if (IsA(expr, NullTest) && !((NullTest *) expr)->argisrow)
	{
		self->can_fail = create_arguments(self, list_make1(((NullTest *) expr)->arg));
		self->evaluate =
			vector_expr_is_bulky(linitial(self->arguments)) ? evaluate_by_row : evaluate_null_test;
	}
	else if (IsA(expr, BoolExpr) && ((BoolExpr *) expr)->boolop != NOT_EXPR &&
			 list_length(((BoolExpr *) expr)->args) <= MAX_TERMS &&
			 !create_arguments(self, ((BoolExpr *) expr)->args))
	{
		/* No argument can fail, so it does no harm to compute those that SQL would skip. */
		self->evaluate = evaluate_and_or;
		self->can_fail = false;
	}
	else
	{
		self->evaluate = evaluate_by_row;
		self->has_steps = time_steps_of(expr, &self->steps);
		prepare_decimals(self);
	}
	return self;
}

/* The column of the batch that an expression is, or -1 if it is more than that. */
int
vector_expr_column(const VectorExpr *expr)
{
	return expr->evaluate == evaluate_column ? expr->columns[0] : -1;
}

/* The type of an expression's values. */
Oid
vector_expr_type(const VectorExpr *expr)
{
	return expr->type;
}

/* Whether an expression computes values that can have any size, so that not all may fit at once. */
bool
vector_expr_is_bulky(const VectorExpr *expr)
{
	return expr->evaluate == evaluate_by_row && expr->width < 0;
}

/* Computes an expression that is not bulky for one selected row or more, in the current context. */
Vector
vector_expr_evaluate(VectorExpr *expr, Batch *batch, Selection selection)
{
	check_stack_depth();
	return expr->evaluate(expr, batch, selection);
}

/* Computes any expression for the first selected rows, and shortens the selection to those. */
Vector
vector_expr_evaluate_some(VectorExpr *expr, Batch *batch, Selection *selection)
{
	return vector_expr_is_bulky(expr) ? evaluate_rows(expr, batch, selection)
									  : vector_expr_evaluate(expr, batch, *selection);
}

/*
 * Computes an expression of type numeric as decimals, for the selected rows.  Returns false if it,
 * or this batch's values, do not allow that.
 */
bool
vector_expr_decimals(VectorExpr *expr, Batch *batch, Selection selection, Decimals *result)
{
	Decimals left;
	Decimals right;

	check_stack_depth();
	if (expr->evaluate == evaluate_column && batch->decimals != NULL)
	{
		if (!batch->decimals(batch, expr->columns[0], result))
			return false;
		result->vector = vector_gather(result->vector, selection);
		return true;
	}
	if (expr->evaluate == evaluate_column)
		return decimals_of_numerics(evaluate_column(expr, batch, selection), selection.count,
									result);
	if (expr->evaluate == evaluate_constant)
	{
		if (!decimals_of_numerics(evaluate_constant(expr, batch, (Selection){.count = 1}), 1,
								  result))
			return false;
		result->vector = vector_repeat(result->vector.values[0], vector_is_null(result->vector, 0),
									   selection.count);
		return true;
	}

	if (!OidIsValid(expr->decimal_function))
		return false;
	if (list_length(expr->arguments) == 1)
		return decimals_of_integers(
			vector_expr_evaluate(linitial(expr->arguments), batch, selection), selection.count,
			result);
	return vector_expr_decimals(linitial(expr->arguments), batch, selection, &left) &&
		   vector_expr_decimals(lsecond(expr->arguments), batch, selection, &right) &&
		   decimals_compute(expr->decimal_function, left, right, selection.count, result);
}

/* Whether an expression reads a system column or a whole row. */
static bool
has_special_column(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno <= 0;
	return expression_tree_walker(node, has_special_column, context);
}

/* Adds the indexes of the columns that an expression reads to a list. */
static bool
collect_columns(Node *node, List **columns)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		*columns = list_append_unique_int(*columns, ((Var *) node)->varattno - 1);
	return expression_tree_walker(node, collect_columns, columns);
}

/* Prepares an expression's arguments, and returns whether any can raise an error. */
static bool
create_arguments(VectorExpr *self, List *arguments)
{
	bool can_fail = false;
	ListCell *cell;

	foreach(cell, arguments)
	{
		VectorExpr *argument = vector_expr_create(lfirst(cell), self->parent);

		self->arguments = lappend(self->arguments, argument);
		can_fail |= argument->can_fail;
	}
	return can_fail;
}

/* Notes if an expression is +, - or * of numerics, or the cast of an integer to numeric. */
static void
prepare_decimals(VectorExpr *self)
{
	bool is_operator = IsA(self->expr, OpExpr);
	Oid function;

	if (!is_operator && !IsA(self->expr, FuncExpr))
		return;
	function = is_operator ? ((OpExpr *) self->expr)->opfuncid : ((FuncExpr *) self->expr)->funcid;
	if (function == F_NUMERIC_ADD || function == F_NUMERIC_SUB || function == F_NUMERIC_MUL ||
		function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8)
	{
		self->decimal_function = function;
		create_arguments(self, is_operator ? ((OpExpr *) self->expr)->args
										   : ((FuncExpr *) self->expr)->args);
	}
}

/* Sets up PostgreSQL's evaluator for an expression that reads these columns. */
static void
prepare_row_evaluation(VectorExpr *self, List *columns)
{
	self->state = ExecInitExpr(self->expr, &self->parent->ps);
	self->ncolumns = list_length(columns);
	self->columns = palloc(self->ncolumns * sizeof(int));
	for (int i = 0; i < self->ncolumns; i++)
		self->columns[i] = list_nth_int(columns, i);
	get_typlenbyval(exprType((Node *) self->expr), &self->width, &self->by_value);
}

/* The Evaluator of a plain column. */
static Vector
evaluate_column(VectorExpr *self, Batch *batch, Selection selection)
{
	return vector_gather(batch->column(batch, self->columns[0]), selection);
}

/* The Evaluator of an expression that reads no column. */
static Vector
evaluate_constant(VectorExpr *self, Batch *batch, Selection selection)
{
	bool is_null;
	Datum value = evaluate_state(self, &is_null);

	return vector_repeat(value, is_null, selection.count);
}

/* The Evaluator of a strict operator or cast that has a loop. */
static Vector
evaluate_operator(VectorExpr *self, Batch *batch, Selection selection)
{
	Vector left = vector_expr_evaluate(linitial(self->arguments), batch, selection);
	Vector right = list_length(self->arguments) > 1
					   ? vector_expr_evaluate(lsecond(self->arguments), batch, selection)
					   : left;
	Datum *values = palloc(selection.count * sizeof(Datum));

	if (!self->loop(values, left.values, right.values, selection.count))
		return evaluate_by_row(self, batch, selection);
	return vector_of_strict_results(values, left, right, selection.count);
}

/* The Evaluator of a comparison of numerics. */
static Vector
evaluate_decimal_comparison(VectorExpr *self, Batch *batch, Selection selection)
{
	Decimals left;
	Decimals right;
	Datum *values;

	if (!vector_expr_decimals(linitial(self->arguments), batch, selection, &left) ||
		!vector_expr_decimals(lsecond(self->arguments), batch, selection, &right) ||
		!decimals_align(&left, &right, selection.count))
		return evaluate_by_row(self, batch, selection);
	values = palloc(selection.count * sizeof(Datum));
	self->loop(values, left.vector.values, right.vector.values, selection.count);
	return vector_of_strict_results(values, left.vector, right.vector, selection.count);
}

/* The Evaluator of [NOT] IN with a list of integers. */
static Vector
evaluate_membership(VectorExpr *self, Batch *batch, Selection selection)
{
	Vector input = vector_expr_evaluate(linitial(self->arguments), batch, selection);

	return integer_set_test(&self->set, input, selection.count);
}

/* The Evaluator of IS [NOT] NULL. */
static Vector
evaluate_null_test(VectorExpr *self, Batch *batch, Selection selection)
{
	Vector input = vector_expr_evaluate(linitial(self->arguments), batch, selection);
	bool wants_null = ((NullTest *) self->expr)->nulltesttype == IS_NULL;
	Datum *values = palloc(selection.count * sizeof(Datum));

	for (int i = 0; i < selection.count; i++)
		values[i] = vector_is_null(input, i) == wants_null;
	return (Vector){.values = values, .nulls = NULL};
}

/* The Evaluator of AND and OR.  One false, or true, argument decides; else a null gives null. */
static Vector
evaluate_and_or(VectorExpr *self, Batch *batch, Selection selection)
{
	bool deciding = ((BoolExpr *) self->expr)->boolop == OR_EXPR;
	Datum *values = palloc0(selection.count * sizeof(Datum)); /* at first, whether decided */
	bool *nulls = palloc0(selection.count);
	ListCell *cell;

	foreach(cell, self->arguments)
	{
		Vector input = vector_expr_evaluate(lfirst(cell), batch, selection);

		for (int i = 0; i < selection.count; i++)
		{
			nulls[i] |= vector_is_null(input, i);
			values[i] |= ((input.values[i] != 0) == deciding) & !vector_is_null(input, i);
		}
	}
	for (int i = 0; i < selection.count; i++)
	{
		nulls[i] &= !values[i];
		values[i] = (values[i] == deciding) & !nulls[i];
	}
	return (Vector){.values = values, .nulls = nulls};
}

/* The Evaluator of anything else. */
static Vector
evaluate_by_row(VectorExpr *self, Batch *batch, Selection selection)
{
	StreamAssert(!vector_expr_is_bulky(self));
	return evaluate_rows(self, batch, &selection);
}

/*
 * Has PostgreSQL evaluate the selected rows.  Shortens the selection if the values grow too
 * large.
 */
static Vector
evaluate_rows(VectorExpr *self, Batch *batch, Selection *selection)
{
	Vector *inputs = palloc(self->ncolumns * sizeof(Vector));
	Datum *values = palloc(selection->count * sizeof(Datum));
	bool *nulls = palloc0(selection->count);
	int done = 0;

	for (int i = 0; i < self->ncolumns; i++)
		inputs[i] = vector_gather(batch->column(batch, self->columns[i]), *selection);
	if (self->has_steps)
		inputs[0] = time_steps_round(&self->steps, inputs[0], selection->count);

	self->result_bytes = 0;
	if (self->ncolumns == 1)
		done = evaluate_distinct(self, inputs[0], selection->count, values, nulls);
	for (; done < selection->count && self->result_bytes < MAX_RESULT_BYTES; done++)
		values[done] = evaluate_row(self, inputs, done, &nulls[done]);
	*selection = selection_slice(*selection, 0, done);
	return (Vector){.values = values, .nulls = memchr(nulls, true, done) != NULL ? nulls : NULL};
}

/*
 * Evaluates an expression of one column, reusing the result of an earlier row with that Datum.
 * Returns for how many rows there was room.
 */
static int
evaluate_distinct(VectorExpr *self, Vector input, int count, Datum *values, bool *nulls)
{
	uint16 memo[1 << MEMO_BITS] = {0}; /* by hash of the Datum, a row that has been evaluated */
	int i = 1;

	values[0] = evaluate_row(self, &input, 0, &nulls[0]);
	while (i < count && self->result_bytes < MAX_RESULT_BYTES)
	{
		Datum key = input.values[i];
		bool key_is_null = vector_is_null(input, i);
		uint16 *known = &memo[hash_datum_bits(key) >> (64 - MEMO_BITS)];
		Datum value;
		bool is_null;

		if (input.values[*known] != key || vector_is_null(input, *known) != key_is_null)
		{
			values[i] = evaluate_row(self, &input, i, &nulls[i]);
			*known = i;
		}
		value = values[*known];
		is_null = nulls[*known];
		do
		{
			values[i] = value;
			nulls[i++] = is_null;
		} while (i < count && input.values[i] == key && vector_is_null(input, i) == key_is_null);
	}
	return i;
}

/* Has PostgreSQL evaluate an expression for one row, and returns the value as vectors hold it. */
static Datum
evaluate_row(VectorExpr *self, const Vector *inputs, int position, bool *is_null)
{
	TupleTableSlot *slot = ExecClearTuple(self->parent->ss_ScanTupleSlot);

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < self->ncolumns; i++)
	{
		slot->tts_values[self->columns[i]] = inputs[i].values[position];
		slot->tts_isnull[self->columns[i]] = vector_is_null(inputs[i], position);
	}
	self->parent->ps.ps_ExprContext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	return evaluate_state(self, is_null);
}

/* Runs PostgreSQL's evaluator on the parent's scan tuple, and copies the value for a vector. */
static Datum
evaluate_state(VectorExpr *self, bool *is_null)
{
	ExprContext *context = self->parent->ps.ps_ExprContext;
	Datum value;

	ResetExprContext(context);
	value = ExecEvalExprSwitchContext(self->state, context, is_null);
	if (*is_null)
		return 0;
	if (self->by_value)
		return vector_extend(value, self->width);

	/* Many rows may share the value, and each would detoast it again. */
	value = self->width == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
							  : datumCopy(value, false, self->width);
	if (self->width < 0)
		self->result_bytes += datumGetSize(value, false, self->width);
	return value;
}
