/*
 * polling.c
 *	  Finds the parts of a prepared query that can only be evaluated whole.
 *
 * A STREAMING table is polled if its changes cannot be captured, or do not have what the query
 * reads.  A query level is if its LIMIT or frame varies.  Each becomes a subquery in FROM that has
 * no streaming table and refers to nothing outside it, and is noted as polled.  The query around
 * it is maintained as usual.  A part that refers outward takes the enclosing level with it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/rls.h"

#include "catalog/capturable.h"
#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/plan.h"
#include "plan/prepare/prepare.h"
#include "plan/refresh.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "util/refusal.h"
#include "util/relation.h"

typedef struct Polling
{
	const RefreshRules *rules;
	const char *part; /* for which the present level must be polled, or NULL */
} Polling;

/* The columns of a table that its query reads. */
typedef struct PolledColumns
{
	Index varno;
	List *outputs;
} PolledColumns;

static bool poll_levels(Node *node, Polling *outer);
static const char *poll_table(Query *query, Index varno, const RefreshRules *rules);
static const char *table_part(Query *query, Index varno, const RefreshRules *rules);
static const char *table_construct(Query *query, Index varno);
static const char *level_construct(const Query *query);
static bool is_constant(Node *expr);
static bool stays_uncaptured(Oid relid, const RefreshRules *rules);
static void require_interval(const char *construct, const RefreshRules *rules);
static Node *refer_to_polled(Var *var, void *arg);
static void poll_level(Query *query, const char *part);
static void mark_polled(RangeTblEntry *rte, const char *part);
static bool refers_outward(Node *node, int *depth);
static bool prevents_following(Node *node, const RefreshRules *rules);
static bool collect_polled(Node *node, List **entries);

/* Polls the parts of a prepared query that need it, or refuses them if the rules do not allow. */
void
poll_where_needed(Query *prepared, const RefreshRules *rules)
{
	poll_levels((Node *) prepared, &(Polling){.rules = rules});
}

/* Polls all of a prepared query. */
void
poll_whole_query(Query *prepared)
{
	poll_level(prepared, "the whole query");
}

/* Whether the current user could stream all tables of a function's body, and poll nothing. */
bool
can_be_followed(Query *body, const RefreshRules *rules)
{
	return !prevents_following((Node *) body, rules);
}

/* The outermost entries of a prepared query that are polled. */
List *
polled_entries(Query *query)
{
	List *entries = NIL;

	collect_polled((Node *) query, &entries);
	return entries;
}

/* A tree walker that polls what needs it in each query, starting with the innermost. */
static bool
poll_levels(Node *node, Polling *outer)
{
	Query *query = (Query *) node;
	Polling polling = {.rules = outer->rules};
	int depth = 0;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, poll_levels, outer);
	if (!is_streaming(node))
		return false;

	query_tree_walker(query, poll_levels, &polling, 0);
	if (polling.part == NULL && level_construct(query) != NULL)
	{
		polling.part = psprintf("a query with %s", level_construct(query));
		require_interval(level_construct(query), polling.rules);
	}
	for (int varno = 1; varno <= list_length(query->rtable) && polling.part == NULL; varno++)
		polling.part = poll_table(query, varno, polling.rules);

	if (polling.part != NULL && refers_outward(node, &depth))
		outer->part = polling.part;
	else if (polling.part != NULL)
		poll_level(query, polling.part);
	return false;
}

/*
 * Makes an entry a polled subquery, if it is a table that needs that.  If it cannot be polled
 * alone, returns the part for which its query must be.
 */
