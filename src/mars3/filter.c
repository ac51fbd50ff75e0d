/*
 * filter.c
 *	  Decides from a group's summaries whether any of its rows, or all, can pass a WHERE clause.
 *
 * It knows IS [NOT] NULL, and comparisons of a column with a value, or with ANY of
 * an array, that stays the same during the scan.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_collation.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "mars3/internal.h"

typedef struct Test
{
	Expr *clause;
	uint64 proof_bit; /* 0 if there are too many tests */
	AttrNumber attnum;
	Expr *operand; /* NULL in a test for NULL */
	bool wants_null;
	bool is_array;
	BoundOrder order;
	int strategy;
	Oid compare_function; /* of a bound with a value */

	FmgrInfo compare;
	ExprState *state;
	Datum *values;
	bool *nulls;
	int nvalues;
} Test;

struct GroupFilter
{
	List *tests;
	MemoryContext values_context;
};

static bool describe_test(Expr *clause, Test *test);
static bool describe_comparison(Test *test, Oid operator, Oid collation, Expr *column);
static Var *column_of(Expr *expr);
static void evaluate_operand(Test *test, ExprContext *context);
static bool may_pass(Test *test, const Summary *summary, int nrows);
static bool all_pass(Test *test, const Summary *summary, int nrows);
static bool bound_passes(Test *test, Datum bound, Datum value);
static int compare_bound(Test *test, Datum bound, Datum value);

/* The column by whose summary a clause on one table can skip groups, or 0. */
AttrNumber
group_filter_column(Expr *clause)
{
	Test test = {0};

	return describe_test(clause, &test) ? test.attnum : InvalidAttrNumber;
}

/* Creates a filter from the clauses for which group_filter_column() finds a column. */
GroupFilter *
group_filter_create(List *clauses, PlanState *parent)
{
	GroupFilter *filter = palloc0(sizeof(GroupFilter));
	ListCell *cell;

	filter->values_context =
		AllocSetContextCreate(CurrentMemoryContext, "mars3 filter", ALLOCSET_SMALL_SIZES);
	foreach(cell, clauses)
	{
		Test *test = palloc0(sizeof(Test));

		if (!describe_test(lfirst(cell), test))
			continue;
		if (test->operand != NULL)
		{
			test->state = ExecInitExpr(test->operand, parent);
			fmgr_info(test->compare_function, &test->compare);
		}
		test->clause = lfirst(cell);
		if (list_length(filter->tests) < 64)
			test->proof_bit = UINT64CONST(1) << list_length(filter->tests);
		filter->tests = lappend(filter->tests, test);
	}
	return filter;
}

/* Computes the values to compare with, before each scan. */
void
group_filter_evaluate(GroupFilter *filter, ExprContext *context)
{
	MemoryContext previous = MemoryContextSwitchTo(filter->values_context);
	ListCell *cell;

	MemoryContextReset(filter->values_context);
	foreach(cell, filter->tests)
	{
		if (((Test *) lfirst(cell))->operand != NULL)
			evaluate_operand(lfirst(cell), context);
	}
	MemoryContextSwitchTo(previous);
}

/*
 * Whether a group with this checked directory record must be read.  Sets the bits in *proven of the
 * tests that all its rows pass.
 */
bool
group_filter_passes(GroupFilter *filter, const SealedGroup *group, const char *directory,
					uint64 *proven)
{
	MemoryContext previous = MemoryContextSwitchTo(filter->values_context);
	bool passes = true;

	for (int i = 0; passes && i < list_length(filter->tests); i++)
	{
		Test *test = list_nth(filter->tests, i);
		Summary summary;

		if (!directory_summary(directory, test->attnum, &summary))
			continue;
		passes = may_pass(test, &summary, group->header.nrows);
		if (passes && all_pass(test, &summary, group->header.nrows))
			*proven |= test->proof_bit;
	}
	MemoryContextSwitchTo(previous);
	return passes;
}

/* The bit by which group_filter_passes() says that all rows pass a clause; 0 if it never does. */
uint64
group_filter_proof_bit(const GroupFilter *filter, const Expr *clause)
{
	ListCell *cell;

	foreach(cell, filter->tests)
	{
		if (equal(((Test *) lfirst(cell))->clause, clause))
			return ((Test *) lfirst(cell))->proof_bit;
	}
	return 0;
}

/* Describes a clause, if it is of a known form. */
static bool
describe_test(Expr *clause, Test *test)
{
	if (IsA(clause, NullTest))
	{
		NullTest *null_test = (NullTest *) clause;
		Var *column = column_of(null_test->arg);

		if (column == NULL || null_test->argisrow)
			return false;
		test->attnum = column->varattno;
		test->wants_null = null_test->nulltesttype == IS_NULL;
		return true;
	}
	if (IsA(clause, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) clause)->useOr)
	{
		ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) clause;

		test->is_array = true;
		test->operand = lsecond(any->args);
		return describe_comparison(test, any->opno, any->inputcollid, linitial(any->args));
	}
	if (IsA(clause, OpExpr) && list_length(((OpExpr *) clause)->args) == 2)
	{
		OpExpr *call = (OpExpr *) clause;
		bool is_reversed = column_of(linitial(call->args)) == NULL;

		test->operand = list_nth(call->args, !is_reversed);
		return describe_comparison(test, is_reversed ? get_commutator(call->opno) : call->opno,
								   call->inputcollid, list_nth(call->args, is_reversed));
	}
	return false;
}

