/*
 * subquery_expr.c
 *	  Compiles streaming subqueries in expressions into probes.
 *
 * A probe is a streaming input with at most one row for each key, left-joined to
 * its block.  So it adds columns to each row of the block, which are NULL if the
 * subquery has no rows for it, and the subquery becomes an expression of those.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/choices.h"
#include "plan/clock.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/recompute.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

typedef struct Probing
{
	Planner *planner;
	Query *block;
	Demand demand;	   /* the rows for which the expression at hand is evaluated */
	bool has_one_row;  /* the block has no FROM clause */
	bool repeats_join; /* the subquery at hand is an outer join's test for a match */
	List *probes;	   /* SharedProbes */
} Probing;

/* A probe that an equal subquery of the same block can read too. */
typedef struct SharedProbe
{
	Query *rows;
	Correlation correlation;
	List *columns;
} SharedProbe;

static Query *join_inputs_only(Planner *planner, Query *block);
static List *replace_in_conditions(Probing *probing);
static Node *replace_in_condition(Node *condition, Probing *probing);
static Node *replace_sublinks(Node *node, void *context);
static Expr *compile_exists(Probing *probing, Query *subquery);
static Expr *probe_for_row(Probing *probing, Query *subquery);
static Node *take_outer_conditions(Query *subquery);
static Expr *compile_any(Probing *probing, Node *test, Query *subquery, bool null_is_false);
static Expr *exists_where(Probing *probing, Query *subquery, Node *test);
static Node *refer_to_outputs(Node *node, List *outputs);
static Expr *compile_array(Probing *probing, Query *subquery, Oid type);
static Expr *compile_scalar(Probing *probing, Query *subquery);
static List *compile_row(Probing *probing, Query *subquery);
static bool is_null_on_empty_input(Query *subquery, List **aggregates);
static Node *refer_to_probe(Node *node, List *aggregates_and_columns);
static Query *decorrelate_probe(Probing *probing, Query *subquery, bool may_drop_empty,
								Correlation *correlation);
static List *add_probe(Probing *probing, Query *rows, const Correlation *correlation);
static List *create_probe(Probing *probing, Query *rows, const Correlation *correlation);
static List *join_probe(Query *block, const Collection *probe, const Correlation *correlation);

/* The block, in normal form, with its streaming subqueries in expressions replaced. */
Query *
compile_sublinks(Planner *planner, Query *block)
{
	Probing probing = {.planner = planner};
	List *outputs;

	if (!is_streaming((Node *) block->targetList) && !is_streaming(block->jointree->quals))
		return block;

	probing.has_one_row = block->jointree->fromlist == NIL;
	probing.block = block = join_inputs_only(planner, store_unrepeatable_parts(planner, block));
	probing.demand = (Demand){.query = block, .varnos = block_inputs(block)};
	block->jointree->quals = conjunction(replace_in_conditions(&probing));
	outputs = (List *) replace_sublinks((Node *) query_outputs(block), &probing);
	query_set_outputs(block, outputs);
	return block;
}

/* Whether a FROM item of a block is a probe. */
bool
is_probe(const Query *block, Node *item)
{
	JoinExpr *join = (JoinExpr *) item;

	return IsA(item, JoinExpr) && join->larg == NULL && IsA(join->rarg, RangeTblRef) &&
		   is_input(rt_fetch(((RangeTblRef *) join->rarg)->rtindex, block->rtable));
}

/* The numbers of a block's probes. */
Bitmapset *
block_probes(const Query *block)
{
	Bitmapset *varnos = NULL;
	ListCell *cell;

	foreach(cell, block->jointree->fromlist)
	{
		if (is_probe(block, lfirst(cell)))
			varnos = bms_add_members(varnos, item_varnos(lfirst(cell)));
	}
	return varnos;
}

/* Whether a block has a probe. */
bool
block_has_probes(const Query *block)
{
	return !bms_is_empty(block_probes(block));
}

/*
 * A changed probe must find the block's rows as they were when they came, so
 * anything in FROM but streaming inputs is computed and stored first.
 */
static Query *
join_inputs_only(Planner *planner, Query *block)
{
	Bitmapset *all = item_varnos((Node *) block->jointree);

	if (!bms_is_empty(all) && bms_equal(all, block_inputs(block)) && !block_has_probes(block))
		return block;
	return block_store_items(planner, block, all);
}

