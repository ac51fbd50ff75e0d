/*
 * token.c
 *	  Finds the tokens of SQL text.
 *
 * PostgreSQL's scanner cannot serve: it allocates memory and raises errors,
 * and we are called from inside the allocator.  This one must agree with it on
 * where every string, quoted name and comment ends, or text inside one could
 * be taken for a statement.  It need not agree on operators and numbers, whose
 * meaning is left to PostgreSQL.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "parser/parser.h"
#include "parser/scansup.h"

#include "syntax/intercept/token.h"

static Token scan_token(const char *start);
static Token make_token(TokenKind kind, const char *start, const char *end);
static const char *skip_block_comment(const char *p);
static const char *skip_string(const char *p, bool backslash_escapes);
static const char *string_continuation(const char *p);
static const char *skip_quoted(const char *p, bool backslash_escapes);
static int dollar_delimiter_length(const char *p);
static const char *skip_dollar_string(const char *p, int delimiter_length);
static const char *skip_word(const char *p);
static const char *skip_number(const char *p);
static bool is_letter(char c);
static bool is_digit(char c);

/* Returns the first token that starts at or after the position. */
Token
token_at(const char *position)
{
	Token token = scan_token(token_skip_space(position));

	if (token.kind == TOKEN_UNICODE_NAME)
	{
		Token keyword = scan_token(token_skip_space(token.end));

		if (token_is(keyword, "uescape"))
		{
			Token escape = scan_token(token_skip_space(keyword.end));

			if (escape.kind == TOKEN_STRING)
				token.end = escape.end;
		}
	}
	return token;
}

/* Returns the next token.  The end of the text is followed by itself. */
Token
token_after(Token token)
{
	return token_at(token.end);
}

/*
 * Returns the token that closes a parenthesis or bracket.  If there is none,
 * returns the semicolon or the end of text that cuts the statement short.
 */
Token
token_closing(Token open)
{
	Token token = open;
	int depth = 1;

	do
	{
		token = token_after(token);
		depth += token_nesting(token);
	} while (depth > 0 && token.kind != TOKEN_END && !token_is(token, ";"));

	return token;
}

/* Is this the given symbol or unquoted word?  Spell words in lower case. */
bool
token_is(Token token, const char *spelling)
{
	if (token.kind != TOKEN_WORD && token.kind != TOKEN_SYMBOL)
		return false;

	for (const char *p = token.start; p < token.end; p++, spelling++)
	{
		char c = *p;

		if (c >= 'A' && c <= 'Z')
			c += 'a' - 'A';
		if (c != *spelling)
			return false;
	}
	return *spelling == '\0';
}

/* Like token_is(), for a NULL-terminated array of spellings. */
bool
token_is_any(Token token, const char *const *spellings)
{
	for (; *spellings != NULL; spellings++)
	{
		if (token_is(token, *spellings))
			return true;
	}
	return false;
}

/* Can the token be a name after a dot, where no keyword is reserved? */
bool
token_is_label(Token token)
{
	return token.kind == TOKEN_WORD || token.kind == TOKEN_QUOTED_NAME ||
		   token.kind == TOKEN_UNICODE_NAME;
}

/* Can the token name a table or column?  This is ColId in the grammar. */
bool
token_is_name(Token token)
{
	char word[NAMEDATALEN];
	int keyword;

	if (token.kind != TOKEN_WORD)
		return token_is_label(token);
	if (token.end - token.start >= NAMEDATALEN)
		return true;

	memcpy(word, token.start, token.end - token.start);
	word[token.end - token.start] = '\0';
	keyword = ScanKeywordLookup(word, &ScanKeywords);

	return keyword < 0 || ScanKeywordCategories[keyword] == UNRESERVED_KEYWORD ||
		   ScanKeywordCategories[keyword] == COL_NAME_KEYWORD;
}

/* Returns 1 if the token opens a level of nesting, -1 if it closes one, or 0. */
int
token_nesting(Token token)
{
	if (token.kind != TOKEN_SYMBOL)
		return 0;
	if (*token.start == '(' || *token.start == '[')
		return 1;
	if (*token.start == ')' || *token.start == ']')
		return -1;
	return 0;
}

/* If the token is a duration such as 5s, returns the name of its unit; otherwise NULL. */
pg_attribute_hot const char *
token_duration_unit(Token token)
{
	static const char *const units[][2] = {
		{"us", "microseconds"}, {"ms", "milliseconds"}, {"s", "seconds"}, {"m", "minutes"},
		{"h", "hours"},			{"d", "days"},			{"w", "weeks"},	  {"M", "months"},
		{"q", "quarters"},		{"y", "years"}};
	const char *suffix = token.start;

	if (token.kind != TOKEN_NUMBER)
		return NULL;
	while (is_digit(*suffix))
		suffix++;
	if (suffix >= token.end)
		return NULL;
	for (size_t i = 0; i < lengthof(units); i++)
	{
		if (strlen(units[i][0]) == (size_t) (token.end - suffix) &&
			memcmp(units[i][0], suffix, token.end - suffix) == 0)
			return units[i][1];
	}
	return NULL;
}

/* Does "table(" start here?  In a query, stock SQL has it only as a qualified name. */
bool
token_starts_table_call(Token previous, Token token)
{
	return token_is(token, "table") && !token_is(previous, ".") &&
		   token_is(token_after(token), "(");
}

