/*
 * whole_rows.c
 *	  Spells a reference to a whole row as the row of its columns.
 *
 * Logs and state tables hold columns.  An anonymous row cannot be stored at all, and a stored row
 *of a table's type would keep ALTER TABLE from rewriting that table.
 *
 * Where an outer join finds no match, the row is null, which is not a row of nulls.  So on a
 * nullable side it is CASE WHEN present THEN ROW(...) END.  "present" is a boolean Var with column
 * number 0.  The rewrite of outer joins nulls it like any other column, and then it becomes true.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/prepare/prepare.h"
#include "plan/prepare/whole_rows.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

static bool has_whole_row(Query *query);
static bool count_presence(Node *node, Query *query);
static Node *expand_reference(Var *var, void *arg);
static Node *resolve_reference(Var *var, void *arg);
static Node *row_of_table(const RangeTblEntry *rte, const Var *var);
static Expr *presence_of(const Var *row);
static bool is_presence(const Node *node);

/* Expands the references to rows of one query level's sources and subqueries, in place. */
void
expand_whole_rows(Query *query)
{
	if (!has_whole_row(query))
		return;
	count_presence((Node *) list_make2(query->targetList, query->havingQual), query);
	*query = *query_replace_vars(query, expand_reference, query);
}

/* Replaces what expand_whole_rows() has left, in place, once outer joins are rewritten. */
void
resolve_whole_rows(Query *query)
{
	if (has_whole_row(query))
		*query = *query_replace_vars(query, resolve_reference, query);
}

/* If an expression is a whole row of a nullable side, its presence and its RowExpr; else NULL. */
CaseWhen *
nullable_row_parts(Expr *expr)
{
	CaseWhen *when = IsA(expr, CaseExpr) ? linitial(((CaseExpr *) expr)->args) : NULL;

	return when != NULL && is_presence((Node *) when->expr) && IsA(when->result, RowExpr) ? when
																						  : NULL;
}

/* Whether anything refers to a whole row of one of a query's FROM items. */
static bool
has_whole_row(Query *query)
{
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) query, 0))
	{
		if (lfirst_node(Var, cell)->varattno == InvalidAttrNumber)
			return true;
	}
	return false;
}

/*
 * A tree walker that has count(t.*) count the presence of a source's rows, which reads no column.
 */
static bool
count_presence(Node *node, Query *query)
{
	Aggref *call = (Aggref *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Aggref) && call->aggfnoid == F_COUNT_ANY && call->aggdistinct == NIL &&
		call->aggorder == NIL)
	{
		TargetEntry *argument = linitial(call->args);
		const Var *row = (Var *) argument->expr;

		if (IsA(row, Var) && row->varlevelsup == 0 && row->varattno == InvalidAttrNumber &&
			is_input(rt_fetch(row->varno, query->rtable)))
		{
			argument->expr = presence_of(row);
			call->aggargtypes = list_make1_oid(BOOLOID);
		}
	}
	return expression_tree_walker(node, count_presence, query);
}

/* A VarReplacer that expands the row of a source, or the anonymous row of a subquery. */
static Node *
expand_reference(Var *var, void *arg)
{
	Query *query = arg;
	RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);
	bool is_nullable;
	Node *row;

	if (var->varattno != InvalidAttrNumber || is_presence((Node *) var))
		return NULL;
	is_nullable = !bms_is_member(var->varno, inner_joined_varnos((Node *) query->jointree));

	/* A group key stays one value, which is how a subquery in the select list can refer to it. */
	if (is_input(rte) &&
		!list_member(get_sortgrouplist_exprs(query->groupClause, query->targetList), var))
		row = row_of_table(rte, var);
	else if (rte->rtekind == RTE_SUBQUERY && var->vartype == RECORDOID &&
			 (!is_nullable || is_streaming((Node *) rte->subquery)))
		row = row_of(entry_columns(query, var->varno), rte->eref->colnames, RECORDOID);
	else
		return NULL;
	return is_nullable ? (Node *) filtered_expr((Expr *) row, presence_of(var)) : row;
}

/* A VarReplacer for the rows of sources and subqueries that no outer join can null. */
static Node *
resolve_reference(Var *var, void *arg)
{
	const RangeTblEntry *rte = rt_fetch(var->varno, ((Query *) arg)->rtable);

	if (is_presence((Node *) var))
		return makeBoolConst(true, false);
	if (var->varattno == InvalidAttrNumber && is_input(rte))
		return row_of_table(rte, var);
	return NULL;
}

/* The row of a table's present columns.  A virtual one is computed, and a dropped one is NULL. */
static Node *
row_of_table(const RangeTblEntry *rte, const Var *var)
{
	Relation rel = table_open(rte->relid, NoLock);
	RowExpr *row = (RowExpr *) row_of(NIL, NIL, var->vartype);
	ListCell *cell;

	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
	{
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		Node *field = attr->attisdropped ? (Node *) makeNullConst(INT4OID, -1, InvalidOid)
										 : compat_virtual_column(rel, attnum);

		if (field == NULL)
			field =
				(Node *) makeVar(1, attnum, attr->atttypid, attr->atttypmod, attr->attcollation, 0);
		row->args = lappend(row->args, field);
	}
	table_close(rel, NoLock);

	foreach(cell, pull_vars_of_level((Node *) row, 0))
	{
		if (lfirst_node(Var, cell)->varattno < 0)
			refuse_construct(
				"a whole-row reference to a table with a virtual column that uses a system column",
				"Make it a STORED column.");
	}
	ChangeVarNodes((Node *) row, 1, var->varno, 0);
	return (Node *) row;
}

/* What is true if a row is there, and null if an outer join has filled its place. */
static Expr *
presence_of(const Var *row)
{
	return (Expr *) makeVar(row->varno, InvalidAttrNumber, BOOLOID, -1, InvalidOid, 0);
}

/* Whether a node is a result of presence_of(). */
static bool
is_presence(const Node *node)
{
	return IsA(node, Var) && ((const Var *) node)->varattno == InvalidAttrNumber &&
		   ((const Var *) node)->vartype == BOOLOID;
}
