/*
 * demand.c
 *	  Restricts a subquery that can fail to the outer rows that need its result.
 *
 * A subquery is normally computed for every key that its own tables have.  If it can raise an
 * error, it is instead joined to the distinct outer values of the rows that reach it: those that
 * pass the outer query's joins and WHERE clause, and each CASE, COALESCE, AND and OR around it.
 * Whatever can fail is then made to wait for that join.
 *
 * The other outer rows find no result or a wrong one, but the same guards keep them from using it.
 * That needs the guards to give the same answer in both places, so only repeatable ones count.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/demand.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

/* A walk over the arguments of one node, of which later ones are evaluated only if need be. */
typedef struct GuardedWalk
{
	List **guards;
	GuardedMutator mutator;
	void *context;
} GuardedWalk;

static bool can_join_demand(Query *query, Node *item);
static Collection *repeated_domain(Planner *planner, Query *rows);
static Node *mutate_case(CaseExpr *choice, GuardedWalk *walk);
static Expr *case_reaches(const CaseExpr *choice, int passed, bool must_match);
static Node *mutate_if(Node *node, List *conditions, GuardedWalk *walk);
static Expr *boolean_test(Expr *value, BoolTestType kind);
static Bitmapset *demand_inputs(Planner *planner, const Query *block);
static Node *presence_of(const Query *block, Bitmapset *varnos);
static bool must_stay_join_condition(Node *condition, List *safe, Bitmapset *demands);
static void guard_functions(Query *block, Bitmapset *demands);
static bool is_repeatable(Node *node);

/* The Demand for a LATERAL subquery: the items that it refers to, and those joined to them. */
Demand *
demand_of_entry(Query *query, Index varno)
{
	Demand *demand = palloc0(sizeof(Demand));
	Bitmapset *joinable = NULL;
	int size;
	ListCell *cell;

	demand->query = query;
	demand->varnos =
		block_items_needed_for(query, item_references(query, (Node *) table_reference(varno)));
	foreach(cell, query->jointree->fromlist)
	{
		if (can_join_demand(query, lfirst(cell)))
			joinable = bms_add_members(joinable, item_varnos(lfirst(cell)));
	}
	do
	{
		size = bms_num_members(demand->varnos);
		foreach(cell, block_conditions_within(query, bms_union(joinable, demand->varnos)))
		{
			if (is_repeatable(lfirst(cell)) &&
				bms_overlap(referenced_varnos(lfirst(cell)), demand->varnos))
				demand->varnos = bms_add_members(demand->varnos, referenced_varnos(lfirst(cell)));
		}
	} while (bms_num_members(demand->varnos) > size);
	demand->conditions = block_conditions_within(query, demand->varnos);
	return demand;
}

/* Whether a row that passes the conditions on its own table may still not reach the subquery. */
bool
demand_is_selective(const Demand *demand)
{
	return demand->guards != NIL ||
		   bms_num_members(referenced_varnos((Node *) demand->conditions)) > 1;
}

/*
 * Adds a stage for the distinct values that some expressions have in the demanded rows, and returns
 * its block.  Without expressions, that has one column, and one row if any is demanded.
 */
