/*
 * additions.c
 *	  Finds what a query has beyond PostgreSQL's grammar, and hides it from the parser.
 *
 * Some additions are blanked out and noted.  The others are respelled at equal
 * length, and dialect.c knows them again by the user's text at their location: a
 * duration becomes an empty string, table() gets a name that is not reserved, and
 * the brackets round a session's conditions become parentheses.
 *
 * None of our words is reserved.  They count only at certain places in a FROM
 * list, so the scan keeps track of where its items start.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "functions/mark.h"
#include "syntax/intercept/token.h"
#include "syntax/lower/additions.h"
#include "syntax/lower/lowering.h"
#include "syntax/statement/grammar.h"
#include "syntax/statement/reader.h"

/* How far a query has got, at one level of parentheses */
typedef enum Clause
{
	CLAUSE_NONE,	/* past FROM, or no query at all, as in extract(x FROM y) */
	CLAUSE_TARGETS, /* a query, before its FROM */
	CLAUSE_FROM
} Clause;

/* What can start at the next token */
typedef enum Place
{
	PLACE_OTHER,
	PLACE_ITEM,		 /* an item of a FROM list */
	PLACE_ARGUMENTS, /* those of a table function */
	PLACE_INPUT		 /* the first of them */
} Place;

typedef struct FromScan
{
	Reader *reader;
	List *additions;
	Clause clauses[MAX_NESTING_DEPTH + 1];
	int depth;
	Token previous;
	bool after_is_distinct; /* a FROM here belongs to IS [NOT] DISTINCT FROM */
	Place place;
} FromScan;

static Token take_mark(FromScan *scan, Token streaming);
static bool starts_marked(const FromScan *scan, Token token);
static void take_session_syntax(FromScan *scan, Token session);
static void respell_conditions(FromScan *scan, Token open, Token close);
static Token next_argument(Token token, Token close);
static List *read_partition_columns(Reader *reader);
static void take_join_word(FromScan *scan, Token word);
static Addition *note(FromScan *scan, AdditionKind kind, Token first, Token anchor);
static void respell(FromScan *scan, Token token, const char *spelling);
static void scan_advance(FromScan *scan, Token token);
static bool scan_keyword(FromScan *scan, Token token);
static bool starts_subquery(Token token);
static bool starts_table_function(Token token);

/* Edits the reader's text from the token to the given end, and returns the Additions. */
List *
additions_take(Reader *reader, Token first, const char *end, bool takes_marks)
{
	/* Any statement may have a FROM, and should parse so as to be refused by name. */
	FromScan scan = {.reader = reader, .clauses = {CLAUSE_TARGETS}, .previous = first};

	for (Token token = first; token.start < end; token = token_after(token))
	{
		bool is_table_call;

		if (scan.place != PLACE_OTHER && takes_marks && token_is(token, "streaming"))
			token = take_mark(&scan, token);
		is_table_call = token_starts_table_call(scan.previous, token);

		if (scan.place != PLACE_OTHER && token_is(token, "session") && starts_table_function(token))
			take_session_syntax(&scan, token);
		else if (scan.place == PLACE_OTHER && scan.clauses[scan.depth] == CLAUSE_FROM &&
				 (token_is(token, "asof") || token_is(token, "latest")))
			take_join_word(&scan, token);
		scan_advance(&scan, token);

		if (is_table_call)
			respell(&scan, token, "tabl_");
		else if (token_duration_unit(token) != NULL)
			respell(&scan, token, "''");
	}
	return scan.additions;
}

/*
 * Takes the mark that starts at this word, and returns the token after it; or
 * returns the word if it is itself a name.
 *
 * Two readings are ambiguous, and the mark wins both: "streaming t" could be a
 * table with an alias, and so could the "insert t" of "STREAMING insert t".
 */
