/*
 * calls.c
 *	  The expressions that read the clock, and how each follows from a timestamptz.
 *
 * clock_timestamp() and timeofday() are not among them.  They are volatile calls like any other.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "functions/own.h"
#include "plan/clock/internal.h"
#include "querytree/querytree.h"

/* A word that the input functions of dates and times take from the clock. */
typedef struct ClockWord
{
	const char *word;
	bool is_midnight;
	int days;
} ClockWord;

static const ClockWord clock_words[] = {
	{.word = "now"},
	{.word = "today", .is_midnight = true},
	{.word = "tomorrow", .is_midnight = true, .days = 1},
	{.word = "yesterday", .is_midnight = true, .days = -1},
};

static bool is_age_call(const Node *node);
static const ClockWord *cast_clock_word(const Node *node);
static bool is_word(const Node *node, const char *word);
static const char *keyword_of_type(Oid type);
static bool collect_calls(Node *node, List **calls);
static bool condition_walker(Node *node, void *context);
static Node *cast_to(Node *value, Oid type, int32 typmod);

/* Whether a node is now(), current_date, age(x), 'now'::text::date or one of their kin. */
bool
is_clock_call(const Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid : InvalidOid;

	if (IsA(node, SQLValueFunction))
		return keyword_of_type(exprType(node)) != NULL;
	return function == F_NOW || function == F_TRANSACTION_TIMESTAMP ||
		   function == F_STATEMENT_TIMESTAMP || is_age_call(node) ||
		   is_catalog_function(function, "now64") || cast_clock_word(node) != NULL;
}

/* The clock calls in an expression or query, at all levels. */
List *
clock_calls_in(Node *node)
{
	List *calls = NIL;

	collect_calls(node, &calls);
	return calls;
}

/* Whether a WHERE, ON or HAVING clause reads the clock, at any level. */
bool
has_clock_in_condition(Node *node)
{
	return condition_walker(node, NULL);
}

/* What to call a clock call in a message. */
char *
clock_call_name(const Node *call)
{
	if (IsA(call, FuncExpr))
		return psprintf("%s()", get_func_name(((const FuncExpr *) call)->funcid));
	return pstrdup(keyword_of_type(exprType(call)));
}

/* An expression for what a clock call gives when the time is "moment", a timestamptz. */
Node *
clock_call_at(Node *call, Node *moment)
{
	const ClockWord *word = cast_clock_word(call);

	if (is_age_call(call))
	{
		Node *since = linitial(((FuncExpr *) call)->args);
		bool has_zone = ((FuncExpr *) call)->funcid == F_AGE_TIMESTAMPTZ;
		Node *midnight =
			cast_to(cast_to(moment, DATEOID, -1), has_zone ? TIMESTAMPTZOID : TIMESTAMPOID, -1);

		return (Node *) binary_call(has_zone ? F_AGE_TIMESTAMPTZ_TIMESTAMPTZ
											 : F_AGE_TIMESTAMP_TIMESTAMP,
									INTERVALOID, midnight, since);
	}
	if (IsA(call, FuncExpr) && is_catalog_function(((FuncExpr *) call)->funcid, "now64"))
		return (Node *) makeFuncExpr(
			F_DATE_TRUNC_TEXT_TIMESTAMPTZ, TIMESTAMPTZOID,
			list_make2(makeConst(TEXTOID, -1, InvalidOid, -1, CStringGetTextDatum("milliseconds"),
								 false, false),
					   moment),
			InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	if (word != NULL && word->is_midnight)
		moment = (Node *) binary_call(F_DATE_PLI, DATEOID, cast_to(moment, DATEOID, -1),
									  makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
												Int32GetDatum(word->days), false, true));
	return cast_to(moment, exprType(call), exprTypmod(call));
}

/*
 * What stands for one of the clocks in a classified query.  A definition has no other
 * parameters.
 */
Node *
clock_parameter(ClockKind kind)
{
	Param *parameter = makeNode(Param);

	parameter->paramkind = PARAM_EXTERN;
	parameter->paramid = (int) kind + 1;
	parameter->paramtype = TIMESTAMPTZOID;
	parameter->paramtypmod = -1;
	parameter->location = -1;
	return (Node *) parameter;
}

/* Whether a node is a clock_parameter(), and if so of which kind. */
bool
is_clock_parameter(const Node *node, ClockKind *kind)
{
	if (!IsA(node, Param) || ((const Param *) node)->paramkind != PARAM_EXTERN)
		return false;
	*kind = (ClockKind) (((const Param *) node)->paramid - 1);
	return true;
}

