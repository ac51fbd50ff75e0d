/*
 * written_query.c
 *	  Analyzes a stream's query from the text that the user wrote.
 *
 * Only that text says what the query means for other types.  The parser drops a cast to the type
 * that a value already has, as in day::date, and gives a literal the type of what it is compared
 * with.  A dump makes implicit casts explicit.  But the text serves only while it still gives the
 * stored query: "*" may have gained columns, and names may have passed to other objects.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/guc.h"

#include "build/definition.h"
#include "compat/compat.h"
#include "ddl/meaning/meaning.h"
#include "ddl/retype/reanalyze.h"
#include "ddl/retype/written_query.h"
#include "engine/engine.h"
#include "syntax/lower/dialect.h"
#include "syntax/statement/grammar.h"
#include "util/subtransaction.h"

/* The comparison of a stream's text with its stored query. */
typedef struct Comparison
{
	const Stream *stream;
	bool is_same;
} Comparison;

static void compare_with_stored(void *arg);
static bool may_meet_columns(Node *node, List *names);
static char *deparse_qualified(Query *query);

/* Whether a stream's text is still the user's, and still gives the query that is in its view. */
bool
written_query_is_current(const Stream *stream)
{
	Comparison comparison = {.stream = stream};
	const char *deparsed = meaning_deparse_definition(stream);

	/*
	 * A rename replaces the text by one that spells out the inferred types, and may add comments.
	 */
	if (strncmp(stream->query_text, deparsed, strlen(deparsed)) == 0)
		return false;
	return subtransaction_try(compare_with_stored, &comparison) == NULL && comparison.is_same;
}

/* Whether a current text means the same once columns with these names are added or dropped. */
bool
written_query_ignores_columns(const Stream *stream, List *names)
{
	return names == NIL || !may_meet_columns(grammar_parse_query_text(stream->query_text), names);
}

/* Analyzes a stream's text for the present types, without repeating the notices of its creation. */
Query *
written_query_analyze(const Stream *stream)
{
	ParseState *pstate = make_parsestate(NULL);
	const char *text = psprintf("CREATE STREAM s AS (%s)", stream->query_text);
	int guc_level = NewGUCNestLevel();
	const StreamStmt *stmt;
	Query *query;

	(void) set_config_option("client_min_messages", "error", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	pstate->p_sourcetext = text;
	stmt = grammar_parse(pstate, text, text + strlen(text));
	query = dialect_analyze(pstate, stmt->query, stmt->emit);
	AtEOXact_GUC(true, guc_level);
	free_parsestate(pstate);
	(void) definition_columns(query, NIL);
	return query;
}

/* The SubtransactionAction of a Comparison.  The names of the output columns do not count. */
static void
compare_with_stored(void *arg)
{
	Comparison *comparison = arg;
	Query *written = written_query_analyze(comparison->stream);
	Query *stored = engine_stored_query(comparison->stream);
	ListCell *written_cell;
	ListCell *stored_cell;

	forboth(written_cell, written->targetList, stored_cell, stored->targetList)
		((TargetEntry *) lfirst(written_cell))->resname =
			((TargetEntry *) lfirst(stored_cell))->resname;
	comparison->is_same = strcmp(deparse_qualified(written), deparse_qualified(stored)) == 0;
}

/* A raw tree walker that finds one of some names, or what takes columns without naming them. */
static bool
may_meet_columns(Node *node, List *names)
{
	if (node == NULL)
		return false;
	if (IsA(node, ColumnRef))
		return IsA(llast(((ColumnRef *) node)->fields), A_Star) ||
			   list_intersection(((ColumnRef *) node)->fields, names) != NIL;
	if (IsA(node, A_Star) || (IsA(node, String) && list_member(names, node)) ||
		(IsA(node, Alias) && ((Alias *) node)->colnames != NIL) ||
		(IsA(node, JoinExpr) && ((JoinExpr *) node)->isNatural))
		return true;
	return raw_expression_tree_walker(node, may_meet_columns, names);
}

/*
 * Deparses a query with qualified column names, by adding to its range table.  A view's query may
 * have such further entries already.
 */
static char *
deparse_qualified(Query *query)
{
	RangeTblEntry *unused = makeNode(RangeTblEntry);

	unused->rtekind = RTE_RESULT;
	unused->eref = makeAlias("*RESULT*", NIL);
	query->rtable = lappend(query->rtable, unused);
	return deparse_exactly(query);
}
