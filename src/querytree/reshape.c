/*
 * reshape.c
 *	  Rearranges a query without changing its result: moves parts of it into
 *	  subqueries, and spells LIMIT and DISTINCT ON as window functions.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

typedef struct Wrapping
{
	Bitmapset *varnos;
	Index new_varno;
	List *outputs;
} Wrapping;

static SortGroupClause *default_clause(Node *expr, Index reference);
static void check_set_returning(const Query *query);
static Node *refer_outward(Var *var, void *arg);
static Node *refer_to_wrapped(Var *var, void *arg);
static Query *lower_limit(Query *query);
static Query *lower_distinct_on(Query *query);
static int64 bigint_argument(Node *limit, int64 otherwise);
static Expr *at_most(Expr *value, int64 limit);

/*
 * A subquery for use inside a query, over one of its FROM items.  What refers to
 * its other items becomes a reference to the outer query.
 */
Query *
subquery_over_item(const Query *query, Node *item, Node *condition, List *outputs)
{
	Query *subquery = copyObject(unconstify(Query *, query));

	subquery->jointree = makeFromExpr(list_make1(copyObject(item)), NULL);
	query_set_outputs(subquery, outputs);
	query_add_condition(subquery, condition);
	query_clear_unused_entries(subquery);
	subquery = copyObject(subquery);
	IncrementVarSublevelsUp((Node *) subquery, 1, 1);
	return query_replace_vars(subquery, refer_outward, item_varnos(item));
}

/*
 * Replaces the FROM item at *place by a subquery over it, and returns the
 * subquery's entry, which is the last.  Its columns are "outputs" and then the
 * others that the query needs.  Pointers into the query go stale.
 */
RangeTblEntry *
wrap_item(Query *query, Node **place, List *outputs)
{
	Node *item = *place;
	Query *original = copyObject(query);
	Wrapping context = {.varnos = item_varnos(item),
						.new_varno = list_length(query->rtable) + 1,
						.outputs = list_copy(outputs)};
	RangeTblEntry *rte;

	*place = (Node *) table_reference(context.new_varno);
	query_clear_unused_entries(query);
	*query = *query_replace_vars(query, refer_to_wrapped, &context);

	rte = subquery_entry(subquery_over_item(original, item, NULL, context.outputs), "part");
	rte->lateral = contain_vars_of_level((Node *) rte->subquery, 1);
	query_add_entry(query, rte);
	return rte;
}

/* UNION ALL of two queries with the same column types. */
Query *
query_union_all(Query *left, Query *right)
{
	Query *query = query_select_from(left);
	SetOperationStmt *operation = makeNode(SetOperationStmt);
	ListCell *cell;

	IncrementVarSublevelsUp((Node *) right, 1, 1);
	operation->op = SETOP_UNION;
	operation->all = true;
	operation->larg = linitial(query->jointree->fromlist);
	operation->rarg =
		(Node *) table_reference(query_add_entry(query, subquery_entry(right, "right")));
	foreach(cell, query_outputs(query))
		set_operation_add_column((Node *) operation, lfirst(cell));
	query->jointree->fromlist = NIL;
	query->setOperations = (Node *) operation;
	return query;
}

/* Gives a tree of set operations one more column, of this expression's type. */
void
set_operation_add_column(Node *node, Node *expr)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	if (!IsA(node, SetOperationStmt))
		return;
	operation->colTypes = lappend_oid(operation->colTypes, exprType(expr));
	operation->colTypmods = lappend_int(operation->colTypmods, exprTypmod(expr));
	operation->colCollations = lappend_oid(operation->colCollations, exprCollation(expr));
	if (operation->op != SETOP_UNION || !operation->all)
		operation->groupClauses = lappend(operation->groupClauses, default_clause(expr, 0));
	set_operation_add_column(operation->larg, expr);
	set_operation_add_column(operation->rarg, expr);
}