/* Describes "column operator operand", if the operator agrees with the order of the bounds. */
static bool
describe_comparison(Test *test, Oid operator, Oid collation, Expr *column)
{
	Var *var = column_of(column);
	Node *operand = (Node *) test->operand;
	Oid left;
	Oid right;

	if (var == NULL || contain_var_clause(operand) || contain_volatile_functions(operand) ||
		contain_subplans(operand))
		return false;
	test->attnum = var->varattno;
	test->order = bound_order_of(var->vartype);
	if (!OidIsValid(test->order.type) || !op_in_opfamily(operator, test->order.family))
		return false;

	get_op_opfamily_properties(operator, test->order.family, false, &test->strategy, &left, &right);
	test->compare_function = get_opfamily_proc(test->order.family, left, right, BTORDER_PROC);
	if (left != test->order.type || !OidIsValid(test->compare_function))
		return false;

	/* Local times in a daylight-saving gap convert out of order. */
	if (left == TIMESTAMPOID && right == TIMESTAMPTZOID)
		return false;
	if (!type_is_collatable(left))
		return true;
	return OidIsValid(collation) &&
		   (test->strategy == BTEqualStrategyNumber ? get_collation_isdeterministic(collation)
													: mars3_collates_bytewise(collation));
}

/* The user column that an expression is, or NULL. */
static Var *
column_of(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return IsA(expr, Var) && ((Var *) expr)->varattno > 0 ? (Var *) expr : NULL;
}

/* Computes the value or values of one test. */
static void
evaluate_operand(Test *test, ExprContext *context)
{
	bool is_null;
	Datum value = ExecEvalExprSwitchContext(test->state, context, &is_null);
	int16 width;
	bool by_value;
	char alignment;

	test->nvalues = 0;
	if (is_null)
		return;
	if (test->is_array)
	{
		ArrayType *array = DatumGetArrayTypePCopy(value);

		get_typlenbyvalalign(ARR_ELEMTYPE(array), &width, &by_value, &alignment);
		deconstruct_array(array, ARR_ELEMTYPE(array), width, by_value, alignment, &test->values,
						  &test->nulls, &test->nvalues);
		return;
	}

	get_typlenbyval(exprType((Node *) test->operand), &width, &by_value);
	test->values = palloc(sizeof(Datum));
	test->nulls = palloc0(sizeof(bool));
	test->values[0] = width == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
								  : datumCopy(value, by_value, width);
	test->nvalues = 1;
}

/* Whether a column with this summary may have a value that passes a test. */
static bool
may_pass(Test *test, const Summary *summary, int nrows)
{
	BoundSpace space[2];
	Datum bounds[2];

	if (test->wants_null)
		return summary->header.nnulls > 0;
	if (summary->header.nnulls == nrows)
		return false;
	if (test->operand == NULL || !summary_bounds(summary, &test->order, bounds, space))
		return true;

	for (int i = 0; i < test->nvalues; i++)
	{
		Datum value = test->values[i];
		int strategy = test->strategy;

		/* Strategies go <, <=, =, >=, >. */
		if (test->nulls[i] ||
			(strategy <= BTEqualStrategyNumber &&
			 compare_bound(test, bounds[0], value) >= (strategy != BTLessStrategyNumber)) ||
			(strategy >= BTEqualStrategyNumber &&
			 compare_bound(test, bounds[1], value) < (strategy == BTGreaterStrategyNumber)))
			continue;
		return true;
	}
	return false;
}

/* Whether all values of a column with this summary pass a test. */
static bool
all_pass(Test *test, const Summary *summary, int nrows)
{
	BoundSpace space[2];
	Datum bounds[2];

	if (test->operand == NULL)
		return summary->header.nnulls == (test->wants_null ? nrows : 0);
	if (summary->header.nnulls > 0 || !summary_bounds(summary, &test->order, bounds, space))
		return false;
	for (int i = 0; i < test->nvalues; i++)
	{
		if (!test->nulls[i] && bound_passes(test, bounds[0], test->values[i]) &&
			bound_passes(test, bounds[1], test->values[i]))
			return true;
	}
	return false;
}

/* Whether a bound itself passes a test's comparison with a value. */
static bool
bound_passes(Test *test, Datum bound, Datum value)
{
	int order = compare_bound(test, bound, value);

	if (order == 0)
		return test->strategy != BTLessStrategyNumber && test->strategy != BTGreaterStrategyNumber;
	return order < 0 ? test->strategy < BTEqualStrategyNumber
					 : test->strategy > BTEqualStrategyNumber;
}

/* Negative, zero or positive as a bound is below, at or above a value. */
static int
compare_bound(Test *test, Datum bound, Datum value)
{
	return DatumGetInt32(FunctionCall2Coll(&test->compare, C_COLLATION_OID, bound, value));
}
