/*
 * dialect.c
 *	  Lowers the additions to SQL that a stream's query may use.
 *
 * There are three steps.  A pass over the tokens notes each addition and its
 * location, and blanks it out; PostgreSQL parses what is left; and a walk over
 * the raw tree rewrites the nodes at the noted locations.  So far the only
 * addition is the STREAMING mark.
 *
 * STREAMING is not reserved.  It is a mark only where an item of a FROM list
 * starts and a table's name follows, so the first pass keeps track of where
 * those items start.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "syntax/dialect.h"
#include "syntax/grammar.h"

/* One "STREAMING [mode]" */
typedef struct Mark
{
	const char *mode;
	int location;		/* of the word STREAMING */
	int table_location; /* of the name that it applies to */
} Mark;

/* How far a query has got, at one level of parentheses */
typedef enum Clause
{
	CLAUSE_NONE,	/* past FROM, or no query at all, as in extract(x FROM y) */
	CLAUSE_TARGETS, /* a query, before its FROM */
	CLAUSE_FROM
} Clause;

/* The state of the pass over the tokens */
typedef struct FromScan
{
	Clause clauses[MAX_NESTING_DEPTH + 1];
	int depth;
	Token previous;
	bool after_is_distinct; /* a FROM here belongs to IS [NOT] DISTINCT FROM */
	bool at_from_item;		/* the next token starts an item of a FROM list */
} FromScan;

/* The state of the walk over the tree */
typedef struct Lowering
{
	List *marks; /* those not yet lowered, in the order of the text */
	int lowered;
} Lowering;

static List *take_marks(Reader *reader, Token first, const char *end);
static Mark *take_mark(Reader *reader, Token streaming);
static bool starts_table(Token token);
static void scan_advance(FromScan *scan, Token token);
static bool scan_keyword(FromScan *scan, Token token);
static bool starts_subquery(Token token);
static bool lower_walker(Node *node, void *context);
static Node *lower_from_item(Node *item, Lowering *lowering);
static Node *make_marked_item(Node *item, const Mark *mark, int number);

/*
 * Parses the query that runs from the token to the given end.  Its nesting has
 * been checked against MAX_NESTING_DEPTH.
 */
Node *
dialect_parse_query(Reader *reader, Token first, const char *end)
{
	Lowering lowering = {.marks = take_marks(reader, first, end)};
	Node *query = reader_delegate(reader, "", first.start, end)->stmt;

	/* Other statements are for the caller to refuse. */
	if (!IsA(query, SelectStmt))
		return query;

	lower_walker(query, &lowering);
	if (lowering.marks != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("STREAMING can only mark a table, stream or view that a SELECT reads"),
				errhint("To give an alias to a table named \"streaming\", use AS."),
				parser_errposition(reader->pstate, ((Mark *) linitial(lowering.marks))->location));
	return query;
}

/* A FROM item, lowered as if STREAMING stood before it. */
Node *
dialect_mark_item(Node *item)
{
	return make_marked_item(item, &(Mark){"all", -1, -1}, 0);
}

/* Returns the query's Marks, and blanks them out of the reader's text. */
static List *
take_marks(Reader *reader, Token first, const char *end)
{
	/* Any statement may have a FROM, and should parse so as to be refused by name. */
	FromScan scan = {.clauses = {CLAUSE_TARGETS}, .previous = first};
	List *marks = NIL;

	for (Token token = first; token.start < end; token = token_after(token))
	{
		if (scan.at_from_item && token_is(token, "streaming"))
		{
			Mark *mark = take_mark(reader, token);

			if (mark != NULL)
				marks = lappend(marks, mark);
		}
		scan_advance(&scan, token);
	}
	return marks;
}

/*
 * Blanks out and returns the mark that starts at this word, or returns NULL if
 * the word is itself a name.
 *
 * Two readings are ambiguous, and the mark wins both: "streaming t" could be a
 * table with an alias, and so could the "insert t" of "STREAMING insert t".
 */
