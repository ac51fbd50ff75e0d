/*
 * option_grammar.c
 *	  Parses the lists of options in CREATE STREAM and ALTER STREAM.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "syntax/statement/option_grammar.h"

/*
 * The lead-in under which PostgreSQL's grammar reads our options.  It is shorter than the shortest
 * text that can precede its use.
 */
#define OPTIONS_LEAD_IN "ALTER TABLE t SET"

/* Parses "(option [= value], ...)" into DefElems, no two of the same name. */
List *
option_grammar_parse(Reader *reader)
{
	AlterTableStmt *alter = castNode(AlterTableStmt, reader_parenthesized(reader, OPTIONS_LEAD_IN));
	List *options = castNode(List, linitial_node(AlterTableCmd, alter->cmds)->def);
	List *seen = NIL;
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		String *name = makeString(option->defnamespace != NULL
									  ? psprintf("%s.%s", option->defnamespace, option->defname)
									  : option->defname);

		CHECK_FOR_INTERRUPTS();
		if (list_member(seen, name))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" specified more than once", strVal(name)),
					errhint("Give each option once."),
					parser_errposition(reader->pstate, option->location));
		seen = lappend(seen, name);
	}
	return options;
}

/* Parses "(option, ...)" into DefElems. */
List *
option_grammar_parse_names(Reader *reader)
{
	List *options = option_grammar_parse(reader);
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (option->arg != NULL)
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("RESET must not include values for options"),
					errhint("Use SET to give an option a value."),
					parser_errposition(reader->pstate, option->location));
	}
	return options;
}
