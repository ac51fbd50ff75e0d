/*
 * comparisons.c
 *	  Finds the comparisons of a block that a threshold stage can serve.
 *
 * One side, the key, depends on the row.  The other, the bound, depends only on uncorrelated
 * streaming subqueries, of which the clock is one.  The stage evaluates both ahead of the
 * expression that they stand in, where CASE, COALESCE, AND or OR may have kept them from raising
 * an error.  So unless neither can fail, the key is made null for the rows that do not reach the
 * comparison, and the stage evaluates the bound only while some key is not null.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/comparisons.h"
#include "querytree/querytree.h"

/* No time zone is this far from UTC. */
#define ZONE_MARGIN (8 * USECS_PER_DAY)

typedef struct Search
{
	Node *condition; /* see Comparison */
	List *guards;	 /* what must be true of a row that gets here, innermost first */
	List *found;
} Search;

/*
 * Built-in functions that raise no error.  Plans depend on this list, so it must not follow a label
 * such as LEAKPROOF, which differs between versions of PostgreSQL.
 */
static const Oid total_functions[] = {
	F_FLOAT8_INT4,		  F_FLOAT8_INT8,
	F_INT8_INT4,		  F_ISEMPTY_ANYRANGE,
	F_ISFINITE_INTERVAL,  F_JSONB_CONTAINS,
	F_JSONB_EXISTS,		  F_JSONB_OBJECT_FIELD,
	F_LOWER_ANYRANGE,	  F_JSONB_OBJECT_FIELD_TEXT,
	F_LOWER_INC_ANYRANGE, F_LOWER_INF_ANYRANGE,
	F_LOWER_TEXT,		  F_NUMERIC_INT2,
	F_NUMERIC_INT4,		  F_NUMERIC_INT8,
	F_TEXTLIKE,			  F_UPPER_ANYRANGE,
	F_UPPER_INC_ANYRANGE, F_UPPER_INF_ANYRANGE,
};

static bool search_expression(Node *node, Search *search);
static void search_guarded(Node *node, Expr *guard, Search *search);
static void search_case(CaseExpr *choice, Search *search);
static Expr *case_guard(const CaseExpr *choice, int nskipped, const CaseWhen *taken);
static void search_operands(List *operands, NodeTag parent, BoolTestType goes_on, Search *search);
static Comparison *as_comparison(OpExpr *node, const Search *search);
static Expr *local_time_as_instant(Expr *key, bool may_clamp);
static Expr *clamp_at(Expr *value, Expr *otherwise, Oid beyond, Timestamp limit,
					  Timestamp infinity);
static bool can_be_evaluated_apart(Node *expr);
static Node *without_streaming_subqueries(Node *node, void *context);
static bool failure_walker(Node *node, void *context);
static bool is_partial_function(Oid function);

/* The Comparisons of a block's WHERE clause and select list, in the order of their evaluation. */
List *
find_comparisons(Query *block)
{
	Search search = {0};
	ListCell *cell;

	foreach(cell, conjuncts(block->jointree->quals))
	{
		search.condition = lfirst(cell);
		search_expression(search.condition, &search);
	}
	search.condition = NULL;
	search_expression((Node *) query_outputs(block), &search);
	return search.found;
}

/* Whether an expression changes with the sources or the clock, and is the same for all rows. */
bool
is_moving_bound(Node *expr)
{
	return is_streaming(expr) && !contain_vars_of_level(expr, 0);
}

/*
 * Fills in how a test compares, given its operator and the type on the left of that.  Returns false
 * unless the operator is in the btree family that sorts the type, or is the negator of its "=".
 */
bool
describe_comparison(Oid opno, Oid key_type, ThresholdTest *test)
{
	TypeCacheEntry *type = lookup_type_cache(key_type, TYPECACHE_BTREE_OPFAMILY | TYPECACHE_LT_OPR);
	Oid left;
	Oid right;

	if (!OidIsValid(opno) || !OidIsValid(type->lt_opr) || !op_strict(opno))
		return false;
	test->is_negated = !op_in_opfamily(opno, type->btree_opf);
	if (test->is_negated)
	{
		opno = get_negator(opno);
		if (get_op_opfamily_strategy(opno, type->btree_opf) != BTEqualStrategyNumber)
			return false;
	}
	get_op_opfamily_properties(opno, type->btree_opf, false, &test->strategy, &left, &right);
	test->comparator = get_opfamily_proc(type->btree_opf, left, right, BTORDER_PROC);
	return OidIsValid(test->comparator);
}

/* Whether an expression may raise an error for some rows.  It is taken to, unless known not to. */
bool
expression_can_fail(Node *expr)
{
	return failure_walker(expr, NULL);
}