static const char *
poll_table(Query *query, Index varno, const RefreshRules *rules)
{
	const char *part = table_part(query, varno, rules);
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	PolledColumns columns = {.varno = varno};
	Query *subquery;
	int depth = 0;

	if (part == NULL)
		return NULL;
	if (refers_outward((Node *) rte->tablesample, &depth))
		return part;

	subquery = query_create();
	compat_copy_rte(subquery, query, rte);
	subquery->jointree->fromlist = list_make1(table_reference(1));
	subquery->hasSubLinks = checkExprHasSubLink((Node *) rte->tablesample);
	rte->tablesample = NULL;
	*query = *query_replace_vars(query, refer_to_polled, &columns);
	query_set_outputs(subquery, columns.outputs);

	rte = rt_fetch(varno, query->rtable);
	*rte = *subquery_entry(subquery, rte->eref->aliasname);
	mark_polled(rte, part);
	return NULL;
}

/* What to call an entry that is a STREAMING table and must be polled; otherwise NULL. */
static const char *
table_part(Query *query, Index varno, const RefreshRules *rules)
{
	const RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	const char *construct;
	Uncapturable obstacle;
	char *name;

	if (rte->rtekind != RTE_RELATION || !is_input(rte))
		return NULL;
	name = qualified_relation_name(rte->relid);
	construct = table_construct(query, varno);
	if (construct != NULL)
	{
		require_interval(construct, rules);
		return psprintf("%s of %s", construct, name);
	}
	if (list_member_oid(rules->sources, rte->relid))
		return NULL;

	obstacle = find_uncapturable(rte->relid);
	if (obstacle.kind != NULL && rules->option == REFRESH_OPTION_ABSENT)
		refuse_uncapturable(rte->relid, obstacle,
							"To read it at intervals, give WITH (refresh_interval = '1 min').  "
							"Without STREAMING it is a lookup.");
	if (obstacle.kind != NULL && obstacle.relid == rte->relid)
		return psprintf("%s %s", obstacle.kind, name);
	if (obstacle.kind != NULL ||
		(rules->option != REFRESH_OPTION_ABSENT && stays_uncaptured(rte->relid, rules)))
		return psprintf("table %s", name);
	return NULL;
}

/* Something that a query wants of a table, and that no change to it tells; or NULL. */
static const char *
table_construct(Query *query, Index varno)
{
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	ListCell *cell;

	if (rte->tablesample != NULL)
		return "TABLESAMPLE";
	if (!rte->inh && rte->relkind == RELKIND_PARTITIONED_TABLE)
		return "ONLY on a partitioned table";
	foreach(cell, pull_vars_of_level((Node *) query, 0))
	{
		const Var *var = lfirst(cell);

		if (IsA(var, Var) && var->varno == (int) varno && var->varattno < 0)
			return psprintf("system column \"%s\"", get_rte_attribute_name(rte, var->varattno));
	}
	return NULL;
}

/* A clause of one query level that no stage can maintain, or NULL. */
static const char *
level_construct(const Query *query)
{
	ListCell *cell;

	if (!is_constant(query->limitCount) || !is_constant(query->limitOffset))
		return "a LIMIT or OFFSET that is not a constant";
	foreach(cell, query->windowClause)
	{
		const WindowClause *window = lfirst(cell);

		if (query->hasWindowFuncs &&
			(!is_constant(window->startOffset) || !is_constant(window->endOffset)))
			return "a frame offset that is not a constant";
	}
	return NULL;
}

/* Whether an expression is absent, or folds to a constant. */
static bool
is_constant(Node *expr)
{
	return expr == NULL || IsA(eval_const_expressions(NULL, expr), Const);
}

/* Whether a table is none of the stream's sources, and the stream is to get no new ones. */
static bool
stays_uncaptured(Oid relid, const RefreshRules *rules)
{
	return plan_follows_choice(CHOICE_FIXED_SOURCES) && !list_member_oid(rules->sources, relid);
}

/* Refuses a construct that must be polled, unless the statement has said how often. */
static void
require_interval(const char *construct, const RefreshRules *rules)
{
	if (rules->option == REFRESH_OPTION_ABSENT)
		refuse_construct(construct, "To evaluate that part of the query at intervals, give WITH "
									"(refresh_interval = '1 min').");
}

