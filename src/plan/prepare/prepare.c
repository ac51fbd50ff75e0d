/*
 * prepare.c
 *	  Brings a rewritten definition into the form that the compiler takes.
 *
 * Afterwards only recursions have CTEs, and nothing calls streamext.streaming(): a
 * STREAMING table has its mode noted on its range table entry; see tags.c.  In
 * queries that hold such a table, no column reference goes through a join.  What
 * depends on arrival refers to columns that the sources of events are given.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "functions/mark.h"
#include "plan/choices.h"
#include "plan/event_sources.h"
#include "plan/plan.h"
#include "plan/prepare/prepare.h"
#include "plan/recursion/recursion.h"
#include "plan/stages/events.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

typedef struct CteUse
{
	CommonTableExpr *cte;
	int depth;
	int *copied;
} CteUse;

/* What a query level inherits */
typedef struct Preparation
{
	ParseState *pstate; /* only while the stream is created */
	const char *mode;	/* of the nearest mark above, or NULL */
	int *copied;		/* counts the FROM items that inlining has made, at all levels */
	List **inferred;	/* collects the InferredEvents of all levels */
	RefreshRules *rules;
	bool is_followed; /* the user has marked a view or CTE that it is part of */
} Preparation;

static void prepare_query(Query *query, Preparation *preparation);
static bool prepare_sublinks(Node *node, Preparation *preparation);
static void check_query(Query *query);
static void check_entry(const RangeTblEntry *rte);
static bool inline_cte(Node *node, CteUse *use);
static bool count_copies(Node *node, int *copied);
static void flatten_joins(Query *query);
static Node *flatten_join_aliases(Node *node, Query *query);
static Node *check_column(Var *var, void *arg);
static bool forget_nulling_walker(Node *node, void *context);
static bool collect_tables(Node *node, List **entries);
static List *tables_in(Query *query, bool streaming);
static bool contains_input(Node *node, void *context);

/*
 * Prepares a copy of a definition whose views are expanded.
 * Errors may point into pstate's text.
 */
CheckedQuery
prepare_definition(ParseState *pstate, Query *rewritten, RefreshRules *rules)
{
	Query *query = copyObject(rewritten);
	List *inferred = NIL;
	int copied = 0;

	prepare_query(
		query,
		&(Preparation){.pstate = pstate, .copied = &copied, .inferred = &inferred, .rules = rules});
	check_reference_limits(query);
	return (CheckedQuery){.prepared = query, .inferred = inferred};
}

/* The OIDs of the STREAMING tables, in ascending order. */
List *
plan_streamed_tables(Query *prepared)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, streaming_entries(prepared))
		relids = list_append_unique_oid(relids, lfirst_node(RangeTblEntry, cell)->relid);
	list_sort(relids, list_oid_cmp);
	return relids;
}

/* The range table entries of STREAMING tables, at all levels. */
List *
streaming_entries(Query *query)
{
	return tables_in(query, true);
}

/* The OIDs of the tables that are read without STREAMING. */
List *
lookup_tables(Query *query)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, tables_in(query, false))
		relids = list_append_unique_oid(relids, lfirst_node(RangeTblEntry, cell)->relid);
	return relids;
}

/*
 * A copy of a prepared query that is fit to be taken apart, though not to be run:
 * in its streaming parts, no reference says which joins or grouping sets null it.
 */
Query *
forget_nulling(Query *prepared)
{
	Query *query = copyObject(prepared);

	forget_nulling_walker((Node *) query, NULL);
	return query;
}

/* Makes one query level refer to no column by way of a join or of its GROUP BY clause. */
void
query_flatten_references(Query *query)
{
	if (query->setOperations != NULL)
		return;
	compat_flatten_group_references(query);
	flatten_joins(query);
}

/* Whether a query, or a subquery of an expression, has a streaming input. */
bool
is_streaming(Node *node)
{
	return contains_input(node, NULL);
}

/* Whether this entry is a STREAMING table or a stage's output. */
bool
is_input(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_NAMEDTUPLESTORE ||
		   (rte->rtekind == RTE_RELATION && rte_mode_word(rte) != NULL);
}

