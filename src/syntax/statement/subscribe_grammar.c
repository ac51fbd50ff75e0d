/*
 * subscribe_grammar.c
 *	  Parses the clauses of SUBSCRIBE, and the COPY that may enclose it.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "syntax/intercept/token.h"
#include "syntax/statement/subscribe_grammar.h"

static void parse_copy_options(Reader *reader);
static int64 parse_batch_number(Reader *reader);
static bool parse_progress_value(Reader *reader);

/* If the statement is "COPY ( ... ) TO STDOUT", narrows the reader to what the parentheses hold. */
void
subscribe_strip_copy(Reader *reader)
{
	const char *source = reader->pstate->p_sourcetext;
	Token open = token_after(reader->token);
	Token close;

	if (!token_is(reader->token, "copy"))
		return;
	close = token_closing(open);
	reader->token = close;
	reader_expect(reader, ") TO STDOUT");
	parse_copy_options(reader);
	reader_init(reader, reader->pstate, source + (open.end - reader->text),
				source + (close.start - reader->text));
}

/* Parses "[SINCE n] [WITH (progress)]", after the stream's name or the query. */
void
subscribe_parse_clauses(Reader *reader, StreamStmt *stmt)
{
	stmt->has_since = reader_accept(reader, "SINCE");
	if (stmt->has_since)
		stmt->since = parse_batch_number(reader);

	if (reader_accept(reader, "WITH"))
	{
		reader_expect(reader, "( PROGRESS");
		stmt->progress = parse_progress_value(reader);
		reader_expect(reader, ")");
	}
}

/* Reads what follows TO STDOUT.  The output has one format, which some drivers name. */
static void
parse_copy_options(Reader *reader)
{
	Token first = reader->token;

	if (first.kind == TOKEN_END)
		return;
	(void) reader_accept(reader, "WITH");
	if (reader_accept(reader, "( FORMAT"))
	{
		Token format = reader_advance(reader);
		bool is_text = token_is(format, "text") ||
					   pg_strncasecmp(format.start, "'text'", strlen("'text'")) == 0;

		if (is_text && reader_accept(reader, ")") && reader->token.kind == TOKEN_END)
			return;
	}
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("COPY (SUBSCRIBE ...) takes no option but FORMAT text"),
			errhint("For other formats, copy the rows of streamext.changes()."),
			reader_errposition(reader, first));
}

/* Reads the number after SINCE. */
static int64
parse_batch_number(Reader *reader)
{
	Token number = reader->token;
	size_t length = number.end - number.start;

	if (number.kind != TOKEN_NUMBER || strspn(number.start, "0123456789") != length)
		reader_syntax_error(reader, "the number of a batch");
	(void) reader_advance(reader);
	return pg_strtoint64(pnstrdup(number.start, length));
}

/* Reads the optional "[=] boolean" after the option "progress". */
static bool
parse_progress_value(Reader *reader)
{
	if (token_is(reader->token, ")"))
		return true;
	(void) reader_accept(reader, "=");
	if (reader_accept(reader, "TRUE") || reader_accept(reader, "ON"))
		return true;
	if (!reader_accept(reader, "FALSE") && !reader_accept(reader, "OFF"))
		reader_syntax_error(reader, "\")\", true or false");
	return false;
}