/*
 * Whether a node compares two things: by a boolean operator, or by OVERLAPS.  A side that is a row
 * of values is returned as a List.
 */
bool
comparison_sides(Node *node, Node **left, Node **right)
{
	List *args = NIL;

	if (IsA(node, RowCompareExpr))
		args = list_make2(((RowCompareExpr *) node)->largs, ((RowCompareExpr *) node)->rargs);
	else if (IsA(node, ScalarArrayOpExpr))
		args = ((ScalarArrayOpExpr *) node)->args;
	else if ((IsA(node, OpExpr) || IsA(node, DistinctExpr)) && exprType(node) == BOOLOID)
		args = ((OpExpr *) node)->args;
	else if (IsA(node, FuncExpr) && list_length(((FuncExpr *) node)->args) == 4 &&
			 strcmp(get_func_name(((FuncExpr *) node)->funcid), "overlaps") == 0)
		args = list_make2(list_truncate(list_copy(((FuncExpr *) node)->args), 2),
						  list_copy_tail(((FuncExpr *) node)->args, 2));

	if (list_length(args) != 2)
		return false;
	*left = linitial(args);
	*right = lsecond(args);
	return true;
}

/* The two operands of "a - b" or "extract(epoch FROM a - b)", if they have one type; or NIL. */
List *
difference_operands(Node *node)
{
	FuncExpr *call = (FuncExpr *) node;
	OpExpr *minus;

	if (IsA(node, FuncExpr) &&
		(call->funcid == F_EXTRACT_TEXT_INTERVAL || call->funcid == F_DATE_PART_TEXT_INTERVAL) &&
		is_word(linitial(call->args), "epoch"))
		node = lsecond(call->args);

	minus = (OpExpr *) node;
	if (!IsA(node, OpExpr) || list_length(minus->args) != 2 || minus->opno >= FirstNormalObjectId ||
		strcmp(get_opname(minus->opno), "-") != 0 ||
		exprType(linitial(minus->args)) != exprType(lsecond(minus->args)))
		return NIL;
	return minus->args;
}

/* Whether a node is age() of one timestamp, which counts from the last midnight. */
static bool
is_age_call(const Node *node)
{
	return IsA(node, FuncExpr) && (((const FuncExpr *) node)->funcid == F_AGE_TIMESTAMPTZ ||
								   ((const FuncExpr *) node)->funcid == F_AGE_TIMESTAMP);
}

/* The word in a cast such as 'now'::text::date, which old dumps have for current_date; or NULL. */
static const ClockWord *
cast_clock_word(const Node *node)
{
	if (!IsA(node, CoerceViaIO) || keyword_of_type(exprType(node)) == NULL)
		return NULL;
	for (size_t i = 0; i < lengthof(clock_words); i++)
	{
		if (!is_word((Node *) ((const CoerceViaIO *) node)->arg, clock_words[i].word))
			continue;
		if (clock_words[i].is_midnight &&
			(exprType(node) == TIMEOID || exprType(node) == TIMETZOID))
			return NULL;
		return &clock_words[i];
	}
	return NULL;
}

/* Whether a node is this constant text, in any case. */
static bool
is_word(const Node *node, const char *word)
{
	const Const *constant = (const Const *) node;

	return IsA(node, Const) && constant->consttype == TEXTOID && !constant->constisnull &&
		   pg_strcasecmp(TextDatumGetCString(constant->constvalue), word) == 0;
}

/* The SQL keyword that gives the clock in this type, or NULL. */
static const char *
keyword_of_type(Oid type)
{
	switch (type)
	{
		case DATEOID:
			return "current_date";
		case TIMEOID:
			return "localtime";
		case TIMETZOID:
			return "current_time";
		case TIMESTAMPOID:
			return "localtimestamp";
		case TIMESTAMPTZOID:
			return "current_timestamp";
		default:
			return NULL;
	}
}

/* A tree walker that collects the clock calls. */
static bool
collect_calls(Node *node, List **calls)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_calls, calls, 0);
	if (is_clock_call(node))
		*calls = lappend(*calls, node);
	return expression_tree_walker(node, collect_calls, calls);
}

/* The tree walker behind has_clock_in_condition(). */
static bool
condition_walker(Node *node, void *context)
{
	Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, condition_walker, context);
	return clock_calls_in((Node *) list_make2(query->jointree, query->havingQual)) != NIL ||
		   query_tree_walker(query, condition_walker, context, 0);
}

/* A cast from one type of date or time to another. */
static Node *
cast_to(Node *value, Oid type, int32 typmod)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, typmod, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}
