/*
 * records.c
 *	  Stores the anonymous records of a recursion as columns of their fields.
 *
 * SEARCH and CYCLE add columns of the types record and record[], which no table can have.  So does
 * a path that is written as "path || ROW(a, b)".  A record is therefore stored as its fields, and
 * an array of records as an array for each field.  That loses nothing if no record is null, all
 * have the same fields, and arrays count from 1, as the expressions that are accepted here ensure.
 * A field that is a bare literal, as in ROW('a', id), has the type unknown, and is stored as text.
 *
 * The "shape" of a column is a RowExpr with the fields of its records, or NULL if it has none.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat/compat.h"
#include "plan/recursion/records.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

typedef struct RecordShape
{
	RowExpr *row; /* NULL if the column is stored as it is */
	bool is_array;
} RecordShape;

static Node *origin_of(Query *query, Node *expr);
static bool is_row_like(Node *expr, const RowExpr *model);
static bool is_path_of(Node *expr, const RowExpr *model);
static void check_path_fields(const RowExpr *row);
static Oid stored_type(Node *field);
static Expr *converted(Expr *value, Oid type);
static Expr *field_of(Expr *record, int number, Node *model);
static Expr *elements_of(Expr *array, Oid type);
static Expr *array_of(Expr *elements);

/* How to store each column of a recursion, given its non-recursive and its recursive term. */
List *
record_shapes(Query *base, Query *step)
{
	List *shapes = NIL;
	ListCell *first;
	ListCell *next;

	forboth(first, query_outputs(base), next, query_outputs(step))
	{
		RecordShape *shape = palloc0(sizeof(RecordShape));
		Node *start = origin_of(base, lfirst(first));
		Node *row = start;

		shape->is_array = IsA(start, ArrayExpr) && ((ArrayExpr *) start)->elements != NIL;
		if (shape->is_array)
			row = linitial(((ArrayExpr *) start)->elements);
		shapes = lappend(shapes, shape);
		if (!IsA(row, RowExpr) || exprType(row) != RECORDOID || ((RowExpr *) row)->args == NIL)
			continue;

		if (shape->is_array)
			check_path_fields((RowExpr *) row);
		if (shape->is_array ? is_path_of(start, (RowExpr *) row) &&
								  is_path_of(origin_of(step, lfirst(next)), (RowExpr *) row)
							: is_row_like(origin_of(step, lfirst(next)), (RowExpr *) row))
			shape->row = (RowExpr *) row;
	}
	return shapes;
}

/* What to store of a recursion's columns.  Columns beyond those that have shapes are passed on. */
List *
records_split(List *shapes, List *columns)
{
	List *stored = NIL;
	ListCell *cell;
	ListCell *column;
	ListCell *field;

	forboth(cell, shapes, column, columns)
	{
		const RecordShape *shape = lfirst(cell);

		if (shape->row == NULL)
		{
			stored = lappend(stored, lfirst(column));
			continue;
		}
		foreach(field, shape->row->args)
		{
			Expr *record = shape->is_array ? elements_of(lfirst(column), RECORDOID)
										   : copyObject((Expr *) lfirst(column));
			Expr *value = field_of(record, foreach_current_index(field) + 1, lfirst(field));

			value = converted(value, stored_type(lfirst(field)));
			stored = lappend(stored, shape->is_array ? array_of(value) : value);
		}
	}
	return list_concat(stored, list_copy_tail(columns, list_length(shapes)));
}

/* The inverse of records_split(). */
List *
records_assemble(List *shapes, List *stored)
{
	List *columns = NIL;
	int position = 0;
	ListCell *cell;
	ListCell *field;

	foreach(cell, shapes)
	{
		const RecordShape *shape = lfirst(cell);
		RowExpr *row = copyObject(shape->row);

		if (row == NULL)
		{
			columns = lappend(columns, list_nth(stored, position++));
			continue;
		}
		foreach(field, row->args)
		{
			Expr *value = list_nth(stored, position++);

			if (shape->is_array)
				value = elements_of(value, stored_type(lfirst(field)));
			lfirst(field) = converted(value, exprType(lfirst(field)));
		}
		columns = lappend(columns, shape->is_array ? array_of((Expr *) row) : (Expr *) row);
	}
	return list_concat(columns, list_copy_tail(stored, position));
}