/*
 * The conditions of the block's WHERE clause, with their subqueries replaced.  Those with a
 * subquery that can fail come last, and each is evaluated only for the rows that have passed so
 * far.
 */
static List *
replace_in_conditions(Probing *probing)
{
	Demand *demand = &probing->demand;
	List *all = conjuncts(probing->block->jointree->quals);
	List *replaced = NIL;
	List *fallible = NIL;
	ListCell *cell;

	foreach(cell, all)
	{
		if (!is_streaming(lfirst(cell)))
			demand->conditions = lappend(demand->conditions, lfirst(cell));
		else if (can_fail(lfirst(cell)))
			fallible = lappend(fallible, lfirst(cell));
	}
	foreach(cell, list_difference_ptr(all, fallible))
	{
		replaced = lappend(replaced, replace_in_condition(lfirst(cell), probing));
		if (is_streaming(lfirst(cell)))
			demand->conditions = lappend(demand->conditions, llast(replaced));
	}

	foreach(cell, fallible)
	{
		bool follows_probe = block_has_probes(probing->block);
		Node *condition;

		demand->is_used = false;
		condition = replace_in_condition(lfirst(cell), probing);
		if ((demand->is_used || follows_probe) && can_fail(condition))
			replaced = lappend(
				replaced,
				guarded_condition(list_concat_copy(demand->conditions, demand->guards), condition));
		else
			replaced = lappend(replaced, condition);
		demand->guards = lappend(demand->guards, condition);
	}
	return replaced;
}

/* Replaces the subqueries of a condition, for which NULL is as good as false. */
static Node *
replace_in_condition(Node *condition, Probing *probing)
{
	SubLink *sublink = (SubLink *) condition;

	if (IsA(condition, SubLink) && sublink->subLinkType == ANY_SUBLINK &&
		is_streaming(sublink->subselect))
		return (Node *) compile_any(probing, replace_sublinks(sublink->testexpr, probing),
									(Query *) sublink->subselect, true);
	return replace_sublinks(condition, probing);
}

/* A mutator that replaces streaming subqueries. */
static Node *
replace_sublinks(Node *node, void *context)
{
	Probing *probing = context;
	SubLink *sublink = (SubLink *) node;
	Query *subquery;
	Node *test;

	if (node == NULL || IsA(node, Query))
		return node;
	if (!is_streaming(node))
		return copyObject(node);
	if (!IsA(node, SubLink) || !is_streaming(sublink->subselect))
		return mutate_under_guards(node, &probing->demand.guards, replace_sublinks, probing);

	subquery = copyObject((Query *) sublink->subselect);
	test = replace_sublinks(sublink->testexpr, probing);
	switch (sublink->subLinkType)
	{
		case EXISTS_SUBLINK:
			probing->repeats_join = sublink_repeats_join(sublink);
			node = (Node *) compile_exists(probing, subquery);
			probing->repeats_join = false;
			return node;
		case ANY_SUBLINK:
			return (Node *) compile_any(probing, test, subquery, false);
		case ALL_SUBLINK:
			return (Node *) make_notclause(
				compile_any(probing, negate_clause(test), subquery, false));
		case EXPR_SUBLINK:
			return (Node *) compile_scalar(probing, subquery);
		case ARRAY_SUBLINK:
			return (Node *) compile_array(probing, subquery, exprType(node));
		case ROWCOMPARE_SUBLINK:
			return refer_to_outputs(test, compile_row(probing, subquery));
		default:
			elog(ERROR, "unexpected kind of subquery: %d", sublink->subLinkType);
	}
}

/* EXISTS (subquery) */
static Expr *
compile_exists(Probing *probing, Query *subquery)
{
	List *guards = probing->demand.guards;
	Node *outer_condition;
	Query *scalar;
	Expr *exists;

	if (!is_plain(subquery))
		subquery = query_select_from(subquery);
	query_set_outputs(subquery, NIL);
	outer_condition = take_outer_conditions(subquery);
	probing->demand.guards = list_concat_copy(guards, conjuncts(outer_condition));

	scalar = exists_by_extremes(subquery);
	if (scalar != NULL)
		exists =
			coalesce_expr(compile_scalar(probing, scalar), (Expr *) makeBoolConst(false, false));
	else
		exists = probe_for_row(probing, subquery);
	probing->demand.guards = guards;
	if (outer_condition == NULL)
		return exists;
	return make_andclause(list_make2(
		exists, coalesce_expr((Expr *) outer_condition, (Expr *) makeBoolConst(false, false))));
}

