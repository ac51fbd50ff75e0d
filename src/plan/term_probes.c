/*
 * term_probes.c
 *	  Puts the probes of a term's query into their forms.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/tags.h"
#include "plan/term.h"
#include "plan/term_inputs.h"
#include "querytree/querytree.h"

/* The columns of a probe, and those of its retracted rows. */
typedef struct FormerValues
{
	Index probe_varno;
	Index changes_varno;
	Var *weight; /* null unless the key has changed */
} FormerValues;

/* The old or the new row of a probe without a key. */
typedef struct ProbeRow
{
	Index varno;
	Query *query; /* that finds it among the probe's changes */
} ProbeRow;

static void join_former_values(Query *query, const BlockInput *input, const TermInput *term);
static Node *prefer_former_value(Var *var, void *arg);
static JoinExpr *probe_join(const Query *query, Index varno, int *position);
static Expr *conditions_for_row(List *conditions, const BlockInput *input, int weight);
static Node *select_from_row(Node *node, ProbeRow *row);
static bool needs_more_than_row(Node *node, ProbeRow *row);

/*
 * Puts a probe into the form that the term wants, and returns its weight, or NULL for 1.  For each
 * key that has changed, its changes retract one row and add one, either of which may be all nulls.
 */
Expr *
term_bind_probe(Query *query, const BlockInput *input, const TermInput *term)
{
	const Collection *probe = input->collection;
	Expr *weight = (Expr *) term_weight_column(input->varno, probe);
	RangeTblEntry *rte = rt_fetch(input->varno, query->rtable);
	JoinExpr *join;
	int position;

	if (term->form == FORM_NEW || term->form == FORM_OLD)
	{
		*rte = *term_table_entry(query, term->table);
		rte_set_probe_key(rte, (AttrNumber) (probe->desc->natts - list_length(probe->key) + 1));
		if (term->form == FORM_OLD)
			join_former_values(query, input, term);
		return NULL;
	}

	/* The changes cover the keys without a row too, and concern no other keys. */
	*rte = *term_delta_entry(probe, term->delta_rows);
	join = probe_join(query, input->varno, &position);
	join->jointype = rt_fetch(join->rtindex, query->rtable)->jointype = JOIN_INNER;
	if (term->form == FORM_DELTA)
		return weight;
	query_add_condition(query, (Node *) binary_call(F_INT8GT, BOOLOID, weight, bigint_constant(0)));
	return NULL;
}

/* Left-joins a probe's retracted rows too, and has a query read those in preference to its own. */
static void
join_former_values(Query *query, const BlockInput *input, const TermInput *term)
{
	const Collection *probe = input->collection;
	RangeTblEntry *changes = term_delta_entry(probe, term->delta_rows);
	FormerValues former = {.probe_varno = input->varno,
						   .changes_varno = query_add_entry(query, changes)};
	int position;
	JoinExpr *present = probe_join(query, input->varno, &position);
	JoinExpr *join = copyObject(present);
	Node *match = present->quals;

	rte_set_probe_key(changes, (AttrNumber) (probe->desc->natts - list_length(probe->key) + 1));
	former.weight = term_weight_column(former.changes_varno, probe);
	ChangeVarNodes((Node *) join, (int) input->varno, (int) former.changes_varno, 0);
	join->rtindex =
		(int) query_add_entry(query, copyObject(rt_fetch(join->rtindex, query->rtable)));
	join->quals = make_and_qual(
		join->quals,
		(Node *) binary_call(F_INT8LT, BOOLOID, copyObject(former.weight), bigint_constant(0)));

	/* Only the select list, the conditions and the later probes' keys can read the values. */
	present->quals = NULL;
	query->targetList =
		(List *) expression_replace_vars((Node *) query->targetList, prefer_former_value, &former);
	query->jointree = (FromExpr *) expression_replace_vars((Node *) query->jointree,
														   prefer_former_value, &former);
	list_nth_node(JoinExpr, query->jointree->fromlist, position)->quals = match;
	query->jointree->fromlist = list_insert_nth(query->jointree->fromlist, position + 1, join);
}

/* A VarReplacer that gives a column of a probe the value that it had before the batch. */
static Node *
prefer_former_value(Var *var, void *arg)
{
	const FormerValues *former = arg;
	CaseExpr *choice;

	if (var->varno != former->probe_varno)
		return NULL;
	choice = (CaseExpr *) filtered_expr(
		(Expr *) column_like(former->changes_varno, var->varattno, (Node *) var),
		null_test((Expr *) former->weight, IS_NOT_NULL));
	choice->defresult = (Expr *) var;
	return (Node *) choice;
}

