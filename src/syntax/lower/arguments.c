/*
 * arguments.c
 *	  Checks and evaluates the arguments of streaming functions.  Errors point at the argument.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "functions/period.h"
#include "syntax/lower/lowering.h"

static bool has_variable(Node *node, void *context);
static Node *analyze_constant(Lowering *lowering, Node *raw);

/* Raises unless a call has so many plain arguments, and no clause that it cannot take. */
void
lowering_check_call(Lowering *lowering, const FuncCall *call, int least, int most,
					const char *usage)
{
	const char *name = strVal(llast(call->funcname));
	int count = list_length(call->args);
	bool is_aggregate = strcmp(name, "latest") == 0 || strcmp(name, "earliest") == 0;
	bool has_clause = call->agg_star || call->agg_distinct || call->func_variadic ||
					  (call->agg_filter != NULL && !is_aggregate) ||
					  (call->over != NULL && !is_aggregate && strcmp(name, "lag") != 0 &&
					   strcmp(name, "lags") != 0);
	ListCell *cell;

	/* The PARTITION BY of session() is a list of plain columns. */
	foreach(cell, call->agg_order)
		has_clause |= IsA(lfirst(cell), SortBy);
	foreach(cell, call->args)
		has_clause |= IsA(lfirst(cell), NamedArgExpr);

	if (count < least || count > most || has_clause)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				has_clause	   ? errmsg("%s() takes only plain arguments", name)
				: count > most ? errmsg("too many arguments for %s()", name)
							   : errmsg("too few arguments for %s()", name),
				errhint("Write %s.", usage),
				parser_errposition(lowering->pstate, count > most
														 ? exprLocation(list_nth(call->args, most))
														 : call->location));
}

/* Refuses a function where it has no meaning. */
void
lowering_refuse_call(Lowering *lowering, int location, const char *message, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("%s", message),
			errhint("%s", hint), parser_errposition(lowering->pstate, location));
}

/* Whether an expression has no column, parameter or subquery. */
bool
argument_is_constant(Node *raw)
{
	return !has_variable(raw, NULL);
}

/* Whether an argument is meant as a duration, rather than as a time or a condition. */
bool
argument_is_duration(Lowering *lowering, Node *raw)
{
	Oid type = argument_is_constant(raw) ? exprType(analyze_constant(lowering, raw)) : BOOLOID;

	return type != BOOLOID && !is_time_type(getBaseType(type));
}

/* The value of an argument that must be a constant of this type. */
Datum
constant_argument(Lowering *lowering, Node *raw, Oid type, const char *role)
{
	const char *hint = type == INTERVALOID ? "Write a duration such as 5s, or an interval constant."
					   : type == BOOLOID   ? "Write true or false."
										   : "Write a whole number.";
	Node *given = argument_is_constant(raw) ? analyze_constant(lowering, raw) : NULL;
	Node *value = given;
	ParseCallbackState callback;

	setup_parser_errposition_callback(&callback, lowering->pstate, exprLocation(raw));
	if (given != NULL)
	{
		value = coerce_to_target_type(lowering->pstate, given, exprType(given), type, -1,
									  COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
		if (value == NULL)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("%s must be of type %s, not %s", role, format_type_be(type),
						   format_type_be(exprType(given))),
					errhint("%s", hint));
		assign_expr_collations(lowering->pstate, value);
		value = eval_const_expressions(NULL, value);
	}
	if (value == NULL || !IsA(value, Const) || ((Const *) value)->constisnull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be a constant that is not null", role), errhint("%s", hint));
	cancel_parser_errposition_callback(&callback);
	return ((Const *) value)->constvalue;
}

/* The value of an integer or bigint argument that must not be negative. */
int64
count_argument(Lowering *lowering, Node *raw, Oid type, const char *role)
{
	Datum value = constant_argument(lowering, raw, type, role);
	int64 count = type == INT4OID ? DatumGetInt32(value) : DatumGetInt64(value);

	if (count < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be negative", role), errhint("Give zero or more."),
				parser_errposition(lowering->pstate, exprLocation(raw)));
	return count;
}

/* The microseconds of a duration that must not be negative. */
int64
length_argument(Lowering *lowering, Node *raw, const char *role)
{
	Interval *interval = DatumGetIntervalP(constant_argument(lowering, raw, INTERVALOID, role));
	ParseCallbackState callback;
	int64 length;

	setup_parser_errposition_callback(&callback, lowering->pstate, exprLocation(raw));
	length = interval_microseconds(interval, role);
	cancel_parser_errposition_callback(&callback);
	return length;
}

/* The period of a duration that must be positive. */
Period
period_argument(Lowering *lowering, Node *raw, const char *role)
{
	Interval *interval = DatumGetIntervalP(constant_argument(lowering, raw, INTERVALOID, role));
	ParseCallbackState callback;
	Period period;

	setup_parser_errposition_callback(&callback, lowering->pstate, exprLocation(raw));
	period = period_from_interval(interval, role);
	cancel_parser_errposition_callback(&callback);
	return period;
}

/* A raw tree walker that finds a column, parameter or subquery. */
static bool
has_variable(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, ColumnRef) || IsA(node, ParamRef) || IsA(node, SubLink) ||
		   raw_expression_tree_walker(node, has_variable, context);
}

/* Analyzes an expression that needs no FROM clause. */
static Node *
analyze_constant(Lowering *lowering, Node *raw)
{
	ParseState *pstate = make_parsestate(NULL);

	pstate->p_sourcetext = lowering->pstate->p_sourcetext;
	return transformExpr(pstate, copyObject(raw), EXPR_KIND_FROM_FUNCTION);
}
