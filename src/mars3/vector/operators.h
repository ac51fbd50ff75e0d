/*
 * operators.h
 *	  Loops that do the work of built-in operators and casts on whole vectors.
 */
#ifndef STREAMEXT_MARS3_VECTOR_OPERATORS_H
#define STREAMEXT_MARS3_VECTOR_OPERATORS_H

#include "nodes/primnodes.h"

/*
 * Computes a strict function of one or two arguments, whatever is null.  Returns false if
 * PostgreSQL's own function might raise an error for some row, and must be asked instead.
 */
typedef bool (*OperatorLoop)(Datum *out, const Datum *left, const Datum *right, int count);

typedef struct VectorOperator
{
	OperatorLoop loop;
	bool can_fail;
	bool takes_decimals; /* of one scale, for its numeric arguments */
	List *arguments;	 /* in the loop's order */
} VectorOperator;

extern bool vector_operator_find(Expr *expr, VectorOperator *found);
extern bool is_integer_equality(Oid opno);

#endif
