/*
 * domain.c
 *	  Decorrelates a subquery by joining it to its domain.
 *
 * The domain is the distinct values that the subquery may be called with (Neumann and Kemper,
 * "Unnesting Arbitrary Queries", BTW 2015).  Its columns take the place of the outer references,
 * and become the subquery's key.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/prepare/postpone.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

typedef struct Domain
{
	Planner *planner;
	Query *query;
	List *outer_vars; /* the references that its first columns stand for */
	bool is_demand;	  /* it has only the values for which the result is needed */
} Domain;

/* A walk over a query that looks for what belongs to one level. */
typedef struct LevelWalk
{
	int depth;
	List *outer_vars;
	List *replacements;
	Expr *condition;
} LevelWalk;

static Expr *domain_key(Var *var);
static Query *key_by_domain(Query *query, bool may_drop_empty, const Domain *domain);
static Node *refer_to_domain(Node *node, LevelWalk *walk);
static void add_to_from_clause(Query *query, Index varno, bool is_demand);
static void wait_for_demand(Query *query, const Domain *domain);
static Query *without_last_column(Query *query);
static List *keep_empty_groups(Query *query, List *keys, Query *domain);
static Node *group_is_real(Query *query, Expr *is_real);
static bool filter_aggregates(Node *node, LevelWalk *walk);
static List *outer_vars_of(Query *subquery);
static bool rejects_null(Query *subquery, Var *outer_var);

/* Does the work of decorrelate() for any subquery, which is consumed.  Appends to correlation. */
Query *
decorrelate_by_domain(Planner *planner, Query *query, Demand *demand, Query *subquery,
					  bool may_drop_empty, Correlation *correlation)
{
	Domain domain = {
		.planner = planner, .outer_vars = outer_vars_of(subquery), .is_demand = demand != NULL};
	int first = list_length(correlation->outer);
	List *keys = NIL;
	List *hashes = NIL;
	ListCell *cell;

	foreach(cell, domain.outer_vars)
	{
		Var *var = lfirst(cell);
		Expr *key = domain_key(var);

		if (key == NULL)
			refuse_construct(
				psprintf("a reference from a streaming subquery to a column of type %s",
						 format_type_be(var->vartype)),
				"Compute what the subquery needs of the column outside it.");
		keys = lappend(keys, key);

		/* The subquery may tell 1.0 from 1.00. */
		if (IsA(key, Var) && !equality_is_image(var->vartype, var->vartypmod, var->varcollid))
			hashes = lappend(hashes, hash_call(OWN_IMAGE_HASH, list_make1(var)));
		if ((may_drop_empty || !has_empty_group(subquery)) && rejects_null(subquery, var))
			correlation->not_null =
				bms_add_member(correlation->not_null, first + foreach_current_index(cell));
	}
	if (hashes != NIL)
		correlation->not_null = bms_add_range(correlation->not_null, first + list_length(keys),
											  first + list_length(keys) + list_length(hashes) - 1);
	keys = list_concat(keys, hashes);
	correlation->outer = list_concat(correlation->outer, keys);

	domain.query =
		demand != NULL ? demand_domain(planner, demand, keys) : correlation_domain(query, keys);
	subquery = key_by_domain(subquery, may_drop_empty, &domain);
	return keys != NIL ? subquery : without_last_column(subquery);
}

/* Whether all that a subquery refers to in its outer query can be in a domain. */
bool
has_domain(Query *subquery)
{
	ListCell *cell;

	foreach(cell, outer_vars_of(subquery))
	{
		if (domain_key(lfirst(cell)) == NULL)
			return false;
	}
	return true;
}

/*
 * An outer column as a domain holds it: as text if its type has no "=", or NULL if that is lossy.
 */
static Expr *
domain_key(Var *var)
{
	Expr *text = convert_by_text(var, TEXTOID);

	if (OidIsValid(lookup_type_cache(var->vartype, TYPECACHE_EQ_OPR)->eq_opr))
		return (Expr *) var;
	if (repeatability((Node *) convert_by_text(text, var->vartype)) != REPEATABLE_ALWAYS ||
		(var->vartype != JSONOID && extra_float_digits <= 0))
		return NULL;
	return text;
}