/* The FROM item that attaches a probe, and in *position, its place in the FROM list. */
static JoinExpr *
probe_join(const Query *query, Index varno, int *position)
{
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
	{
		*position = foreach_current_index(cell);
		if (bms_is_member((int) varno, item_varnos(lfirst(cell))))
			return lfirst_node(JoinExpr, cell);
	}
	elog(ERROR, "probe %u is not in the FROM list", varno);
}

/*
 * The changes of a probe without a key are its old row and its new one.  If only
 * conditions use it, a row that meets them both ways would just cancel out.  So the
 * new row alone is joined, to the rows on which the two disagree.  Returns the weight.
 */
Expr *
term_skip_unaffected_rows(Query *query, const SelectBlock *block, const BlockInput *input,
						  Expr *weight)
{
	const Collection *probe = input->collection;
	List *conditions = NIL;
	Bitmapset *varnos;
	Expr *before;
	Expr *after;
	ListCell *cell;

	foreach(cell, conjuncts(query->jointree->quals))
	{
		if (bms_is_member((int) input->varno, referenced_varnos(lfirst(cell))))
			conditions = lappend(conditions, lfirst(cell));
	}
	varnos = referenced_varnos((Node *) conditions);
	foreach(cell, block->inputs)
	{
		const BlockInput *other = lfirst(cell);

		if (other != input && other->collection->is_probe &&
			bms_is_member((int) other->varno, varnos))
			return weight;
	}
	if (conditions == NIL || checkExprHasSubLink((Node *) conditions) ||
		bms_is_member((int) input->varno, referenced_varnos((Node *) list_make2(
											  query->targetList, query->jointree->fromlist))))
		return weight;

	before = conditions_for_row(conditions, input, -1);
	after = conditions_for_row(conditions, input, 1);
	query->jointree->quals =
		conjunction(list_difference_ptr(conjuncts(query->jointree->quals), conditions));
	query_add_condition(query, (Node *) binary_call(F_BOOLNE, BOOLOID, before, after));
	query_add_condition(query, (Node *) binary_call(F_INT8EQ, BOOLOID,
													term_weight_column(input->varno, probe),
													bigint_constant(1)));
	return coalesce_expr(filtered_expr(bigint_constant(1), copyObject(after)), bigint_constant(-1));
}

/* Whether conditions hold for the one row of an input's changes that has this weight. */
static Expr *
conditions_for_row(List *conditions, const BlockInput *input, int weight)
{
	const Collection *collection = input->collection;
	ProbeRow row = {.varno = input->varno,
					.query = block_over(collection, collection->desc->natts)};

	linitial(row.query->rtable) = term_delta_entry(collection, 2);
	query_add_condition(row.query,
						(Node *) binary_call(F_INT8EQ, BOOLOID, term_weight_column(1, collection),
											 bigint_constant(weight)));
	return coalesce_expr((Expr *) select_from_row(conjunction(conditions), &row),
						 (Expr *) makeBoolConst(false, false));
}

/*
 * A mutator that turns what is computed from a ProbeRow alone into a subquery over it, which is
 * evaluated once.
 */
static Node *
select_from_row(Node *node, ProbeRow *row)
{
	Query *query;

	if (node == NULL)
		return NULL;
	if (needs_more_than_row(node, row) || !contain_var_clause(node))
		return expression_tree_mutator(node, select_from_row, row);
	node = copyObject(node);
	ChangeVarNodes(node, (int) row->varno, 1, 0);
	query = copyObject(row->query);
	query_set_outputs(query, list_make1(node));
	return (Node *) sublink_create(EXPR_SUBLINK, query);
}

/* A tree walker that finds anything but calls on constants and on the columns of a ProbeRow. */
static bool
needs_more_than_row(Node *node, ProbeRow *row)
{
	if (IsA(node, Var))
		return ((Var *) node)->varno != (int) row->varno;
	if (!IsA(node, Const) && !IsA(node, FuncExpr) && !IsA(node, OpExpr) && !IsA(node, RelabelType))
		return true;
	return expression_tree_walker(node, needs_more_than_row, row);
}
