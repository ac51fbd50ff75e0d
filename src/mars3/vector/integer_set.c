/*
 * integer_set.c
 *	  IN and NOT IN with a constant list of integers, dates or times.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "mars3/vector/integer_set.h"
#include "mars3/vector/operators.h"

static int compare_members(const void *a, const void *b);

/* Finds the list of an expression that is such a test.  The list must have values, and no null. */
bool
integer_set_of(Expr *expr, IntegerSet *set)
{
	ScalarArrayOpExpr *test = (ScalarArrayOpExpr *) expr;
	Const *list;
	ArrayType *array;
	Datum *members;
	int16 width;
	bool by_value;
	char alignment;

	if (!IsA(expr, ScalarArrayOpExpr) || test->opno >= FirstGenbkiObjectId ||
		!is_integer_equality(test->useOr ? test->opno : get_negator(test->opno)))
		return false;
	list = lsecond(test->args);
	if (!IsA(list, Const) || list->constisnull)
		return false;
	array = DatumGetArrayTypeP(list->constvalue);
	if (ARR_NDIM(array) == 0 || array_contains_nulls(array))
		return false;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &width, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), width, by_value, alignment, &members, NULL,
					  &set->count);
	set->members = (int64 *) members;
	set->is_negated = !test->useOr;
	qsort(set->members, set->count, sizeof(int64), compare_members);
	return true;
}

/* Tests each value of a vector, by a binary search that has no branch to mispredict. */
Vector
integer_set_test(const IntegerSet *set, Vector input, int count)
{
	Datum *results = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
	{
		int64 value = DatumGetInt64(input.values[i]);
		int place = 0;

		for (int left = set->count; left > 1; left -= left / 2)
			place += (set->members[place + left / 2] <= value) * (left / 2);
		results[i] = (set->members[place] == value) != set->is_negated;
	}
	return vector_of_strict_results(results, input, input, count);
}

/* Compares two int64s, for qsort(). */
static int
compare_members(const void *a, const void *b)
{
	int64 first = *(const int64 *) a;
	int64 second = *(const int64 *) b;

	return (first > second) - (first < second);
}
