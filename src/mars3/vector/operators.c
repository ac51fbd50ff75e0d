/*
 * operators.c
 *	  Loops that do the work of built-in operators and casts on whole vectors.
 *
 * No loop raises an error.  One that meets an overflow says so, and the batch is computed again by
 * PostgreSQL's function, which knows the message.
 */
#include "postgres.h"

#include <math.h>

#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "mars3/simd.h"
#include "mars3/tier.h"
#include "mars3/vector/batch.h"
#include "mars3/vector/operators.h"

/* Defines a loop.  The result, and then whether it is in doubt, are expressions of a and b. */
#define DEFINE_LOOP(name, type, load, result_type, result, store, is_doubtful)                     \
	SIMD_FUNCTION(bool, name,                                                                      \
				  (Datum *restrict out, const Datum *left, const Datum *right, int count),         \
				  (out, left, right, count))                                                       \
	{                                                                                              \
		int64 doubts = 0;                                                                          \
                                                                                                   \
		for (int i = 0; i < count; i++)                                                            \
		{                                                                                          \
			type a = load(left[i]);                                                                \
			type b pg_attribute_unused() = load(right[i]);                                         \
			result_type r = (result);                                                              \
                                                                                                   \
			out[i] = store(r);                                                                     \
			doubts |= (is_doubtful);                                                               \
		}                                                                                          \
		return doubts == 0;                                                                        \
	}

#define INTEGER_LOOP(name, result, is_doubtful)                                                    \
	DEFINE_LOOP(name, int64, DatumGetInt64, int64, result, Int64GetDatum, is_doubtful)
#define FLOAT_LOOP(name, result, is_doubtful)                                                      \
	DEFINE_LOOP(name, float8, DatumGetFloat8, float8, result, Float8GetDatum, is_doubtful)
#define FLOAT_TEST(name, type, load, result)                                                       \
	DEFINE_LOOP(name, type, load, int64, result, Int64GetDatum, false)

/* In PostgreSQL, NaN equals itself and is greater than all else. */
#define FLOAT_LESS ((a == a) & !(a >= b))
#define FLOAT_EQUAL ((a == b) | ((a != a) & (b != b)))

/* The comparisons from which the others follow by swapping the arguments. */
typedef struct Comparisons
{
	OperatorLoop less;
	OperatorLoop not_less;
	OperatorLoop equal;
	OperatorLoop not_equal;
} Comparisons;

static bool find_comparison(OpExpr *call, VectorOperator *found);
static const Comparisons *comparisons_between(Oid left, Oid right);
static bool is_integer(Oid type);
static bool find_function(Oid function, VectorOperator *found);

/* Whether the product of two integers is too large for an int64. */
static inline bool
product_overflows(int64 a, int64 b)
{
	int64 product;

	return pg_mul_s64_overflow(a, b, &product);
}

/* clang-format off */
INTEGER_LOOP(integer_less, a < b, false)
INTEGER_LOOP(integer_not_less, a >= b, false)
INTEGER_LOOP(integer_equal, a == b, false)
INTEGER_LOOP(integer_not_equal, a != b, false)
FLOAT_TEST(real_less, float4, DatumGetFloat4, FLOAT_LESS)
FLOAT_TEST(real_not_less, float4, DatumGetFloat4, !FLOAT_LESS)
FLOAT_TEST(real_equal, float4, DatumGetFloat4, FLOAT_EQUAL)
FLOAT_TEST(real_not_equal, float4, DatumGetFloat4, !FLOAT_EQUAL)
FLOAT_TEST(double_less, float8, DatumGetFloat8, FLOAT_LESS)
FLOAT_TEST(double_not_less, float8, DatumGetFloat8, !FLOAT_LESS)
FLOAT_TEST(double_equal, float8, DatumGetFloat8, FLOAT_EQUAL)
FLOAT_TEST(double_not_equal, float8, DatumGetFloat8, !FLOAT_EQUAL)

INTEGER_LOOP(int4_add, a + b, r != (int32) r)
INTEGER_LOOP(int4_subtract, a - b, r != (int32) r)
INTEGER_LOOP(int4_multiply, a * b, r != (int32) r)
INTEGER_LOOP(int8_add, a + b, ((a ^ r) & (b ^ r)) < 0)
INTEGER_LOOP(int8_subtract, a - b, ((a ^ b) & (a ^ r)) < 0)
INTEGER_LOOP(int8_multiply, a * b, product_overflows(a, b))
INTEGER_LOOP(integer_divide, b > 0 ? a / b : 0, b <= 0)
INTEGER_LOOP(integer_remainder, b > 0 ? a % b : 0, b <= 0)
FLOAT_LOOP(double_add, a + b, fabs(r) == INFINITY)
FLOAT_LOOP(double_subtract, a - b, fabs(r) == INFINITY)
FLOAT_LOOP(double_multiply, a * b, (fabs(r) == INFINITY) | ((r == 0) & (a != 0) & (b != 0)))
FLOAT_LOOP(double_divide, a / b, (b == 0) | (fabs(r) == INFINITY) | ((r == 0) & (a != 0)))

INTEGER_LOOP(integer_widen, a, false)
DEFINE_LOOP(integer_to_double, int64, DatumGetInt64, float8, a, Float8GetDatum, false)
DEFINE_LOOP(real_to_double, float4, DatumGetFloat4, float8, a, Float8GetDatum, false)
/* clang-format on */