/* Adds an expression to a select list as junk, and returns its sort reference. */
Index
add_junk_column(List **target_list, Expr *expr)
{
	TargetEntry *entry =
		makeTargetEntry(expr, (AttrNumber) (list_length(*target_list) + 1), NULL, true);
	ListCell *cell;

	foreach(cell, *target_list)
		entry->ressortgroupref =
			Max(entry->ressortgroupref, lfirst_node(TargetEntry, cell)->ressortgroupref);
	*target_list = lappend(*target_list, entry);
	return ++entry->ressortgroupref;
}

/* A clause that groups by an expression, which is added to the select list as junk. */
SortGroupClause *
grouping_clause(Query *query, Expr *expr)
{
	return default_clause((Node *) expr, add_junk_column(&query->targetList, expr));
}

/* Adds expressions to GROUP BY.  With none, there is one group if there are any rows. */
void
query_group_by(Query *query, List *exprs)
{
	ListCell *cell;

	if (exprs == NIL)
		exprs = list_make1(makeBoolConst(true, false));
	foreach(cell, exprs)
	{
		SortGroupClause *clause = grouping_clause(query, lfirst(cell));

		query->groupClause = lappend(query->groupClause, clause);
		if (query->groupingSets != NIL)
			query->groupingSets =
				lappend(query->groupingSets,
						makeGroupingSet(GROUPING_SET_SIMPLE,
										list_make1_int((int) clause->tleSortGroupRef), -1));
	}
}

/* The query, with no LIMIT, OFFSET or DISTINCT ON at its top level. */
Query *
lower_row_limits(Query *query)
{
	check_set_returning(query);
	if (query->limitCount != NULL || query->limitOffset != NULL)
		return lower_limit(query);
	return query->hasDistinctOn ? lower_distinct_on(query) : query;
}

/* Selects from a query whose junk columns that these clauses sort by are made real ones. */
Query *
expose_sort_keys(Query *query, List *clauses)
{
	List *references = NIL;
	Query *outer;
	ListCell *reference;
	ListCell *cell;

	foreach(cell, clauses)
		get_sortgroupclause_tle(lfirst(cell), query->targetList)->resjunk = false;
	foreach(cell, query->targetList)
	{
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			references =
				lappend_int(references, (int) lfirst_node(TargetEntry, cell)->ressortgroupref);
	}
	outer = query_select_from(query);
	forboth(reference, references, cell, outer->targetList)
		lfirst_node(TargetEntry, cell)->ressortgroupref = lfirst_int(reference);
	return outer;
}

/* A sort or grouping clause with the default operators of an expression's type. */
static SortGroupClause *
default_clause(Node *expr, Index reference)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->tleSortGroupRef = reference;
	get_sort_group_operators(exprType(expr), false, true, false, &clause->sortop, &clause->eqop,
							 NULL, &clause->hashable);
	return clause;
}

/* Refuses the set-returning functions that PostgreSQL expands at another moment than a stream. */
static void
check_set_returning(const Query *query)
{
	ListCell *cell;

	if (!query->hasTargetSRFs)
		return;
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (expression_returns_set((Node *) entry->expr) &&
			(query->hasDistinctOn ||
			 (entry->resjunk &&
			  get_sortgroupref_clause_noerr(entry->ressortgroupref, query->sortClause) != NULL)))
			refuse_construct("a set-returning function beside DISTINCT ON, or only in ORDER BY,",
							 "Move the function to FROM, with LATERAL.");
	}
}

/* A VarReplacer that makes references outside a set of entries refer to the outer query. */
static Node *
refer_outward(Var *var, void *arg)
{
	if (bms_is_member(var->varno, arg))
		return NULL;
	var->varlevelsup = 1;
	return (Node *) var;
}

