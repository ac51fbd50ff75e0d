/*
 * grammar.c
 *	  Parses stream statements, all but the query inside CREATE STREAM.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "syntax/intercept/span.h"
#include "syntax/intercept/token.h"
#include "syntax/lower/dialect.h"
#include "syntax/lower/unmarked.h"
#include "syntax/statement/emit.h"
#include "syntax/statement/grammar.h"
#include "syntax/statement/input_grammar.h"
#include "syntax/statement/reader.h"
#include "syntax/statement/subscribe_grammar.h"
#include "syntax/syntax.h"

/*
 * Lead-ins under which PostgreSQL's grammar reads our options, roles and conditions.  Each
 * is shorter than the shortest text that can precede its use.
 */
#define OPTIONS_LEAD_IN "ALTER TABLE t SET"
#define OWNER_LEAD_IN "ALTER TABLE t "
#define CONDITION_LEAD_IN "COPY t FROM''WHERE "

static void check_tokens(const Reader *reader);
static void parse_create(Reader *reader, StreamStmt *stmt);
static bool parse_query(Reader *reader, StreamStmt *stmt);
static bool query_is_enclosed(Token open);
static bool at_final_data_clause(const Reader *reader, Token stop);
static bool parse_data_clause(Reader *reader, StreamStmt *stmt);
static void parse_clauses(Reader *reader, StreamStmt *stmt, bool saw_data_clause);
static List *parse_order_by(Reader *reader);
static RangePartitionClause *parse_partition_by(Reader *reader);
static Node *parse_expression(Reader *reader);
static void parse_alter(Reader *reader, StreamStmt *stmt);
static List *parse_options(Reader *reader);
static List *parse_option_names(Reader *reader);
static RoleSpec *parse_owner(Reader *reader);
static void parse_refresh(Reader *reader, StreamStmt *stmt);
static void parse_drop(Reader *reader, StreamStmt *stmt);
static void parse_explain(Reader *reader, StreamStmt *stmt);
static void parse_subscribe(Reader *reader, StreamStmt *stmt);

/*
 * Parses the part of pstate's text between the two pointers, whose first words
 * span_stream_kind() has recognized.
 */
StreamStmt *
grammar_parse(ParseState *pstate, const char *start, const char *end)
{
	StreamStmt *stmt = palloc0(sizeof(StreamStmt));
	Reader reader;

	if (end - start > MAX_STATEMENT_MEGABYTES * 1024L * 1024L)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("stream statement exceeds the limit of %d MB of statement text",
					   MAX_STATEMENT_MEGABYTES),
				errhint("Move part of the query into a view."));

	reader_init(&reader, pstate, start, end);
	check_tokens(&reader);

	if (reader_accept(&reader, "CREATE"))
		parse_create(&reader, stmt);
	else if (reader_accept(&reader, "ALTER STREAM"))
		parse_alter(&reader, stmt);
	else if (reader_accept(&reader, "DROP STREAM"))
		parse_drop(&reader, stmt);
	else if (reader_accept(&reader, "REFRESH STREAM"))
		parse_refresh(&reader, stmt);
	else if (token_is(reader.token, "explain"))
		parse_explain(&reader, stmt);
	else
		parse_subscribe(&reader, stmt);

	reader_expect_end(&reader);
	return stmt;
}

/* The raw tree of a query as a stream's record has it, without its EMIT clause. */
Node *
grammar_parse_query_text(const char *query_text)
{
	ParseState *pstate = make_parsestate(NULL);
	const char *text = psprintf("CREATE STREAM s AS (%s)", query_text);

	pstate->p_sourcetext = text;
	return grammar_parse(pstate, text, text + strlen(text))->query;
}

/* Returns the tag that tells a client which statement has completed. */
const char *
grammar_command_tag(const StreamStmt *stmt)
{
	switch (stmt->kind)
	{
		case STREAM_STMT_CREATE:
			return "CREATE STREAM";
		case STREAM_STMT_PAUSE:
		case STREAM_STMT_RESUME:
		case STREAM_STMT_SET_OPTIONS:
		case STREAM_STMT_RESET_OPTIONS:
		case STREAM_STMT_RENAME:
		case STREAM_STMT_SET_OWNER:
		case STREAM_STMT_SET_SCHEMA:
			return "ALTER STREAM";
		case STREAM_STMT_REFRESH:
			return "REFRESH STREAM";
		case STREAM_STMT_DROP:
			return "DROP STREAM";
		case STREAM_STMT_EXPLAIN:
			return "EXPLAIN STREAM";
		case STREAM_STMT_SUBSCRIBE:
			return "SUBSCRIBE";
	}
	pg_unreachable();
}

