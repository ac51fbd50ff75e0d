/*
 * call.c
 *	  Lowers the streaming functions that are called in expressions.
 *
 * A raw tree has no mutator, so each call is rewritten in place.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"

#include "functions/mark.h"
#include "functions/own.h"
#include "syntax/lower/lowering.h"

/* Where an expression stands */
typedef struct Site
{
	Level *level;
	Node *root;		   /* may be a shallow copy of the level's SELECT */
	bool is_condition; /* in ON, WHERE or HAVING */
	JoinExpr *join;	   /* whose ON it is */
} Site;

static bool lower_walker(Node *node, Site *site);
static void lower_call(const Site *site, FuncCall *call);
static void lower_latest(Lowering *lowering, FuncCall *call, const char *name);
static void lower_lag(Level *level, FuncCall *call);
static WindowDef *resolve_window(const SelectStmt *select, WindowDef *window);
static void lower_emit_version(const Site *site, FuncCall *call);
static void lower_date_diff_within(const Site *site, FuncCall *call);
static Node *compare_shifted(const char *comparison, Node *left, Node *right, const char *shift,
							 int64 gap);
static void lower_lag_behind(const Site *site, FuncCall *call);
static List *times_of_sides(const Site *site, const FuncCall *call);
static void require_stream(Lowering *lowering, const FuncCall *call, const char *hint);
static void rename_call(FuncCall *call, OwnFunction function, List *args);

/* Lowers the calls and subqueries under a node of this level. */
void
lower_expression(Level *level, Node *node)
{
	Site site = {.level = level, .root = node};

	lower_walker(node, &site);
}

/* Lowers the calls and subqueries in a join's ON clause, or in WHERE or HAVING if join is NULL. */
void
lower_condition(Level *level, Node *condition, JoinExpr *join)
{
	Site site = {.level = level, .root = condition, .is_condition = true, .join = join};

	lower_walker(condition, &site);
}

/* The call that dialect.c puts in the condition of an ASOF or LATEST JOIN, or NULL. */
FuncCall *
asof_mark(const JoinExpr *join)
{
	if (join->quals == NULL || !IsA(join->quals, BoolExpr))
		return NULL;
	return raw_own_call_of(linitial(((BoolExpr *) join->quals)->args), OWN_ASOF_JOIN);
}

/* A raw tree walker that lowers subqueries and calls.  Arguments are lowered before their call. */
static bool
lower_walker(Node *node, Site *site)
{
	if (node == NULL)
		return false;
	if (IsA(node, SelectStmt) && node != site->root)
	{
		lower_select(site->level->lowering, (SelectStmt *) node);
		return false;
	}

	/* A column is named after the function that was written. */
	if (IsA(node, ResTarget) && ((ResTarget *) node)->name == NULL &&
		raw_is_call_of(((ResTarget *) node)->val, "now64"))
		((ResTarget *) node)->name = "now64";

	raw_expression_tree_walker(node, lower_walker, site);
	if (IsA(node, FuncCall) && list_length(((FuncCall *) node)->funcname) == 1)
		lower_call(site, (FuncCall *) node);
	return false;
}

/* Lowers a call of an unqualified name, if that is one of ours. */
static void
lower_call(const Site *site, FuncCall *call)
{
	Lowering *lowering = site->level->lowering;
	const char *name = strVal(linitial(call->funcname));

	if (strcmp(name, "lag") == 0 || strcmp(name, "lags") == 0)
		lower_lag(site->level, call);
	else if (strcmp(name, "latest") == 0 || strcmp(name, "earliest") == 0)
		lower_latest(lowering, call, name);
	else if (strcmp(name, "now64") == 0)
	{
		lowering_check_call(lowering, call, 0, 0, "now64()");
		call->funcname = SystemFuncName("date_trunc");
		call->args = list_make2(
			raw_string("milliseconds", -1),
			makeFuncCall(SystemFuncName("now"), NIL, COERCE_EXPLICIT_CALL, call->location));
	}
	else if (strcmp(name, "emit_version") == 0)
		lower_emit_version(site, call);
	else if (strcmp(name, "date_diff_within") == 0)
		lower_date_diff_within(site, call);
	else if (strcmp(name, "lag_behind") == 0)
		lower_lag_behind(site, call);
	else if (table_function_call((Node *) call) != NULL)
		lowering_refuse_call(
			lowering, call->location,
			psprintf("%s() can only be an item of FROM, or the input of one", name),
			"To call a function of your own by this name, qualify it with its schema.");
}

