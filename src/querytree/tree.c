/*
 * tree.c
 *	  Builds and edits query trees.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "querytree/querytree.h"

typedef struct Replacement
{
	VarReplacer replacer;
	void *arg;
	int depth;
	bool added_sublink;
} Replacement;

typedef struct Substitution
{
	Index varno;
	List *exprs;
	List *names;
} Substitution;

static Node *replace_vars_mutator(Node *node, Replacement *context);
static Node *substitute_var(Var *var, void *arg);
static void collect_varnos(Node *item, Bitmapset **varnos, bool with_joins);
static void mark_nulled_in_item(Query *query, Node *item, Bitmapset **nulled_by);
static void mark_nulled_in(Node *node, Bitmapset **nulled_by);

/* An empty SELECT. */
Query *
query_create(void)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	return query;
}

/* SELECT * FROM (subquery).  References of the subquery to outer queries keep their meaning. */
Query *
query_select_from(Query *subquery)
{
	Query *query = query_create();

	IncrementVarSublevelsUp((Node *) subquery, 1, 1);
	query->jointree->fromlist =
		list_make1(table_reference(query_add_entry(query, subquery_entry(subquery, "subquery"))));
	query_set_outputs(query, entry_columns(query, 1));
	return query;
}

/* Appends an entry to the range table, but not to the FROM list, and returns its number. */
Index
query_add_entry(Query *query, RangeTblEntry *rte)
{
	query->rtable = lappend(query->rtable, rte);
	return list_length(query->rtable);
}

/* A range table entry for a subquery. */
RangeTblEntry *
subquery_entry(Query *subquery, const char *name)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	int ncolumns = list_length(query_outputs(subquery));

	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = subquery;
	rte->inFromCl = true;
	rte->eref = makeAlias(name, NIL);
	for (int i = 1; i <= ncolumns; i++)
		rte->eref->colnames = lappend(rte->eref->colnames, makeString(psprintf("c%d", i)));
	return rte;
}

/* A FROM item for one range table entry. */
RangeTblRef *
table_reference(Index varno)
{
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = (int) varno;
	return reference;
}

/* Appends a column to a select list.  PostgreSQL can only run a query whose junk comes last. */
void
query_add_output(Query *query, Expr *expr)
{
	AttrNumber number = (AttrNumber) (list_length(query->targetList) + 1);

	query->targetList =
		lappend(query->targetList, makeTargetEntry(expr, number, psprintf("c%d", number), false));
}

/* The expressions of the query's result columns. */
List *
query_outputs(const Query *query)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			exprs = lappend(exprs, lfirst_node(TargetEntry, cell)->expr);
	}
	return exprs;
}

/* Replaces the select list, and drops the clauses that referred to it. */
void
query_set_outputs(Query *query, List *exprs)
{
	ListCell *cell;

	query->targetList = NIL;
	foreach(cell, exprs)
		query_add_output(query, lfirst(cell));
	query->hasTargetSRFs = expression_returns_set((Node *) exprs);
	query->hasSubLinks |= checkExprHasSubLink((Node *) exprs);
	query->hasAggs = query->hasWindowFuncs = query->hasDistinctOn = false;
	query->groupClause = query->groupingSets = query->windowClause = NIL;
	query->distinctClause = query->sortClause = NIL;
	query->havingQual = query->limitOffset = query->limitCount = NULL;
	query->limitOption = LIMIT_OPTION_COUNT;
}

/* Adds a condition, which may be NULL, to the WHERE clause. */
void
query_add_condition(Query *query, Node *condition)
{
	query->jointree->quals =
		conjunction(list_concat(conjuncts(query->jointree->quals), conjuncts(condition)));
	query->hasSubLinks |= checkExprHasSubLink(condition);
}

/*
 * A copy of the query with references to its own range table replaced, also
 * inside subqueries.  The replacer sees each as if it stood at the query's own
 * level, and returns an expression for that level, or NULL to leave it.
 */
Query *
query_replace_vars(Query *query, VarReplacer replacer, void *arg)
{
	Replacement context = {.replacer = replacer, .arg = arg, .depth = 0, .added_sublink = false};

	query = query_tree_mutator(copyObject(query), replace_vars_mutator, &context, 0);
	query->hasSubLinks |= context.added_sublink;
	return query;
}

/* Like query_replace_vars(), for a part of a query.  The replacer must add no subquery. */
Node *
expression_replace_vars(Node *node, VarReplacer replacer, void *arg)
{
	Replacement context = {.replacer = replacer, .arg = arg, .depth = 0, .added_sublink = false};

	return replace_vars_mutator(node, &context);
}

/* A copy of the query with the columns of one range table entry replaced by expressions. */
Query *
query_substitute(Query *query, Index varno, List *exprs)
{
	Substitution context = {
		.varno = varno, .exprs = exprs, .names = rt_fetch(varno, query->rtable)->eref->colnames};

	return query_replace_vars(query, substitute_var, &context);
}

