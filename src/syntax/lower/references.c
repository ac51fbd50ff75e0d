/*
 * references.c
 *	  Which columns a SELECT refers to, and the references that only we can resolve.
 *
 * Some table functions become subqueries.  Those select only the columns whose
 * names the query mentions, so that the others can be changed and dropped freely.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_expr.h"
#include "utils/builtins.h"

#include "functions/own.h"
#include "functions/period.h"
#include "syntax/lower/lowering.h"

/* The fields of the ColumnRef that raw_checked_time() makes; no written one starts with a number */
enum TimeCheckField
{
	CHECK_FRACTION_LOCATION,
	CHECK_EXPRESSION
};

static bool collect_walker(Node *node, Level *level);
static bool names_input(const Level *level, const Input *input, Node *name);
static bool has_aggregate(Node *node, void *context);
static Node *resolve_in_stream(ParseState *pstate, ColumnRef *reference);
static Node *resolve_time_check(ParseState *pstate, ColumnRef *reference);
static List *rows_without_time(ParseState *pstate, const ColumnRef *reference);

/* Notes what a SELECT refers to.  Call it before any of it is lowered. */
void
level_collect_references(Level *level)
{
	SelectStmt own = *level->select;
	ListCell *cell;

	foreach(cell, own.targetList)
	{
		Node *expr = lfirst_node(ResTarget, cell)->val;

		if (strcmp(raw_last_field(expr), "*") == 0)
			level->references = lappend(level->references, copyObject(expr));
	}
	own.withClause = NULL;
	own.larg = own.rarg = NULL;
	collect_walker((Node *) &own, level);
}

/* Whether the SELECT may refer to a column of a FROM item, by name or with the whole row. */
bool
level_uses_column(const Level *level, const Input *input, const char *column)
{
	ListCell *cell;

	foreach(cell, level->references)
	{
		List *fields = lfirst_node(ColumnRef, cell)->fields;
		const char *name = raw_last_field(lfirst(cell));
		int count = list_length(fields);

		if (count == 1 && names_input(level, input, linitial(fields)) &&
			strcmp(column, DELTA_COLUMN) != 0)
			return true;
		if ((strcmp(name, column) == 0 || strcmp(name, "*") == 0) &&
			(count == 1 || names_input(level, input, list_nth(fields, count - 2))))
			return true;
	}
	return false;
}

/* Whether the SELECT's rows are groups. */
bool
level_is_grouped(const Level *level)
{
	const SelectStmt *select = level->select;

	return select->groupClause != NIL || select->havingClause != NULL ||
		   has_aggregate((Node *) select->targetList, NULL);
}

/* Has an analysis resolve what raw_checked_time() makes and, in a stream, arrival times. */
void
watch_column_references(ParseState *pstate, bool is_historical)
{
	pstate->p_pre_columnref_hook = is_historical ? resolve_time_check : resolve_in_stream;
}

/*
 * Wraps an expression so that its analysis fails unless it is a time.  If
 * fraction_location is that of a duration that has part of a day, a date fails too.
 */
Node *
raw_checked_time(Node *expr, int fraction_location)
{
	ColumnRef *check = makeNode(ColumnRef);

	check->fields = list_make2(makeInteger(fraction_location), expr);
	check->location = exprLocation(expr);
	return (Node *) check;
}

/*
 * A raw tree walker that notes a level's references.  It skips subqueries that cannot see the
 * level.
 */
static bool
collect_walker(Node *node, Level *level)
{
	FuncCall *call = table_function_call(node);
	ListCell *cell;

	if (node == NULL || (IsA(node, RangeSubselect) && !((RangeSubselect *) node)->lateral))
		return false;
	if (call != NULL && call->args != NIL)
	{
		Node *input = linitial(call->args);

		if (raw_own_call_of(input, OWN_STREAMING) != NULL && ((FuncCall *) input)->args != NIL)
			input = llast(((FuncCall *) input)->args);
		if (table_function_call(input) != NULL)
			collect_walker(input, level);
		return collect_walker((Node *) list_concat(list_copy_tail(call->args, 1), call->agg_order),
							  level);
	}

	if (IsA(node, ColumnRef) && !IsA(linitial(((ColumnRef *) node)->fields), A_Star))
		level->references = lappend(level->references, copyObject(node));
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		level->hides_columns |= join->isNatural || (join->alias != NULL && join->alias->colnames);
		if (join->alias != NULL)
			level->join_aliases = lappend(level->join_aliases, makeString(join->alias->aliasname));
		foreach(cell, join->usingClause)
		{
			ColumnRef *reference = makeNode(ColumnRef);

			reference->fields = list_make1(lfirst(cell));
			level->references = lappend(level->references, reference);
		}
	}
	return raw_expression_tree_walker(node, collect_walker, level);
}