static Token
take_mark(FromScan *scan, Token streaming)
{
	static const char *const modes[] = {MODE_ALL, "insert", "update", "delete"};
	Token marked = token_after(streaming);
	const char *mode = NULL;
	Token name;

	for (size_t i = 0; i < lengthof(modes) && mode == NULL; i++)
	{
		if (token_is(marked, modes[i]) && starts_marked(scan, token_after(marked)))
		{
			mode = modes[i];
			marked = token_after(marked);
		}
	}
	if (!starts_marked(scan, marked))
		return streaming;

	name = marked;
	if (token_is(name, "only") && token_is(name = token_after(name), "("))
		name = token_after(name);
	note(scan, ADDITION_MARK, streaming, name)->word = mode != NULL ? mode : MODE_BARE;
	reader_blank(scan->reader, streaming.start, marked.start);
	return marked;
}

/* Can what a mark applies to start with this token? */
static bool
starts_marked(const FromScan *scan, Token token)
{
	return token_is_name(token) || token_is(token, "only") || starts_table_function(token) ||
		   (scan->place == PLACE_INPUT && token_is(token, "("));
}

/* Respells the conditions of a call of session(), and takes its PARTITION BY. */
static void
take_session_syntax(FromScan *scan, Token session)
{
	Token open = token_after(session);
	Token close = token_closing(open);
	Reader reader = *scan->reader;
	Token partition;

	respell_conditions(scan, open, close);

	/* The alias can come before the clause or after it. */
	reader.token = token_after(close);
	if ((reader_accept(&reader, "AS") || token_is_name(reader.token)) &&
		!token_is(token_after(reader.token), "by"))
	{
		reader_advance(&reader);
		if (token_is(reader.token, "("))
			reader.token = token_after(token_closing(reader.token));
	}

	partition = reader.token;
	if (!reader_accept(&reader, "PARTITION BY"))
		return;
	note(scan, ADDITION_PARTITION, partition, session)->columns = read_partition_columns(&reader);
	reader_blank(scan->reader, partition.start, reader.token.start);
}

/* Puts the last argument of a call in parentheses, if it is a pair in any brackets. */
static void
respell_conditions(FromScan *scan, Token open, Token close)
{
	Token last = token_after(open);
	Token pair_close;

	for (Token next = last; next.start < close.start; next = next_argument(next, close))
		last = next;
	if (token_nesting(last) <= 0)
		return;

	pair_close = token_closing(last);
	if (token_after(pair_close).start == close.start && token_nesting(pair_close) < 0 &&
		next_argument(token_after(last), pair_close).start < pair_close.start)
	{
		respell(scan, last, "(");
		respell(scan, pair_close, ")");
	}
}

/* The token after the next comma of a list, or the one that closes the list. */
static Token
next_argument(Token token, Token close)
{
	for (; token.start < close.start; token = token_after(token))
	{
		if (token_is(token, ","))
			return token_after(token);
		if (token_nesting(token) > 0)
			token = token_closing(token);
	}
	return close;
}

/* Reads "[name.]column, ...", in parentheses or not, into ColumnRefs. */
static List *
read_partition_columns(Reader *reader)
{
	bool enclosed = reader_accept(reader, "(");
	List *columns = NIL;

	do
	{
		ColumnRef *column = makeNode(ColumnRef);

		column->location = reader_location(reader, reader->token);
		do
			column->fields = lappend(column->fields, makeString(reader_name(reader)));
		while (reader_accept(reader, "."));
		columns = lappend(columns, column);
	} while (reader_accept(reader, ","));

	if (enclosed)
		reader_expect(reader, ")");
	return columns;
}

/* Takes ASOF or LATEST, unless the word is a name. */
static void
take_join_word(FromScan *scan, Token word)
{
	static const char *const kinds[] = {"inner", "left", "right", "full", "outer", NULL};
	static const char *const before_name[] = {"as", "on", "and", "or", "not", NULL};
	static const char *const after_item[] = {"on", "using", "join", ",", ")", NULL};
	Token token = token_after(word);

	while (token_is_any(token, kinds))
		token = token_after(token);
	if (!token_is(token, "join") || token_is_any(scan->previous, before_name) ||
		(scan->previous.kind == TOKEN_SYMBOL && token_nesting(scan->previous) >= 0))
		return;

	do
		token = token_after(token_nesting(token) > 0 ? token_closing(token) : token);
	while (token.kind != TOKEN_END && !token_is_any(token, after_item));
	if (!token_is(token, "on"))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("ASOF JOIN and LATEST JOIN need an ON clause"),
				errhint("To use this word as an alias, write AS before it."),
				reader_errposition(scan->reader, word));

	note(scan, ADDITION_JOIN, word, token)->word = token_is(word, "asof") ? "asof" : "latest";
	reader_blank(scan->reader, word.start, word.end);
}

