/*
 * fallibility.c
 *	  Decides whether an expression or query can raise an error that depends on the data.
 *
 * What can fail must be evaluated only where the plain query evaluates it, which costs stages.
 * So a function that is missing from these lists costs time, never correctness.  Exceeding the
 * 1 GB of a value, or the 131,072 digits of a numeric, does not count as failing.
 *
 * The answer shapes the plan, and so the lists are a stored format.  They go by name and not by
 * LEAKPROOF, which differs between versions of PostgreSQL and which ALTER FUNCTION can change.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/choices.h"
#include "plan/clock.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/events.h"
#include "querytree/querytree.h"

typedef enum Fallibility
{
	FAILS_NEVER,
	FAILS_ON_OVERFLOW,
	FAILS_ON_BAD_VALUES
} Fallibility;

/* Each list is of built-in functions, with a space on both sides of each name. */
static const char never_failing[] =
	" anytextcat array_length arraycontained arraycontains arrayoverlap bit_and bit_or bit_xor"
	" bool_and bool_or boolne btrim cardinality char_length concat concat_ws count cume_dist"
	" dense_rank every first_value initcap int8gt json_agg json_build_array jsonb_agg"
	" jsonb_array_element jsonb_array_element_text jsonb_build_array jsonb_contained"
	" jsonb_contains jsonb_exists jsonb_extract_path jsonb_extract_path_text jsonb_object_field"
	" jsonb_object_field_text jsonb_typeof lag last_value lead left length lower lower_inf ltrim"
	" max md5 min mode num_nonnulls num_nulls numeric_add numeric_mul numeric_sub numeric_uminus"
	" percent_rank range_contains range_contains_elem range_overlaps rank replace right"
	" row_number row_to_json rtrim starts_with string_agg strpos text textanycat textcat to_json"
	" to_jsonb ts_match_vq unnest upper upper_inf ";

/* With constants for all but the first argument, these fail for every row or for none. */
static const char failing_by_later_arguments[] =
	" bpchariclike bpcharicnlike bpcharlike bpcharnlike bpcharregexeq round split_part substr"
	" substring texticlike texticnlike texticregexeq texticregexne textlike textnlike textregexeq"
	" textregexne to_char trunc ";

/* These take the name of a unit first. */
static const char failing_by_unit[] = " date_part date_trunc extract ";

static const char divisions[] =
	" int24div int2div int2mod int48div int4div int4mod int84div int8div int8mod numeric_div"
	" numeric_mod ";

/* These overflow only on floats, intervals and money. */
static const char sums[] = " avg stddev stddev_pop stddev_samp sum var_pop var_samp variance ";

/* The names of the operators that fail only if their result is out of range. */
static const char arithmetic[] = " + - * ";

static bool find_demanded(Node *node, void *context);
static Fallibility fallibility(Node *node);
static bool fallibility_walker(Node *node, Fallibility *worst);
static Fallibility node_fallibility(Node *node);
static Fallibility operator_fallibility(Oid operator, List * args);
static Fallibility call_fallibility(Oid function, List *args);
static Fallibility cast_fallibility(Oid function, Oid source);
static bool is_exact_number(Oid type);
static bool has_constant_keys(List *args);
static bool is_positive_integer(Node *node);
static bool has_one_row_at_most(const Query *query);
static bool is_listed(const char *name, const char *list);
static bool varies(Node *node, void *context);
static bool reads_events(Query *query);
static bool depends_on_arrival(Node *node, void *context);

/* Whether evaluating an expression or query for a row that nothing needs could raise an error. */
bool
can_fail(Node *node)
{
	return !plan_follows_choice(CHOICE_EAGER_EVALUATION) && fallibility(node) != FAILS_NEVER;
}

/*
 * Whether a subquery must be evaluated only for the outer rows that need it.  It then has to keep
 * the events that it reads, which is too much to pay for a mere overflow.  What goes by the order
 * of arrival cannot wait for an outer row at all.
 */
bool
needs_demand(Query *subquery)
{
	if (plan_follows_choice(CHOICE_EAGER_EVALUATION))
		return false;
	return fallibility((Node *) subquery) >
			   (reads_events(subquery) ? FAILS_ON_OVERFLOW : FAILS_NEVER) &&
		   !depends_on_arrival((Node *) subquery, NULL);
}

/* Whether an expression has a streaming subquery for which needs_demand() holds. */
bool
has_demanded_sublink(Node *node)
{
	return find_demanded(node, NULL);
}