static Mark *
take_mark(Reader *reader, Token streaming)
{
	static const char *const modes[] = {"all", "insert", "update", "delete"};
	Token table = token_after(streaming);
	const char *mode = NULL;
	Mark *mark;

	for (size_t i = 0; i < lengthof(modes) && mode == NULL; i++)
	{
		if (token_is(table, modes[i]) && starts_table(token_after(table)))
		{
			mode = modes[i];
			table = token_after(table);
		}
	}
	if (!starts_table(table))
		return NULL;

	reader_blank(reader, streaming.start, table.start);

	if (token_is(table, "only"))
		table = token_after(table);
	if (token_is(table, "("))
		table = token_after(table);

	mark = palloc(sizeof(Mark));
	mark->mode = mode != NULL ? mode : "all";
	mark->location = reader_location(reader, streaming);
	mark->table_location = reader_location(reader, table);
	return mark;
}

/* Can a reference to a table start with this token? */
static bool
starts_table(Token token)
{
	return token_is_name(token) || token_is(token, "only");
}

/* Moves the scan past a token. */
static void
scan_advance(FromScan *scan, Token token)
{
	int nesting = token_nesting(token);

	if (nesting > 0 && scan->depth < MAX_NESTING_DEPTH)
	{
		/* Where an item starts, this is a join in parentheses until a subquery shows. */
		scan->clauses[++scan->depth] = scan->at_from_item ? CLAUSE_FROM : CLAUSE_NONE;
	}
	else if (nesting < 0 && scan->depth > 0)
	{
		scan->depth--;
		scan->at_from_item = false;
	}
	else if (token_is(scan->previous, ".") || token_is(scan->previous, "as"))
		scan->at_from_item = false; /* even a reserved word is a name here */
	else
		scan->at_from_item = scan_keyword(scan, token);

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
			(scan->at_from_item && starts_subquery(token)))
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

/* Lowers the marked items of every FROM list and join under the node. */
static bool
lower_walker(Node *node, void *context)
{
	Lowering *lowering = context;

	if (node == NULL || lowering->marks == NIL)
		return false;

	if (IsA(node, SelectStmt))
	{
		ListCell *cell;

		foreach(cell, ((SelectStmt *) node)->fromClause)
			lfirst(cell) = lower_from_item(lfirst(cell), lowering);
	}
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		join->larg = lower_from_item(join->larg, lowering);
		join->rarg = lower_from_item(join->rarg, lowering);
	}
	return raw_expression_tree_walker(node, lower_walker, context);
}

/* Returns the item, lowered if it is a table that has a mark. */
static Node *
lower_from_item(Node *item, Lowering *lowering)
{
	Node *table = IsA(item, RangeTableSample) ? ((RangeTableSample *) item)->relation : item;
	ListCell *cell;

	if (!IsA(table, RangeVar))
		return item;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, lowering->marks)
	{
		Mark *mark = lfirst(cell);

		if (mark->table_location == ((RangeVar *) table)->location)
		{
			lowering->marks = list_delete_cell(lowering->marks, cell);
			return make_marked_item(item, mark, ++lowering->lowered);
		}
	}
	return item;
}

/* Builds "(item CROSS JOIN streamext.streaming('mode') AS "*STREAMING n*")". */
static Node *
make_marked_item(Node *item, const Mark *mark, int number)
{
	A_Const *mode = makeNode(A_Const);
	RangeFunction *function = makeNode(RangeFunction);
	JoinExpr *join = makeNode(JoinExpr);
	FuncCall *call;

	mode->val.sval = *makeString(pstrdup(mark->mode));
	mode->location = mark->location;

	call = makeFuncCall(list_make2(makeString("streamext"), makeString("streaming")),
						list_make1(mode), COERCE_EXPLICIT_CALL, mark->location);

	function->functions = list_make1(list_make2(call, NIL));
	function->alias = makeAlias(psprintf("*STREAMING %d*", number), NIL);

	join->jointype = JOIN_INNER;
	join->larg = item;
	join->rarg = (Node *) function;
	return (Node *) join;
}
