/*
 * table.c
 *	  Lowers table functions: their inputs, and table(), dedup() and changelog().
 *
 * Every layer of a nested call goes by the alias of the whole, so an argument can
 * name its input without meeting another item of the FROM list.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"

#include "functions/mark.h"
#include "functions/own.h"
#include "syntax/lower/lowering.h"
#include "syntax/syntax.h"

#define DEFAULT_DEDUP_LIMIT 100000

/* Columns that only the layer above sees */
#define POSITION_COLUMN "*position*"
#define KEPT_COLUMN "*kept*"

const char *const table_function_names[] = {"table", "tumble",	  "hop", "session",
											"dedup", "changelog", NULL};

bool (*input_stream_hook)(Oid relid) = NULL;

static char *innermost_name(Node *argument);
static void lower_input(Level *level, Node *argument, const char *mode, Input *input);
static void lower_layer(Level *level, FuncCall *call, const char *mode, Input *input);
static void lower_dedup(Level *level, FuncCall *call, Input *input);
static void keep_first_rows(Input *input, List *targets, List *keys);
static void lower_changelog(Level *level, FuncCall *call, Input *input);
static void lower_keyed_table(Level *level, FuncCall *call, const char *mode, Input *input);
static bool names_input_stream(const ColumnRef *name);
static bool has_primary_key(const Lowering *lowering, const RangeVar *table);
static bool names_cte(const Lowering *lowering, const char *name);
static List *key_arguments(Level *level, const FuncCall *call, const Input *input, List *columns);
static FuncCall *input_mark(Node *argument);

/* Returns the lowered form of a FROM item.  The mode is that of a mark before it, or NULL. */
Node *
lower_table_function(Level *level, RangeFunction *item, const char *mode)
{
	FuncCall *call = table_function_item((Node *) item);
	Input input = {.own_name = innermost_name((Node *) call)};
	List *aliases = item->alias != NULL ? item->alias->colnames : NIL;

	if (item->ordinality || item->coldeflist != NIL)
		lowering_refuse_call(
			level->lowering, call->location,
			"a streaming table function takes no WITH ORDINALITY or column definitions",
			"Give it at most an alias and column names.");

	input.name = item->alias != NULL ? item->alias->aliasname : input.own_name;
	input.shows_all = aliases != NIL || level->hides_columns;
	input.wants_closing = level->lowering->closing != NULL && level_is_grouped(level);
	lower_layer(level, call, mode, &input);
	input_name_columns(level->lowering, &input, aliases);
	if (input.window != NULL)
		level->windows = lappend(level->windows, input.window);
	return input.item;
}

/* The call, if a FROM item is one of our table functions; otherwise NULL. */
FuncCall *
table_function_item(Node *item)
{
	RangeFunction *function = (RangeFunction *) item;

	if (!IsA(item, RangeFunction) || function->is_rowsfrom)
		return NULL;
	return table_function_call(linitial(linitial(function->functions)));
}

/* The node, if it is a call of one of our table functions; otherwise NULL. */
FuncCall *
table_function_call(Node *node)
{
	for (const char *const *name = table_function_names; *name != NULL; name++)
	{
		if (raw_is_call_of(node, *name))
			return (FuncCall *) node;
	}
	return NULL;
}

/* Puts the input inside a subquery.  The condition may be NULL. */
void
select_from_input(Input *input, List *targets, Node *condition)
{
	SelectStmt *select = raw_select(copyObject(targets), input->item);

	select->whereClause = condition;
	input->item = raw_subquery(select, input->name);
}

/* The name of the table under a call; failing that, of the innermost function. */
static char *
innermost_name(Node *argument)
{
	char *name = NULL;

	while (table_function_call(argument) != NULL || input_mark(argument) != NULL)
	{
		FuncCall *call = (FuncCall *) argument;

		if (input_mark(argument) == NULL)
			name = strVal(llast(call->funcname));
		if (call->args == NIL)
			break;
		argument = input_mark(argument) != NULL ? llast(call->args) : linitial(call->args);
	}
	return argument != NULL && IsA(argument, ColumnRef) ? pstrdup(raw_last_field(argument)) : name;
}