/* Refuses a STREAMING table of which the owner may see only some rows. */
void
refuse_row_security(Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("row security applies to STREAMING table \"%s\"", get_rel_name(relid)),
			errhint("The stream's owner must be exempt from the table's policies."));
}

/* Prepares one query level and those below. */
static void
prepare_query(Query *query, Preparation *preparation)
{
	ListCell *cell;

	check_stack_depth();
	check_query(query);
	query_inline_ctes(query, preparation->copied);
	query->jointree = (FromExpr *) resolve_marks(query, (Node *) query->jointree);
	if (!plan_follows_choice(CHOICE_LOOKUP_FUNCTIONS) &&
		(preparation->mode == NULL || strcmp(preparation->mode, MODE_NONE) != 0))
		resolve_calls(query, preparation->is_followed, preparation->rules);

	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY)
		{
			Preparation inner = *preparation;

			inner.mode = rte_effective_mode_word(rte, preparation->mode);
			if (rte_mode_word(rte) != NULL && strcmp(rte_mode_word(rte), MODE_IMPLIED) != 0)
				inner.is_followed = true;
			prepare_query(rte->subquery, &inner);
			rte_set_mode_word(rte, NULL);
		}
		else if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW)
		{
			rte_set_mode_word(rte, rte_effective_mode_word(rte, preparation->mode));
			check_entry(rte);
		}
	}
	query_tree_walker(query, prepare_sublinks, preparation, QTW_IGNORE_RT_SUBQUERIES);
	resolve_arrival(preparation->pstate, query, preparation->inferred);

	if (!is_streaming((Node *) query) || query->setOperations != NULL)
		return;
	flatten_joins(query);
	*query = *query_replace_vars(query, check_column, query);
	check_asof_joins(preparation->pstate, query);
}

/* Prepares the subqueries in an expression. */
static bool
prepare_sublinks(Node *node, Preparation *preparation)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		prepare_query((Query *) node, preparation);
		return false;
	}
	return expression_tree_walker(node, prepare_sublinks, preparation);
}

/* Refuses what no level of a stream's query may have. */
static void
check_query(Query *query)
{
	if (query->hasModifyingCTE)
		refuse_construct("a data-modifying statement in WITH", "A stream's query can only read.");
	if (query->rowMarks != NIL)
		refuse_construct("FOR UPDATE or FOR SHARE", "Leave out the locking clause.");
}

/* Refuses a table that cannot be read in this way. */
static void
check_entry(const RangeTblEntry *rte)
{
	if (get_rel_persistence(rte->relid) == RELPERSISTENCE_TEMP)
		refuse_construct(psprintf("temporary table \"%s\"", get_rel_name(rte->relid)),
						 "Background workers cannot read it.  Use a permanent or unlogged table.");
	if (rte_mode_word(rte) == NULL)
		return;

	rte_source_mode(rte);
	if (rte->securityQuals != NIL)
		refuse_row_security(rte->relid);
}

/*
 * Turns references to this level's CTEs into subqueries.  The copies of one
 * CTE have one query_shared_id(), so that a volatile one is still evaluated once.
 */
void
query_inline_ctes(Query *query, int *copied)
{
	static uint32 last_id = 0;
	CommonTableExpr *cte;

	while ((cte = next_cte_to_inline(query)) != NULL)
	{
		CteUse use = {.cte = cte, .depth = -1, .copied = copied};
		Query *body;

		if (cte->cterecursive)
			recursion_enclose(cte);
		body = (Query *) cte->ctequery;
		if (use.cte->cterefcount > 1 && plan_contains_volatile((Node *) body))
			query_set_shared_id(body, ++last_id);
		query->cteList = list_delete_ptr(query->cteList, cte);
		inline_cte((Node *) query, &use);
	}
	query->hasRecursive &= query->cteList != NIL;
}

