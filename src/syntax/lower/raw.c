/*
 * raw.c
 *	  Builds and inspects raw parse trees.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"

#include "functions/own.h"
#include "functions/period.h"
#include "syntax/lower/lowering.h"

static A_Const *raw_constant(int location);

/* Where a statement has its query; the statement's own place if it wraps none. */
Node **
query_of_statement(Node **statement)
{
	if (IsA(*statement, ViewStmt))
		return &((ViewStmt *) *statement)->query;
	if (IsA(*statement, CreateTableAsStmt))
		return &((CreateTableAsStmt *) *statement)->query;
	if (IsA(*statement, ExplainStmt))
		return &((ExplainStmt *) *statement)->query;
	return statement;
}

/* Whether a node is a call of this unqualified name. */
bool
raw_is_call_of(Node *node, const char *name)
{
	return node != NULL && IsA(node, FuncCall) && list_length(((FuncCall *) node)->funcname) == 1 &&
		   strcmp(strVal(linitial(((FuncCall *) node)->funcname)), name) == 0;
}

/* The node, if it is a call that raw_own_call() could have made; otherwise NULL. */
FuncCall *
raw_own_call_of(Node *node, OwnFunction function)
{
	FuncCall *call = (FuncCall *) node;

	return node != NULL && IsA(node, FuncCall) && equal(call->funcname, own_function_name(function))
			   ? call
			   : NULL;
}

/* The column that a node names, "*" included; "" if it is no ColumnRef. */
const char *
raw_last_field(Node *node)
{
	Node *field = IsA(node, ColumnRef) ? llast(((ColumnRef *) node)->fields) : NULL;

	if (field != NULL && IsA(field, A_Star))
		return "*";
	return field != NULL && IsA(field, String) ? strVal(field) : "";
}

/* A call of a function of the extension. */
FuncCall *
raw_own_call(OwnFunction function, List *args, int location)
{
	return makeFuncCall(own_function_name(function), args, COERCE_EXPLICIT_CALL, location);
}

/* Gives a call an OVER clause with these expressions, and returns it. */
FuncCall *
raw_with_window(FuncCall *call, List *partition, List *order)
{
	ListCell *cell;

	call->over = makeNode(WindowDef);
	call->over->partitionClause = copyObject(partition);
	call->over->frameOptions = FRAMEOPTION_DEFAULTS;
	call->over->location = call->location;
	foreach(cell, order)
	{
		SortBy *key = makeNode(SortBy);

		key->node = copyObject(lfirst(cell));
		key->location = -1;
		call->over->orderClause = lappend(call->over->orderClause, key);
	}
	return call;
}

/* A string literal. */
Node *
raw_string(const char *value, int location)
{
	A_Const *constant = raw_constant(location);

	constant->val.sval = *makeString(pstrdup(value));
	return (Node *) constant;
}

/* TRUE or FALSE */
Node *
raw_boolean(bool value)
{
	A_Const *constant = raw_constant(-1);

	constant->val.boolval = *makeBoolean(value);
	return (Node *) constant;
}

/* NULL */
Node *
raw_null(void)
{
	A_Const *constant = raw_constant(-1);

	constant->isnull = true;
	return (Node *) constant;
}

/* A cast to a built-in type. */
Node *
raw_cast(Node *expr, const char *type)
{
	TypeCast *cast = makeNode(TypeCast);

	cast->arg = expr;
	cast->typeName = SystemTypeName(pstrdup(type));
	cast->location = exprLocation(expr);
	return (Node *) cast;
}

/* A number of a built-in type. */
Node *
raw_number(int64 value, const char *type)
{
	return raw_cast(raw_string(psprintf(INT64_FORMAT, value), -1), type);
}

/* An interval that period_from_interval() turns into this period. */
Node *
raw_period(Period period)
{
	static const char *const units[] = {
		[PERIOD_MICROSECONDS] = "microseconds", [PERIOD_DAYS] = "days", [PERIOD_MONTHS] = "months"};

	return raw_cast(raw_string(psprintf(INT64_FORMAT " %s", period.length, units[period.unit]), -1),
					"interval");
}

/* An interval of fixed length. */
Node *
raw_microseconds(int64 length)
{
	return raw_period((Period){.unit = PERIOD_MICROSECONDS, .length = length});
}

/* "relation.column", or "relation.*" if the column is NULL. */
Node *
raw_column(const char *relation, const char *column, int location)
{
	ColumnRef *reference = makeNode(ColumnRef);

	reference->fields = list_make2(makeString(pstrdup(relation)),
								   column != NULL ? (Node *) makeString(pstrdup(column))
												  : (Node *) makeNode(A_Star));
	reference->location = location;
	return (Node *) reference;
}

/* An entry of a select list.  The name may be NULL. */
ResTarget *
raw_target(void *expr, const char *name)
{
	ResTarget *target = makeNode(ResTarget);

	target->val = expr;
	target->name = name != NULL ? pstrdup(name) : NULL;
	target->location = -1;
	return target;
}

/* SELECT targets FROM item */
SelectStmt *
raw_select(List *targets, Node *item)
{
	SelectStmt *select = makeNode(SelectStmt);

	select->targetList = targets;
	select->fromClause = list_make1(item);
	return select;
}

/* A subquery as a FROM item. */
Node *
raw_subquery(SelectStmt *select, const char *alias)
{
	RangeSubselect *item = makeNode(RangeSubselect);

	item->subquery = (Node *) select;
	item->alias = makeAlias(alias, NIL);
	return (Node *) item;
}

/* item CROSS JOIN call AS alias */
JoinExpr *
raw_join_to_call(Node *item, FuncCall *call, const char *alias)
{
	RangeFunction *function = makeNode(RangeFunction);
	JoinExpr *join = makeNode(JoinExpr);

	function->functions = list_make1(list_make2(call, NIL));
	function->alias = makeAlias(alias, NIL);
	join->jointype = JOIN_INNER;
	join->larg = item;
	join->rarg = (Node *) function;
	return join;
}

/* item CROSS JOIN streamext.streaming('mode') AS alias */
Node *
raw_marked_item(Node *item, const char *mode, const char *alias, int location)
{
	return (Node *) raw_join_to_call(
		item, raw_own_call(OWN_STREAMING, list_make1(raw_string(mode, location)), location), alias);
}

/* A constant without a value yet. */
static A_Const *
raw_constant(int location)
{
	A_Const *constant = makeNode(A_Const);

	constant->location = location;
	return constant;
}