/* latest(value [ORDER BY ...]) and earliest().  Without an order they go by arrival. */
static void
lower_latest(Lowering *lowering, FuncCall *call, const char *name)
{
	FuncCall unordered = *call;

	if (!call->agg_within_group)
		unordered.agg_order = NIL;
	lowering_check_call(lowering, &unordered, 1, 1, psprintf("%s(value [ORDER BY ...])", name));
	if (call->agg_order != NIL)
	{
		call->funcname = SystemFuncName(pstrdup(name));
		return;
	}
	require_stream(lowering, call, psprintf("Give it an order: %s(value ORDER BY time).", name));
	rename_call(call, strcmp(name, "latest") == 0 ? OWN_LATEST : OWN_EARLIEST,
				lappend(call->args, raw_own_call(OWN_ARRIVAL, NIL, call->location)));
}

/* lag(value [, offset [, default]]) and lags(value, from, to [, default]), in arrival order */
static void
lower_lag(Level *level, FuncCall *call)
{
	Lowering *lowering = level->lowering;
	bool is_array = raw_is_call_of((Node *) call, "lags");
	WindowDef *window = resolve_window(level->select, call->over);
	int default_position = is_array ? 3 : 2;
	int count = list_length(call->args);
	int64 offset = 1;
	List *args;

	if (!is_array && call->over != NULL &&
		(window == NULL || window->orderClause != NIL || lowering->is_historical ||
		 reads_sorted_input(level->select, lowering->scopes)))
		return;
	require_stream(lowering, call, "Use lag() with an OVER clause.");
	lowering_check_call(lowering, call, is_array ? 3 : 1, default_position + 1,
						is_array ? "lags(value, from, to [, default])"
								 : "lag(value [, offset [, default]])");
	if (call->over != NULL && (window == NULL || window->orderClause != NIL))
		lowering_refuse_call(lowering, call->location, "lags() takes no window but PARTITION BY",
							 "For another order than arrival, put calls of lag() in an ARRAY.");
	if (level_is_grouped(level))
		lowering_refuse_call(lowering, call->location, "groups have no order of arrival",
							 "Give lag() an order, as in OVER (ORDER BY window_start).");

	if (count > 1)
		offset = count_argument(lowering, lsecond(call->args), INT4OID, "an offset");
	args = list_make2(linitial(call->args), raw_number(offset, "int4"));
	if (is_array)
	{
		int64 last = count_argument(lowering, lthird(call->args), INT4OID, "an offset");

		if (last < offset || last - offset >= MAX_LAGS)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					last < offset
						? errmsg("the second offset of lags() must not be below the first")
						: errmsg("lags() exceeds the limit of %d values", MAX_LAGS),
					errhint("lags(value, 1, 3) returns the values of the last three rows."),
					parser_errposition(lowering->pstate, exprLocation(lthird(call->args))));
		args = lappend(args, raw_number(last, "int4"));
	}

	rename_call(call, is_array ? OWN_LAGS : OWN_LAG,
				lappend(args, count > default_position ? llast(call->args) : raw_null()));
	raw_with_window(call, window != NULL ? window->partitionClause : NIL,
					list_make1(raw_own_call(OWN_ARRIVAL, NIL, call->location)));
}

/* A window with what it takes from named ones; NULL if there is none, or a name is unknown. */
static WindowDef *
resolve_window(const SelectStmt *select, WindowDef *window)
{
	WindowDef *resolved = copyObject(window);
	const char *name;

	if (window == NULL)
		return NULL;

	/* A window can only refer to one before it. */
	name = window->name != NULL ? window->name : window->refname;
	for (int i = list_length(select->windowClause) - 1; i >= 0 && name != NULL; i--)
	{
		WindowDef *named = list_nth(select->windowClause, i);

		if (strcmp(named->name, name) != 0)
			continue;
		resolved->partitionClause = list_concat(resolved->partitionClause, named->partitionClause);
		resolved->orderClause = list_concat(resolved->orderClause, named->orderClause);
		name = named->refname;
	}
	return name == NULL ? resolved : NULL;
}

/* emit_version(), whose arguments become the columns of a window, or a constant. */
static void
lower_emit_version(const Site *site, FuncCall *call)
{
	Level *level = site->level;
	List *window = grouped_window_columns(level);

	require_stream(level->lowering, call, "Only the batches of a stream have versions.");
	lowering_check_call(level->lowering, call, 0, 0, "emit_version()");
	if (!level_is_grouped(level) || site->is_condition)
		lowering_refuse_call(level->lowering, call->location,
							 "emit_version() can only be selected by a query that aggregates",
							 "Call it in the select list, beside the aggregates.");
	rename_call(call, OWN_EMIT_VERSION, window != NIL ? window : list_make1(raw_boolean(false)));
}