Query *
demand_domain(Planner *planner, Demand *demand, List *exprs)
{
	Query *rows = makeNode(Query);
	List *conditions = NIL;
	List *guards = NIL;
	bool is_exact = true;
	Bitmapset *varnos;
	Collection *domain;
	ListCell *cell;

	foreach(cell, demand->conditions)
	{
		if (is_repeatable(lfirst(cell)))
			conditions = lappend(conditions, lfirst(cell));
		else
			is_exact = false;
	}

	/* A guard that can fail may rely on one that is left out. */
	foreach(cell, demand->guards)
	{
		if (is_repeatable(lfirst(cell)) && !has_parameter(lfirst(cell)) &&
			(is_exact || !can_fail(lfirst(cell))))
			guards = lappend(guards, lfirst(cell));
		else
			is_exact = false;
	}
	if (can_fail((Node *) guards))
		guards = list_make1(guarded_condition(conditions, conjunction(guards)));

	*rows = *demand->query;
	rows->jointree = makeFromExpr(NIL, conjunction(list_concat(conditions, guards)));
	query_set_outputs(rows, exprs != NIL ? exprs : list_make1(makeBoolConst(true, false)));
	varnos = referenced_varnos((Node *) list_make2(rows->targetList, rows->jointree));
	varnos = block_items_needed_for(demand->query, bms_union(varnos, demand->varnos));
	foreach(cell, demand->query->jointree->fromlist)
	{
		if (bms_is_subset(item_varnos(lfirst(cell)), varnos))
			rows->jointree->fromlist = lappend(rows->jointree->fromlist, lfirst(cell));
	}
	rows = copyObject(rows);

	/* Without the entries of other probes, subqueries with the same demand share a stage. */
	query_clear_unused_entries(rows);
	while (rows->rtable != NIL && llast_node(RangeTblEntry, rows->rtable)->rtekind == RTE_RESULT)
		rows->rtable = list_delete_last(rows->rtable);

	domain = repeated_domain(planner, rows);
	if (domain == NULL)
	{
		query_group_by(rows, query_outputs(rows));
		domain = collect_blocks(planner, compile_query(planner, rows));
	}
	domain->is_demand = demand->is_used = true;
	return block_over(domain, domain->desc->natts);
}

/*
 * Like expression_tree_mutator(), but while an argument is mutated, *guards also has the conditions
 * under which it is evaluated.  Those are made of the earlier arguments as they were mutated.
 */
Node *
mutate_under_guards(Node *node, List **guards, GuardedMutator mutator, void *context)
{
	GuardedWalk walk = {.guards = guards, .mutator = mutator, .context = context};
	List *undecided = NIL;
	ListCell *cell;

	if (IsA(node, CaseExpr))
		return mutate_case(copyObject((CaseExpr *) node), &walk);
	if (!IsA(node, CoalesceExpr) && !is_andclause(node) && !is_orclause(node))
		return expression_tree_mutator(node, mutator, context);

	node = copyObject(node);
	foreach(cell, IsA(node, BoolExpr) ? ((BoolExpr *) node)->args : ((CoalesceExpr *) node)->args)
	{
		Expr *argument = lfirst(cell) = mutate_if(lfirst(cell), undecided, &walk);

		if (IsA(node, CoalesceExpr))
			undecided = lappend(undecided, null_test(argument, IS_NULL));
		else
			undecided = lappend(
				undecided, boolean_test(argument, is_andclause(node) ? IS_NOT_FALSE : IS_NOT_TRUE));
	}
	return node;
}

/* A condition that PostgreSQL evaluates only if those of the guards that are repeatable hold. */
Node *
guarded_condition(List *guards, Node *condition)
{
	List *repeatable = NIL;
	ListCell *cell;

	foreach(cell, guards)
	{
		if (is_repeatable(lfirst(cell)))
			repeatable = lappend(repeatable, copyObject(lfirst(cell)));
	}
	if (repeatable == NIL)
		repeatable = list_make1(makeBoolConst(true, false));
	return (Node *) filtered_expr((Expr *) condition, make_ands_explicit(repeatable));
}

/*
 * If a block joins a demand, makes the conditions and FROM functions that can fail wait for that
 * join.  PostgreSQL would evaluate them as soon as it has read their own table.
 */
void
guard_by_demand(Planner *planner, Query *block)
{
	Bitmapset *demands = demand_inputs(planner, block);
	Bitmapset *probes = block_probes(block);
	List *safe = NIL;
	List *joins = NIL;
	List *fallible = NIL;
	ListCell *cell;

	if (bms_is_empty(demands))
		return;
	guard_functions(block, demands);
	foreach(cell, conjuncts(block->jointree->quals))
	{
		if (!can_fail(lfirst(cell)))
			safe = lappend(safe, lfirst(cell));
	}
	foreach(cell, list_difference_ptr(conjuncts(block->jointree->quals), safe))
	{
		if (!bms_overlap(referenced_varnos(lfirst(cell)), probes) &&
			must_stay_join_condition(lfirst(cell), safe, demands))
			joins = lappend(joins, lfirst(cell));
		else
			fallible = lappend(fallible, lfirst(cell));
	}
	if (fallible == NIL)
		return;

	safe = list_concat(safe, joins);
	block->jointree->quals = conjunction(
		lappend(list_copy(safe), guarded_condition(lappend(safe, presence_of(block, demands)),
												   conjunction(fallible))));
}