/* Whether a subquery that selects nothing has a row. */
static Expr *
probe_for_row(Probing *probing, Query *subquery)
{
	Correlation correlation = {0};
	Query *rows = query_select_from(decorrelate_probe(probing, subquery, false, &correlation));
	List *keys = query_outputs(rows);

	query_set_outputs(rows, lcons(makeBoolConst(true, false), list_copy(keys)));
	query_group_by(rows, keys);
	return null_test(linitial(add_probe(probing, rows, &correlation)), IS_NOT_NULL);
}

/*
 * Removes the conditions of a plain subquery that concern only its outer query, and
 * returns them as that would write them.  Their columns then need not be in the key.
 */
static Node *
take_outer_conditions(Query *subquery)
{
	List *inner = NIL;
	List *outer = NIL;
	ListCell *cell;

	foreach(cell, conjuncts(subquery->jointree->quals))
	{
		Node *condition = lfirst(cell);

		if (contain_vars_of_level(condition, 1) && !contain_vars_of_level(condition, 0) &&
			!checkExprHasSubLink(condition) && repeatability(condition) == REPEATABLE_ALWAYS)
			outer = lappend(outer, copyObject(condition));
		else
			inner = lappend(inner, condition);
	}
	subquery->jointree->quals = conjunction(inner);
	IncrementVarSublevelsUp((Node *) outer, -1, 1);
	return conjunction(outer);
}

/* test ANY (subquery): true if it holds for some row, else NULL if it is NULL for some. */
static Expr *
compile_any(Probing *probing, Node *test, Query *subquery, bool null_is_false)
{
	Expr *holds = exists_where(probing, subquery, test);
	OpExpr *comparison = (OpExpr *) test;
	Expr *unknown;

	if (null_is_false)
		return holds;

	/* A comparison is NULL just if a side is, which can be asked of each side alone. */
	if (IsA(test, OpExpr) && list_length(comparison->args) == 2 &&
		get_op_btree_interpretation(comparison->opno) != NIL && op_strict(comparison->opno) &&
		!has_parameter(linitial(comparison->args)))
		unknown = make_orclause(list_make2(
			exists_where(probing, subquery, (Node *) null_test(lsecond(comparison->args), IS_NULL)),
			make_andclause(list_make2(null_test(linitial(comparison->args), IS_NULL),
									  exists_where(probing, subquery, NULL)))));
	else
		unknown = exists_where(probing, subquery, (Node *) null_test((Expr *) test, IS_NULL));
	return make_orclause(
		list_make2(holds, make_andclause(list_make2(unknown, makeBoolConst(false, true)))));
}

/* Whether the subquery has a row for which a test, in which parameters are its columns, holds. */
static Expr *
exists_where(Probing *probing, Query *subquery, Node *test)
{
	/* What could be evaluated beforehand has been; see stored_parts.c. */
	if (plan_contains_volatile(test))
		refuse_construct(
			"a volatile operator, or a volatile function of a streaming subquery, in the test of IN, ANY or ALL",
			"Call the function in a subquery in FROM.");

	subquery = is_plain(subquery) ? copyObject(subquery) : query_select_from(copyObject(subquery));
	test = copyObject(test);
	IncrementVarSublevelsUp(test, 1, 0);
	query_add_condition(subquery, refer_to_outputs(test, query_outputs(subquery)));
	return compile_exists(probing, subquery);
}

/* A mutator that puts a subquery's columns in place of the parameters of its test. */
static Node *
refer_to_outputs(Node *node, List *outputs)
{
	if (node == NULL || IsA(node, SubLink))
		return node;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return copyObject((Node *) list_nth(outputs, ((Param *) node)->paramid - 1));
	return expression_tree_mutator(node, refer_to_outputs, outputs);
}