/*
 * Refuses a statement that nests too deeply.  Also refuses a semicolon, so that
 * no part of the text can turn out to be several statements; one gets here only
 * if standard_conforming_strings changed since the statement was delimited.
 */
static void
check_tokens(const Reader *reader)
{
	Reader scan = *reader;
	int depth = 0;

	for (; scan.token.kind != TOKEN_END; reader_advance(&scan))
	{
		if (token_is(scan.token, ";"))
			reader_expect_end(&scan);

		depth = Max(depth + token_nesting(scan.token), 0);
		if (depth > MAX_NESTING_DEPTH)
			ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
					errmsg("stream statement exceeds the limit of %d levels of nesting",
						   MAX_NESTING_DEPTH),
					errhint("Move part of the query into a view."),
					reader_errposition(&scan, scan.token));
	}
}

/* Parses what follows CREATE. */
static void
parse_create(Reader *reader, StreamStmt *stmt)
{
	Token after_create = reader->token;
	bool saw_data_clause;

	stmt->kind = STREAM_STMT_CREATE;
	stmt->with_data = true;

	stmt->replace = reader_accept(reader, "OR REPLACE");
	reader_expect(reader, "STREAM");
	stmt->concurrently = reader_accept(reader, "CONCURRENTLY");
	stmt->missing_ok = reader_accept(reader, "IF NOT EXISTS");
	stmt->names = list_make1(reader_relation(reader));

	if (input_grammar_parse_columns(reader, stmt, after_create))
	{
		parse_clauses(reader, stmt, false);
		return;
	}
	if (reader_accept(reader, "("))
	{
		do
			stmt->columns = lappend(stmt->columns, makeString(reader_name(reader)));
		while (reader_accept(reader, ","));
		reader_expect(reader, ")");
	}

	reader_expect(reader, "AS");
	saw_data_clause = parse_query(reader, stmt);
	parse_clauses(reader, stmt, saw_data_clause);
}

/*
 * Parses "query [EMIT ...] [WITH [NO] DATA]", in parentheses or running to the end of the
 * statement or to its EMIT clause.  Returns true if the WITH clause is there.
 */
static bool
parse_query(Reader *reader, StreamStmt *stmt)
{
	bool enclosed = query_is_enclosed(reader->token);
	Token open = reader->token;
	Token stop = enclosed ? token_closing(open) : token_at(open.start + strlen(open.start));
	Token first = enclosed ? token_after(open) : open;
	const char *end = first.start;
	int depth = 0;
	bool saw_data_clause;
	Token misplaced;

	reader->token = first;
	while (reader->token.start < stop.start && !at_final_data_clause(reader, stop) &&
		   !emit_ends_query(reader))
	{
		depth += token_nesting(reader->token);
		end = reader_advance(reader).end;
	}
	if (depth > 0 && emit_ends_query(reader))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("EMIT cannot be part of a subquery"),
				errhint("Put it after the whole query."),
				reader_errposition(reader, reader->token));
	if (end == first.start)
		reader_syntax_error(reader, "a query");

	misplaced = span_find_distributed_by(first, end);
	if (misplaced.kind != TOKEN_END)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("DISTRIBUTED BY cannot be part of a stream's query"),
				errhint("Put the query in parentheses, and the clause after them."),
				reader_errposition(reader, misplaced));

	stmt->query_text = pnstrdup(first.start, end - first.start);
	stmt->query = dialect_parse_query(reader, first, end);

	(void) emit_parse(reader, stmt);
	saw_data_clause = parse_data_clause(reader, stmt);
	if (enclosed)
		reader_expect(reader, ")");
	return saw_data_clause;
}

/*
 * Is the whole query inside the parenthesis that opens here?  It is not in
 * "(SELECT ...) UNION (SELECT ...)".
 */
static bool
query_is_enclosed(Token open)
{
	static const char *const continuations[] = {"union",  "intersect", "except", "limit",
												"offset", "fetch",	   "for",	 NULL};

	return token_is(open, "(") && !token_is_any(token_after(token_closing(open)), continuations);
}

/*
 * Does WITH [NO] DATA come next, and nothing more before the stop?  Anywhere
 * else, WITH DATA could start a common table expression.
 */
static bool
at_final_data_clause(const Reader *reader, Token stop)
{
	Reader ahead = *reader;

	return (reader_accept(&ahead, "WITH DATA") || reader_accept(&ahead, "WITH NO DATA")) &&
		   ahead.token.start == stop.start;
}

