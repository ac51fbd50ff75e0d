/*
 * correlation.c
 *	  Turns a subquery that refers to its outer query into one that does not.
 *
 * The result holds the subquery's rows for all outer rows at once, with key
 * columns that say whose they are.  If the references are all in equalities of
 * the WHERE clause, their other sides are the key.  Otherwise the subquery is
 * joined to its "domain", the distinct values that it may be called with
 * (Neumann and Kemper, "Unnesting Arbitrary Queries", BTW 2015).
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/choices.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

/* A walk over a query that looks for what belongs to one level. */
typedef struct LevelWalk
{
	int depth;
	List *outer_vars;
	List *replacements;
	Expr *condition;
} LevelWalk;

static Query *key_by_equalities(Query *query, bool may_drop_empty, Correlation *correlation);
static bool take_equality(Node *condition, List **keys, Correlation *correlation);
static Query *key_by_domain(Query *query, bool may_drop_empty, List *outer_vars, Query *domain);
static Node *refer_to_domain(Node *node, LevelWalk *walk);
static void add_to_from_clause(Query *query, Index varno);
static List *keep_empty_groups(Query *query, List *keys, Query *domain);
static Node *group_is_real(Query *query, Expr *is_real);
static bool filter_aggregates(Node *node, LevelWalk *walk);
static void add_keys(Query *query, List *keys);
static bool has_empty_group(const Query *query);
static List *outer_vars_of(Query *subquery);
static bool rejects_null(Query *subquery, Var *outer_var);

/* Makes a LATERAL subquery of a query in normal form an ordinary one, joined on its keys. */
void
decorrelate_entry(Planner *planner, Query *query, Index varno)
{
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	int ncolumns = list_length(query_outputs(rte->subquery));
	Correlation correlation = {0};
	List *columns;

	rte->subquery = decorrelate(planner, query, rte->subquery, false, &correlation);
	rte->lateral = false;
	columns = list_copy_tail(entry_columns(query, varno), ncolumns);
	query_add_condition(query, correlation_condition(&correlation, columns));
}

/*
 * The subquery of a query, with a column added for each of correlation->outer.
 * An aggregate without GROUP BY has a row for a key that has no input, unless
 * may_drop_empty.  The FROM items that it refers to must be repeatable.
 */
Query *
decorrelate(Planner *planner, Query *query, Query *subquery, bool may_drop_empty,
			Correlation *correlation)
{
	List *vars;
	Query *result;
	ListCell *cell;

	if (!contain_vars_of_level((Node *) subquery, 1))
		return subquery;
	subquery = restrict_to_nearest(planner, query, subquery);
	result = key_by_equalities(copyObject(subquery), may_drop_empty, correlation);
	if (result != NULL)
		return result;

	vars = outer_vars_of(subquery);
	*correlation = (Correlation){.outer = list_copy(vars)};
	foreach(cell, vars)
	{
		Var *var = lfirst(cell);

		if (!OidIsValid(lookup_type_cache(var->vartype, TYPECACHE_EQ_OPR)->eq_opr))
			refuse_construct(
				psprintf("a reference from a streaming subquery to a column of type %s",
						 format_type_be(var->vartype)),
				"Compute what the subquery needs of the column outside it.");

		/* The subquery may tell 1.0 from 1.00. */
		if (!equality_is_image(var->vartype, var->vartypmod, var->varcollid))
			correlation->outer =
				lappend(correlation->outer, hash_call(OWN_IMAGE_HASH, list_make1(var)));
		if ((may_drop_empty || !has_empty_group(subquery)) && rejects_null(subquery, var))
			correlation->not_null =
				bms_add_member(correlation->not_null, foreach_current_index(cell));
	}
	return key_by_domain(copyObject(subquery), may_drop_empty, vars,
						 correlation_domain(query, correlation->outer));
}

/*
 * The condition that joins an outer row to its rows of a decorrelated subquery.
 * Keys that may be NULL are also compared by hash, which a hash join can use.
 */