/* date_diff_within(gap [, time, time]).  Each time is bounded by the other, for an index on it. */
static void
lower_date_diff_within(const Site *site, FuncCall *call)
{
	Lowering *lowering = site->level->lowering;
	List *times;
	int64 gap;
	List *bounds = NIL;

	lowering_check_call(lowering, call, list_length(call->args) > 1 ? 3 : 1, 3,
						"date_diff_within(gap [, time, time])");
	if (!site->is_condition)
		lowering_refuse_call(lowering, call->location,
							 "date_diff_within() is a condition of a join",
							 "Use it in ON or WHERE.");
	gap = length_argument(lowering, linitial(call->args), "the gap of date_diff_within()");
	times = times_of_sides(site, call);

	for (int i = 0; i < 2; i++)
	{
		Node *bounded = list_nth(times, i);
		Node *other = list_nth(times, 1 - i);

		bounds = lappend(bounds, compare_shifted(">=", bounded, other, "-", gap));
		bounds = lappend(bounds, compare_shifted("<=", bounded, other, "+", gap));
	}
	StaticAssertStmt(sizeof(BoolExpr) <= sizeof(FuncCall), "an AND must fit in a call's place");
	memcpy(call, makeBoolExpr(AND_EXPR, bounds, call->location), sizeof(BoolExpr));
}

/* left comparison (right shift gap) */
static Node *
compare_shifted(const char *comparison, Node *left, Node *right, const char *shift, int64 gap)
{
	A_Expr *shifted = makeA_Expr(AEXPR_OP, SystemFuncName(pstrdup(shift)), copyObject(right),
								 raw_microseconds(gap), -1);

	return (Node *) makeA_Expr(AEXPR_OP, SystemFuncName(pstrdup(comparison)), copyObject(left),
							   (Node *) shifted, -1);
}

/* lag_behind(offset [, left_time, right_time]).  NULLs stand for the times of arrival. */
static void
lower_lag_behind(const Site *site, FuncCall *call)
{
	Lowering *lowering = site->level->lowering;
	Node *arrival = raw_cast(raw_null(), "timestamptz");
	int64 offset;
	int64 silence;

	lowering_check_call(lowering, call, list_length(call->args) > 1 ? 3 : 1, 3,
						"lag_behind(offset [, left_time, right_time])");
	if (site->join == NULL || asof_mark(site->join) == NULL)
		lowering_refuse_call(lowering, call->location,
							 "lag_behind() is a condition of ASOF JOIN or LATEST JOIN",
							 "Add it to the ON clause of such a join, with AND.");
	offset = length_argument(lowering, linitial(call->args), "the offset of lag_behind()");
	silence = Max(offset / 2, join_quiesce * INT64CONST(1000));

	rename_call(call, OWN_LAG_BEHIND,
				list_concat(list_make2(raw_microseconds(offset), raw_microseconds(silence)),
							list_length(call->args) > 1
								? times_of_sides(site, call)
								: list_make2(arrival, copyObject(arrival))));
}

/* The two times after a call's first argument; by default the _tp_time of the join's sides. */
static List *
times_of_sides(const Site *site, const FuncCall *call)
{
	List *times = NIL;

	for (int i = 0; i < 2; i++)
	{
		Node *side = site->join == NULL ? NULL : i == 0 ? site->join->larg : site->join->rarg;
		const char *name = side != NULL ? item_name(side) : NULL;

		if (list_length(call->args) == 1 && name == NULL)
			lowering_refuse_call(site->level->lowering, call->location,
								 "date_diff_within() cannot tell which two times are meant",
								 "Name them: date_diff_within(gap, time, time).");
		times = lappend(times, raw_checked_time(list_length(call->args) > 1
													? list_nth(call->args, i + 1)
													: raw_column(name, TIME_COLUMN, call->location),
												-1));
	}
	return times;
}

/* Refuses a call in a historical query. */
static void
require_stream(Lowering *lowering, const FuncCall *call, const char *hint)
{
	if (lowering->is_historical)
		lowering_refuse_call(lowering, call->location,
							 psprintf("%s() cannot be used like this in a historical query",
									  strVal(linitial(call->funcname))),
							 hint);
}

/* Makes a call one of a function of the extension, with these arguments. */
static void
rename_call(FuncCall *call, OwnFunction function, List *args)
{
	call->funcname = own_function_name(function);
	call->args = args;
}
