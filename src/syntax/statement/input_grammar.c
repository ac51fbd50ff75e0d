/*
 * input_grammar.c
 *	  Parses what only the CREATE STREAM of an input stream has.
 */
#include "postgres.h"

#include "syntax/intercept/token.h"
#include "syntax/statement/input_grammar.h"
#include "util/refusal.h"

/* It is shorter than "CREATE STREAM s". */
#define COLUMNS_LEAD_IN "CREATE TABLE t"

static bool is_list_of_names(Token open);
pg_noreturn static void refuse_for_input(const Reader *reader, Token token, const char *what,
										 const char *hint);

/*
 * If the column definitions of an input stream come next, parses them and returns true.
 * after_create is the statement's second word.
 */
bool
input_grammar_parse_columns(Reader *reader, StreamStmt *stmt, Token after_create)
{
	Token open = reader->token;

	if (!token_is(open, "(") || is_list_of_names(open) ||
		token_is(token_after(token_closing(open)), "as"))
		return false;
	stmt->is_input = true;
	stmt->table_elements =
		castNode(CreateStmt, reader_parenthesized(reader, COLUMNS_LEAD_IN))->tableElts;

	if (stmt->replace)
		refuse_for_input(reader, after_create, "OR REPLACE",
						 "Use IF NOT EXISTS, or change its columns with ALTER TABLE.");
	if (stmt->concurrently)
		refuse_for_input(reader, token_after(after_create), "CONCURRENTLY",
						 "Leave it out.  Creating an input stream blocks no writer.");
	return true;
}

/* Refuses the clause that comes next, if it is one that only a stream with a query can have. */
void
input_grammar_check_clause(const Reader *reader)
{
	Reader ahead = *reader;

	if (reader_accept(&ahead, "WITH DATA") || reader_accept(&ahead, "WITH NO DATA"))
		refuse_for_input(reader, reader->token, "WITH [NO] DATA",
						 "Leave it out.  An input stream starts empty.");
	if (reader_accept(&ahead, "EMIT"))
		refuse_for_input(reader, reader->token, "EMIT", "Give it to a stream that reads this one.");
	if (reader_accept(&ahead, "DISTRIBUTED"))
		refuse_for_input(reader, reader->token, "DISTRIBUTED BY",
						 "Create a distributed table, and read it with STREAMING INSERT.");
	if (reader_accept(&ahead, "PARTITION"))
		refuse_for_input(reader, reader->token, "PARTITION BY",
						 "Create a partitioned table, and read it with STREAMING INSERT.");
}

/* Whether a parenthesis opens with a name that no type follows, as a query's column list does. */
static bool
is_list_of_names(Token open)
{
	Token name = token_after(open);
	Token next = token_after(name);

	return !token_is(name, ")") &&
		   (token_is(next, ",") || token_is(next, ")") || next.kind == TOKEN_END);
}

/* Refuses a clause at this token. */
static void
refuse_for_input(const Reader *reader, Token token, const char *what, const char *hint)
{
	refuse_at(reader->pstate, reader_location(reader, token),
			  psprintf("%s cannot be used for an input stream", what), hint);
}
