/*
 * repeatability.c
 *	  Decides whether an expression gives the same result when a row is retracted
 *	  as it did when the row was added.
 *
 * IMMUTABLE is taken at its word.  STABLE covers now(), functions that only depend on
 * settings, which a stream fixes, and those that DDL can change; the last two kinds are
 * listed here.  A function or node that is missing costs state, never correctness.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/setting_names.h"
#include "compat/compat.h"
#include "functions/own.h"
#include "plan/choices.h"
#include "plan/clock.h"
#include "plan/plan.h"
#include "plan/prepare/conversions.h"
#include "plan/prepare/prepare.h"
#include "plan/tags.h"

/*
 * Built-in functions that depend on their arguments and on fixed settings.  "*" matches the
 * rest.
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

/* Built-in functions that also depend on types or text search configurations. */
static const char *const schema_only[] = {
	"enum_*",
	"json_agg*",
	"json_object_agg*",
	"json_populate_*",
	"json_to_*",
	"jsonb_agg*",
	"jsonb_object_agg*",
	"jsonb_path_*",
	"jsonb_populate_*",
	"jsonb_to_*",
	"phraseto_tsquery",
	"plainto_tsquery",
	"timetz",
	"to_tsquery",
	"to_tsvector",
	"ts_headline",
	"ts_match_*",
	"websearch_to_tsquery",
	"xml",
	"xml_is_well_formed",
};

static bool repeatability_walker(Node *node, Repeatability *worst);
static Repeatability node_repeatability(Node *node);
static bool reads_fixed_setting(const Node *call);
static Repeatability call_repeatability(Oid function, List *args);
static bool note_function(Oid function, void *worst);
static Repeatability conversion_repeatability(const TextConversions *conversions);
static bool is_mutable(Oid function);
static bool is_listed(Oid function, const char *const *names, size_t count);
static Repeatability text_repeatability(Oid type);

/* The least repeatability of anything in an expression or query.  Streaming inputs repeat. */
Repeatability
repeatability(Node *node)
{
	Repeatability worst = REPEATABLE_ALWAYS;

	repeatability_walker(node, &worst);
	return worst;
}

/* A tree walker that lowers *worst to the repeatability of each node. */
static bool
repeatability_walker(Node *node, Repeatability *worst)
{
	Repeatability own;

	if (node == NULL)
		return false;
	own = node_repeatability(node);
	*worst = Max(*worst, own);
	if (*worst == REPEATABLE_NEVER)
		return true;
	if (IsA(node, RangeTblEntry))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, repeatability_walker, worst,
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, repeatability_walker, worst);
}

/* The repeatability of one node, leaving its children aside. */
static Repeatability
node_repeatability(Node *node)
{
	Repeatability worst = REPEATABLE_ALWAYS;
	TextConversions conversions;

	if (is_clock_call(node))
		return REPEATABLE_NEVER;

	/* A refresh brings all results of a STABLE call up to date, so they follow from the present. */
	if (call_kind(node) == CALL_REFRESHED &&
		plan_volatility(called_function(node)) == PROVOLATILE_STABLE)
		return REPEATABLE_UNLESS_DDL;
	if (node_text_conversions(node, &conversions))
		return IsA(node, CoerceViaIO) || !plan_follows_choice(CHOICE_REEVALUATED_CONVERSIONS)
				   ? conversion_repeatability(&conversions)
				   : REPEATABLE_ALWAYS;

	switch (nodeTag(node))
	{
		case T_RangeTblEntry:
		{
			RangeTblEntry *rte = (RangeTblEntry *) node;

			return rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW && !is_input(rte)
					   ? REPEATABLE_NEVER
					   : REPEATABLE_ALWAYS;
		}
		case T_CoerceToDomain:
			return REPEATABLE_UNLESS_DDL; /* a new constraint may reject the retraction */
		case T_FuncExpr:
			if (reads_fixed_setting(node))
				return REPEATABLE_UNLESS_DDL; /* OR REPLACE fixes the settings again */
			return call_repeatability(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args);
		case T_OpExpr:
			return call_repeatability(get_opcode(((OpExpr *) node)->opno), ((OpExpr *) node)->args);

		case T_Aggref:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_RowCompareExpr:
		case T_ScalarArrayOpExpr:
		case T_WindowFunc:
			check_functions_in_node(node, note_function, &worst);
			return worst;

		/* These compute nothing that their children do not. */
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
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
		case T_Query:
		case T_RangeTblFunction:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_RowExpr:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_SubLink:
		case T_SubscriptingRef:
		case T_TargetEntry:
		case T_Var:
			return REPEATABLE_ALWAYS;
		default:
			return REPEATABLE_NEVER;
	}
}