/* Decorrelates a query by joining it to a domain. */
static Query *
key_by_domain(Query *query, bool may_drop_empty, const Domain *domain)
{
	LevelWalk walk = {.outer_vars = domain->outer_vars};
	Index varno;
	List *keys;
	ListCell *cell;

	check_stack_depth();
	query = lower_row_limits(postpone_past_limit(query));
	if (query->setOperations != NULL)
	{
		foreach(cell, query->rtable)
		{
			RangeTblEntry *rte = lfirst(cell);

			if (rte->rtekind != RTE_SUBQUERY)
				continue;
			IncrementVarSublevelsUp((Node *) rte->subquery, -1, 1);
			if (!is_streaming((Node *) rte->subquery))
				rte->subquery = query_select_from(rte->subquery);
			rte->subquery = key_by_domain(rte->subquery, false, domain);
		}
		foreach(cell, query_outputs(domain->query))
		{
			set_operation_add_column(query->setOperations, lfirst(cell));
			query_add_output(query, null_like(lfirst(cell)));
		}
		return query;
	}

	varno = query_add_entry(query, subquery_entry(copyObject(domain->query), "domain"));
	rte_set_domain(rt_fetch(varno, query->rtable));
	keys = walk.replacements = entry_columns(query, varno);
	query = query_tree_mutator(query, refer_to_domain, &walk, 0);
	add_to_from_clause(query, varno, domain->is_demand);
	foreach(cell, query->rtable)
		lfirst_node(RangeTblEntry, cell)->lateral |= entry_vars(lfirst(cell)) != NIL;
	if (domain->is_demand)
		wait_for_demand(query, domain);

	foreach(cell, get_sortgrouplist_exprs(query->groupClause, query->targetList))
	{
		if (query->groupingSets != NIL && list_member(keys, lfirst(cell)))
			refuse_construct("a column of the outer query in a grouping set",
							 "Select it in a subquery in FROM.");
	}
	if (has_empty_group(query) && !may_drop_empty)
		keys = keep_empty_groups(query, keys, domain->query);
	query_add_keys(query, keys);
	return query;
}

/* A mutator that replaces references to the outer query by the domain's columns. */
static Node *
refer_to_domain(Node *node, LevelWalk *walk)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == walk->depth + 1)
	{
		Var *var = copyObject((Var *) node);
		Var *column;

		var->varlevelsup = 0;
		column = copyObject(
			list_nth_node(Var, walk->replacements, position_in(&walk->outer_vars, var) - 1));
		column->varlevelsup = walk->depth;
		return (Node *) (column->vartype == var->vartype ? (Expr *) column
														 : convert_by_text(column, var->vartype));
	}
	if (IsA(node, Query))
	{
		walk->depth++;
		node = (Node *) query_tree_mutator((Query *) node, refer_to_domain, walk, 0);
		walk->depth--;
		return node;
	}
	return expression_tree_mutator(node, refer_to_domain, walk);
}

/*
 * Puts an entry first in the FROM clause; inside it, if that is one outer join.  A demand goes
 * inside only if the join refers to it, since its product with the preserved side may be stored.
 */
static void
add_to_from_clause(Query *query, Index varno, bool is_demand)
{
	Node **place;
	Node *item =
		list_length(query->jointree->fromlist) == 1 ? linitial(query->jointree->fromlist) : NULL;
	JoinExpr *join = (JoinExpr *) item;

	if (item == NULL || !IsA(item, JoinExpr) ||
		(join->jointype != JOIN_LEFT && join->jointype != JOIN_RIGHT) ||
		(is_demand && !bms_is_member((int) varno, item_references(query, item))))
	{
		query->jointree->fromlist = lcons(table_reference(varno), query->jointree->fromlist);
		return;
	}
	place = join->jointype == JOIN_LEFT ? &join->larg : &join->rarg;
	*place = (Node *) makeFromExpr(list_make2(table_reference(varno), *place), NULL);
}

/* Has the subqueries in FROM that can fail, and refer to no domain, run only while it has a row. */
static void
wait_for_demand(Query *query, const Domain *domain)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);
		Domain any = {.planner = domain->planner, .query = domain->query, .is_demand = true};

		if (rte->rtekind != RTE_SUBQUERY || contain_vars_of_level((Node *) rte->subquery, 1) ||
			!evaluates_early(rte))
			continue;
		if (domain->outer_vars != NIL)
			any.query = demand_domain(
				domain->planner, &(Demand){.query = domain->query, .varnos = bms_make_singleton(1)},
				NIL);
		rte->subquery = without_last_column(key_by_domain(rte->subquery, false, &any));
	}
}