/* What computes an output of a query, looking through the subqueries that only pass it on. */
static Node *
origin_of(Query *query, Node *expr)
{
	while (IsA(expr, Var) && ((Var *) expr)->varlevelsup == 0 && ((Var *) expr)->varattno > 0 &&
		   query->setOperations == NULL && query->groupingSets == NIL &&
		   bms_is_member(((Var *) expr)->varno, inner_joined_varnos((Node *) query->jointree)) &&
		   rt_fetch(((Var *) expr)->varno, query->rtable)->rtekind == RTE_SUBQUERY)
	{
		query = rt_fetch(((Var *) expr)->varno, query->rtable)->subquery;
		expr = list_nth(query_outputs(query), ((Var *) expr)->varattno - 1);
	}
	return expr;
}

/* Whether an expression is a ROW() whose fields have the types of another's. */
static bool
is_row_like(Node *expr, const RowExpr *model)
{
	ListCell *field;
	ListCell *expected;

	if (!IsA(expr, RowExpr) || list_length(((RowExpr *) expr)->args) != list_length(model->args))
		return false;
	forboth(field, ((RowExpr *) expr)->args, expected, model->args)
	{
		if (exprType(lfirst(field)) != exprType(lfirst(expected)))
			return false;
	}
	return true;
}

/* Whether an expression is an ARRAY[] of such rows, or adds one of those or a row to a column. */
static bool
is_path_of(Node *expr, const RowExpr *model)
{
	OpExpr *concatenation = (OpExpr *) expr;
	FuncExpr *call = (FuncExpr *) expr;
	Oid function;
	List *args;
	Node *added;
	ListCell *cell;

	if (IsA(expr, ArrayExpr))
	{
		foreach(cell, ((ArrayExpr *) expr)->elements)
		{
			if (!is_row_like(lfirst(cell), model))
				return false;
		}
		return true;
	}
	if (!IsA(expr, OpExpr) && !IsA(expr, FuncExpr))
		return false;

	function = IsA(expr, OpExpr) ? get_opcode(concatenation->opno) : call->funcid;
	args = IsA(expr, OpExpr) ? concatenation->args : call->args;
	if (function != F_ARRAY_CAT && function != F_ARRAY_APPEND && function != F_ARRAY_PREPEND)
		return false;
	if (!IsA(linitial(args), Var) && !IsA(lsecond(args), Var))
		return false;
	added = IsA(linitial(args), Var) ? lsecond(args) : linitial(args);
	return is_row_like(added, model) || (IsA(added, ArrayExpr) && is_path_of(added, model));
}

/* Refuses a path of such rows unless an array can hold the values of each field. */
static void
check_path_fields(const RowExpr *row)
{
	ListCell *cell;

	foreach(cell, row->args)
	{
		Oid type = stored_type(lfirst(cell));

		if (!OidIsValid(get_array_type(type)))
			refuse_construct(
				psprintf("a value of type %s in CYCLE, SEARCH DEPTH FIRST or a path of rows",
						 format_type_be(type)),
				"Cast the value to text, or to a domain over its type.");
	}
}

/* The type as which a field of a row is stored. */
static Oid
stored_type(Node *field)
{
	return exprType(field) == UNKNOWNOID ? TEXTOID : exprType(field);
}

/* A value as one of this type, by way of its text if it has another. */
static Expr *
converted(Expr *value, Oid type)
{
	return exprType((Node *) value) == type ? value : convert_by_text(value, type);
}

/* One field of a record, numbered from 1, which has the type and collation of this expression. */
static Expr *
field_of(Expr *record, int number, Node *model)
{
	FieldSelect *field = makeNode(FieldSelect);

	field->arg = record;
	field->fieldnum = (AttrNumber) number;
	field->resulttype = exprType(model);
	field->resulttypmod = -1;
	field->resultcollid = exprCollation(model);
	return (Expr *) field;
}

/* unnest(array), for use in array_of(). */
static Expr *
elements_of(Expr *array, Oid type)
{
	Oid collation = exprCollation((Node *) array);
	FuncExpr *call = makeFuncExpr(F_UNNEST_ANYARRAY, type, list_make1(copyObject(array)), collation,
								  collation, COERCE_EXPLICIT_CALL);

	call->funcretset = true;
	return (Expr *) call;
}

/* ARRAY(SELECT elements) */
static Expr *
array_of(Expr *elements)
{
	Query *query = query_create();

	IncrementVarSublevelsUp((Node *) elements, 1, 0);
	query_set_outputs(query, list_make1(elements));
	return sublink_create(ARRAY_SUBLINK, query);
}