/* Lowers the first argument of a table function.  The innermost mark decides the mode. */
static void
lower_input(Level *level, Node *argument, const char *mode, Input *input)
{
	Lowering *lowering = level->lowering;
	FuncCall *mark = input_mark(argument);
	bool is_lookup = mode != NULL && strcmp(mode, MODE_NONE) == 0;
	int location = exprLocation(argument);
	ParseCallbackState callback;

	if (mark != NULL && is_lookup)
		lowering_refuse_call(lowering, location, "the input of table() cannot be STREAMING",
							 "table() makes it a lookup.  Leave out one of the two.");
	if (mark != NULL)
	{
		mode = strVal(&linitial_node(A_Const, mark->args)->val);
		argument = llast(mark->args);
	}

	if (table_function_call(argument) != NULL)
	{
		lower_layer(level, (FuncCall *) argument, mode, input);
		return;
	}
	if (IsA(argument, ColumnRef) && strcmp(raw_last_field(argument), "*") != 0)
	{
		RangeVar *table;

		setup_parser_errposition_callback(&callback, lowering->pstate, location);
		table = makeRangeVarFromNameList(((ColumnRef *) argument)->fields);
		cancel_parser_errposition_callback(&callback);
		table->location = exprLocation(argument);
		table->alias = makeAlias(input->name, NIL);
		input->item = (Node *) table;
	}
	else if (IsA(argument, SubLink) && ((SubLink *) argument)->subLinkType == EXPR_SUBLINK)
	{
		SelectStmt *select = castNode(SelectStmt, ((SubLink *) argument)->subselect);

		lower_select(lowering, select);
		input->item = raw_subquery(select, input->name);
	}
	else
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("the first argument of a streaming table function must be its input"),
				errhint("Give a table, stream, view, CTE, subquery or another table function."),
				parser_errposition(lowering->pstate, location));

	input->item =
		lowering_mark_item(lowering, input->item, mode != NULL ? mode : MODE_IMPLIED, location);
	input->is_streaming = !is_lookup && !lowering->is_historical;
}

/* Lowers one call, and through it those inside. */
static void
lower_layer(Level *level, FuncCall *call, const char *mode, Input *input)
{
	Lowering *lowering = level->lowering;
	const char *name = strVal(linitial(call->funcname));
	bool is_fixed_window = strcmp(name, "tumble") == 0 || strcmp(name, "hop") == 0;
	bool closes = input->wants_closing && (is_fixed_window || strcmp(name, "session") == 0);

	check_stack_depth();
	lowering_check_call(lowering, call, 1, FUNC_MAX_ARGS, psprintf("%s(input, ...)", name));
	if (strcmp(name, "table") == 0)
	{
		lowering_check_call(lowering, call, 1, 1, "table(input)");
		if (mode != NULL && strcmp(mode, MODE_NONE) != 0)
			lowering_refuse_call(lowering, call->location, "table() cannot be STREAMING",
								 "table() makes its input a lookup.  Leave out one of the two.");
		mode = MODE_NONE;
	}
	if (strcmp(name, "changelog") == 0 && list_length(call->args) == 1)
	{
		lower_keyed_table(level, call, mode, input);
		return;
	}

	input->wants_closing &= !closes;
	lower_input(level, linitial(call->args), mode, input);
	if (is_fixed_window)
		lower_fixed_window(level, call, input, closes && input->is_streaming);
	else if (strcmp(name, "session") == 0)
		lower_session(level, call, input, closes && input->is_streaming);
	else if (strcmp(name, "dedup") == 0)
		lower_dedup(level, call, input);
	else if (strcmp(name, "changelog") == 0)
		lower_changelog(level, call, input);
}

