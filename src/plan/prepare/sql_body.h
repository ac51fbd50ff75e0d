/*
 * sql_body.h
 *	  Reads the bodies of SQL functions, and puts them in place of calls.
 */
#ifndef STREAMEXT_PLAN_PREPARE_SQL_BODY_H
#define STREAMEXT_PLAN_PREPARE_SQL_BODY_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

/* One call of a SQL function, and the query that it runs. */
typedef struct SqlBody
{
	Query *query; /* rewritten; it has a Param for each argument */
	List *args;	  /* in the order of the function's parameters, with their defaults */
	bool is_strict;
	TupleDesc result;
} SqlBody;

/* sql_body.c */
extern SqlBody *sql_body_of_call(FuncExpr *call, const RangeTblFunction *item);
extern bool sql_body_is_expression(const SqlBody *body);
extern Expr *sql_body_as_value(const SqlBody *body);
extern Query *sql_body_as_table(const SqlBody *body);

/* sql_clock.c */
extern bool sql_function_mentions_clock(Oid function);

#endif