/* ARRAY(subquery) */
static Expr *
compile_array(Probing *probing, Query *subquery, Oid type)
{
	Query *query = expose_sort_keys(subquery, subquery->sortClause);
	Expr *element = linitial(query_outputs(query));
	Aggref *call = aggregate_call(exprType((Node *) element) == type ? F_ARRAY_AGG_ANYARRAY
																	 : F_ARRAY_AGG_ANYNONARRAY,
								  type, element);
	ListCell *cell;

	call->args = query->targetList;
	call->aggorder = subquery->sortClause;
	for_each_from(cell, call->args, 1)
		lfirst_node(TargetEntry, cell)->resjunk = true;
	query_set_outputs(
		query,
		list_make1(coalesce_expr(
			(Expr *) call,
			(Expr *) makeConst(type, -1, call->aggcollid, -1,
							   PointerGetDatum(construct_empty_array(get_element_type(type))),
							   false, false))));
	query->hasAggs = true;
	return compile_scalar(probing, query);
}

/* (subquery), of one column and at most one row. */
static Expr *
compile_scalar(Probing *probing, Query *subquery)
{
	Correlation correlation = {0};
	Node *value = linitial(query_outputs(subquery));
	List *aggregates = NIL;
	List *columns;

	if (is_clock_subquery(subquery))
		return linitial(
			join_probe(probing->block, clock_value(probing->planner, subquery), &correlation));
	if (!is_null_on_empty_input(subquery, &aggregates))
		return linitial(compile_row(probing, subquery));
	query_set_outputs(subquery, aggregates);
	subquery->hasAggs = true;
	columns =
		add_probe(probing, decorrelate_probe(probing, subquery, true, &correlation), &correlation);
	return (Expr *) refer_to_probe(value, list_make2(aggregates, columns));
}

/* The columns of a subquery's one row.  More rows are an error only for an outer row that asks. */
static List *
compile_row(Probing *probing, Query *subquery)
{
	Correlation correlation = {0};
	List *values = query_outputs(subquery);
	Query *rows = query_select_from(decorrelate_probe(probing, subquery, false, &correlation));
	List *keys = list_copy_tail(query_outputs(rows), list_length(values));
	List *columns = list_truncate(query_outputs(rows), list_length(values));
	StreamPlan *plan = probing->planner->plan;
	int earlier = list_length(plan->recomputations);
	ListCell *cell;

	foreach(cell, columns)
		lfirst(cell) =
			aggregate_call(own_function_oid(OWN_SOME_VALUE), exprType(lfirst(cell)), lfirst(cell));
	query_set_outputs(rows,
					  list_concat(lappend(columns, aggregate_call(F_COUNT_, INT8OID, NULL)), keys));
	query_group_by(rows, keys);
	columns = add_probe(probing, rows, &correlation);

	/* Each of these groups should have one row, so that recomputing it is not worth a notice. */
	if (list_length(plan->recomputations) > earlier &&
		((RecomputeStage *) llast(plan->recomputations))->causes == NIL)
		plan->recomputations = list_delete_last(plan->recomputations);

	foreach(cell, values)
	{
		Node *value = lfirst(cell);
		Node *call = (Node *) makeFuncExpr(
			own_function_oid(OWN_ONLY_VALUE), exprType(value),
			list_make2(list_nth(columns, foreach_current_index(cell)), llast(columns)),
			exprCollation(value), exprCollation(value), COERCE_EXPLICIT_CALL);

		lfirst(cell) = applyRelabelType(call, exprType(value), exprTypmod(value),
										exprCollation(value), COERCE_IMPLICIT_CAST, -1, false);
	}
	return values;
}

/*
 * Whether a subquery only aggregates, with aggregates that give NULL or a zero count for no
 * rows.
 */
static bool
is_null_on_empty_input(Query *subquery, List **aggregates)
{
	Node *value = linitial(query_outputs(subquery));
	Query bare = *subquery;
	ListCell *cell;

	bare.hasAggs = false;
	if (!subquery->hasAggs || !is_plain(&bare) || checkExprHasSubLink(value))
		return false;

	foreach(cell, aggregates_in(value))
	{
		Aggref *call = lfirst(cell);

		if (call->aggfnoid >= FirstNormalObjectId || call->aggkind == AGGKIND_HYPOTHETICAL ||
			call->aggfnoid == F_REGR_COUNT)
			return false;
		*aggregates = list_append_unique(*aggregates, call);
	}
	return *aggregates != NIL;
}