/* A tree walker that adds the comparisons outside subqueries to a Search. */
static bool
search_expression(Node *node, Search *search)
{
	Comparison *comparison;

	check_stack_depth();
	if (node == NULL || IsA(node, SubLink) || !is_streaming(node))
		return false;
	if (IsA(node, OpExpr) && (comparison = as_comparison((OpExpr *) node, search)) != NULL)
		search->found = lappend(search->found, comparison);
	else if (IsA(node, CaseExpr))
		search_case((CaseExpr *) node, search);
	else if (IsA(node, CoalesceExpr))
		search_operands(((CoalesceExpr *) node)->args, T_CoalesceExpr, IS_UNKNOWN, search);
	else if (IsA(node, BoolExpr))
		search_operands(((BoolExpr *) node)->args, T_BoolExpr,
						is_orclause(node) ? IS_NOT_TRUE : IS_NOT_FALSE, search);
	else
		expression_tree_walker(node, search_expression, search);
	return false;
}

/* Searches an expression that is evaluated only where a guard, which may be NULL, is true. */
static void
search_guarded(Node *node, Expr *guard, Search *search)
{
	List *outer = search->guards;

	if (guard != NULL)
		search->guards = lcons(guard, list_copy(outer));
	search_expression(node, search);
	search->guards = outer;
}

/* Searches the parts of a CASE, each under the guard that leads to it. */
static void
search_case(CaseExpr *choice, Search *search)
{
	ListCell *cell;

	search_expression((Node *) choice->arg, search);
	foreach(cell, choice->args)
	{
		CaseWhen *when = lfirst(cell);
		int position = foreach_current_index(cell);

		search_guarded((Node *) when->expr,
					   position > 0 ? case_guard(choice, position, NULL) : NULL, search);
		search_guarded((Node *) when->result, case_guard(choice, position, when), search);
	}
	search_guarded((Node *) choice->defresult, case_guard(choice, list_length(choice->args), NULL),
				   search);
}

/* The condition that a CASE skips its first branches, and takes the next if that is given. */
static Expr *
case_guard(const CaseExpr *choice, int nskipped, const CaseWhen *taken)
{
	CaseExpr *guard = makeNode(CaseExpr);

	guard->casetype = BOOLOID;
	guard->arg = choice->arg;
	guard->defresult = (Expr *) makeBoolConst(taken == NULL, false);
	guard->location = -1;
	for (int i = 0; i < nskipped + (taken != NULL ? 1 : 0); i++)
	{
		CaseWhen *when = makeNode(CaseWhen);

		when->expr = list_nth_node(CaseWhen, choice->args, i)->expr;
		when->result = (Expr *) makeBoolConst(i == nskipped, false);
		when->location = -1;
		guard->args = lappend(guard->args, when);
	}
	return (Expr *) guard;
}

/*
 * Searches the operands of a BoolExpr, which goes on past those of which "goes_on" holds, or of a
 * CoalesceExpr, which goes on past nulls.
 */
static void
search_operands(List *operands, NodeTag parent, BoolTestType goes_on, Search *search)
{
	List *outer = search->guards;
	ListCell *cell;

	foreach(cell, operands)
	{
		Expr *guard = null_test(lfirst(cell), IS_NULL);

		search_expression(lfirst(cell), search);
		if (parent == T_BoolExpr)
		{
			BooleanTest *test = makeNode(BooleanTest);

			test->arg = lfirst(cell);
			test->booltesttype = goes_on;
			test->location = -1;
			guard = (Expr *) test;
		}
		search->guards = lcons(guard, list_copy(search->guards));
	}
	search->guards = outer;
}

/* The Comparison that an operator's call is, at the place that a search has reached; or NULL. */
static Comparison *
as_comparison(OpExpr *node, const Search *search)
{
	Comparison *comparison = palloc0(sizeof(Comparison));
	ThresholdTest *test = &comparison->test;
	bool is_commuted = is_moving_bound(linitial(node->args));
	Expr *key = is_commuted ? llast(node->args) : linitial(node->args);
	Expr *bound = is_commuted ? linitial(node->args) : llast(node->args);
	Oid type = exprType((Node *) key);
	ListCell *cell;

	if (!is_moving_bound((Node *) bound) || !contain_vars_of_level((Node *) key, 0) ||
		plan_contains_volatile((Node *) key) || expression_returns_set((Node *) node) ||
		!can_be_evaluated_apart((Node *) bound) || get_typtype(type) == TYPTYPE_PSEUDO ||
		get_typtype(exprType((Node *) bound)) == TYPTYPE_PSEUDO ||
		!describe_comparison(is_commuted ? get_commutator(node->opno) : node->opno, type, test))
		return NULL;

	test->is_required = (Node *) node == search->condition;
	test->bound = bound;
	test->floor = bound_floor(bound);
	test->reads_several_clocks = bound_clock_count(bound) > 1;
	comparison->node = (Node *) node;
	comparison->condition = search->condition;
	comparison->key_can_fail = expression_can_fail((Node *) key);
	comparison->bound_can_fail = test->floor == NULL;

	if (test->comparator == F_TIMESTAMP_CMP_TIMESTAMPTZ)
	{
		key = local_time_as_instant(key, test->floor != NULL);
		test->comparator = F_TIMESTAMPTZ_CMP;
	}
	else if (test->comparator == F_TIMESTAMPTZ_CMP_TIMESTAMP && test->floor != NULL)
	{
		/* A local time that only rises still falls as an instant, where summer time begins. */
		test->bound = local_time_as_instant(bound, false);
		test->floor = bound_floor(test->bound);
		test->comparator = F_TIMESTAMPTZ_CMP;
	}
	if (exprCollation((Node *) key) != node->inputcollid && type_is_collatable(type))
		key = (Expr *) makeRelabelType(key, type, exprTypmod((Node *) key), node->inputcollid,
									   COERCE_IMPLICIT_CAST);

	if (comparison->key_can_fail || comparison->bound_can_fail)
	{
		if (!can_be_evaluated_apart((Node *) search->guards))
			return NULL;
		foreach(cell, search->guards)
			key = filtered_expr(key, lfirst(cell));
	}
	comparison->key = copyObject(key);
	return comparison;
}