/* Parses WITH [NO] DATA if it comes next, and says whether it did. */
static bool
parse_data_clause(Reader *reader, StreamStmt *stmt)
{
	if (reader_accept(reader, "WITH NO DATA"))
		stmt->with_data = false;
	else if (!reader_accept(reader, "WITH DATA"))
		return false;
	return true;
}

/* Parses the clauses after the query, which come in any order but once each. */
static void
parse_clauses(Reader *reader, StreamStmt *stmt, bool saw_data_clause)
{
	while (reader->token.kind != TOKEN_END)
	{
		Token first = reader->token;
		const char *repeated = NULL;

		if (stmt->is_input)
			input_grammar_check_clause(reader);
		if (emit_parse(reader, stmt))
			continue;
		if (parse_data_clause(reader, stmt))
		{
			repeated = saw_data_clause ? "WITH [NO] DATA" : NULL;
			saw_data_clause = true;
		}
		else if (reader_accept(reader, "WITH"))
		{
			repeated = stmt->options != NIL ? "WITH" : NULL;
			stmt->options = parse_options(reader);
		}
		else if (reader_accept(reader, "USING"))
		{
			repeated = stmt->access_method != NULL ? "USING" : NULL;
			stmt->access_method_location = reader_location(reader, reader->token);
			stmt->access_method = reader_name(reader);
		}
		else if (reader_accept(reader, "TABLESPACE"))
		{
			repeated = stmt->tablespace != NULL ? "TABLESPACE" : NULL;
			stmt->tablespace = reader_name(reader);
		}
		else if (reader_accept(reader, "DISTRIBUTED"))
		{
			repeated = stmt->distributed_by != NIL ? "DISTRIBUTED BY" : NULL;
			reader_expect(reader, "BY (");
			stmt->distributed_by = reader_column_refs(reader);
			reader_expect(reader, ")");
		}
		else if (reader_accept(reader, "ORDER"))
		{
			repeated = stmt->order_by != NIL ? "ORDER BY" : NULL;
			stmt->order_by = parse_order_by(reader);
		}
		else if (reader_accept(reader, "PARTITION"))
		{
			repeated = stmt->partition_by != NULL ? "PARTITION BY" : NULL;
			stmt->partition_by = parse_partition_by(reader);
		}
		else
			reader_syntax_error(reader,
								"USING, WITH, TABLESPACE, DISTRIBUTED BY, ORDER BY, PARTITION BY "
								"or the end of the statement");

		if (repeated != NULL)
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("multiple %s clauses not allowed", repeated),
					errhint("Give each clause once."), reader_errposition(reader, first));
	}
}

/* Parses what follows ORDER: columns, with or without parentheses. */
static List *
parse_order_by(Reader *reader)
{
	bool enclosed;
	List *columns;

	reader_expect(reader, "BY");
	enclosed = reader_accept(reader, "(");
	columns = reader_column_refs(reader);
	if (enclosed)
		reader_expect(reader, ")");
	return columns;
}

/* Parses what follows PARTITION. */
static RangePartitionClause *
parse_partition_by(Reader *reader)
{
	RangePartitionClause *clause = palloc0(sizeof(RangePartitionClause));

	reader_expect(reader, "BY RANGE (");
	clause->location = reader_location(reader, reader->token);
	clause->column = reader_name(reader);
	reader_expect(reader, ")");

	reader_expect(reader, "( START");
	clause->start = parse_expression(reader);
	reader_accept(reader, "INCLUSIVE");
	reader_expect(reader, "END");
	clause->end = parse_expression(reader);
	reader_accept(reader, "EXCLUSIVE");
	reader_expect(reader, "EVERY");
	clause->every = parse_expression(reader);
	reader_expect(reader, ")");

	return clause;
}

/* Parses "(expression)". */
static Node *
parse_expression(Reader *reader)
{
	SelectStmt *select = castNode(SelectStmt, reader_parenthesized(reader, "SELECT"));

	return linitial_node(ResTarget, select->targetList)->val;
}