Node *
correlation_condition(const Correlation *correlation, List *keys)
{
	List *conditions = NIL;
	List *nullable[2] = {NIL, NIL};

	for (int i = 0; i < list_length(keys); i++)
	{
		Expr *key = list_nth(keys, i);
		Expr *outer = list_nth(correlation->outer, i);
		Oid equal = correlation->operators != NIL
						? list_nth_oid(correlation->operators, i)
						: lookup_type_cache(exprType((Node *) key), TYPECACHE_EQ_OPR)->eq_opr;
		Expr *condition = make_opclause(equal, BOOLOID, false, key, outer, InvalidOid,
										exprCollation((Node *) key));

		if (correlation->operators == NIL && IsA(outer, Var) &&
			!bms_is_member(i, correlation->not_null))
		{
			condition = make_orclause(list_make2(
				condition,
				make_andclause(list_make2(null_test(key, IS_NULL), null_test(outer, IS_NULL)))));
			nullable[0] = lappend(nullable[0], key);
			nullable[1] = lappend(nullable[1], outer);
		}
		conditions = lappend(conditions, condition);
	}
	if (nullable[0] != NIL)
		conditions =
			lappend(conditions,
					make_opclause(lookup_type_cache(INT8OID, TYPECACHE_EQ_OPR)->eq_opr, BOOLOID,
								  false, hash_call(OWN_KEY_HASH, nullable[0]),
								  hash_call(OWN_KEY_HASH, nullable[1]), InvalidOid, InvalidOid));
	return copyObject(conjunction(conditions));
}

/* The FROM items of a query in normal form that hold these entries, and all that they refer to. */
Bitmapset *
block_items_needed_for(Query *query, Bitmapset *varnos)
{
	Bitmapset *needed = bms_copy(varnos);
	int size;

	do
	{
		ListCell *cell;

		size = bms_num_members(needed);
		foreach(cell, query->jointree->fromlist)
		{
			Bitmapset *own = item_varnos(lfirst(cell));

			if (bms_overlap(own, needed))
				needed = bms_union(bms_union(needed, own), item_references(query, lfirst(cell)));
		}
	} while (bms_num_members(needed) > size);
	return needed;
}

/* Decorrelates a query whose references are all in equalities; NULL if they are not. */
static Query *
key_by_equalities(Query *query, bool may_drop_empty, Correlation *correlation)
{
	List *remaining = NIL;
	List *keys = NIL;
	Node *item;
	ListCell *cell;

	check_stack_depth();
	query = lower_row_limits(query);
	if (query->setOperations != NULL || query->groupingSets != NIL ||
		(has_empty_group(query) && !may_drop_empty))
		return NULL;

	item = list_length(query->jointree->fromlist) == 1 ? linitial(query->jointree->fromlist) : NULL;
	if (item != NULL && IsA(item, RangeTblRef))
	{
		Index varno = ((RangeTblRef *) item)->rtindex;
		RangeTblEntry *rte = rt_fetch(varno, query->rtable);

		if (is_streaming((Node *) rte->subquery) &&
			contain_vars_of_level((Node *) rte->subquery, 2))
		{
			int ncolumns = list_length(query_outputs(rte->subquery));

			IncrementVarSublevelsUp((Node *) rte->subquery, -1, 1);
			rte->subquery = key_by_equalities(rte->subquery, false, correlation);
			if (rte->subquery == NULL)
				return NULL;
			keys = list_copy_tail(entry_columns(query, varno), ncolumns);
		}
	}

	foreach(cell, conjuncts(query->jointree->quals))
	{
		if (!take_equality(lfirst(cell), &keys, correlation))
			remaining = lappend(remaining, lfirst(cell));
	}
	query->jointree->quals = conjunction(remaining);
	if (contain_vars_of_level((Node *) query, 1))
		return NULL;
	add_keys(query, keys);
	return query;
}