/* Finds the loop for an expression's outermost operator or function, if there is one. */
bool
vector_operator_find(Expr *expr, VectorOperator *found)
{
	if (IsA(expr, FuncExpr))
	{
		*found = (VectorOperator){.arguments = ((FuncExpr *) expr)->args};
		return find_function(((FuncExpr *) expr)->funcid, found);
	}
	if (!IsA(expr, OpExpr) || list_length(((OpExpr *) expr)->args) != 2)
		return false;
	*found = (VectorOperator){.arguments = ((OpExpr *) expr)->args};
	return find_function(((OpExpr *) expr)->opfuncid, found) ||
		   find_comparison((OpExpr *) expr, found);
}

/* Whether an operator, or InvalidOid, is the built-in = of types that compare as int64. */
bool
is_integer_equality(Oid opno)
{
	Oid left;
	Oid right;

	if (!OidIsValid(opno) || opno >= FirstGenbkiObjectId)
		return false;
	op_input_types(opno, &left, &right);
	return type_compares_as_int64(left) && comparisons_between(left, right) != NULL &&
		   get_op_opfamily_strategy(opno, bound_order_of(left).family) == BTEqualStrategyNumber;
}

/* Finds the loop for a built-in operator that compares in its type's default order. */
static bool
find_comparison(OpExpr *call, VectorOperator *found)
{
	const Comparisons *loops;
	Oid family;
	Oid left;
	Oid right;
	int strategy;

	op_input_types(call->opno, &left, &right);
	loops = comparisons_between(left, right);
	if (loops == NULL || call->opno >= FirstGenbkiObjectId)
		return false;
	found->takes_decimals = left == NUMERICOID;
	family = bound_order_of(left).family;
	strategy = get_op_opfamily_strategy(call->opno, family);

	if (strategy == BTGreaterStrategyNumber || strategy == BTLessEqualStrategyNumber)
		found->arguments = list_make2(lsecond(call->args), linitial(call->args));
	if (strategy == BTLessStrategyNumber || strategy == BTGreaterStrategyNumber)
		found->loop = loops->less;
	else if (strategy == BTLessEqualStrategyNumber || strategy == BTGreaterEqualStrategyNumber)
		found->loop = loops->not_less;
	else if (strategy == BTEqualStrategyNumber)
		found->loop = loops->equal;
	else if (get_op_opfamily_strategy(get_negator(call->opno), family) == BTEqualStrategyNumber)
		found->loop = loops->not_equal;
	return found->loop != NULL;
}

/* The loops that compare values of two types, numerics as decimals, or NULL. */
static const Comparisons *
comparisons_between(Oid left, Oid right)
{
	static const Comparisons integers = {.less = integer_less,
										 .not_less = integer_not_less,
										 .equal = integer_equal,
										 .not_equal = integer_not_equal};
	static const Comparisons reals = {.less = real_less,
									  .not_less = real_not_less,
									  .equal = real_equal,
									  .not_equal = real_not_equal};
	static const Comparisons doubles = {.less = double_less,
										.not_less = double_not_less,
										.equal = double_equal,
										.not_equal = double_not_equal};

	if (left != right)
		return is_integer(left) && is_integer(right) ? &integers : NULL;
	if (type_compares_as_int64(left) || left == NUMERICOID)
		return &integers;
	return left == FLOAT4OID ? &reals : left == FLOAT8OID ? &doubles : NULL;
}

/* Whether a type is smallint, integer or bigint. */
static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* Finds the loop for an arithmetic function or a cast. */
static bool
find_function(Oid function, VectorOperator *found)
{
	static const struct
	{
		OperatorLoop loop;
		bool can_fail;
		Oid functions[6];
	} table[] = {
		{int4_add, true, {F_INT4PL, F_INT24PL, F_INT42PL}},
		{int4_subtract, true, {F_INT4MI, F_INT24MI, F_INT42MI}},
		{int4_multiply, true, {F_INT4MUL, F_INT24MUL, F_INT42MUL}},
		{int8_add, true, {F_INT8PL, F_INT48PL, F_INT84PL, F_INT28PL, F_INT82PL}},
		{int8_subtract, true, {F_INT8MI, F_INT48MI, F_INT84MI, F_INT28MI, F_INT82MI}},
		{int8_multiply, true, {F_INT8MUL, F_INT48MUL, F_INT84MUL, F_INT28MUL, F_INT82MUL}},
		{integer_divide, true, {F_INT4DIV, F_INT8DIV, F_INT24DIV, F_INT48DIV, F_INT84DIV}},
		{integer_remainder, true, {F_INT2MOD, F_INT4MOD, F_INT8MOD}},
		{double_add, true, {F_FLOAT8PL}},
		{double_subtract, true, {F_FLOAT8MI}},
		{double_multiply, true, {F_FLOAT8MUL}},
		{double_divide, true, {F_FLOAT8DIV}},
		{integer_widen, false, {F_INT4_INT2, F_INT8_INT2, F_INT8_INT4}},
		{integer_to_double, false, {F_FLOAT8_INT2, F_FLOAT8_INT4, F_FLOAT8_INT8}},
		{real_to_double, false, {F_FLOAT8_FLOAT4}},
	};

	for (size_t i = 0; i < lengthof(table); i++)
	{
		for (const Oid *known = table[i].functions; OidIsValid(*known); known++)
		{
			if (*known != function)
				continue;
			found->loop = table[i].loop;
			found->can_fail = table[i].can_fail;
			return true;
		}
	}
	return false;
}
