/*
 * reader.c
 *	  Reads the words, names and lists that our statements are made of.
 *
 * Whatever PostgreSQL has a grammar for (queries, expressions, options, roles)
 * is handed to its parser by reader_delegate(), at the offset where the user
 * wrote it, so that locations in the resulting nodes need no correction.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "parser/scansup.h"

#include "syntax/intercept/token.h"
#include "syntax/statement/reader.h"
#include "util/assertions.h"

/* The longest word in a phrase of our grammar, with room to spare */
#define MAX_KEYWORD_LENGTH 32

/* The two forms of a text that is handed to PostgreSQL's parser */
typedef struct DelegatedText
{
	const char *parsed;
	const char *written;
} DelegatedText;

static bool read_phrase(Reader *reader, const char *phrase);
static char *read_label(Reader *reader);
static char *unquote_name(Token token);
static void correct_error_position(void *arg);

/* Starts reading the part of pstate's text between the two pointers. */
void
reader_init(Reader *reader, ParseState *pstate, const char *start, const char *end)
{
	const char *source = pstate->p_sourcetext;

	reader->pstate = pstate;
	reader->text = pnstrdup(source, end - source);
	reader->token = token_at(reader->text + (start - source));
}

/* Returns the token's byte offset in the user's text. */
int
reader_location(const Reader *reader, Token token)
{
	return (int) (token.start - reader->text);
}

/* Within ereport(), points the error at the token. */
int
reader_errposition(const Reader *reader, Token token)
{
	return parser_errposition(reader->pstate, reader_location(reader, token));
}

/* Reports that the next token is not what the grammar expects. */
void
reader_syntax_error(const Reader *reader, const char *expected)
{
	Token token = reader->token;

	/* PostgreSQL's scanner can say what was left open. */
	if (token.kind == TOKEN_UNTERMINATED)
		reader_delegate(reader, "", token.start, token.end);

	ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
			token.kind == TOKEN_END ? errmsg("syntax error at end of input")
									: errmsg("syntax error at or near \"%.*s\"",
											 (int) (token.end - token.start), token.start),
			errhint("Expected %s.", expected), reader_errposition(reader, token));
}

/* Reads the next token, whatever it is. */
Token
reader_advance(Reader *reader)
{
	Token token = reader->token;

	reader->token = token_after(token);
	return token;
}

/*
 * Reads the phrase if all of it comes next, and otherwise nothing.  A phrase
 * is upper-case keywords and symbols, separated by single spaces.
 */
bool
reader_accept(Reader *reader, const char *phrase)
{
	Token first = reader->token;

	if (read_phrase(reader, phrase))
		return true;
	reader->token = first;
	return false;
}

/* Reads the phrase, or reports the first token that departs from it. */
void
reader_expect(Reader *reader, const char *phrase)
{
	if (!read_phrase(reader, phrase))
		reader_syntax_error(reader, psprintf("\"%s\"", phrase));
}

/* Reports anything that is left of the statement. */
void
reader_expect_end(const Reader *reader)
{
	if (reader->token.kind != TOKEN_END)
		reader_syntax_error(reader, "the end of the statement");
}

/* Reads an unqualified name. */
char *
reader_name(Reader *reader)
{
	if (!token_is_name(reader->token))
		reader_syntax_error(reader, "a name");
	return read_label(reader);
}

/* Reads the name of a relation, qualified or not. */
RangeVar *
reader_relation(Reader *reader)
{
	int location = reader_location(reader, reader->token);
	List *names = list_make1(makeString(reader_name(reader)));
	ParseCallbackState callback;
	RangeVar *relation;

	while (reader_accept(reader, "."))
		names = lappend(names, makeString(read_label(reader)));

	setup_parser_errposition_callback(&callback, reader->pstate, location);
	relation = makeRangeVarFromNameList(names);
	cancel_parser_errposition_callback(&callback);

	relation->location = location;
	return relation;
}

/* Reads "column, ..." into ColumnRefs. */
List *
reader_column_refs(Reader *reader)
{
	List *columns = NIL;

	do
	{
		ColumnRef *column = makeNode(ColumnRef);

		column->location = reader_location(reader, reader->token);
		column->fields = list_make1(makeString(reader_name(reader)));
		columns = lappend(columns, column);
	} while (reader_accept(reader, ","));

	return columns;
}

