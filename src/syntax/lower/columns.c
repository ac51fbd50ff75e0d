/*
 * columns.c
 *	  Names the columns of a table function's input and result.
 *
 * The layers of a call refer to columns by name.  Those of a subquery may share
 * one, so they get made-up names, which the result does not show.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "syntax/lower/lowering.h"

/* The arguments of qualify_walker() */
typedef struct Qualifying
{
	ParseState *pstate;
	const Input *input;
	List *columns;
} Qualifying;

static bool qualify_walker(Node *node, Qualifying *qualifying);
static void check_unambiguous(const Qualifying *qualifying, ColumnRef *reference);
static void rename_column(ListCell *name, List *columns, List *aliases);

/* The TargetEntries of an input's columns, after giving each a name of its own. */
List *
input_distinct_columns(Lowering *lowering, Input *input)
{
	List *columns = input_columns(lowering, input);
	List *names = NIL;
	List *shared = NIL;
	ListCell *column;
	ListCell *name;

	foreach(column, columns)
	{
		String *own = makeString(lfirst_node(TargetEntry, column)->resname);

		if (list_member(names, own))
			shared = lappend(shared, own);
		names = lappend(names, own);
	}
	if (shared == NIL)
		return columns;

	forboth(column, columns, name, names)
	{
		TargetEntry *entry = lfirst(column);

		if (!list_member(shared, lfirst(name)))
			continue;
		entry->resname = lowering_new_alias(lowering, "column");
		input->renamed = lappend(input->renamed, makeDefElem(entry->resname, lfirst(name), -1));
		lfirst(name) = makeString(entry->resname);
	}
	(*item_alias(input->item))->colnames = names;
	return columns;
}

/* ResTargets for those of an input's columns that may be needed, and are not hidden. */
List *
input_passed_columns(Level *level, const Input *input, List *columns, List *hidden)
{
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		char *name = lfirst_node(TargetEntry, cell)->resname;
		char *written = input_written_name(input, name);

		/* A layer above may take _tp_time without naming it. */
		if (!list_member(hidden, makeString(written)) &&
			(input->shows_all || level_uses_column(level, input, written) ||
			 strcmp(written, TIME_COLUMN) == 0))
			targets = lappend(targets, raw_target(raw_column(input->name, name, -1), name));
	}
	return targets;
}

/* Returns an argument, lowered, with the input's columns under the input's alias. */
Node *
input_expression(Level *level, const Input *input, List *columns, Node *expr)
{
	Qualifying qualifying = {.pstate = level->lowering->pstate, .input = input, .columns = columns};
	Level inner = {.lowering = level->lowering, .select = raw_select(NIL, input->item)};

	qualify_walker(expr, &qualifying);
	lower_expression(&inner, expr);
	return expr;
}

/* Gives the result of a call its column aliases, and the other columns their written names. */
void
input_name_columns(Lowering *lowering, Input *input, List *aliases)
{
	WindowItem *window = aliases != NIL ? input->window : NULL;
	List *columns = window != NULL || input->renamed != NIL ? input_columns(lowering, input) : NIL;
	ListCell *cell;

	if (window != NULL)
	{
		foreach(cell, window->bounds)
			rename_column(cell, columns, aliases);
		foreach(cell, window->partition)
			rename_column(list_last_cell(lfirst_node(ColumnRef, cell)->fields), columns, aliases);
	}

	aliases = list_copy(aliases);
	for (int i = list_length(aliases); i < list_length(columns); i++)
		aliases = lappend(aliases, makeString(input_written_name(
									   input, list_nth_node(TargetEntry, columns, i)->resname)));
	(*item_alias(input->item))->colnames = aliases;
}

/* The name that a column had before input_distinct_columns(). */
char *
input_written_name(const Input *input, char *name)
{
	ListCell *cell;

	foreach(cell, input->renamed)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return strVal(lfirst_node(DefElem, cell)->arg);
	}
	return name;
}

/* A raw tree walker that puts the input's alias before its columns, outside subqueries. */
static bool
qualify_walker(Node *node, Qualifying *qualifying)
{
	const Input *input = qualifying->input;
	ColumnRef *reference = (ColumnRef *) node;
	bool is_own;
	ListCell *cell;

	if (node == NULL || IsA(node, SelectStmt))
		return false;
	if (!IsA(node, ColumnRef))
		return raw_expression_tree_walker(node, qualify_walker, qualifying);

	if (list_length(reference->fields) == 2 &&
		strcmp(strVal(linitial(reference->fields)), input->own_name) == 0)
		linitial(reference->fields) = makeString(input->name);
	check_unambiguous(qualifying, reference);
	is_own = strcmp(raw_last_field(node), TIME_COLUMN) == 0;
	foreach(cell, qualifying->columns)
		is_own |= strcmp(lfirst_node(TargetEntry, cell)->resname, raw_last_field(node)) == 0;
	if (is_own && list_length(reference->fields) == 1)
		reference->fields = lcons(makeString(input->name), reference->fields);
	return false;
}

/* Raises if an argument refers to the input by a name that several of its columns have. */
static void
check_unambiguous(const Qualifying *qualifying, ColumnRef *reference)
{
	const Input *input = qualifying->input;
	ListCell *cell;

	if (list_length(reference->fields) > 1 &&
		!equal(linitial(reference->fields), makeString(input->name)))
		return;
	foreach(cell, input->renamed)
	{
		if (equal(lfirst_node(DefElem, cell)->arg, llast(reference->fields)))
			ereport(
				ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("column reference \"%s\" is ambiguous", raw_last_field((Node *) reference)),
				errhint("Give the input's columns distinct names."),
				parser_errposition(qualifying->pstate, reference->location));
	}
}

/* Replaces a String that names one of these columns by its alias, if it has one. */
static void
rename_column(ListCell *name, List *columns, List *aliases)
{
	ListCell *column;
	ListCell *alias;

	forboth(column, columns, alias, aliases)
	{
		if (strcmp(lfirst_node(TargetEntry, column)->resname, strVal(lfirst(name))) != 0)
			continue;
		lfirst(name) = lfirst(alias);
		return;
	}
}
