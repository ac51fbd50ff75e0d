/*
 * unmarked.c
 *	  The default of SUBSCRIBE for a query that marks no table STREAMING.
 *
 * A mark on a subquery streams every table under it, also through views, so the
 * whole query is given one.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "syntax/intercept/token.h"
#include "syntax/lower/dialect.h"
#include "syntax/lower/unmarked.h"
#include "syntax/statement/reader.h"

static bool has_written_mark(Node *node, void *text);

/*
 * The lowered query if its text has a mark; otherwise, in effect, SELECT * FROM STREAMING
 * (query).
 */
Node *
unmarked_stream_all(const Reader *reader, Node *query)
{
	RangeSubselect *item = makeNode(RangeSubselect);
	SelectStmt *select = makeNode(SelectStmt);
	ResTarget *target = makeNode(ResTarget);
	ColumnRef *star = makeNode(ColumnRef);

	/* Other statements are for the caller to refuse. */
	if (!IsA(query, SelectStmt) || ((SelectStmt *) query)->intoClause != NULL ||
		has_written_mark(query, unconstify(char *, reader->pstate->p_sourcetext)))
		return query;

	item->subquery = query;
	item->alias = makeAlias("query", NIL);
	star->fields = list_make1(makeNode(A_Star));
	target->val = (Node *) star;
	target->location = star->location = -1;
	select->targetList = list_make1(target);
	select->fromClause = list_make1(dialect_mark_item((Node *) item));
	return (Node *) select;
}

/* Whether a lowered mark under the node comes from the word STREAMING in the user's text. */
static bool
has_written_mark(Node *node, void *text)
{
	FuncCall *call = (FuncCall *) node;

	if (node == NULL)
		return false;
	if (IsA(node, FuncCall) && list_length(call->funcname) == 2 && call->location >= 0 &&
		strcmp(strVal(linitial(call->funcname)), "streamext") == 0 &&
		token_is(token_at((const char *) text + call->location), "streaming"))
		return true;
	return raw_expression_tree_walker(node, has_written_mark, text);
}