/* Blanks the range table entries that the FROM clause does not use, keeping the numbering. */
void
query_clear_unused_entries(Query *query)
{
	Bitmapset *used = NULL;
	ListCell *cell;

	collect_varnos((Node *) query->jointree, &used, true);
	foreach(cell, query->rtable)
	{
		if (!bms_is_member(foreach_current_index(cell) + 1, used) &&
			!compat_is_group_entry(query, lfirst(cell)))
			clear_entry(lfirst(cell));
	}
}

/* Tells each column reference which outer joins lie between it and its table. */
void
query_mark_nulled_vars(Query *query)
{
	Bitmapset **nulled_by = palloc0((list_length(query->rtable) + 1) * sizeof(Bitmapset *));

	mark_nulled_in_item(query, (Node *) query->jointree, nulled_by);
	mark_nulled_in((Node *) query->targetList, nulled_by);
}

/* Makes a range table entry stand for nothing. */
void
clear_entry(RangeTblEntry *rte)
{
	*rte = (RangeTblEntry){.type = T_RangeTblEntry, .rtekind = RTE_RESULT};
	rte->eref = makeAlias("unused", NIL);
}

/* The conditions that are ANDed together in this one, which may be NULL. */
List *
conjuncts(Node *condition)
{
	List *conditions = NIL;
	ListCell *cell;

	if (condition == NULL)
		return NIL;
	if (!is_andclause(condition))
		return list_make1(condition);
	foreach(cell, ((BoolExpr *) condition)->args)
		conditions = list_concat(conditions, conjuncts(lfirst(cell)));
	return conditions;
}

/* The AND of some conditions; NULL if there are none. */
Node *
conjunction(List *conditions)
{
	return conditions == NIL ? NULL : (Node *) make_ands_explicit(conditions);
}

/* The range table entries that an expression refers to. */
Bitmapset *
referenced_varnos(Node *node)
{
	Bitmapset *varnos = NULL;
	ListCell *cell;

	foreach(cell, pull_vars_of_level(node, 0))
		varnos = bms_add_member(varnos, lfirst_node(Var, cell)->varno);
	return varnos;
}

/* The range table entries in a FROM item, other than joins. */
Bitmapset *
item_varnos(Node *item)
{
	Bitmapset *varnos = NULL;

	collect_varnos(item, &varnos, false);
	return varnos;
}

/* The entries in a FROM item that no outer join fills up with NULLs. */
Bitmapset *
inner_joined_varnos(Node *item)
{
	JoinExpr *join = (JoinExpr *) item;
	Bitmapset *varnos = NULL;
	ListCell *cell;

	if (IsA(item, RangeTblRef))
		return item_varnos(item);
	if (IsA(item, JoinExpr))
		return bms_union(join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT
							 ? inner_joined_varnos(join->larg)
							 : NULL,
						 join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT
							 ? inner_joined_varnos(join->rarg)
							 : NULL);
	foreach(cell, castNode(FromExpr, item)->fromlist)
		varnos = bms_add_members(varnos, inner_joined_varnos(lfirst(cell)));
	return varnos;
}

/* The entries outside a FROM item that it refers to, in ON clauses or laterally. */
Bitmapset *
item_references(Query *query, Node *item)
{
	Bitmapset *own = item_varnos(item);
	Bitmapset *references = referenced_varnos(item);
	int varno = -1;

	while ((varno = bms_next_member(own, varno)) >= 0)
	{
		ListCell *cell;

		foreach(cell, entry_vars(rt_fetch(varno, query->rtable)))
			references = bms_add_member(references, lfirst_node(Var, cell)->varno);
	}
	return bms_del_members(references, own);
}

/* The references that a range table entry makes to its own query. */
List *
entry_vars(RangeTblEntry *rte)
{
	switch (rte->rtekind)
	{
		case RTE_SUBQUERY:
			return pull_vars_of_level((Node *) rte->subquery, 1);
		case RTE_FUNCTION:
			return pull_vars_of_level((Node *) rte->functions, 0);
		case RTE_TABLEFUNC:
			return pull_vars_of_level((Node *) rte->tablefunc, 0);
		case RTE_VALUES:
			return pull_vars_of_level((Node *) rte->values_lists, 0);
		default:
			return NIL;
	}
}

/* References to all columns of a subquery's entry. */
List *
entry_columns(Query *query, Index varno)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query_outputs(rt_fetch(varno, query->rtable)->subquery))
		columns =
			lappend(columns, column_like(varno, foreach_current_index(cell) + 1, lfirst(cell)));
	return columns;
}

/* A reference to a column that has the type of this expression. */
Var *
column_like(Index varno, int column, Node *expr)
{
	return makeVar((int) varno, (AttrNumber) column, exprType(expr), exprTypmod(expr),
				   exprCollation(expr), 0);
}

/* Whether a query's rows are groups. */
bool
is_grouped(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		   query->havingQual != NULL;
}

