/*
 * expression.h
 *	  Evaluates an expression for many rows of a batch at once.
 */
#ifndef STREAMEXT_MARS3_VECTOR_EXPRESSION_H
#define STREAMEXT_MARS3_VECTOR_EXPRESSION_H

#include "nodes/execnodes.h"

#include "mars3/vector/batch.h"

typedef struct VectorExpr VectorExpr;

extern bool vector_expr_is_supported(Node *expr);
extern VectorExpr *vector_expr_create(Expr *expr, ScanState *parent);
extern int vector_expr_column(const VectorExpr *expr);
extern Oid vector_expr_type(const VectorExpr *expr);
extern bool vector_expr_is_bulky(const VectorExpr *expr);
extern Vector vector_expr_evaluate(VectorExpr *expr, Batch *batch, Selection selection);
extern Vector vector_expr_evaluate_some(VectorExpr *expr, Batch *batch, Selection *selection);
extern bool vector_expr_decimals(VectorExpr *expr, Batch *batch, Selection selection,
								 Decimals *result);

#endif
