/*
 * tags.c
 *	  What the planner notes on PostgreSQL's own nodes.
 *
 * An extension cannot add fields to a node, and a note must survive copyObject() and every
 * tree mutator.  So the notes go into fields that are otherwise unused where we put them:
 * "enrname", "self_reference" and the alias of a range table entry, "queryId" of a subquery,
 * "constraintDeps" of the whole query, "location" of a call, and "subLinkId".  Only this file knows
 * that.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plan/tags.h"
#include "util/assertions.h"

/* Longer than an identifier can be, so that nothing of a user's has this name. */
#define OLD_FORM_NAME "streamext ------------------------------------------------------ old"
#define RECURSION_NAME "streamext ------------------------------------------------------ recursion"
#define WORKING_NAME                                                                               \
	"streamext ------------------------------------------------------ working table"
#define DOMAIN_NAME "streamext ------------------------------------------------------ domain"
#define PROBE_NAME "streamext ------------------------------------------------------ probe "
#define CLOCK_NAME "streamext ------------------------------------------------------ clock"
#define POLLED_NAME "streamext ------------------------------------------------------ polled "

/* A location in the text is at least -1.  Those below this one stand for a CallKind. */
#define PLAIN_LOCATION (-1)

static int *call_location(const Node *node);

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

/* Whether an entry is the one by which a recursion selects the rows of its CTE. */
bool
rte_is_recursion(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_CTE && rte->enrname != NULL &&
		   strcmp(rte->enrname, RECURSION_NAME) == 0;
}

/* Notes that a recursion selects the rows of its CTE by this entry. */
void
rte_set_recursion(RangeTblEntry *rte)
{
	StreamAssert(rte->rtekind == RTE_CTE);
	rte->enrname = RECURSION_NAME;
}

/* Whether an entry is the reference of a recursive CTE to itself, and that CTE streams. */
bool
rte_is_working_table(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_CTE && rte->enrname != NULL &&
		   strcmp(rte->enrname, WORKING_NAME) == 0;
}

/* Notes that the recursive CTE which refers to itself by this entry streams. */
void
rte_set_working_table(RangeTblEntry *rte)
{
	StreamAssert(rte->rtekind == RTE_CTE && rte->self_reference);
	rte->enrname = WORKING_NAME;
}

/* Whether an entry of a term has at most one row for each key, and this is a column of the key. */
bool
rte_is_probe_key(const RangeTblEntry *rte, AttrNumber attnum)
{
	/* The entry that CLUSTER makes for the planner has no name. */
	const char *name = rte->eref != NULL ? rte->eref->aliasname : "";

	return strncmp(name, PROBE_NAME, strlen(PROBE_NAME)) == 0 &&
		   attnum >= pg_strtoint32(name + strlen(PROBE_NAME));
}

/* Notes that an entry of a term is unique on its columns from this one on. */
void
rte_set_probe_key(RangeTblEntry *rte, AttrNumber first_key_column)
{
	rte->eref->aliasname = psprintf(PROBE_NAME "%d", first_key_column);
}

/* Whether an entry stands for one of the plan's clocks. */
bool
rte_is_clock(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_NAMEDTUPLESTORE && strcmp(rte->eref->aliasname, CLOCK_NAME) == 0;
}

/* Notes that a named tuplestore stands for one of the plan's clocks. */
void
rte_set_clock(RangeTblEntry *rte)
{
	StreamAssert(rte->rtekind == RTE_NAMEDTUPLESTORE);
	rte->eref->aliasname = CLOCK_NAME;
}

/* Whether an entry has the distinct outer values that a correlated subquery is joined to. */
bool
rte_is_domain(const RangeTblEntry *rte)
{
	return strcmp(rte->eref->aliasname, DOMAIN_NAME) == 0;
}

/* Notes that an entry has the distinct outer values that a correlated subquery is joined to. */
void
rte_set_domain(RangeTblEntry *rte)
{
	rte->eref->aliasname = DOMAIN_NAME;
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

/* What a polled subquery is called in messages; NULL for any other entry. */
const char *
rte_polled_part(const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_SUBQUERY || rte->enrname == NULL ||
		strncmp(rte->enrname, POLLED_NAME, strlen(POLLED_NAME)) != 0)
		return NULL;
	return rte->enrname + strlen(POLLED_NAME);
}

/* Notes that a subquery is evaluated whole at each refresh, or clears that with NULL. */
void
rte_set_polled_part(RangeTblEntry *rte, const char *part)
{
	StreamAssert(rte->rtekind == RTE_SUBQUERY);
	rte->enrname = part != NULL ? psprintf(POLLED_NAME "%s", part) : NULL;
}

/* The OIDs of the functions whose bodies have replaced their calls in a prepared query. */
List *
query_expanded_functions(const Query *query)
{
	return query->constraintDeps;
}

/* Sets what query_expanded_functions() returns. */
void
query_set_expanded_functions(Query *query, List *functions)
{
	query->constraintDeps = functions;
}

/* The function that a node calls by name, or through an operator or a cast; else InvalidOid. */
Oid
called_function(const Node *node)
{
	if (call_location(node) == NULL)
		return InvalidOid;
	if (IsA(node, FuncExpr))
		return ((const FuncExpr *) node)->funcid;
	if (IsA(node, ScalarArrayOpExpr))
		return get_opcode(((const ScalarArrayOpExpr *) node)->opno);
	return get_opcode(((const OpExpr *) node)->opno);
}

/* What has been noted of a call; CALL_PLAIN for any other node. */
CallKind
call_kind(const Node *node)
{
	const int *location = call_location(node);

	if (location == NULL || *location >= PLAIN_LOCATION)
		return CALL_PLAIN;
	return (CallKind) (PLAIN_LOCATION - *location);
}

/* Sets what call_kind() returns. */
void
call_set_kind(Node *call, CallKind kind)
{
	*call_location(call) = PLAIN_LOCATION - (int) kind;
}

/* The field with a call's location, or NULL if the node is no call. */
static int *
call_location(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
			return &((FuncExpr *) node)->location;
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_OpExpr:
			return &((OpExpr *) node)->location;
		case T_ScalarArrayOpExpr:
			return &((ScalarArrayOpExpr *) node)->location;
		default:
			return NULL;
	}
}

/* Whether a subquery in FROM is one of several copies of a CTE. */
bool
rte_is_cte_copy(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_SUBQUERY && rte->self_reference;
}

/* Notes that a subquery in FROM is one of several copies of a CTE. */
void
rte_set_cte_copy(RangeTblEntry *rte)
{
	StreamAssert(rte->rtekind == RTE_SUBQUERY);
	rte->self_reference = true;
}

/* Whether an EXISTS asks only what a join in the same plan evaluates anyway. */
bool
sublink_repeats_join(const SubLink *sublink)
{
	return sublink->subLinkType == EXISTS_SUBLINK && sublink->subLinkId != 0;
}

/* Notes that an EXISTS asks only what a join in the same plan evaluates anyway. */
void
sublink_set_repeats_join(SubLink *sublink)
{
	StreamAssert(sublink->subLinkType == EXISTS_SUBLINK);
	sublink->subLinkId = 1;
}
