/*
 * create_grammar.c
 *	  Parses CREATE STREAM, and delimits the query in it or in a SUBSCRIBE.
 */
#include "postgres.h"

#include "syntax/intercept/span.h"
#include "syntax/intercept/token.h"
#include "syntax/lower/dialect.h"
#include "syntax/statement/create_grammar.h"
#include "syntax/statement/emit.h"
#include "syntax/statement/input_grammar.h"
#include "syntax/statement/option_grammar.h"

static bool query_is_enclosed(Token open);
static bool at_final_data_clause(const Reader *reader, Token stop);
static bool parse_data_clause(Reader *reader, StreamStmt *stmt);
static void parse_clauses(Reader *reader, StreamStmt *stmt, bool saw_data_clause);
static List *parse_order_by(Reader *reader);
static RangePartitionClause *parse_partition_by(Reader *reader);
static Node *parse_expression(Reader *reader);

/* Parses what follows CREATE. */
void
create_grammar_parse(Reader *reader, StreamStmt *stmt)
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
	saw_data_clause = create_grammar_parse_query(reader, stmt);
	parse_clauses(reader, stmt, saw_data_clause);
}

/*
 * Parses "query [EMIT ...] [WITH [NO] DATA]", in parentheses or running to the end of the
 * statement or to its EMIT clause.  Returns true if the WITH clause is there.
 */
bool
create_grammar_parse_query(Reader *reader, StreamStmt *stmt)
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
			stmt->options = option_grammar_parse(reader);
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
