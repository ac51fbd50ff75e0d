/*
 * set_operation.c
 *	  Compiles DISTINCT, UNION, INTERSECT and EXCEPT.
 *
 * UNION ALL is the blocks of both sides.  The others group that by all columns,
 * count the rows from each side, and yield as many copies as the counts call for.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "plan/internal.h"

static Query *operand(Query *query, Node *node, const SetOperationStmt *parent);
static Query *count_sides(const SetOperationStmt *operation, Query *left, Query *right);

/* The blocks of a SELECT DISTINCT.  The query is consumed. */
List *
compile_distinct(Planner *planner, Query *query)
{
	query->distinctClause = NIL;
	query = query_select_from(query);
	query_group_by(query, query_outputs(query));
	return compile_aggregate(planner, query);
}

/* The blocks of a query that is a set operation. */
List *
compile_set_operation(Planner *planner, Query *query)
{
	SetOperationStmt *operation = castNode(SetOperationStmt, query->setOperations);
	Query *left = operand(query, operation->larg, operation);
	Query *right = operand(query, operation->rarg, operation);
	List *blocks;

	if (operation->op != SETOP_UNION)
		return compile_query(planner, count_sides(operation, left, right));
	if (!operation->all)
		return compile_distinct(planner, query_union_all(left, right));
	blocks = compile_select(planner, left);
	return list_concat(blocks, compile_select(planner, right));
}

/* One side of a set operation as a query, with the column types that the operation resolved. */
static Query *
operand(Query *query, Node *node, const SetOperationStmt *parent)
{
	Query *side;
	ListCell *cell;

	if (IsA(node, RangeTblRef))
		side = copyObject(rt_fetch(((RangeTblRef *) node)->rtindex, query->rtable)->subquery);
	else
	{
		SetOperationStmt *operation = castNode(SetOperationStmt, node);

		check_stack_depth();
		side = query_union_all(operand(query, operation->larg, operation),
							   operand(query, operation->rarg, operation));
		castNode(SetOperationStmt, side->setOperations)->op = operation->op;
		castNode(SetOperationStmt, side->setOperations)->all = operation->all;
		castNode(SetOperationStmt, side->setOperations)->groupClauses = operation->groupClauses;
	}

	side = query_select_from(side);
	foreach(cell, side->targetList)
	{
		TargetEntry *output = lfirst(cell);
		int i = foreach_current_index(cell);
		Oid type = list_nth_oid(parent->colTypes, i);

		output->expr = (Expr *) applyRelabelType(
			coerce_to_common_type(NULL, (Node *) output->expr, type, "UNION"), type,
			list_nth_int(parent->colTypmods, i), list_nth_oid(parent->colCollations, i),
			COERCE_IMPLICIT_CAST, -1, false);
	}
	return side;
}

/* INTERSECT or EXCEPT, as a grouping. */
static Query *
count_sides(const SetOperationStmt *operation, Query *left, Query *right)
{
	Expr *zero = bigint_constant(0);
	Aggref *counts[2];
	Expr *copies;
	List *columns;
	Query *query;

	query_add_output(left, (Expr *) makeBoolConst(true, false));
	query_add_output(right, (Expr *) makeBoolConst(false, false));
	query = query_select_from(query_union_all(left, right));
	columns = query_outputs(query);
	for (int side = 0; side < 2; side++)
	{
		counts[side] = aggregate_call(F_COUNT_, INT8OID, NULL);
		counts[side]->aggfilter = side == 0 ? llast(columns) : make_notclause(llast(columns));
	}
	columns = list_delete_last(columns);

	if (operation->op == SETOP_INTERSECT)
		copies = binary_call(F_INT8SMALLER, INT8OID, counts[0], counts[1]);
	else if (operation->all)
		copies = binary_call(F_INT8MI, INT8OID, counts[0], counts[1]);
	else
		copies = binary_call(F_INT8MI, INT8OID, bigint_constant(1), counts[1]);

	if (operation->all)
	{
		FuncExpr *series = (FuncExpr *) binary_call(F_GENERATE_SERIES_INT8_INT8, INT8OID,
													bigint_constant(1), copies);

		series->funcretset = true;
		query_set_outputs(query, lappend(list_copy(columns), series));
	}
	else
	{
		query_set_outputs(query, columns);
		query->havingQual = (Node *) binary_call(F_INT8GT, BOOLOID, copies, zero);
	}
	query_group_by(query, columns);
	query = query_select_from(query);
	query_set_outputs(query, list_truncate(query_outputs(query), list_length(columns)));
	return query;
}