/* Selects all columns of a query but the last. */
static Query *
without_last_column(Query *query)
{
	query = query_select_from(query);
	query_set_outputs(query, list_delete_last(query_outputs(query)));
	return query;
}

/*
 * Gives each key one more input row, which the aggregates skip, so that a key
 * with no other has its group.  Returns the keys as they now are.
 */
static List *
keep_empty_groups(Query *query, List *keys, Query *domain)
{
	Query *placeholders = query_select_from(copyObject(domain));
	LevelWalk walk = {0};
	RangeTblEntry *rte;
	List *columns;
	ListCell *cell;

	query->jointree = makeFromExpr(list_make1(query->jointree), NULL);
	rte = wrap_item(query, (Node **) &linitial(query->jointree->fromlist),
					lappend(list_copy(keys), makeBoolConst(true, false)));
	columns = entry_columns(query, list_length(query->rtable));
	for_each_from(cell, columns, list_length(keys))
		query_add_output(placeholders, null_like(lfirst(cell)));
	rte->subquery = query_union_all(rte->subquery, placeholders);

	walk.condition = list_nth(columns, list_length(keys));
	filter_aggregates((Node *) query->targetList, &walk);
	filter_aggregates(query->havingQual, &walk);
	if (query->groupingSets != NIL)
		query->havingQual = make_and_qual(group_is_real(query, walk.condition), query->havingQual);
	return list_truncate(columns, list_length(keys));
}

/*
 * The condition that a group has a row for which "is_real" holds, or is of the empty grouping
 * set.
 */
static Node *
group_is_real(Query *query, Expr *is_real)
{
	Aggref *count = aggregate_call(F_COUNT_ANY, INT8OID, is_real);
	List *absences = NIL;
	ListCell *cell;

	foreach(cell, query->groupClause)
	{
		GroupingFunc *absent = makeNode(GroupingFunc);

		absent->refs = list_make1_int((int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
		absences = lappend(absences, makeFuncExpr(F_BOOL_INT4, BOOLOID, list_make1(absent),
												  InvalidOid, InvalidOid, COERCE_EXPLICIT_CAST));
	}
	query->hasAggs = true;
	return (Node *) make_orclause(list_make2(
		binary_call(F_INT8GT, BOOLOID, count, bigint_constant(0)), make_ands_explicit(absences)));
}

/* A walker that adds a condition to the FILTER of one level's aggregates. */
static bool
filter_aggregates(Node *node, LevelWalk *walk)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == walk->depth)
	{
		Node *condition = copyObject((Node *) walk->condition);

		IncrementVarSublevelsUp(condition, walk->depth, 0);
		((Aggref *) node)->aggfilter =
			(Expr *) make_and_qual(condition, (Node *) ((Aggref *) node)->aggfilter);
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, filter_aggregates, walk);
	walk->depth++;
	query_tree_walker((Query *) node, filter_aggregates, walk, 0);
	walk->depth--;
	return false;
}

/* The distinct references of a subquery to its outer query, as that query would write them. */
static List *
outer_vars_of(Query *subquery)
{
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, copyObject(pull_vars_of_level((Node *) subquery, 1)))
	{
		lfirst_node(Var, cell)->varlevelsup = 0;
		vars = list_append_unique(vars, lfirst(cell));
	}
	return vars;
}

/* The distinct values of expressions of a query in normal form, and perhaps more. */
Query *
correlation_domain(Query *query, List *exprs)
{
	Bitmapset *varnos = block_items_needed_for(query, referenced_varnos((Node *) exprs));
	List *conditions = block_conditions_within(query, varnos);
	Query *domain;
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (is_streaming(lfirst(cell)) || repeatability(lfirst(cell)) != REPEATABLE_ALWAYS)
			conditions = foreach_delete_current(conditions, cell);
	}
	domain = block_extract(&query, varnos, conditions, NIL);
	query_set_outputs(domain, copyObject(exprs));
	query_group_by(domain, query_outputs(domain));
	return domain;
}

/* Whether a subquery's WHERE clause fails if this column of the outer query is NULL. */
static bool
rejects_null(Query *subquery, Var *outer_var)
{
	Var *reference = copyObject(outer_var);
	ListCell *cell;

	reference->varlevelsup = 1;
	foreach(cell, conjuncts(subquery->jointree->quals))
	{
		OpExpr *condition = lfirst(cell);

		if (IsA(condition, OpExpr) && op_strict(condition->opno) &&
			list_member(condition->args, reference))
			return true;
	}
	return false;
}