/*
 * A mutator that moves an aggregating subquery's column out, with the probe's for its
 * aggregates.
 */
static Node *
refer_to_probe(Node *node, List *aggregates_and_columns)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Aggref))
	{
		List *aggregates = linitial(aggregates_and_columns);
		Expr *column =
			list_nth(lsecond(aggregates_and_columns), position_in(&aggregates, node) - 1);
		Oid function = ((Aggref *) node)->aggfnoid;

		return (Node *) (function == F_COUNT_ || function == F_COUNT_ANY
							 ? coalesce_expr(column, bigint_constant(0))
							 : column);
	}
	node = expression_tree_mutator(node, refer_to_probe, aggregates_and_columns);
	if (IsA(node, Var))
		((Var *) node)->varlevelsup = 0;
	return node;
}

/* Decorrelates a subquery of the block, for the rows that need the expression at hand. */
static Query *
decorrelate_probe(Probing *probing, Query *subquery, bool may_drop_empty, Correlation *correlation)
{
	Demand *demand = &probing->demand;
	bool is_always_needed =
		probing->has_one_row && demand->conditions == NIL && demand->guards == NIL;

	return decorrelate(probing->planner, probing->block,
					   is_always_needed || probing->repeats_join ? NULL : demand, subquery,
					   may_drop_empty, correlation);
}

/* Returns the columns of a probe for a query, which is added unless the block has its like. */
static List *
add_probe(Probing *probing, Query *rows, const Correlation *correlation)
{
	SharedProbe *probe;
	ListCell *cell;

	foreach(cell, probing->probes)
	{
		probe = lfirst(cell);
		if (equal(probe->correlation.outer, correlation->outer) &&
			equal(probe->correlation.operators, correlation->operators) &&
			bms_equal(probe->correlation.not_null, correlation->not_null) &&
			equal(probe->rows, rows))
			return copyObject(probe->columns);
	}
	probe = palloc(sizeof(SharedProbe));
	*probe = (SharedProbe){.rows = rows,
						   .correlation = *correlation,
						   .columns = create_probe(probing, rows, correlation)};
	if (!plan_contains_volatile((Node *) rows) && !plan_follows_choice(CHOICE_EAGER_EVALUATION))
		probing->probes = lappend(probing->probes, probe);
	return copyObject(probe->columns);
}

/* Left-joins a query whose last columns are its unique key to the block, and returns the others. */
static List *
create_probe(Probing *probing, Query *rows, const Correlation *correlation)
{
	Planner *planner = probing->planner;
	TupleDesc desc = desc_of_exprs(query_outputs(rows));
	int nvalues = desc->natts - list_length(correlation->outer);
	List *blocks = make_blocks_retractable(planner, compile_query(planner, rows));
	Collection *probe = collection_create(planner, desc);

	probe->is_probe = true;
	probe->is_folded = rows->hasAggs;
	collection_set_key(probe,
					   (BlockKey){.known = true,
								  .unique = true,
								  .columns = list_copy_tail(first_columns(desc->natts), nvalues)});
	store_collection(planner, probe, "a subquery's result for each key");
	stage_add(planner, palloc0(sizeof(Stage)), STAGE_SUBQUERY, blocks, probe);
	return join_probe(probing->block, probe, correlation);
}

/* Left-joins a probe to a block, and returns the columns before its key. */
static List *
join_probe(Query *block, const Collection *probe, const Correlation *correlation)
{
	int nvalues = probe->desc->natts - list_length(probe->key);
	JoinExpr *join = makeNode(JoinExpr);
	RangeTblEntry *join_entry = makeNode(RangeTblEntry);
	List *columns = query_outputs(block_over(probe, probe->desc->natts));
	Index varno = query_add_entry(block, collection_entry(probe));

	ChangeVarNodes((Node *) columns, 1, (int) varno, 0);
	join_entry->rtekind = RTE_JOIN;
	join_entry->jointype = join->jointype = JOIN_LEFT;
	join_entry->eref = makeAlias("probe", NIL);
	join->rtindex = (int) query_add_entry(block, join_entry);
	join->rarg = (Node *) table_reference(varno);
	join->quals = correlation_condition(correlation, list_copy_tail(columns, nvalues));
	block->jointree->fromlist = lappend(block->jointree->fromlist, join);
	return list_truncate(columns, nvalues);
}