/* A tree walker that replaces each reference to one CTE by a copy of its query. */
static bool
inline_cte(Node *node, CteUse *use)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		CHECK_FOR_INTERRUPTS();
		use->depth++;
		query_tree_walker((Query *) node, inline_cte, use, QTW_EXAMINE_RTES_AFTER);
		use->depth--;
		return false;
	}
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_CTE && rte->ctelevelsup == use->depth &&
			strcmp(rte->ctename, use->cte->ctename) == 0)
		{
			count_copies(use->cte->ctequery, use->copied);
			rte->rtekind = RTE_SUBQUERY;
			rte->subquery = copyObject((Query *) use->cte->ctequery);
			IncrementVarSublevelsUp((Node *) rte->subquery, use->depth, 1);
			if (use->cte->cterefcount > 1)
				rte_set_cte_copy(rte);
			rte->ctename = NULL;
			rte->ctelevelsup = 0;
			rte->coltypes = rte->coltypmods = rte->colcollations = NIL;
		}
		return false;
	}
	return expression_tree_walker(node, inline_cte, use);
}

/* Counts the FROM items that a copy adds.  Each CTE of a chain can double a query's size. */
static bool
count_copies(Node *node, int *copied)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, count_copies, copied);

	*copied += Max(list_length(((Query *) node)->rtable), 1);
	if (*copied > MAX_COPIED_REFERENCES)
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("query exceeds the limit of %d FROM items in copies of its CTEs",
					   MAX_COPIED_REFERENCES),
				errdetail("Each use of a CTE is a copy, which includes the CTEs that it uses."),
				errhint("Split it into several streams that feed each other."));
	return query_tree_walker((Query *) node, count_copies, copied, 0);
}

/* Makes one query level refer to the joined tables in place of its joins. */
static void
flatten_joins(Query *query)
{
	ListCell *cell;

	*query = *query_tree_mutator(query, flatten_join_aliases, query, QTW_IGNORE_JOINALIASES);
	query_clear_unused_entries(query);
	foreach(cell, query->rtable)
		lfirst_node(RangeTblEntry, cell)->joinaliasvars = NIL;
}

/* A mutator that makes references to a join's columns refer to the joined tables. */
static Node *
flatten_join_aliases(Node *node, Query *query)
{
	return node == NULL ? NULL : compat_flatten_join_aliases(query, node);
}

/* A VarReplacer that refuses columns which are not captured, and expands those not stored. */
static Node *
check_column(Var *var, void *arg)
{
	RangeTblEntry *rte = rt_fetch(var->varno, ((Query *) arg)->rtable);
	Relation rel;
	Node *expr;

	if (!is_input(rte) || var->varattno <= 0 || var->varattno >= ARRIVAL_NUMBER_ATTNUM)
		return NULL;

	rel = table_open(rte->relid, NoLock);
	expr = compat_virtual_column(rel, var->varattno);
	table_close(rel, NoLock);
	if (expr == NULL)
		return NULL;
	if (compat_is_nulled(var))
		refuse_construct(
			"a virtual column of a STREAMING table on the nullable side of an outer join",
			"Select the column in a subquery, and join to that.");
	if (!bms_is_empty(referenced_varnos(expr)))
		ChangeVarNodes(expr, 1, var->varno, 0);
	return expr;
}

/* A tree walker that clears the nulling joins of the Vars in each streaming query. */
static bool
forget_nulling_walker(Node *node, void *context)
{
	Query *query = (Query *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, forget_nulling_walker, context);
	if (!is_streaming(node))
		return false;

	compat_flatten_group_references(query);
	if (query->setOperations == NULL)
		query_clear_unused_entries(query);
	foreach(cell, pull_vars_of_level(node, 0))
		compat_set_nulling_joins(lfirst(cell), NULL);
	return query_tree_walker(query, forget_nulling_walker, context, 0);
}

/* Collects the entries of tables, at all levels. */
static bool
collect_tables(Node *node, List **entries)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW)
			*entries = lappend(*entries, rte);
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_tables, entries, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, collect_tables, entries);
}

/* The entries of the tables that are, or are not, STREAMING. */
static List *
tables_in(Query *query, bool streaming)
{
	List *entries = NIL;
	ListCell *cell;

	collect_tables((Node *) query, &entries);
	foreach(cell, entries)
	{
		if (is_input(lfirst(cell)) != streaming)
			entries = foreach_delete_current(entries, cell);
	}
	return entries;
}

/* A tree walker that finds a STREAMING table or a stage's output. */
static bool
contains_input(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return is_input((RangeTblEntry *) node) || rte_is_working_table((RangeTblEntry *) node);
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, contains_input, context, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, contains_input, context);
}