/*
 * A timestamp as a timestamptz.  The two orders differ where daylight saving time begins: 02:30,
 * which does not exist, counts as later than 03:00.  The cast can overflow where a comparison
 * would not.  With may_clamp, the bound is known to be far from such times.
 */
static Expr *
local_time_as_instant(Expr *key, bool may_clamp)
{
	Expr *local = key;

	if (may_clamp)
	{
		local = clamp_at(key, local, F_TIMESTAMP_LT, MIN_TIMESTAMP + ZONE_MARGIN, DT_NOBEGIN);
		local = clamp_at(key, local, F_TIMESTAMP_GT, END_TIMESTAMP - ZONE_MARGIN, DT_NOEND);
	}
	return (Expr *) makeFuncExpr(F_TIMESTAMPTZ_TIMESTAMP, TIMESTAMPTZOID, list_make1(local),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CAST);
}

/* CASE WHEN beyond(value, limit) THEN infinity ELSE otherwise END, of timestamps. */
static Expr *
clamp_at(Expr *value, Expr *otherwise, Oid beyond, Timestamp limit, Timestamp infinity)
{
	Const *end = makeConst(TIMESTAMPOID, -1, InvalidOid, sizeof(Timestamp),
						   TimestampGetDatum(infinity), false, FLOAT8PASSBYVAL);
	Const *last = makeConst(TIMESTAMPOID, -1, InvalidOid, sizeof(Timestamp),
							TimestampGetDatum(limit), false, FLOAT8PASSBYVAL);
	Expr *choice = filtered_expr((Expr *) end, binary_call(beyond, BOOLOID, value, last));

	castNode(CaseExpr, choice)->defresult = otherwise;
	return choice;
}

/*
 * Whether an expression gives the same result if it is evaluated at another time, or once more.
 * What its streaming subqueries look up is stored with their results.
 */
static bool
can_be_evaluated_apart(Node *expr)
{
	return !plan_contains_volatile(expr) &&
		   repeatability(without_streaming_subqueries(expr, NULL)) != REPEATABLE_NEVER;
}

/* A mutator that puts nulls in place of streaming subqueries. */
static Node *
without_streaming_subqueries(Node *node, void *context)
{
	if (node == NULL || IsA(node, Query))
		return node;
	if (IsA(node, SubLink) && is_streaming(((SubLink *) node)->subselect))
		return (Node *) null_like(node);
	return expression_tree_mutator(node, without_streaming_subqueries, context);
}

/* A tree walker that finds what can raise an error for some rows. */
static bool
failure_walker(Node *node, void *context)
{
	Oid opno;

	if (node == NULL || (!checkExprHasSubLink(node) && !contain_var_clause(node)))
		return false;
	switch (nodeTag(node))
	{
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_OpExpr:
		case T_ScalarArrayOpExpr:
			opno = IsA(node, ScalarArrayOpExpr) ? ((ScalarArrayOpExpr *) node)->opno
												: ((OpExpr *) node)->opno;
			if (opno >= FirstNormalObjectId ||
				(get_op_btree_interpretation(opno) == NIL && is_partial_function(get_opcode(opno))))
				return true;
			break;
		case T_FuncExpr:
			if (is_partial_function(((FuncExpr *) node)->funcid))
				return true;
			break;
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_FieldSelect:
		case T_List:
		case T_MinMaxExpr:
		case T_NullTest:
		case T_RelabelType:
		case T_Var:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, failure_walker, context);
}

/* Whether a function is not known to return a result for all arguments. */
static bool
is_partial_function(Oid function)
{
	for (size_t i = 0; i < lengthof(total_functions); i++)
	{
		if (function == total_functions[i])
			return false;
	}
	return true;
}