/* dedup(input, column, ... [, ttl [, limit]]) */
static void
lower_dedup(Level *level, FuncCall *call, Input *input)
{
	Lowering *lowering = level->lowering;
	List *columns = input_distinct_columns(lowering, input);
	List *targets = input_passed_columns(level, input, columns, NIL);
	List *keys = key_arguments(level, call, input, columns);
	List *rest = list_copy_tail(call->args, 1 + list_length(keys));
	int64 ttl = 0;
	int64 limit = DEFAULT_DEDUP_LIMIT;
	FuncCall *kept;

	lowering_check_call(lowering, call, 2, list_length(keys) + 3,
						"dedup(input, column, ... [, ttl [, limit]])");
	if (rest != NIL)
		ttl = length_argument(lowering, linitial(rest), "the ttl of dedup()");
	if (rest != NIL && list_length(rest) > 1)
		limit = count_argument(lowering, lsecond(rest), INT8OID, "the limit of dedup()");
	if (!input->is_streaming)
	{
		keep_first_rows(input, targets, keys);
		return;
	}

	kept = raw_own_call(OWN_DEDUP, list_make2(raw_microseconds(ttl), raw_number(limit, "int8")),
						call->location);
	raw_with_window(kept, keys, list_make1(raw_own_call(OWN_ARRIVAL, NIL, call->location)));
	select_from_input(input, lappend(list_copy(targets), raw_target(kept, KEPT_COLUMN)), NULL);
	select_from_input(input, targets, raw_column(input->name, KEPT_COLUMN, -1));
}

/* dedup() over rows that are all there: the first of each key, in the input's order. */
static void
keep_first_rows(Input *input, List *targets, List *keys)
{
	FuncCall *number = makeFuncCall(SystemFuncName("row_number"), NIL, COERCE_EXPLICIT_CALL, -1);
	List *position = list_make1(raw_column(input->name, POSITION_COLUMN, -1));
	List *all = list_make1(raw_target(raw_column(input->name, NULL, -1), NULL));
	List *inner = list_copy(targets);
	List *key_columns = NIL;
	SelectStmt *outer;
	ListCell *cell;

	foreach(cell, keys)
	{
		char *name = psprintf("*key %d*", foreach_current_index(cell) + 1);

		inner = lappend(inner, raw_target(lfirst(cell), name));
		key_columns =
			lappend(key_columns, raw_column(input->name, name, exprLocation(lfirst(cell))));
	}
	select_from_input(
		input,
		lappend(inner, raw_target(raw_with_window(copyObject(number), NIL, NIL), POSITION_COLUMN)),
		NULL);
	select_from_input(
		input,
		lappend(all, raw_target(raw_with_window(number, key_columns, position), KEPT_COLUMN)),
		NULL);
	select_from_input(input, targets,
					  (Node *) makeA_Expr(AEXPR_OP, SystemFuncName("="),
										  raw_column(input->name, KEPT_COLUMN, -1),
										  raw_number(1, "int8"), -1));

	outer = (SelectStmt *) ((RangeSubselect *) input->item)->subquery;
	outer->sortClause = raw_with_window(copyObject(number), NIL, position)->over->orderClause;
}

/* changelog(input, key, ... [, version] [, drop_late_rows]) */
static void
lower_changelog(Level *level, FuncCall *call, Input *input)
{
	Lowering *lowering = level->lowering;
	List *columns = input_distinct_columns(lowering, input);
	List *keys = key_arguments(level, call, input, columns);
	List *targets =
		input_passed_columns(level, input, columns, list_make1(makeString(DELTA_COLUMN)));
	bool is_ledger = level_uses_column(level, input, DELTA_COLUMN);
	Node *version = raw_number(0, "int4");
	FuncCall *sign;

	lowering_check_call(lowering, call, 2, list_length(keys) + 2,
						"changelog(input, key, ... [, version] [, drop_late_rows])");
	if (!input->is_streaming)
		lowering_refuse_call(lowering, call->location, "changelog() needs a streaming input",
							 "For the last stored row of each key, use DISTINCT ON.");

	if (list_length(call->args) > list_length(keys) + 1 &&
		DatumGetBool(constant_argument(lowering, llast(call->args), BOOLOID, "drop_late_rows")))
	{
		if (list_length(keys) < 2)
			lowering_refuse_call(lowering, exprLocation(llast(call->args)),
								 "changelog() needs a key and a version to drop late rows",
								 "Write changelog(input, key, ..., version, true).");
		version = llast(keys);
		keys = list_delete_last(keys);
	}

	sign = raw_own_call(OWN_CHANGELOG, list_make2(raw_boolean(is_ledger), version), call->location);
	raw_with_window(sign, keys, list_make1(raw_own_call(OWN_ARRIVAL, NIL, call->location)));
	select_from_input(input, lappend(targets, raw_target(sign, DELTA_COLUMN)), NULL);
}