/* A VarReplacer that turns a column of a wrapped FROM item into an output of its subquery. */
static Node *
refer_to_wrapped(Var *var, void *arg)
{
	Wrapping *context = arg;

	if (!bms_is_member(var->varno, context->varnos))
		return NULL;
	return (Node *) column_like(context->new_varno, position_in(&context->outputs, var),
								(Node *) var);
}

/* Spells LIMIT and OFFSET as conditions on a row's number; WITH TIES, on its rank. */
static Query *
lower_limit(Query *query)
{
	int ncolumns = list_length(query_outputs(query));
	int64 count = bigint_argument(query->limitCount, PG_INT64_MAX);
	int64 offset = bigint_argument(query->limitOffset, 0);
	bool with_ties = query->limitOption == LIMIT_OPTION_WITH_TIES;
	List *order = query->sortClause;
	List *columns;
	int64 last;

	if (with_ties && offset > 0)
		refuse_construct("OFFSET together with WITH TIES",
						 "Apply the offset when you select from the stream.");
	query->limitCount = query->limitOffset = NULL;
	query->limitOption = LIMIT_OPTION_COUNT;
	if (count == PG_INT64_MAX && offset == 0)
		return lower_row_limits(query);
	query =
		number_rows(expose_sort_keys(query, order), NIL, order, with_ties ? F_RANK_ : F_ROW_NUMBER);

	columns = query_outputs(query);
	if (offset > 0)
		query_add_condition(query, (Node *) make_notclause(at_most(llast(columns), offset)));
	if (!pg_add_s64_overflow(offset, count, &last) && last < PG_INT64_MAX)
		query_add_condition(query, (Node *) at_most(llast(columns), last));
	query_set_outputs(query, list_truncate(columns, ncolumns));
	return query;
}

/* Spells DISTINCT ON as the condition that a row is the first of its partition. */
static Query *
lower_distinct_on(Query *query)
{
	int ncolumns = list_length(query_outputs(query));
	List *partition = query->distinctClause;
	List *order = query->sortClause;
	List *columns;

	query->distinctClause = NIL;
	query->hasDistinctOn = false;
	query = number_rows(expose_sort_keys(query, list_concat_copy(partition, order)), partition,
						order, F_ROW_NUMBER);
	columns = query_outputs(query);
	query_add_condition(query, (Node *) at_most(llast(columns), 1));
	query_set_outputs(query, list_truncate(columns, ncolumns));
	return query;
}

/* Selects from a query to which a ranking window function is added as last column. */
Query *
number_rows(Query *query, List *partition, List *order, Oid function)
{
	WindowClause *window = makeNode(WindowClause);

	window->partitionClause = list_copy(partition);
	window->orderClause = order;
	window->frameOptions = FRAMEOPTION_DEFAULTS;
	window->winref = 1;

	query->windowClause = list_make1(window);
	query->hasWindowFuncs = true;
	query_add_output(query, (Expr *) ranking_call(function, window->winref));
	return query_select_from(query);
}

/* The value of LIMIT or OFFSET, which may be absent or NULL. */
static int64
bigint_argument(Node *limit, int64 otherwise)
{
	Const *value = (Const *) eval_const_expressions(NULL, limit);

	if (value != NULL && !IsA(value, Const))
		refuse_construct("a LIMIT or OFFSET that is not a constant",
						 "Use a condition on row_number() instead.");
	if (value == NULL || value->constisnull)
		return otherwise;
	if (DatumGetInt64(value->constvalue) < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE),
				errmsg("LIMIT and OFFSET must not be negative"),
				errhint("Give zero or more rows."));
	return DatumGetInt64(value->constvalue);
}

/* The condition that a bigint is no more than this. */
static Expr *
at_most(Expr *value, int64 limit)
{
	return make_opclause(
		get_opfamily_member(INTEGER_BTREE_FAM_OID, INT8OID, INT8OID, BTLessEqualStrategyNumber),
		BOOLOID, false, value, bigint_constant(limit), InvalidOid, InvalidOid);
}