/* Parses what follows ALTER STREAM. */
static void
parse_alter(Reader *reader, StreamStmt *stmt)
{
	stmt->missing_ok = reader_accept(reader, "IF EXISTS");
	stmt->names = list_make1(reader_relation(reader));

	if (reader_accept(reader, "PAUSE"))
		stmt->kind = STREAM_STMT_PAUSE;
	else if (reader_accept(reader, "RESUME"))
	{
		stmt->kind = STREAM_STMT_RESUME;
		stmt->force = reader_accept(reader, "FORCE");
	}
	else if (reader_accept(reader, "SET SCHEMA"))
	{
		stmt->kind = STREAM_STMT_SET_SCHEMA;
		stmt->new_name = reader_name(reader);
	}
	else if (reader_accept(reader, "SET"))
	{
		stmt->kind = STREAM_STMT_SET_OPTIONS;
		stmt->options = parse_options(reader);
	}
	else if (reader_accept(reader, "RESET"))
	{
		stmt->kind = STREAM_STMT_RESET_OPTIONS;
		stmt->options = parse_option_names(reader);
	}
	else if (reader_accept(reader, "RENAME"))
	{
		stmt->kind = STREAM_STMT_RENAME;
		reader_expect(reader, "TO");
		stmt->new_name = reader_name(reader);
	}
	else if (token_is(reader->token, "owner"))
	{
		stmt->kind = STREAM_STMT_SET_OWNER;
		stmt->new_owner = parse_owner(reader);
	}
	else
		reader_syntax_error(reader, "PAUSE, RESUME, SET, RESET, RENAME TO, OWNER TO or SET SCHEMA");
}

/* Parses "(option [= value], ...)" into DefElems, no two of the same name. */
static List *
parse_options(Reader *reader)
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
static List *
parse_option_names(Reader *reader)
{
	List *options = parse_options(reader);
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

/* Parses "OWNER TO role". */
static RoleSpec *
parse_owner(Reader *reader)
{
	const char *start = reader->token.start;
	RawStmt *raw;

	reader_expect(reader, "OWNER TO");
	if (!token_is_label(reader->token))
		reader_syntax_error(reader, "a role");

	raw = reader_delegate(reader, OWNER_LEAD_IN, start, reader_advance(reader).end);
	return linitial_node(AlterTableCmd, castNode(AlterTableStmt, raw->stmt)->cmds)->newowner;
}

/* Parses what follows REFRESH STREAM. */
static void
parse_refresh(Reader *reader, StreamStmt *stmt)
{
	Token first;
	const char *end;
	CopyStmt *copy;

	stmt->kind = STREAM_STMT_REFRESH;
	stmt->concurrently = reader_accept(reader, "CONCURRENTLY");
	stmt->names = list_make1(reader_relation(reader));
	stmt->force = reader_accept(reader, "FORCE");
	if (!reader_accept(reader, "WHERE"))
		return;

	first = reader->token;
	if (first.kind == TOKEN_END)
		reader_syntax_error(reader, "a condition");
	do
		end = reader_advance(reader).end;
	while (reader->token.kind != TOKEN_END);
	copy = castNode(CopyStmt, reader_delegate(reader, CONDITION_LEAD_IN, first.start, end)->stmt);
	stmt->where = copy->whereClause;
}

/* Parses what follows DROP STREAM. */
static void
parse_drop(Reader *reader, StreamStmt *stmt)
{
	stmt->kind = STREAM_STMT_DROP;
	stmt->missing_ok = reader_accept(reader, "IF EXISTS");

	do
		stmt->names = lappend(stmt->names, reader_relation(reader));
	while (reader_accept(reader, ","));

	stmt->behavior = DROP_RESTRICT;
	if (reader_accept(reader, "CASCADE"))
		stmt->behavior = DROP_CASCADE;
	else
		reader_accept(reader, "RESTRICT");
}

/* Reads EXPLAIN [options] STREAM name.  PostgreSQL reads the options, as those of a SELECT. */
static void
parse_explain(Reader *reader, StreamStmt *stmt)
{
	const char *start = reader->token.start;
	Token keyword = span_after_explain_options(reader->token);

	reader->token = keyword;
	reader_expect(reader, "STREAM");
	memcpy(reader->text + reader_location(reader, keyword), "SELECT", keyword.end - keyword.start);

	stmt->kind = STREAM_STMT_EXPLAIN;
	stmt->options =
		castNode(ExplainStmt, reader_delegate(reader, "", start, keyword.end)->stmt)->options;
	stmt->names = list_make1(reader_relation(reader));
}

/* Parses SUBSCRIBE. */
static void
parse_subscribe(Reader *reader, StreamStmt *stmt)
{
	stmt->kind = STREAM_STMT_SUBSCRIBE;
	stmt->with_data = true;
	subscribe_strip_copy(reader);
	reader_expect(reader, "SUBSCRIBE");

	if (token_is_name(reader->token))
		stmt->names = list_make1(reader_relation(reader));
	else if (token_is(reader->token, "("))
	{
		(void) parse_query(reader, stmt);
		(void) emit_parse(reader, stmt);
		stmt->query = unmarked_stream_all(reader, stmt->query);
	}
	else
		reader_syntax_error(reader, "a stream's name, or a query in parentheses");
	subscribe_parse_clauses(reader, stmt);
}