/*
 * The conditions of a query that a block is being merged into, with those that can fail on the
 * block's rows made to wait for its own.  Users rely on that after OFFSET 0 and MATERIALIZED.
 */
List *
guard_by_subquery(List *conditions, const Query *subquery)
{
	Bitmapset *varnos = item_varnos((Node *) subquery->jointree);
	ListCell *cell;

	if (subquery->jointree->quals == NULL)
		return conditions;
	foreach(cell, conditions)
	{
		Node *condition = lfirst(cell);
		Expr *left;
		Expr *right;
		bool is_equality;

		if (!checkExprHasSubLink(condition) && bms_overlap(referenced_varnos(condition), varnos) &&
			can_fail(condition) && is_repeatable(condition) &&
			!is_join_condition(condition, &left, &right, &is_equality))
			lfirst(cell) = guarded_condition(conjuncts(subquery->jointree->quals), condition);
	}
	return conditions;
}

/* Whether a FROM item stands alone, and gives the same rows when a demand reads it once more. */
static bool
can_join_demand(Query *query, Node *item)
{
	RangeTblEntry *rte;

	if (!IsA(item, RangeTblRef) || !bms_is_empty(item_references(query, item)))
		return false;
	rte = rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable);
	return is_input(rte) ||
		   (is_streaming((Node *) rte->subquery) && is_repeatable((Node *) rte->subquery));
}

/* The demand that a query merely selects all columns of, or NULL. */
static Collection *
repeated_domain(Planner *planner, Query *rows)
{
	RangeTblEntry *rte;
	Collection *domain;
	int varno;

	if (rows->rtable == NIL || rows->jointree->quals != NULL ||
		!bms_get_singleton_member(item_varnos((Node *) rows->jointree), &varno))
		return NULL;
	rte = rt_fetch(varno, rows->rtable);
	if (rte->rtekind != RTE_SUBQUERY || list_length(rte->subquery->rtable) != 1 ||
		bms_is_empty(demand_inputs(planner, rte->subquery)) ||
		!equal(query_outputs(rows), entry_columns(rows, varno)))
		return NULL;
	domain = input_collection(planner, linitial(rte->subquery->rtable));
	return equal(rte->subquery, block_over(domain, domain->desc->natts)) ? domain : NULL;
}

/* Does the work of mutate_under_guards() for a CASE, in place. */
static Node *
mutate_case(CaseExpr *choice, GuardedWalk *walk)
{
	ListCell *cell;

	choice->arg = (Expr *) mutate_if((Node *) choice->arg, NIL, walk);
	foreach(cell, choice->args)
	{
		CaseWhen *when = lfirst(cell);
		int passed = foreach_current_index(cell);

		when->expr = (Expr *) mutate_if(
			(Node *) when->expr, passed > 0 ? list_make1(case_reaches(choice, passed, false)) : NIL,
			walk);
		when->result = (Expr *) mutate_if((Node *) when->result,
										  list_make1(case_reaches(choice, passed, true)), walk);
	}
	choice->defresult = (Expr *) mutate_if(
		(Node *) choice->defresult,
		list_make1(case_reaches(choice, list_length(choice->args), false)), walk);
	return (Node *) choice;
}

/* The condition that a CASE matches none of its first arms, and with must_match, the next one. */
static Expr *
case_reaches(const CaseExpr *choice, int passed, bool must_match)
{
	CaseExpr *test = makeNode(CaseExpr);

	test->casetype = BOOLOID;
	test->arg = choice->arg;
	test->location = -1;
	for (int i = 0; i < passed + (must_match ? 1 : 0); i++)
	{
		CaseWhen *when = makeNode(CaseWhen);

		when->expr = list_nth_node(CaseWhen, choice->args, i)->expr;
		when->result = (Expr *) makeBoolConst(i == passed, false);
		when->location = -1;
		test->args = lappend(test->args, when);
	}
	test->defresult = (Expr *) makeBoolConst(!must_match, false);
	return (Expr *) test;
}