/* If a condition equates something inner with something outer, as GROUP BY would, notes the two. */
static bool
take_equality(Node *condition, List **keys, Correlation *correlation)
{
	OpExpr *equality = (OpExpr *) condition;
	bool outer_is_left;
	Node *inner;
	Node *outer;
	Oid operator;

	if (!IsA(condition, OpExpr) || list_length(equality->args) != 2 ||
		checkExprHasSubLink(condition) || plan_contains_mutable(condition))
		return false;
	outer_is_left = contain_vars_of_level(linitial(equality->args), 1);
	inner = outer_is_left ? lsecond(equality->args) : linitial(equality->args);
	outer = copyObject(outer_is_left ? linitial(equality->args) : lsecond(equality->args));
	operator= outer_is_left ? get_commutator(equality->opno) : equality->opno;

	if (contain_vars_of_level(inner, 1) || contain_vars_of_level(outer, 0) ||
		!contain_vars_of_level(outer, 1) || !op_mergejoinable(operator, exprType(inner)) ||
		!op_in_opfamily(operator,
						lookup_type_cache(exprType(inner), TYPECACHE_BTREE_OPFAMILY)->btree_opf) ||
		equality->inputcollid != exprCollation(inner))
		return false;

	IncrementVarSublevelsUp(outer, -1, 1);
	*keys = lappend(*keys, inner);
	correlation->outer = lappend(correlation->outer, outer);
	correlation->operators = lappend_oid(correlation->operators, operator);
	return true;
}

/* Decorrelates a query by joining it to the domain, whose first columns are outer_vars. */
static Query *
key_by_domain(Query *query, bool may_drop_empty, List *outer_vars, Query *domain)
{
	LevelWalk walk = {.outer_vars = outer_vars};
	Index varno;
	List *keys;
	ListCell *cell;

	check_stack_depth();
	query = lower_row_limits(query);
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
			rte->subquery = key_by_domain(rte->subquery, false, outer_vars, domain);
		}
		foreach(cell, query_outputs(domain))
		{
			set_operation_add_column(query->setOperations, lfirst(cell));
			query_add_output(query, null_like(lfirst(cell)));
		}
		return query;
	}

	varno = query_add_entry(query, subquery_entry(copyObject(domain), "domain"));
	rte_set_domain(rt_fetch(varno, query->rtable));
	keys = walk.replacements = entry_columns(query, varno);
	query = query_tree_mutator(query, refer_to_domain, &walk, 0);
	add_to_from_clause(query, varno);
	foreach(cell, query->rtable)
		lfirst_node(RangeTblEntry, cell)->lateral |= entry_vars(lfirst(cell)) != NIL;

	foreach(cell, get_sortgrouplist_exprs(query->groupClause, query->targetList))
	{
		if (query->groupingSets != NIL && list_member(keys, lfirst(cell)))
			refuse_construct("a column of the outer query in a grouping set",
							 "Select it in a subquery in FROM.");
	}
	if (has_empty_group(query) && !may_drop_empty)
		keys = keep_empty_groups(query, keys, domain);
	add_keys(query, keys);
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

		var->varlevelsup = 0;
		var = copyObject(
			list_nth_node(Var, walk->replacements, position_in(&walk->outer_vars, var) - 1));
		var->varlevelsup = walk->depth;
		return (Node *) var;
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

/* Puts an entry first in the FROM clause; inside it, if that is one outer join. */
static void
add_to_from_clause(Query *query, Index varno)
{
	Node **place;
	Node *item =
		list_length(query->jointree->fromlist) == 1 ? linitial(query->jointree->fromlist) : NULL;
	JoinExpr *join = (JoinExpr *) item;

	if (item == NULL || !IsA(item, JoinExpr) ||
		(join->jointype != JOIN_LEFT && join->jointype != JOIN_RIGHT))
	{
		query->jointree->fromlist = lcons(table_reference(varno), query->jointree->fromlist);
		return;
	}
	place = join->jointype == JOIN_LEFT ? &join->larg : &join->rarg;
	*place = (Node *) makeFromExpr(list_make2(table_reference(varno), *place), NULL);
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

/* Makes a query yield the keys as further columns, and keep the rows of different keys apart. */
static void
add_keys(Query *query, List *keys)
{
	ListCell *cell;
	ListCell *window;

	if (keys != NIL && is_grouped(query))
		query_group_by(query, keys);
	foreach(cell, keys)
	{
		query_add_output(query, lfirst(cell));
		foreach(window, query->windowClause)
			lfirst_node(WindowClause, window)->partitionClause =
				lappend(lfirst_node(WindowClause, window)->partitionClause,
						grouping_clause(query, lfirst(cell)));
	}
}

/* Whether a query has a group even if it has no input. */
static bool
has_empty_group(const Query *query)
{
	return is_grouped(query) && (query->groupClause == NIL || query->groupingSets != NIL);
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