/* The tree walker of has_demanded_sublink(). */
static bool
find_demanded(Node *node, void *context)
{
	if (node != NULL && IsA(node, Query))
		return is_streaming(node) && needs_demand((Query *) node);
	return expression_tree_walker(node, find_demanded, context);
}

/* The worst Fallibility of anything in an expression or query. */
static Fallibility
fallibility(Node *node)
{
	Fallibility worst = FAILS_NEVER;

	fallibility_walker(node, &worst);
	return worst;
}

/* A tree walker that raises *worst to the fallibility of each node. */
static bool
fallibility_walker(Node *node, Fallibility *worst)
{
	Fallibility own;

	if (node == NULL)
		return false;

	/* What is computed from the clock alone does not depend on the data. */
	if (IsA(node, SubLink) && is_clock_subquery((Query *) ((SubLink *) node)->subselect))
		return fallibility_walker(((SubLink *) node)->testexpr, worst);
	if (IsA(node, Query))
		return !is_clock_subquery((Query *) node) &&
			   query_tree_walker((Query *) node, fallibility_walker, worst, 0);
	own = node_fallibility(node);
	if (own > *worst && varies(node, NULL))
		*worst = own;
	return *worst == FAILS_ON_BAD_VALUES || expression_tree_walker(node, fallibility_walker, worst);
}

/* The fallibility of one node, leaving its children aside. */
static Fallibility
node_fallibility(Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
			return call_fallibility(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args);
		case T_Aggref:
			return call_fallibility(((Aggref *) node)->aggfnoid,
									get_tlist_exprs(((Aggref *) node)->args, false));
		case T_WindowFunc:
			return call_fallibility(((WindowFunc *) node)->winfnoid, ((WindowFunc *) node)->args);
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_OpExpr:
			return operator_fallibility(((OpExpr *) node)->opno, ((OpExpr *) node)->args);
		case T_ScalarArrayOpExpr:
			return operator_fallibility(((ScalarArrayOpExpr *) node)->opno,
										((ScalarArrayOpExpr *) node)->args);
		case T_CoerceViaIO:
			return TypeCategory(exprType(node)) == TYPCATEGORY_STRING ? FAILS_NEVER
																	  : FAILS_ON_BAD_VALUES;
		case T_ArrayExpr:
			return ((ArrayExpr *) node)->multidims ? FAILS_ON_BAD_VALUES : FAILS_NEVER;
		case T_SubLink:
		{
			const SubLink *sublink = (SubLink *) node;
			const Query *subquery = (Query *) sublink->subselect;

			if (sublink->subLinkType == ARRAY_SUBLINK)
				return type_is_array(exprType(linitial(query_outputs(subquery))))
						   ? FAILS_ON_BAD_VALUES
						   : FAILS_NEVER;
			if (sublink->subLinkType == EXPR_SUBLINK || sublink->subLinkType == ROWCOMPARE_SUBLINK)
				return has_one_row_at_most(subquery) ? FAILS_NEVER : FAILS_ON_BAD_VALUES;
			return FAILS_NEVER;
		}

		case T_ArrayCoerceExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_CommonTableExpr:
		case T_Const:
		case T_ConvertRowtypeExpr:
		case T_FieldSelect:
		case T_FromExpr:
		case T_GroupingFunc:
		case T_JoinExpr:
		case T_List:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_NullTest:
		case T_Param:
		case T_RangeTblFunction:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_RowCompareExpr:
		case T_RowExpr:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_SubscriptingRef:
		case T_TargetEntry:
		case T_Var:
			return FAILS_NEVER;
		default:
			return FAILS_ON_BAD_VALUES;
	}
}

/* The fallibility of an operator.  An index must be able to compare any two values. */
static Fallibility
operator_fallibility(Oid operator, List * args)
{
	Fallibility own;

	if (get_op_btree_interpretation(operator) != NIL)
		return FAILS_NEVER;
	own = call_fallibility(get_opcode(operator), args);
	if (operator<FirstNormalObjectId && is_listed(get_opname(operator), arithmetic) &&
		strchr("NDT", TypeCategory(exprType(linitial(args)))) != NULL)
		return Min(own, FAILS_ON_OVERFLOW);
	return own;
}