/* Skips white space and complete comments. */
pg_attribute_hot const char *
token_skip_space(const char *p)
{
	for (;;)
	{
		if (scanner_isspace(*p))
			p++;
		else if (p[0] == '-' && p[1] == '-')
			p += strcspn(p, "\n\r");
		else if (p[0] == '/' && p[1] == '*')
		{
			const char *end = skip_block_comment(p);

			if (end == NULL)
				return p;
			p = end;
		}
		else
			return p;
	}
}

/* Returns the token that starts exactly here. */
static Token
scan_token(const char *start)
{
	const char *p = start;
	int delimiter_length;

	if (p[0] == '\0')
		return make_token(TOKEN_END, p, p);

	/* token_skip_space() stops at a comment only if it has no end. */
	if (p[0] == '/' && p[1] == '*')
		return make_token(TOKEN_UNTERMINATED, p, NULL);

	if (p[0] == '\'')
		return make_token(TOKEN_STRING, p, skip_string(p, !standard_conforming_strings));
	if ((p[0] == 'e' || p[0] == 'E') && p[1] == '\'')
		return make_token(TOKEN_STRING, p, skip_string(p + 1, true));
	if (strchr("bBxX", p[0]) != NULL && p[1] == '\'')
		return make_token(TOKEN_STRING, p, skip_string(p + 1, false));
	if (p[0] == '"')
		return make_token(TOKEN_QUOTED_NAME, p, skip_quoted(p, false));

	if ((p[0] == 'u' || p[0] == 'U') && p[1] == '&')
	{
		if (p[2] == '\'')
			return make_token(TOKEN_STRING, p, skip_string(p + 2, false));
		if (p[2] == '"')
			return make_token(TOKEN_UNICODE_NAME, p, skip_quoted(p + 2, false));
	}

	delimiter_length = dollar_delimiter_length(p);
	if (delimiter_length > 0)
		return make_token(TOKEN_STRING, p, skip_dollar_string(p, delimiter_length));

	if (is_letter(p[0]))
		return make_token(TOKEN_WORD, p, skip_word(p));
	if (is_digit(p[0]) || (p[0] == '.' && is_digit(p[1])))
		return make_token(TOKEN_NUMBER, p, skip_number(p));

	return make_token(TOKEN_SYMBOL, p, p + 1);
}

/* Builds a token.  A NULL end says that the text ran out first. */
static Token
make_token(TokenKind kind, const char *start, const char *end)
{
	if (end == NULL)
		return (Token){.kind = TOKEN_UNTERMINATED, .start = start, .end = start + strlen(start)};
	return (Token){.kind = kind, .start = start, .end = end};
}

/* Skips a block comment and those nested in it; NULL if it has no end. */
static const char *
skip_block_comment(const char *p)
{
	int depth = 0;

	while (*p != '\0')
	{
		if (p[0] == '/' && p[1] == '*')
		{
			p += 2;
			depth++;
		}
		else if (p[0] == '*' && p[1] == '/')
		{
			p += 2;
			if (--depth == 0)
				return p;
		}
		else
			p++;
	}
	return NULL;
}

/*
 * Skips a single-quoted string; NULL if it has no end.  Parts on later lines
 * belong to it, and follow its rule for backslashes.
 */
static const char *
skip_string(const char *p, bool backslash_escapes)
{
	const char *end;

	do
	{
		end = skip_quoted(p, backslash_escapes);
		p = end != NULL ? string_continuation(end) : NULL;
	} while (p != NULL);

	return end;
}

/*
 * Returns the quote that continues the string ending here, or NULL.  Only
 * white space with a newline, and line comments, may come between the two.
 */
static const char *
string_continuation(const char *p)
{
	bool saw_newline = false;

	for (;;)
	{
		if (p[0] == '-' && p[1] == '-')
			p += strcspn(p, "\n\r");
		if (!scanner_isspace(*p))
			return saw_newline && *p == '\'' ? p : NULL;
		if (*p == '\n' || *p == '\r')
			saw_newline = true;
		p++;
	}
}

/* Skips from a quote to its mate, past doubled ones; NULL if it has none. */
static const char *
skip_quoted(const char *p, bool backslash_escapes)
{
	char quote = *p++;

	while (*p != '\0')
	{
		if (p[0] == quote && p[1] != quote)
			return p + 1;
		if (p[0] == quote || (backslash_escapes && p[0] == '\\' && p[1] != '\0'))
			p++;
		p++;
	}
	return NULL;
}

/* Returns the length of the $tag$ that starts here, or 0 if none does. */
static int
dollar_delimiter_length(const char *p)
{
	int length = 1;

	if (p[0] != '$' || is_digit(p[1]))
		return 0;
	while (is_letter(p[length]) || is_digit(p[length]))
		length++;
	return p[length] == '$' ? length + 1 : 0;
}

/* Skips a dollar-quoted string; NULL if it has no end. */
static const char *
skip_dollar_string(const char *p, int delimiter_length)
{
	const char *end = strchr(p + delimiter_length, '$');

	while (end != NULL && strncmp(end, p, delimiter_length) != 0)
		end = strchr(end + 1, '$');
	return end != NULL ? end + delimiter_length : NULL;
}

/* Skips the characters that can continue an unquoted name. */
static const char *
skip_word(const char *p)
{
	while (is_letter(*p) || is_digit(*p) || *p == '$')
		p++;
	return p;
}

/* Skips digits and decimal points, and any letters that follow. */
static const char *
skip_number(const char *p)
{
	while (is_digit(*p) || *p == '.')
		p++;
	return is_letter(*p) ? skip_word(p) : p;
}

/* Can the byte start a name?  Any byte of a non-ASCII character can. */
static bool
is_letter(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || IS_HIGHBIT_SET(c);
}

/* Is the byte a decimal digit, whatever the locale? */
static bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}
