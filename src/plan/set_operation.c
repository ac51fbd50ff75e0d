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

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "plan/planner.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

static List *compile_branches(Planner *planner, Query *query, Node *node,
							  const SetOperationStmt *top);
static Query *count_sides(Planner *planner, const SetOperationStmt *operation, Query *left,
						  Query *right);
static Expr *count_where(Expr *condition);

/* The blocks of a SELECT DISTINCT.  The query is consumed. */
List *
compile_distinct(Planner *planner, Query *query)
{
	List *clauses = query->distinctClause;
	List *keys = query_outputs(query);
	Query *outer;
	List *remaining;
	ListCell *cell;

	query->distinctClause = NIL;
	outer = query_select_from(query);
	remaining = query_outputs(outer);
	foreach(cell, clauses)
	{
		Expr *column;

		if (!has_custom_equality(lfirst(cell), query->targetList))
			continue;
		column = list_nth(
			query_outputs(outer),
			position_in(&keys, get_sortgroupclause_expr(lfirst(cell), query->targetList)) - 1);
		query_group_like(outer, column, lfirst(cell));
		remaining = list_delete_ptr(remaining, column);
	}
	query_group_by(outer, remaining);
	return compile_aggregate(planner, outer);
}

/* The blocks of a query that is a set operation. */
List *
compile_set_operation(Planner *planner, Query *query)
{
	SetOperationStmt *operation = castNode(SetOperationStmt, query->setOperations);
	Query *left;
	Query *right;

	if (operation->op == SETOP_UNION && operation->all)
		return compile_branches(planner, query, query->setOperations, operation);
	left = set_operation_operand(query, operation->larg, operation);
	right = set_operation_operand(query, operation->rarg, operation);
	if (operation->op != SETOP_UNION)
		return compile_query(planner, count_sides(planner, operation, left, right));
	return compile_distinct(planner, query_union_all(left, right));
}

/*
 * The blocks of a node under a UNION ALL.  A chain of those is taken apart at once, or each level
 * would copy all blocks below it.
 */
static List *
compile_branches(Planner *planner, Query *query, Node *node, const SetOperationStmt *top)
{
	const SetOperationStmt *operation = (SetOperationStmt *) node;
	List *blocks;

	check_stack_depth();
	if (!IsA(node, SetOperationStmt) || operation->op != SETOP_UNION || !operation->all ||
		!equal(operation->colTypes, top->colTypes) ||
		!equal(operation->colCollations, top->colCollations))
		return compile_select(planner, set_operation_operand(query, node, top));
	blocks = compile_branches(planner, query, operation->larg, top);
	return list_concat(blocks, compile_branches(planner, query, operation->rarg, top));
}

/* One side of a set operation as a query, with the column types that the operation resolved. */
Query *
set_operation_operand(Query *query, Node *node, const SetOperationStmt *parent)
{
	Query *side;
	ListCell *cell;

	if (IsA(node, RangeTblRef))
		side = copyObject(rt_fetch(((RangeTblRef *) node)->rtindex, query->rtable)->subquery);
	else
	{
		SetOperationStmt *operation = castNode(SetOperationStmt, node);

		check_stack_depth();
		side = query_union_all(set_operation_operand(query, operation->larg, operation),
							   set_operation_operand(query, operation->rarg, operation));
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

/* INTERSECT or EXCEPT, as a grouping.  Of equal values, it shows one from the left side. */
static Query *
count_sides(Planner *planner, const SetOperationStmt *operation, Query *left, Query *right)
{
	Expr *zero = bigint_constant(0);
	Expr *counts[2];
	Expr *copies;
	Expr *is_left;
	List *columns;
	Query *query;
	bool shows_left;

	query_add_output(left, (Expr *) makeBoolConst(true, false));
	query_add_output(right, (Expr *) makeBoolConst(false, false));
	query = query_select_from(query_union_all(left, right));
	columns = query_outputs(query);
	is_left = llast(columns);
	columns = list_delete_last(columns);
	counts[0] = count_where(is_left);
	counts[1] = count_where(make_notclause(is_left));

	/* The rows of EXCEPT without ALL have no equals on the right. */
	shows_left = (operation->op == SETOP_INTERSECT || operation->all) &&
				 ambiguous_columns(columns) != NIL && !plan_follows_choice(CHOICE_ANY_EQUAL_VALUE);
	if (shows_left)
	{
		query = fold_groups(planner, query, columns, list_make2(counts[0], counts[1]), is_left);
		columns = query_outputs(query);
		counts[0] = list_nth(columns, list_length(columns) - 2);
		counts[1] = llast(columns);
		columns = list_truncate(columns, list_length(columns) - 2);
	}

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
		Node *has_copies = (Node *) binary_call(F_INT8GT, BOOLOID, copies, zero);

		query_set_outputs(query, columns);
		if (shows_left)
			query_add_condition(query, has_copies);
		else
			query->havingQual = has_copies;
	}
	if (!shows_left)
		query_group_by(query, columns);
	query = query_select_from(query);
	query_set_outputs(query, list_truncate(query_outputs(query), list_length(columns)));
	return query;
}

/* count(*) FILTER (WHERE condition) */
static Expr *
count_where(Expr *condition)
{
	Aggref *call = aggregate_call(F_COUNT_, INT8OID, NULL);

	call->aggfilter = condition;
	return (Expr *) call;
}