/* The fallibility of a function or aggregate, leaving aside that of its arguments. */
static Fallibility
call_fallibility(Oid function, List *args)
{
	const char *name;
	Oid type;

	if (is_extension_function(function))
		return is_own_function(function, OWN_ONLY_VALUE) ? FAILS_ON_BAD_VALUES : FAILS_NEVER;
	if (function >= FirstNormalObjectId)
		return FAILS_ON_BAD_VALUES;
	name = get_func_name(function);
	if (args == NIL || is_listed(name, never_failing))
		return FAILS_NEVER;

	type = getBaseType(exprType(linitial(args)));
	if (is_listed(name, sums))
		return is_exact_number(type) ? FAILS_NEVER : FAILS_ON_OVERFLOW;
	if ((is_listed(name, failing_by_later_arguments) &&
		 !varies((Node *) list_copy_tail(args, 1), NULL)) ||
		(is_listed(name, failing_by_unit) && !varies(linitial(args), NULL)) ||
		(is_listed(name, divisions) && is_positive_integer(llast(args))) ||
		(is_listed(name, " json_build_object jsonb_build_object ") && has_constant_keys(args)) ||
		(is_listed(name, " array_agg ") && !type_is_array(type)))
		return FAILS_NEVER;
	return list_length(args) == 1 ? cast_fallibility(function, type) : FAILS_ON_BAD_VALUES;
}

/* The fallibility of a function of one argument.  An implicit cast keeps a value's meaning. */
static Fallibility
cast_fallibility(Oid function, Oid source)
{
	Oid target = get_func_rettype(function);
	Oid cast;

	if (TypeCategory(source) == TYPCATEGORY_STRING || target == OIDOID ||
		find_coercion_pathway(target, source, COERCION_IMPLICIT, &cast) != COERCION_PATH_FUNC ||
		cast != function)
		return FAILS_ON_BAD_VALUES;
	return source != NUMERICOID && (is_exact_number(source) || source == FLOAT4OID)
			   ? FAILS_NEVER
			   : FAILS_ON_OVERFLOW;
}

/* Whether a type is an integer or numeric. */
static bool
is_exact_number(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID;
}

/* Whether every other argument, from the first, is a constant. */
static bool
has_constant_keys(List *args)
{
	for (int i = 0; i < list_length(args); i += 2)
	{
		if (!IsA(list_nth(args, i), Const))
			return false;
	}
	return exprType(linitial(args)) != TEXTARRAYOID;
}

/* Whether an expression is an integer constant above zero, perhaps cast to a wider type. */
static bool
is_positive_integer(Node *node)
{
	const FuncExpr *call = (FuncExpr *) node;
	const Const *value = (Const *) node;

	if (IsA(node, FuncExpr) && list_length(call->args) == 1 &&
		cast_fallibility(call->funcid, exprType(linitial(call->args))) == FAILS_NEVER)
		return is_positive_integer(linitial(call->args));
	return IsA(node, Const) && value->consttype == INT4OID && !value->constisnull &&
		   DatumGetInt32(value->constvalue) > 0;
}

/* Whether a query's form shows that it cannot have two rows. */
static bool
has_one_row_at_most(const Query *query)
{
	Node *limit = eval_const_expressions(NULL, query->limitCount);

	if (limit != NULL && IsA(limit, Const) && !((Const *) limit)->constisnull &&
		DatumGetInt64(((Const *) limit)->constvalue) <= 1 &&
		query->limitOption != LIMIT_OPTION_WITH_TIES)
		return true;
	if (query->hasTargetSRFs || query->setOperations != NULL || query->groupingSets != NIL)
		return false;
	return query->jointree->fromlist == NIL || (is_grouped(query) && query->groupClause == NIL);
}

/* Whether a name is a word of a list. */
static bool
is_listed(const char *name, const char *list)
{
	return strstr(list, psprintf(" %s ", name)) != NULL;
}

/* A tree walker that finds what can differ from row to row, or is a user's function. */
static bool
varies(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, Param) || IsA(node, CaseTestExpr) || IsA(node, Aggref) ||
		IsA(node, GroupingFunc) || IsA(node, WindowFunc) || IsA(node, SubLink) ||
		(IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid >= FirstNormalObjectId))
		return true;
	return expression_tree_walker(node, varies, context);
}

/* Whether a query reads a table as events. */
static bool
reads_events(Query *query)
{
	ListCell *cell;

	foreach(cell, streaming_entries(query))
	{
		if (rte_source_mode(lfirst(cell)) != SOURCE_ALL)
			return true;
	}
	return false;
}

/* A tree walker that finds a reference to the order or time in which a subquery's rows arrive. */
static bool
depends_on_arrival(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup == 0 &&
			   ((Var *) node)->varattno >= ARRIVAL_NUMBER_ATTNUM;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, depends_on_arrival, context, 0);
	return expression_tree_walker(node, depends_on_arrival, context);
}