/* Whether a call is current_setting() of a setting whose value the stream has recorded. */
static bool
reads_fixed_setting(const Node *call)
{
	const char *name = setting_named_by(call);

	return name != NULL && setting_is_fixed(name) && !plan_follows_choice(CHOICE_UNFIXED_SETTINGS);
}

/* The repeatability of a call, leaving aside that of its arguments. */
static Repeatability
call_repeatability(Oid function, List *args)
{
	TextConversions conversions = {0};
	Repeatability repeatability;

	if (!is_mutable(function))
		return REPEATABLE_ALWAYS;
	conversions.printed = expression_types(args);
	repeatability = conversion_repeatability(&conversions);
	if (is_listed(function, settings_only, lengthof(settings_only)))
		return repeatability;
	if (is_listed(function, schema_only, lengthof(schema_only)))
		return Max(repeatability, REPEATABLE_UNLESS_DDL);
	return REPEATABLE_NEVER;
}

/* A check_function_callback that lowers *worst for a function whose arguments are not known. */
static bool
note_function(Oid function, void *worst)
{
	Repeatability *repeatability = worst;
	Repeatability own = call_repeatability(function, NIL);

	if (is_mutable(function))
		*repeatability = Max(*repeatability, Max(own, REPEATABLE_UNLESS_DDL));
	return false;
}

/* The repeatability of converting these types to and from text. */
static Repeatability
conversion_repeatability(const TextConversions *conversions)
{
	Repeatability worst = REPEATABLE_ALWAYS;
	ListCell *cell;

	foreach(cell, conversions->printed)
	{
		Repeatability own = text_repeatability(lfirst_oid(cell));

		worst = Max(worst, own);
	}
	foreach(cell, conversions->parsed)
	{
		Repeatability own = text_repeatability(lfirst_oid(cell));
		Oid input;
		Oid parameter;

		/* An input function that is only STABLE may accept "today". */
		getTypeInputInfo(lfirst_oid(cell), &input, &parameter);
		if (is_mutable(input))
			worst = Max(worst, Max(own, REPEATABLE_UNLESS_DDL));
	}
	return worst;
}

/* Whether a function is not IMMUTABLE.  Our STABLE ones depend at most on the time zone. */
static bool
is_mutable(Oid function)
{
	char volatility = plan_volatility(function);

	if (volatility == PROVOLATILE_STABLE && is_extension_function(function))
		return is_own_function(function, OWN_EMIT_VERSION);
	return volatility != PROVOLATILE_IMMUTABLE;
}

/* Whether a function is built in, STABLE, and on one of the lists of names. */
static bool
is_listed(Oid function, const char *const *names, size_t count)
{
	const char *name = get_func_name(function);
	size_t name_length = strlen(name);

	if (function >= FirstNormalObjectId || func_volatile(function) != PROVOLATILE_STABLE ||
		(name_length > 3 && strcmp(name + name_length - 3, "_in") == 0))
		return false;
	for (size_t i = 0; i < count; i++)
	{
		size_t length = strcspn(names[i], "*");

		if (strncmp(name, names[i], length) == 0 &&
			(names[i][length] == '*' || name[length] == '\0'))
			return true;
	}
	return false;
}

/*
 * The repeatability of the text of a type's values.  That of a user's type may have labels or
 * field names in it.  That of regclass and its kin is a lookup in the catalog.
 */
static Repeatability
text_repeatability(Oid type)
{
	Oid element = get_base_element_type(type);

	type = getBaseType(OidIsValid(element) ? element : type);
	if (type >= FirstNormalObjectId || type == RECORDOID)
		return REPEATABLE_UNLESS_DDL;
	if (type == ACLITEMOID || strncmp(format_type_be(type), "reg", 3) == 0)
		return REPEATABLE_NEVER;
	return REPEATABLE_ALWAYS;
}