/* changelog(table): the table's own changes. */
static void
lower_keyed_table(Level *level, FuncCall *call, const char *mode, Input *input)
{
	Lowering *lowering = level->lowering;
	Node *argument = linitial(call->args);
	bool is_ledger = level_uses_column(level, input, DELTA_COLUMN);
	List *columns;

	if (input_mark(argument) != NULL)
	{
		mode = strVal(&linitial_node(A_Const, input_mark(argument)->args)->val);
		argument = llast(input_mark(argument)->args);
	}
	if (lowering->is_historical ||
		(mode != NULL && strcmp(mode, MODE_BARE) != 0 && strcmp(mode, MODE_ALL) != 0))
		lowering_refuse_call(lowering, call->location,
							 "changelog() without a key needs all changes of a streaming table",
							 "Use it in a stream, on a table that has no other mode.");

	if (IsA(argument, ColumnRef))
	{
		Node *sign = (Node *) raw_own_call(OWN_CHANGE_SIGN, NIL, call->location);

		mode = is_ledger ? MODE_LEDGER : MODE_ALL;
		if (names_input_stream((ColumnRef *) argument))
		{
			mode = MODE_BARE;
			sign = raw_number(1, "int4");
		}
		lower_input(level, argument, mode, input);
		columns = input_columns(lowering, input);
		if (has_primary_key(lowering, (RangeVar *) ((JoinExpr *) input->item)->larg))
		{
			columns =
				input_passed_columns(level, input, columns, list_make1(makeString(DELTA_COLUMN)));
			if (is_ledger)
				select_from_input(input, lappend(columns, raw_target(sign, DELTA_COLUMN)), NULL);
			return;
		}
	}
	lowering_refuse_call(lowering, exprLocation(argument),
						 "changelog() without a key needs a table that has a primary key",
						 "Name the key: changelog(input, key, ...).");
}

/* Whether a name is that of an input stream, all of whose changes are inserts. */
static bool
names_input_stream(const ColumnRef *name)
{
	if (input_stream_hook == NULL || !IsA(llast(name->fields), String) ||
		list_length(name->fields) > 3)
		return false;
	return input_stream_hook(
		RangeVarGetRelid(makeRangeVarFromNameList(name->fields), AccessShareLock, true));
}

/* Whether a name is that of a table with a primary key, and of no CTE. */
static bool
has_primary_key(const Lowering *lowering, const RangeVar *table)
{
	Oid constraint;

	if (table->schemaname == NULL && names_cte(lowering, table->relname))
		return false;
	return get_primary_key_attnos(RangeVarGetRelid(table, AccessShareLock, false), true,
								  &constraint) != NULL;
}

/* Whether a CTE of this name is visible. */
static bool
names_cte(const Lowering *lowering, const char *name)
{
	ListCell *scope;
	ListCell *cell;

	foreach(scope, lowering->scopes)
	{
		foreach(cell, lfirst_node(WithClause, scope)->ctes)
		{
			if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, name) == 0)
				return true;
		}
	}
	return false;
}

/* The arguments after the input and before the first constant, of which there must be one. */
static List *
key_arguments(Level *level, const FuncCall *call, const Input *input, List *columns)
{
	List *keys = NIL;
	ListCell *cell;

	for_each_from(cell, call->args, 1)
	{
		if (!argument_is_constant(lfirst(cell)))
			keys = lappend(keys, input_expression(level, input, columns, lfirst(cell)));
		else if (keys != NIL)
			break;
		else
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("%s() needs a column here", strVal(llast(call->funcname))),
					errhint("The key's columns come right after the input."),
					parser_errposition(level->lowering->pstate, exprLocation(lfirst(cell))));
	}
	return keys;
}

/* The argument, if it is an input with the mark that dialect.c gives one; otherwise NULL. */
static FuncCall *
input_mark(Node *argument)
{
	FuncCall *mark = raw_own_call_of(argument, OWN_STREAMING);
	A_Const *mode = mark != NULL && list_length(mark->args) == 2 ? linitial(mark->args) : NULL;

	return mode != NULL && IsA(mode, A_Const) && !mode->isnull && IsA(&mode->val, String) ? mark
																						  : NULL;
}