/*
 * Reads "( ... )", and returns the statement that PostgreSQL makes of it when
 * it follows the lead-in.
 */
Node *
reader_parenthesized(Reader *reader, const char *lead_in)
{
	Token open = reader->token;
	Token close;

	reader_expect(reader, "(");
	close = token_closing(open);
	reader->token = token_after(close);

	return reader_delegate(reader, lead_in, open.start, close.end)->stmt;
}

/* Hides part of the reader's text from later tokens and from PostgreSQL. */
void
reader_blank(Reader *reader, const char *start, const char *end)
{
	memset(reader->text + (start - reader->text), ' ', end - start);
}

/*
 * Has PostgreSQL parse part of the reader's text, which must hold a token.  The
 * lead-in, such as "SELECT", makes a whole statement of it, and must fit in the
 * text before it.
 */
RawStmt *
reader_delegate(const Reader *reader, const char *lead_in, const char *start, const char *end)
{
	int offset = (int) (start - reader->text);
	char *sql = pnstrdup(reader->text, end - reader->text);
	DelegatedText text = {.parsed = sql, .written = reader->pstate->p_sourcetext};
	ErrorContextCallback callback = {
		.previous = error_context_stack, .callback = correct_error_position, .arg = &text};
	List *statements;

	CHECK_FOR_INTERRUPTS();

	StreamAssert(strlen(lead_in) <= (size_t) offset);
	memset(sql, ' ', offset);
	for (int i = 0; lead_in[i] != '\0'; i++)
		sql[i] = lead_in[i];

	error_context_stack = &callback;
	statements = raw_parser(sql, RAW_PARSE_DEFAULT);
	error_context_stack = callback.previous;

	pfree(sql);
	return linitial_node(RawStmt, statements);
}

/* Reads as much of the phrase as comes next; returns true if that is all of it. */
static bool
read_phrase(Reader *reader, const char *phrase)
{
	while (*phrase != '\0')
	{
		char word[MAX_KEYWORD_LENGTH];
		size_t length = strcspn(phrase, " ");

		StreamAssert(length < sizeof(word));
		for (size_t i = 0; i < length; i++)
			word[i] = (char) pg_ascii_tolower(phrase[i]);
		word[length] = '\0';

		if (!token_is(reader->token, word))
			return false;
		reader_advance(reader);
		phrase += length + strspn(phrase + length, " ");
	}
	return true;
}

/* Reads a name that may be a reserved word, folded and truncated as usual. */
static char *
read_label(Reader *reader)
{
	Token token = reader->token;
	int length = (int) (token.end - token.start);
	SelectStmt *select;
	ColumnRef *column;

	if (!token_is_label(token))
		reader_syntax_error(reader, "a name");
	reader_advance(reader);

	if (token.kind == TOKEN_WORD)
		return downcase_truncate_identifier(token.start, length, true);
	if (token.kind == TOKEN_QUOTED_NAME && length > 2)
		return unquote_name(token);

	/* PostgreSQL decodes Unicode escapes, and refuses an empty name. */
	select = castNode(SelectStmt, reader_delegate(reader, "SELECT ", token.start, token.end)->stmt);
	column = castNode(ColumnRef, linitial_node(ResTarget, select->targetList)->val);
	return strVal(linitial(column->fields));
}

/* Returns the name that a double-quoted token stands for. */
static char *
unquote_name(Token token)
{
	char *name = palloc(token.end - token.start);
	int length = 0;

	for (const char *p = token.start + 1; p < token.end - 1; p += *p == '"' ? 2 : 1)
		name[length++] = *p;
	name[length] = '\0';

	truncate_identifier(name, length, true);
	return name;
}

/*
 * Moves an error's position from the text that PostgreSQL parsed to the text
 * that the user wrote.  The two agree in bytes, but positions count characters,
 * and a blanked character may have had several bytes.
 */
static void
correct_error_position(void *arg)
{
	const DelegatedText *text = arg;
	int position = geterrposition();
	int offset;

	if (position <= 0)
		return;

	offset = pg_mbcharcliplen(text->parsed, (int) strlen(text->parsed), position - 1);
	errposition(pg_mbstrlen_with_len(text->written, offset) + 1);
}