/* Whether a field of a ColumnRef can be the name of this FROM item. */
static bool
names_input(const Level *level, const Input *input, Node *name)
{
	return IsA(name, String) &&
		   (strcmp(strVal(name), input->name) == 0 || strcmp(strVal(name), input->own_name) == 0 ||
			list_member(level->join_aliases, name));
}

/* Whether an expression calls what is, by its name, an aggregate. */
static bool
has_aggregate(Node *node, void *context)
{
	FuncCall *call = (FuncCall *) node;

	if (node == NULL || IsA(node, SelectStmt))
		return false;
	if (IsA(node, FuncCall) && call->over == NULL)
	{
		FuncCandidateList candidates = FuncnameGetCandidates(
			call->funcname, list_length(call->args), NIL, true, true, false, true);
		bool is_aggregate = candidates != NULL;

		for (; candidates != NULL; candidates = candidates->next)
			is_aggregate &= OidIsValid(candidates->oid) &&
							get_func_prokind(candidates->oid) == PROKIND_AGGREGATE;
		if (is_aggregate || call->agg_within_group || raw_is_call_of(node, "latest") ||
			raw_is_call_of(node, "earliest"))
			return true;
	}
	return raw_expression_tree_walker(node, has_aggregate, context);
}

/* A p_pre_columnref_hook: where _tp_time is no column, it is the time of arrival. */
static Node *
resolve_in_stream(ParseState *pstate, ColumnRef *reference)
{
	List *rows;

	if (IsA(linitial(reference->fields), Integer))
		return resolve_time_check(pstate, reference);
	if (strcmp(raw_last_field((Node *) reference), TIME_COLUMN) != 0)
		return NULL;
	rows = rows_without_time(pstate, reference);
	if (rows == NIL)
		return NULL;
	return transformExpr(pstate, (Node *) raw_own_call(OWN_ARRIVAL_TIME, rows, reference->location),
						 pstate->p_expr_kind);
}

/* A p_pre_columnref_hook for raw_checked_time().  A domain gives way to its base type. */
static Node *
resolve_time_check(ParseState *pstate, ColumnRef *reference)
{
	ParseCallbackState callback;
	int fraction_location;
	Node *time;
	Oid type;

	if (!IsA(linitial(reference->fields), Integer))
		return NULL;
	fraction_location = intVal(list_nth(reference->fields, CHECK_FRACTION_LOCATION));
	time = transformExpr(pstate, copyObject(list_nth(reference->fields, CHECK_EXPRESSION)),
						 pstate->p_expr_kind);
	type = getBaseType(exprType(time));

	if (!is_time_type(type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("this argument must be a time, not of type %s", format_type_be(type)),
				errhint("Give a timestamptz, timestamp or date."),
				parser_errposition(pstate, reference->location));
	if (fraction_location >= 0)
	{
		setup_parser_errposition_callback(&callback, pstate, fraction_location);
		period_check_type((Period){.unit = PERIOD_MICROSECONDS, .length = 1}, type);
		cancel_parser_errposition_callback(&callback);
	}
	return coerce_to_target_type(pstate, time, exprType(time), type, -1, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}

/* Whole-row references to the FROM items that a _tp_time speaks of; NIL if it is a real column. */
static List *
rows_without_time(ParseState *pstate, const ColumnRef *reference)
{
	int location = reference->location;
	List *rows = NIL;
	ListCell *cell;

	if (list_length(reference->fields) == 2)
	{
		char *name = strVal(linitial(reference->fields));
		int levels_up;
		ParseNamespaceItem *item = refnameNamespaceItem(pstate, NULL, name, location, &levels_up);

		if (item != NULL && !scanNSItemForColumn(pstate, item, levels_up, TIME_COLUMN, location))
			rows = list_make1(raw_column(name, NULL, location));
		return rows;
	}
	if (list_length(reference->fields) > 2 || colNameToVar(pstate, TIME_COLUMN, false, location))
		return NIL;

	for (; pstate != NULL && rows == NIL; pstate = pstate->parentParseState)
	{
		foreach(cell, pstate->p_namespace)
		{
			ParseNamespaceItem *item = lfirst(cell);

			if (item->p_rel_visible && item->p_rte->rtekind != RTE_FUNCTION &&
				(!item->p_lateral_only || pstate->p_lateral_active))
				rows = lappend(rows, raw_column(item->p_names->aliasname, NULL, location));
		}
	}
	return rows;
}
