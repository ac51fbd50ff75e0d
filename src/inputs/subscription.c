/*
 * subscription.c
 *	  SUBSCRIBE to an input stream by its name.
 *
 * An input stream has writers of its own and no batches, so the subscriber follows the query that
 * selects all its columns.
 */
#include "postgres.h"

#include "catalog/namespace.h"

#include "catalog/inputs.h"
#include "compat/compat.h"
#include "inputs/inputs.h"
#include "syntax/statement/grammar.h"
#include "util/relation.h"

/* Returns a SUBSCRIBE as it is, or if it names an input stream, the same statement with a query. */
const StreamStmt *
input_expand_subscription(const StreamStmt *stmt)
{
	Oid relid = InvalidOid;
	ParseState *pstate = make_parsestate(NULL);
	StreamStmt *expanded;
	const StreamStmt *parsed;
	const char *text;

	if (stmt->names != NIL)
		relid = RangeVarGetRelid(linitial(stmt->names), NoLock, true);
	if (!is_input_stream(relid))
		return stmt;

	text = psprintf("SUBSCRIBE (SELECT * FROM %s)", qualified_relation_name(relid));
	pstate->p_sourcetext = text;
	parsed = grammar_parse(pstate, text, text + strlen(text));

	expanded = palloc(sizeof(StreamStmt));
	*expanded = *stmt;
	expanded->names = NIL;
	expanded->query = parsed->query;
	expanded->query_text = parsed->query_text;
	return expanded;
}