/* Mutates an argument that is evaluated only under some further conditions. */
static Node *
mutate_if(Node *node, List *conditions, GuardedWalk *walk)
{
	List *outer = *walk->guards;

	*walk->guards = list_concat_copy(outer, conditions);
	node = walk->mutator(node, walk->context);
	*walk->guards = outer;
	return node;
}

/* value IS [NOT] TRUE, FALSE or UNKNOWN */
static Expr *
boolean_test(Expr *value, BoolTestType kind)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = value;
	test->booltesttype = kind;
	test->location = -1;
	return (Expr *) test;
}

/* The numbers of those inputs of a block that are demands. */
static Bitmapset *
demand_inputs(Planner *planner, const Query *block)
{
	Bitmapset *varnos = NULL;
	ListCell *cell;

	foreach(cell, block->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_NAMEDTUPLESTORE && input_collection(planner, rte)->is_demand)
			varnos = bms_add_member(varnos, foreach_current_index(cell) + 1);
	}
	return varnos;
}

/* A condition that always holds, but that cannot be evaluated before these inputs are joined. */
static Node *
presence_of(const Query *block, Bitmapset *varnos)
{
	List *conditions = NIL;
	int varno = -1;

	while ((varno = bms_next_member(varnos, varno)) >= 0)
	{
		const RangeTblEntry *rte = rt_fetch(varno, block->rtable);
		Var *column = makeVar(varno, 1, linitial_oid(rte->coltypes), linitial_int(rte->coltypmods),
							  linitial_oid(rte->colcollations), 0);

		conditions =
			lappend(conditions, boolean_test(null_test((Expr *) column, IS_NULL), IS_NOT_UNKNOWN));
	}
	return conjunction(conditions);
}

/*
 * Whether a condition that can fail is to be left for an index or hash table to serve.  A
 * comparison with a demand is not, if the subquery's side can fail and a safe equality joins the
 * two.
 */
static bool
must_stay_join_condition(Node *condition, List *safe, Bitmapset *demands)
{
	Expr *left;
	Expr *right;
	bool is_equality;
	ListCell *cell;

	if (!is_join_condition(condition, &left, &right, &is_equality) ||
		checkExprHasSubLink(condition))
		return false;
	if (!bms_overlap(referenced_varnos(condition), demands) ||
		!can_fail((Node *) (bms_overlap(referenced_varnos((Node *) left), demands) ? right : left)))
		return true;
	foreach(cell, safe)
	{
		if (bms_equal(referenced_varnos(lfirst(cell)), referenced_varnos(condition)) &&
			is_join_condition(lfirst(cell), &left, &right, &is_equality) && is_equality)
			return false;
	}
	return true;
}

/*
 * Makes the first argument of each function in FROM that can fail refer to the demands before it.
 */
static void
guard_functions(Query *block, Bitmapset *demands)
{
	Bitmapset *earlier = NULL;
	ListCell *item;
	ListCell *cell;

	foreach(item, block->jointree->fromlist)
	{
		Bitmapset *varnos = item_varnos(lfirst(item));
		RangeTblEntry *rte;
		int varno;

		earlier = bms_add_members(earlier, bms_intersect(varnos, demands));
		if (bms_is_empty(earlier) || !bms_get_singleton_member(varnos, &varno))
			continue;
		rte = rt_fetch(varno, block->rtable);
		foreach(cell, rte->functions)
		{
			FuncExpr *call = (FuncExpr *) lfirst_node(RangeTblFunction, cell)->funcexpr;
			Expr **argument;

			if (!IsA(call, FuncExpr) || call->args == NIL || !can_fail((Node *) call))
				continue;
			argument = (Expr **) &linitial(call->args);
			if (IsA(*argument, NamedArgExpr))
				argument = &((NamedArgExpr *) *argument)->arg;
			*argument = filtered_expr(*argument, (Expr *) presence_of(block, earlier));
			rte->lateral = true;
		}
	}
}

/* Whether an expression gives the same result wherever and whenever it is evaluated. */
static bool
is_repeatable(Node *node)
{
	return repeatability(node) == REPEATABLE_ALWAYS;
}
