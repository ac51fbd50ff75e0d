/*
 * group.c
 *	  Completes the GROUP BY of a query over tumble(), hop() or session().
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "syntax/lower/lowering.h"

/* What is to be grouped by together with one item of GROUP BY */
typedef struct Extension
{
	Node **place;
	List *columns;
} Extension;

static List *other_bound(const Level *level, const WindowItem *window, List *places, String *name);
static void extend_item(const Extension *extension);
static List *bound_places(const SelectStmt *select, const WindowItem *window, const String *bound,
						  List *items);
static Node *grouped_expression(const SelectStmt *select, const WindowItem *window, Node *item);
static List *partition_columns(const WindowItem *window);

/* Notes what a join does to the names of a window on one of its sides. */
void
note_joined_window(WindowItem *window, const JoinExpr *join, bool is_left)
{
	List *merged =
		join->isNatural ? window->bounds : list_intersection(window->bounds, join->usingClause);

	window->merged = list_union(window->merged, merged);
	window->is_optional |= merged != NIL && (join->jointype == JOIN_FULL ||
											 join->jointype == (is_left ? JOIN_RIGHT : JOIN_LEFT));
	if (join->alias == NULL)
		return;
	window->name = join->alias->aliasname;
	window->is_hidden = true;
}

/*
 * Checks that an aggregate over windows groups by a bound, and adds to GROUP BY what
 * follows from that: the other bound if it is used, and a session's partition.
 */
void
level_group_by_windows(Level *level)
{
	SelectStmt *select = level->select;
	bool has_bound = false;
	List *extensions = NIL;
	List *partitions = NIL;
	ListCell *cell;

	if (level->windows == NIL || !level_is_grouped(level))
		return;

	foreach(cell, level->windows)
	{
		const WindowItem *window = lfirst(cell);
		List *starts = bound_places(select, window, linitial(window->bounds), select->groupClause);
		List *ends = bound_places(select, window, lsecond(window->bounds), select->groupClause);

		if (starts == NIL && ends == NIL)
			continue;
		has_bound = true;
		partitions = list_concat(partitions, partition_columns(window));
		if (ends == NIL)
			extensions = list_concat(extensions,
									 other_bound(level, window, starts, lsecond(window->bounds)));
		else if (starts == NIL)
			extensions =
				list_concat(extensions, other_bound(level, window, ends, linitial(window->bounds)));
	}

	if (!has_bound)
		ereport(ERROR, errcode(ERRCODE_GROUPING_ERROR),
				errmsg("an aggregate over windows must group by window_start or window_end"),
				errhint("To aggregate across windows, select from this function in a subquery."),
				parser_errposition(level->lowering->pstate,
								   ((WindowItem *) linitial(level->windows))->location));
	foreach(cell, extensions)
		extend_item(lfirst(cell));
	select->groupClause = list_concat(select->groupClause, partitions);
}

/* References to the grouped columns that tell the level's windows apart. */
List *
grouped_window_columns(const Level *level)
{
	const SelectStmt *select = level->select;
	List *columns = NIL;
	ListCell *cell;
	ListCell *bound;

	foreach(cell, level->windows)
	{
		const WindowItem *window = lfirst(cell);
		List *bounds = NIL;

		foreach(bound, window->bounds)
		{
			List *places = bound_places(select, window, lfirst(bound), select->groupClause);

			if (places != NIL)
				bounds = lappend(bounds,
								 grouped_expression(select, window, *(Node **) linitial(places)));
		}
		if (bounds != NIL)
			columns =
				list_concat(columns, list_concat(copyObject(bounds), partition_columns(window)));
	}
	return columns;
}

/*
 * The Extensions that group by the bound of this name wherever the other one is grouped
 * by.  It is left out where it would split a group: beside a merged bound, on the
 * nullable side of an outer join.
 */
static List *
other_bound(const Level *level, const WindowItem *window, List *places, String *name)
{
	Input input = {.name = window->name, .own_name = window->name};
	List *extensions = NIL;
	ListCell *cell;

	if (!level_uses_column(level, &input, strVal(name)))
		return NIL;
	foreach(cell, places)
	{
		Extension *extension = palloc0(sizeof(Extension));
		ColumnRef *bound;

		extension->place = lfirst(cell);
		bound = copyObject(
			castNode(ColumnRef, grouped_expression(level->select, window, *extension->place)));
		llast(bound->fields) = name;
		if (list_member(window->merged, name) ||
			(list_length(bound->fields) > 1 && !window->is_hidden))
			extension->columns = list_make1(bound);
		if (!window->is_optional)
			extension->columns =
				lappend(extension->columns, raw_column(window->name, strVal(name), -1));
		extensions = lappend(extensions, extension);
	}
	return extensions;
}

/* Turns an item into a list in parentheses, which counts as one even in ROLLUP or CUBE. */
static void
extend_item(const Extension *extension)
{
	RowExpr *list = makeNode(RowExpr);

	list->args = lcons(*extension->place, extension->columns);
	list->row_format = COERCE_IMPLICIT_CAST;
	list->location = exprLocation(*extension->place);
	*extension->place = (Node *) list;
}

/* Pointers to the places, at any depth in these items of GROUP BY, that name a window's bound. */
static List *
bound_places(const SelectStmt *select, const WindowItem *window, const String *bound, List *items)
{
	List *places = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, items)
	{
		Node *item = lfirst(cell);
		Node *expr = grouped_expression(select, window, item);

		if (IsA(item, GroupingSet))
			places = list_concat(
				places, bound_places(select, window, bound, ((GroupingSet *) item)->content));
		else if (IsA(item, RowExpr) && ((RowExpr *) item)->row_format == COERCE_IMPLICIT_CAST)
			places =
				list_concat(places, bound_places(select, window, bound, ((RowExpr *) item)->args));
		else if (strcmp(raw_last_field(expr), bound->sval) == 0)
		{
			List *fields = ((ColumnRef *) expr)->fields;

			if (list_length(fields) == 1 || strcmp(strVal(linitial(fields)), window->name) == 0)
				places = lappend(places, &lfirst(cell));
		}
	}
	return places;
}

/* What an item of GROUP BY stands for, which may be a column of the select list. */
static Node *
grouped_expression(const SelectStmt *select, const WindowItem *window, Node *item)
{
	A_Const *number = (A_Const *) item;
	ListCell *cell;

	if (IsA(item, ColumnRef) &&
		(list_length(((ColumnRef *) item)->fields) > 1 ||
		 list_member(window->bounds, linitial(((ColumnRef *) item)->fields))))
		return item;
	foreach(cell, select->targetList)
	{
		ResTarget *target = lfirst(cell);

		if (IsA(item, A_Const)
				? !number->isnull && IsA(&number->val, Integer) &&
					  intVal(&number->val) == foreach_current_index(cell) + 1
				: target->name != NULL && strcmp(target->name, raw_last_field(item)) == 0)
			return target->val;
	}
	return item;
}

/* A session's partition columns, as the query can name them. */
static List *
partition_columns(const WindowItem *window)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, window->partition)
		columns = lappend(columns, raw_column(window->name, raw_last_field(lfirst(cell)),
											  exprLocation(lfirst(cell))));
	return columns;
}
