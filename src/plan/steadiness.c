/*
 * steadiness.c
 *	  Decides whether an expression gives the same result when a row is retracted
 *	  as it did when the row was added.
 *
 * IMMUTABLE is taken at its word.  STABLE covers both now() and functions that
 * only depend on settings, which a stream fixes; those of the second kind are
 * listed here.  One that is missing costs state, never correctness.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/internal.h"

/* Built-in functions that depend on their arguments and on fixed settings.  "*" matches the rest.
 */
static const char *const settings_only[] = {
	"anytextcat",	"array_to_json", "array_to_string", "concat*",			"date",
	"date_*",		"extract",		 "format",			"generate_series",	"in_range",
	"interval_*",	"json_build_*",	 "jsonb_build_*",	"make_timestamptz", "money",
	"numeric",		"overlaps",		 "quote_*",			"row_to_json",		"textanycat",
	"time",			"timestamp",	 "timestamp_*",		"timestamptz",		"timestamptz_*",
	"to_char",		"to_date",		 "to_json",			"to_jsonb",			"to_number",
	"to_timestamp",
};

static bool steadiness_walker(Node *node, Steadiness *worst);
static Steadiness node_steadiness(Node *node);
static Steadiness call_steadiness(Oid function, List *args);
static bool is_mutable(Oid function, void *context);
static bool depends_on_settings_only(Oid function);
static bool prints_steadily(Oid type);
static bool clock_in_conditions(Node *node, void *in_condition);

/* The least steadiness of anything in an expression or query.  Streaming inputs are steady. */
Steadiness
steadiness(Node *node)
{
	Steadiness worst = STEADY_ALWAYS;

	steadiness_walker(node, &worst);
	return worst;
}

/* Whether a WHERE, ON or HAVING clause anywhere in the query reads the clock. */
bool
filters_on_clock(Query *query)
{
	return clock_in_conditions((Node *) query, NULL);
}

/* The work of steadiness(). */
static bool
steadiness_walker(Node *node, Steadiness *worst)
{
	Steadiness own;

	if (node == NULL)
		return false;
	own = node_steadiness(node);
	*worst = Max(*worst, own);
	if (*worst == STEADY_NEVER)
		return true;
	if (IsA(node, RangeTblEntry))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, steadiness_walker, worst, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, steadiness_walker, worst);
}

/* The steadiness of one node, leaving its children aside. */
static Steadiness
node_steadiness(Node *node)
{
	switch (nodeTag(node))
	{
		case T_RangeTblEntry:
		{
			RangeTblEntry *rte = (RangeTblEntry *) node;

			return rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW && !is_input(rte)
					   ? STEADY_NEVER
					   : STEADY_ALWAYS;
		}
		case T_SQLValueFunction:
		case T_NextValueExpr:
			return STEADY_NEVER;
		case T_CoerceToDomain:
			return STEADY_BARRING_DDL; /* a new constraint may reject the retraction */
		case T_FuncExpr:
			return call_steadiness(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args);
		case T_OpExpr:
			return call_steadiness(get_opcode(((OpExpr *) node)->opno), ((OpExpr *) node)->args);
		case T_CoerceViaIO:
		{
			CoerceViaIO *cast = (CoerceViaIO *) node;
			Oid input;
			Oid parameter;

			/* An input function that is only STABLE may accept "today". */
			getTypeInputInfo(cast->resulttype, &input, &parameter);
			return !is_mutable(input, NULL) && prints_steadily(exprType((Node *) cast->arg))
					   ? STEADY_ALWAYS
					   : STEADY_BARRING_DDL;
		}
		default:
			return check_functions_in_node(node, is_mutable, NULL) ? STEADY_NEVER : STEADY_ALWAYS;
	}
}

/* The steadiness of a call, leaving aside that of its arguments. */
static Steadiness
call_steadiness(Oid function, List *args)
{
	ListCell *cell;

	if (!is_mutable(function, NULL))
		return STEADY_ALWAYS;
	if (!depends_on_settings_only(function))
		return STEADY_NEVER;
	foreach(cell, args)
	{
		if (!prints_steadily(exprType(lfirst(cell))))
			return STEADY_BARRING_DDL;
	}
	return STEADY_ALWAYS;
}

/* Whether a function is not IMMUTABLE.  Our STABLE ones depend at most on the time zone. */
static bool
is_mutable(Oid function, void *context)
{
	if (func_volatile(function) == PROVOLATILE_STABLE && is_own_function(function, NULL))
		return is_own_function(function, "emit_version");
	return func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

/* Whether a function is on the list. */
static bool
depends_on_settings_only(Oid function)
{
	const char *name = get_func_name(function);
	size_t name_length = strlen(name);

	if (function >= FirstNormalObjectId || func_volatile(function) != PROVOLATILE_STABLE ||
		(name_length > 3 && strcmp(name + name_length - 3, "_in") == 0))
		return false;
	for (size_t i = 0; i < lengthof(settings_only); i++)
	{
		size_t length = strcspn(settings_only[i], "*");

		if (strncmp(name, settings_only[i], length) == 0 &&
			(settings_only[i][length] == '*' || name[length] == '\0'))
			return true;
	}
	return false;
}

/* Whether the text of this type's values has no names in it that DDL can change. */
static bool
prints_steadily(Oid type)
{
	Oid element = get_base_element_type(type);

	type = getBaseType(OidIsValid(element) ? element : type);
	return type < FirstNormalObjectId && type != RECORDOID && type != ACLITEMOID &&
		   strncmp(format_type_be(type), "reg", 3) != 0;
}

/* The work of filters_on_clock().  in_condition is any pointer while inside such a clause. */
static bool
clock_in_conditions(Node *node, void *in_condition)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return clock_in_conditions(((Query *) node)->havingQual, node) ||
			   query_tree_walker((Query *) node, clock_in_conditions, in_condition, 0);
	if (IsA(node, FromExpr) || IsA(node, JoinExpr))
		return expression_tree_walker(node, clock_in_conditions, node);

	if (in_condition != NULL && IsA(node, SQLValueFunction))
		return ((SQLValueFunction *) node)->type != NAMEOID;
	if (in_condition != NULL && IsA(node, FuncExpr))
	{
		Oid function = ((FuncExpr *) node)->funcid;

		if (function == F_NOW || function == F_TRANSACTION_TIMESTAMP ||
			function == F_STATEMENT_TIMESTAMP || function == F_CLOCK_TIMESTAMP)
			return true;
	}
	return expression_tree_walker(node, clock_in_conditions, in_condition);
}