/* A VarReplacer that turns a column of a table into an output of the subquery in its place. */
static Node *
refer_to_polled(Var *var, void *arg)
{
	PolledColumns *columns = arg;

	if (var->varno != (int) columns->varno)
		return NULL;
	var->varattno =
		(AttrNumber) position_in(&columns->outputs, column_like(1, var->varattno, (Node *) var));
	var->varnosyn = var->varno;
	var->varattnosyn = var->varattno;
	return (Node *) var;
}

/* Makes a query select from its former self, which is polled.  Its rows stay sorted. */
static void
poll_level(Query *query, const char *part)
{
	int ncolumns = list_length(query_outputs(query));
	Query *outer = expose_sort_keys(copyObject(query), query->sortClause);
	ListCell *cell;

	outer->sortClause = query->sortClause;
	for_each_from(cell, outer->targetList, ncolumns)
		lfirst_node(TargetEntry, cell)->resjunk = true;
	mark_polled(linitial(outer->rtable), part);
	*query = *outer;
}

/* Notes that a subquery is polled, and makes plain tables of those that it streams. */
static void
mark_polled(RangeTblEntry *rte, const char *part)
{
	ListCell *cell;

	foreach(cell, streaming_entries(rte->subquery))
	{
		RangeTblEntry *table = lfirst(cell);

		if (rte_source_mode(table) != SOURCE_ALL)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table \"%s\" cannot be read as events here", get_rel_name(table->relid)),
				errdetail("The stream must evaluate %s at intervals, which shows no events.", part),
				errhint("Write STREAMING without a mode, and use no function that depends on "
						"arrival."));
		rte_set_mode_word(table, NULL);
	}
	rte_set_polled_part(rte, part);
}

/* A tree walker that finds a reference to something outside the tree.  *depth starts as 0. */
static bool
refers_outward(Node *node, int *depth)
{
	bool found;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return (int) ((Var *) node)->varlevelsup >= *depth;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
			   (int) ((RangeTblEntry *) node)->ctelevelsup >= *depth;
	if (IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup >= *depth)
		return true;
	if (!IsA(node, Query))
		return expression_tree_walker(node, refers_outward, depth);
	++*depth;
	found = query_tree_walker((Query *) node, refers_outward, depth, QTW_EXAMINE_RTES_BEFORE);
	--*depth;
	return found;
}

/* The tree walker of can_be_followed(). */
static bool
prevents_following(Node *node, const RefreshRules *rules)
{
	void *context = unconstify(RefreshRules *, rules);
	Query *query = (Query *) node;
	int depth = 0;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, prevents_following, context);
	if (query->rowMarks != NIL || (query->hasRecursive && refers_outward(node, &depth)) ||
		(level_construct(query) != NULL && lookup_tables(query) != NIL))
		return true;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind != RTE_RELATION || rte->relkind == RELKIND_VIEW)
			continue;
		if (table_construct(query, foreach_current_index(cell) + 1) != NULL)
			return true;

		/* Losing the right to a source must stop the stream, and not change its plan. */
		if (list_member_oid(rules->sources, rte->relid))
			continue;
		if (stays_uncaptured(rte->relid, rules) || find_uncapturable(rte->relid).kind != NULL ||
			pg_class_aclcheck(rte->relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK ||
			rte->securityQuals != NIL ||
			check_enable_rls(rte->relid, InvalidOid, true) == RLS_ENABLED)
			return true;
	}
	return query_tree_walker(query, prevents_following, context, 0);
}

/* A tree walker that collects polled entries, without looking into them. */
static bool
collect_polled(Node *node, List **entries)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, collect_polled, entries);
	foreach(cell, ((Query *) node)->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte_polled_part(rte) != NULL)
			*entries = lappend(*entries, rte);
		else if (rte->rtekind == RTE_SUBQUERY)
			collect_polled((Node *) rte->subquery, entries);
	}
	return query_tree_walker((Query *) node, collect_polled, entries, QTW_IGNORE_RT_SUBQUERIES);
}
