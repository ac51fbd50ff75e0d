/*
 * tags.c
 *	  What the planner notes on PostgreSQL's own nodes.
 *
 * An extension cannot add fields to a node, and a note must survive copyObject() and every
 * tree mutator.  So the notes go into fields that are otherwise unused where we put them:
 * "enrname" of a range table entry, and "queryId" of a subquery.  Only this file knows that.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "plan/tags.h"
#include "util/assertions.h"

/* Longer than an identifier can be, so that nothing of a user's has this name. */
#define OLD_FORM_NAME "streamext ------------------------------------------------------ old"

/* The argument of streamext.streaming() that marks a table or subquery; NULL if none does. */
const char *
rte_mode_word(const RangeTblEntry *rte)
{
	StreamAssert(rte->rtekind == RTE_RELATION || rte->rtekind == RTE_SUBQUERY);
	return rte->enrname;
}

/* Marks a table or subquery with an argument of streamext.streaming(), or unmarks it with NULL. */
void
rte_set_mode_word(RangeTblEntry *rte, const char *word)
{
	StreamAssert(rte->rtekind == RTE_RELATION || rte->rtekind == RTE_SUBQUERY);
	rte->enrname = unconstify(char *, word);
}

/* The ID of the collection that a named tuplestore in a block stands for. */
int
rte_collection_id(const RangeTblEntry *rte)
{
	StreamAssert(rte->rtekind == RTE_NAMEDTUPLESTORE);
	return pg_strtoint32(rte->enrname);
}

/* Makes a named tuplestore stand for a collection. */
void
rte_set_collection_id(RangeTblEntry *rte, int id)
{
	StreamAssert(rte->rtekind == RTE_NAMEDTUPLESTORE);
	rte->enrname = psprintf("%d", id);
}

/* Whether an entry is the subquery by which a term reads an input as it was before the batch. */
bool
rte_is_old_form(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_SUBQUERY && rte->enrname != NULL &&
		   strcmp(rte->enrname, OLD_FORM_NAME) == 0;
}

/* Notes that a subquery of a term reads an input as it was before the batch. */
void
rte_set_old_form(RangeTblEntry *rte)
{
	StreamAssert(rte->rtekind == RTE_SUBQUERY);
	rte->enrname = OLD_FORM_NAME;
}

/* The number shared by the copies of a subquery that must be evaluated only once; otherwise 0. */
int64
query_shared_id(const Query *query)
{
	return (int64) query->queryId;
}

/* Sets the number that query_shared_id() returns. */
void
query_set_shared_id(Query *query, int64 id)
{
	query->queryId = id;
}