/* Whether a query has a row for each row of its FROM clause that passes WHERE. */
bool
is_plain(const Query *query)
{
	return !is_grouped(query) && !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   query->setOperations == NULL && query->distinctClause == NIL &&
		   query->limitCount == NULL && query->limitOffset == NULL;
}

/* A descriptor for rows of these expressions. */
TupleDesc
desc_of_exprs(List *exprs)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(exprs));
	ListCell *cell;

	foreach(cell, exprs)
	{
		AttrNumber number = (AttrNumber) (foreach_current_index(cell) + 1);
		Node *expr = lfirst(cell);

		TupleDescInitEntry(desc, number, psprintf("c%d", number), exprType(expr), exprTypmod(expr),
						   0);
		TupleDescInitEntryCollation(desc, number, exprCollation(expr));
	}
	return desc;
}

/* The position, from 1, of an equal node in the list, to which it is appended if need be. */
int
position_in(List **list, void *node)
{
	ListCell *cell;

	foreach(cell, *list)
	{
		if (equal(lfirst(cell), node))
			return foreach_current_index(cell) + 1;
	}
	*list = lappend(*list, node);
	return list_length(*list);
}

/* A mutator that applies a VarReplacer to the references to one query level. */
static Node *
replace_vars_mutator(Node *node, Replacement *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == context->depth)
	{
		Var *var = copyObject((Var *) node);
		Node *result;

		var->varlevelsup = 0;
		result = copyObject(context->replacer(var, context->arg));
		if (result == NULL)
			return node;
		if (context->depth > 0)
			IncrementVarSublevelsUp(result, context->depth, 0);
		context->added_sublink |= checkExprHasSubLink(result);
		return result;
	}
	if (IsA(node, Query))
	{
		Replacement inner = {.replacer = context->replacer,
							 .arg = context->arg,
							 .depth = context->depth + 1,
							 .added_sublink = false};
		Query *query = query_tree_mutator((Query *) node, replace_vars_mutator, &inner, 0);

		query->hasSubLinks |= inner.added_sublink;
		return (Node *) query;
	}
	return expression_tree_mutator(node, replace_vars_mutator, context);
}

/* A VarReplacer that puts expressions in place of one entry's columns, or of its whole row. */
static Node *
substitute_var(Var *var, void *arg)
{
	Substitution *context = arg;

	if (var->varno != context->varno)
		return NULL;
	if (var->varattno != InvalidAttrNumber)
		return list_nth(context->exprs, var->varattno - 1);

	return row_of(context->exprs, context->names, var->vartype);
}

/* Adds the range table entries in a FROM item to a set. */
static void
collect_varnos(Node *item, Bitmapset **varnos, bool with_joins)
{
	ListCell *cell;

	if (item == NULL)
		return;
	if (IsA(item, RangeTblRef))
		*varnos = bms_add_member(*varnos, ((RangeTblRef *) item)->rtindex);
	else if (IsA(item, JoinExpr))
	{
		collect_varnos(((JoinExpr *) item)->larg, varnos, with_joins);
		collect_varnos(((JoinExpr *) item)->rarg, varnos, with_joins);
		if (with_joins)
			*varnos = bms_add_member(*varnos, ((JoinExpr *) item)->rtindex);
	}
	else
	{
		foreach(cell, castNode(FromExpr, item)->fromlist)
			collect_varnos(lfirst(cell), varnos, with_joins);
	}
}

/* Marks the references in a FROM item, and adds its outer joins to nulled_by, indexed by entry. */
static void
mark_nulled_in_item(Query *query, Node *item, Bitmapset **nulled_by)
{
	ListCell *cell;

	if (IsA(item, RangeTblRef))
	{
		foreach(cell, entry_vars(rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable)))
			compat_set_nulling_joins(lfirst(cell), nulled_by[lfirst_node(Var, cell)->varno]);
	}
	else if (IsA(item, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) item;
		Bitmapset *nullable = NULL;
		int varno = -1;

		mark_nulled_in_item(query, join->larg, nulled_by);
		mark_nulled_in_item(query, join->rarg, nulled_by);
		mark_nulled_in(join->quals, nulled_by);
		if (join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL)
			collect_varnos(join->rarg, &nullable, false);
		if (join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL)
			collect_varnos(join->larg, &nullable, false);
		while ((varno = bms_next_member(nullable, varno)) >= 0)
			nulled_by[varno] = bms_add_member(nulled_by[varno], join->rtindex);
	}
	else
	{
		foreach(cell, castNode(FromExpr, item)->fromlist)
			mark_nulled_in_item(query, lfirst(cell), nulled_by);
		mark_nulled_in(((FromExpr *) item)->quals, nulled_by);
	}
}

/* Marks the references in an expression. */
static void
mark_nulled_in(Node *node, Bitmapset **nulled_by)
{
	ListCell *cell;

	foreach(cell, pull_vars_of_level(node, 0))
		compat_set_nulling_joins(lfirst(cell), nulled_by[lfirst_node(Var, cell)->varno]);
}