/* Adds an Addition to the scan's. */
static Addition *
note(FromScan *scan, AdditionKind kind, Token first, Token anchor)
{
	Addition *addition = palloc(sizeof(Addition));

	*addition = (Addition){.kind = kind,
						   .location = reader_location(scan->reader, first),
						   .anchor = reader_location(scan->reader, anchor)};
	scan->additions = lappend(scan->additions, addition);
	return addition;
}

/* Overwrites a token with a text that is no longer. */
static void
respell(FromScan *scan, Token token, const char *spelling)
{
	char *text = scan->reader->text + reader_location(scan->reader, token);

	reader_blank(scan->reader, token.start, token.end);
	for (int i = 0; spelling[i] != '\0'; i++)
		text[i] = spelling[i];
}

/* Moves the scan past a token. */
static void
scan_advance(FromScan *scan, Token token)
{
	int nesting = token_nesting(token);
	bool at_item = scan->place == PLACE_ITEM || scan->place == PLACE_INPUT;

	if (nesting > 0 && scan->depth < MAX_NESTING_DEPTH)
	{
		/* Where an item starts, this is a join in parentheses until a subquery shows. */
		scan->clauses[++scan->depth] = at_item ? CLAUSE_FROM : CLAUSE_NONE;
		scan->place = scan->place == PLACE_ARGUMENTS ? PLACE_INPUT
					  : at_item						 ? PLACE_ITEM
													 : PLACE_OTHER;
	}
	else if (nesting < 0 && scan->depth > 0)
	{
		scan->depth--;
		scan->place = PLACE_OTHER;
	}
	else if (at_item && starts_table_function(token))
		scan->place = PLACE_ARGUMENTS;
	else if (token_is(scan->previous, ".") || token_is(scan->previous, "as"))
		scan->place = PLACE_OTHER; /* even a reserved word is a name here */
	else
		scan->place = scan_keyword(scan, token) ? PLACE_ITEM : PLACE_OTHER;

	scan->after_is_distinct = token_is(token, "distinct") &&
							  (token_is(scan->previous, "is") || token_is(scan->previous, "not"));
	scan->previous = token;
}

/*
 * Notes the clause that the token starts, if any.  Returns true if an item of a
 * FROM list comes after the token.
 */
static bool
scan_keyword(FromScan *scan, Token token)
{
	static const char *const after_from[] = {"where",	  "group",	"having",	 "window", "order",
											 "limit",	  "offset", "fetch",	 "for",	   "union",
											 "intersect", "except", "returning", NULL};
	Clause *clause = &scan->clauses[scan->depth];

	if (token_is(token, "select"))
		*clause = CLAUSE_TARGETS;
	else if (*clause == CLAUSE_TARGETS && token_is(token, "from") && !scan->after_is_distinct)
	{
		*clause = CLAUSE_FROM;
		return true;
	}
	else if (*clause == CLAUSE_FROM)
	{
		if (token_is(token, ",") || token_is(token, "join"))
			return true;
		if ((token_is_any(token, after_from) && !token_is(scan->previous, "collation")) ||
			(scan->place == PLACE_ITEM && starts_subquery(token)))
			*clause = CLAUSE_NONE;
	}
	return false;
}

/* Does the token start a subquery that has lists before any SELECT? */
static bool
starts_subquery(Token token)
{
	return token_is(token, "with") ||
		   (token_is(token, "values") && token_is(token_after(token), "("));
}

/* Does a call of one of our table functions start here? */
static bool
starts_table_function(Token token)
{
	return token_is_any(token, table_function_names) && token_is(token_after(token), "(");
}
