/*
 * term.c
 *	  Makes the query for one term of a block: each input taken as it is, as it
 *	  was, or as its changes.
 *
 * The query yields the block's columns and then a weight, the product of the
 * inputs' weights.  Changes are read through a named tuplestore entry, for
 * which the engine supplies its own scan.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "plan/bounds.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "plan/tags.h"
#include "plan/term.h"
#include "querytree/querytree.h"

/* Longer than an identifier can be, so no user's transition table or alias has such a name. */
#define RESERVED_NAME "streamext ------------------------------------------------------ "
#define DELTA_NAME RESERVED_NAME "delta "

typedef struct Renumbering
{
	Index varno;
	Bitmapset *attnums;
} Renumbering;

/* The columns of a probe, and those of its retracted rows. */
typedef struct FormerValues
{
	Index probe_varno;
	Index changes_varno;
	Var *weight; /* null unless the key has changed */
} FormerValues;

static Expr *skip_unaffected_rows(Query *query, const SelectBlock *block, const BlockInput *input,
								  Expr *weight);
static Expr *conditions_for_row(const Query *query, List *conditions, const BlockInput *input,
								int weight);
static Expr *bind_input(Query **query, const BlockInput *input, const TermInput *term);
static Expr *bind_probe(Query *query, const BlockInput *input, const TermInput *term);
static void join_former_values(Query *query, const BlockInput *input, const TermInput *term);
static Node *prefer_former_value(Var *var, void *arg);
static JoinExpr *probe_join(const Query *query, Index varno, int *position);
static void exclude_changed_keys(Query *query, const BlockInput *input, const TermInput *term);
static Node *renumber_var(Var *var, void *arg);
static RangeTblEntry *delta_entry(const Collection *collection, double rows);
static RangeTblEntry *table_entry(Query *query, Oid relid);
static Query *old_form(const Query *block, const BlockInput *input, const TermInput *term);
static Var *weight_column(Index varno, const Collection *collection);
static Expr *call_on_weights(Oid function, List *args);
static void attach_left_joins(Query *query);

/* The query for a term.  inputs is parallel to the block's. */
Query *
plan_term(const SelectBlock *block, const TermInput *inputs)
{
	Query *query = copyObject(block->query);
	Expr *product = NULL;
	List *weights = NIL;
	ListCell *cell;

	query_add_condition(query, conjunction(implied_conditions(query)));
	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);
		const TermInput *term = &inputs[foreach_current_index(cell)];

		weights = lappend(weights, input->collection->is_probe ? bind_probe(query, input, term)
															   : bind_input(&query, input, term));
	}
	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);
		Expr *weight = list_nth(weights, foreach_current_index(cell));

		if (weight == NULL)
			continue;
		if (input->collection->is_probe && input->collection->key == NIL)
			weight = skip_unaffected_rows(query, block, input, weight);
		product =
			product == NULL ? weight : call_on_weights(F_INT8MUL, list_make2(product, weight));
	}
	if (!block->is_unweighted)
		query_add_output(query, product != NULL ? product : bigint_constant(1));
	attach_left_joins(query);
	query_mark_nulled_vars(query);
	return query;
}

/*
 * Makes a query read a delta, whose weights are all 1, wherever it streams a
 * source's table.  Columns that the stream does not read are NULL.
 */
void
plan_replace_source(Query *prepared, const Source *source, double rows)
{
	const Collection *collection = source->changes;
	Relation rel = table_open(source->facts.relid, NoLock);
	Query *query = block_over(collection, collection->desc->natts);
	List *columns = query_outputs(query);
	List *outputs = NIL;
	ListCell *cell;

	linitial(query->rtable) = delta_entry(collection, rows);
	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
	{
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		int position = bms_member_index(collection->attnums, attnum);

		outputs = lappend(
			outputs, position >= 0 ? list_nth(columns, position)
								   : makeNullConst(attr->attisdropped ? INT4OID : attr->atttypid,
												   attr->atttypmod, attr->attcollation));
	}
	query_set_outputs(query, outputs);
	table_close(rel, NoLock);

	foreach(cell, streaming_entries(prepared))
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->relid == source->facts.relid)
			*rte = *subquery_entry(copyObject(query), rte->eref->aliasname);
	}
}

/* The name under which a term looks for the changes of a collection. */
char *
delta_scan_name(int collection_id)
{
	return psprintf(DELTA_NAME "%d", collection_id);
}

/* Whether an entry reads changes. */
bool
is_delta_scan(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_NAMEDTUPLESTORE &&
		   strncmp(rte->enrname, DELTA_NAME, strlen(DELTA_NAME)) == 0;
}

/*
 * If an entry is an input in its old form, and *attnum is not its weight,
 * returns the entry of the table and translates *attnum.  Otherwise NULL.
 */
const RangeTblEntry *
table_under_old_form(const RangeTblEntry *rte, AttrNumber *attnum)
{
	Query *present;
	Var *var;

	if (!rte_is_old_form(rte) || *attnum < 1)
		return NULL;
	present = linitial_node(RangeTblEntry, rte->subquery->rtable)->subquery;
	var = (Var *) list_nth_node(TargetEntry, present->targetList, *attnum - 1)->expr;
	if (!IsA(var, Var))
		return NULL;
	*attnum = var->varattno;
	return linitial(present->rtable);
}

/*
 * The changes of a probe without a key are its old row and its new one.  If only
 * conditions use it, a row that meets them both ways would just cancel out.  So the
 * new row alone is joined, to the rows on which the two disagree.  Returns the weight.
 */
static Expr *
skip_unaffected_rows(Query *query, const SelectBlock *block, const BlockInput *input, Expr *weight)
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
	if (conditions == NIL ||
		bms_is_member((int) input->varno, referenced_varnos((Node *) list_make2(
											  query->targetList, query->jointree->fromlist))))
		return weight;

	before = conditions_for_row(query, conditions, input, -1);
	after = conditions_for_row(query, conditions, input, 1);
	query->jointree->quals =
		conjunction(list_difference_ptr(conjuncts(query->jointree->quals), conditions));
	query_add_condition(query, (Node *) binary_call(F_BOOLNE, BOOLOID, before, after));
	query_add_condition(query,
						(Node *) binary_call(F_INT8EQ, BOOLOID, weight_column(input->varno, probe),
											 bigint_constant(1)));
	return coalesce_expr(filtered_expr(bigint_constant(1), copyObject(after)), bigint_constant(-1));
}

/* Whether conditions hold for the one row of an input's changes that has this weight. */
static Expr *
conditions_for_row(const Query *query, List *conditions, const BlockInput *input, int weight)
{
	const Collection *collection = input->collection;
	Query *row = block_over(collection, collection->desc->natts);
	Query *test = copyObject(unconstify(Query *, query));
	List *values = NIL;
	ListCell *cell;

	linitial(row->rtable) = delta_entry(collection, 2);
	query_add_condition(row, (Node *) binary_call(F_INT8EQ, BOOLOID, weight_column(1, collection),
												  bigint_constant(weight)));
	foreach(cell, query_outputs(row))
	{
		query_set_outputs(row, list_make1(lfirst(cell)));
		values = lappend(values, sublink_create(EXPR_SUBLINK, copyObject(row)));
	}
	test->jointree->quals = conjunction(conditions);
	return coalesce_expr((Expr *) query_substitute(test, input->varno, values)->jointree->quals,
						 (Expr *) makeBoolConst(false, false));
}

/* Puts one input into the form that the term wants, and returns its weight, or NULL for 1. */
static Expr *
bind_input(Query **query, const BlockInput *input, const TermInput *term)
{
	const Collection *collection = input->collection;
	Renumbering renumbering = {.varno = input->varno, .attnums = collection->attnums};
	RangeTblEntry *rte;

	if ((term->form == FORM_NEW || term->form == FORM_UNCHANGED) && collection->source != NULL)
	{
		rte = rt_fetch(input->varno, (*query)->rtable);
		if (rte->rtekind != RTE_RELATION)
			*rte = *table_entry(*query, term->table);
		if (term->form == FORM_UNCHANGED)
			exclude_changed_keys(*query, input, term);
		return NULL;
	}

	if (term->form == FORM_NEW)
		rte = table_entry(*query, term->table);
	else if (term->form == FORM_DELTA)
		rte = delta_entry(collection, term->delta_rows);
	else
	{
		rte = subquery_entry(old_form(*query, input, term), "old");
		rte_set_old_form(rte);
	}
	if (!bms_equal(collection->attnums, bms_add_range(NULL, 1, Max(collection->desc->natts, 1))))
		*query = query_replace_vars(*query, renumber_var, &renumbering);
	lfirst(list_nth_cell((*query)->rtable, (int) input->varno - 1)) = rte;
	return term->form == FORM_NEW ? NULL : (Expr *) weight_column(input->varno, collection);
}

/*
 * Puts a probe into the form that the term wants, and returns its weight, or NULL for 1.  For each
 * key that has changed, its changes retract one row and add one, either of which may be all nulls.
 */
static Expr *
bind_probe(Query *query, const BlockInput *input, const TermInput *term)
{
	const Collection *probe = input->collection;
	Expr *weight = (Expr *) weight_column(input->varno, probe);
	RangeTblEntry *rte = rt_fetch(input->varno, query->rtable);
	JoinExpr *join;
	int position;

	if (term->form == FORM_NEW || term->form == FORM_OLD)
	{
		*rte = *table_entry(query, term->table);
		rte_set_probe_key(rte, (AttrNumber) (probe->desc->natts - list_length(probe->key) + 1));
		if (term->form == FORM_OLD)
			join_former_values(query, input, term);
		return NULL;
	}

	/* The changes cover the keys without a row too, and concern no other keys. */
	*rte = *delta_entry(probe, term->delta_rows);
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
	RangeTblEntry *changes = delta_entry(probe, term->delta_rows);
	FormerValues former = {.probe_varno = input->varno,
						   .changes_varno = query_add_entry(query, changes)};
	int position;
	JoinExpr *present = probe_join(query, input->varno, &position);
	JoinExpr *join = copyObject(present);
	Node *match = present->quals;

	rte_set_probe_key(changes, (AttrNumber) (probe->desc->natts - list_length(probe->key) + 1));
	former.weight = weight_column(former.changes_varno, probe);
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

/* Adds the condition that the primary key of a source's row is not among its changes. */
static void
exclude_changed_keys(Query *query, const BlockInput *input, const TermInput *term)
{
	const Collection *collection = input->collection;
	Query *changes = block_over(collection, collection->desc->natts);
	Correlation correlation = {.not_null =
								   bms_add_range(NULL, 0, list_length(collection->key) - 1)};
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, collection->key)
	{
		Node *key = list_nth(query_outputs(changes),
							 bms_member_index(collection->attnums, lfirst_int(cell)));
		Var *outer = column_like(input->varno, lfirst_int(cell), key);

		outer->varlevelsup = 1;
		keys = lappend(keys, key);
		correlation.outer = lappend(correlation.outer, outer);
	}
	linitial(changes->rtable) = delta_entry(collection, term->delta_rows);
	query_set_outputs(changes, NIL);
	query_add_condition(changes, correlation_condition(&correlation, keys));
	query_add_condition(query, (Node *) make_notclause(sublink_create(EXISTS_SUBLINK, changes)));
}

/* A VarReplacer from the numbers that blocks use to positions in a collection. */
static Node *
renumber_var(Var *var, void *arg)
{
	Renumbering *context = arg;

	if (var->varno != context->varno)
		return NULL;
	var->varattno = (AttrNumber) (bms_member_index(context->attnums, var->varattno) + 1);
	var->varnosyn = var->varno;
	var->varattnosyn = var->varattno;
	return (Node *) var;
}

/* The entry for a collection's changes: its columns, then the weight. */
static RangeTblEntry *
delta_entry(const Collection *collection, double rows)
{
	RangeTblEntry *rte = collection_entry(collection);

	rte->enrname = delta_scan_name(collection->id);
	rte->enrtuples = rows;
	rte->eref->colnames = lappend(rte->eref->colnames, makeString("weight"));
	rte->coltypes = lappend_oid(rte->coltypes, INT8OID);
	rte->coltypmods = lappend_int(rte->coltypmods, -1);
	rte->colcollations = lappend_oid(rte->colcollations, InvalidOid);
	return rte;
}

/* An entry for a locked table, to go into this query. */
static RangeTblEntry *
table_entry(Query *query, Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_RELATION;
	rte->relid = relid;
	rte->relkind = rel->rd_rel->relkind;
	rte->rellockmode = AccessShareLock;
	rte->inh = rte->inFromCl = true;
	rte->eref = makeAlias(RelationGetRelationName(rel), NIL);
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
		rte->eref->colnames =
			lappend(rte->eref->colnames,
					makeString(pstrdup(NameStr(TupleDescAttr(RelationGetDescr(rel), i)->attname))));
	compat_require_select(query, rte);
	table_close(rel, NoLock);
	return rte;
}

/* An input as it was: its table, and its changes with their weights negated. */
static Query *
old_form(const Query *block, const BlockInput *input, const TermInput *term)
{
	const Collection *collection = input->collection;
	Query *present = block_over(collection, collection->desc->natts);
	Query *undo = copyObject(present);
	int attnum = -1;
	ListCell *cell;

	present->rtable = NIL;
	if (collection->source != NULL)
	{
		compat_copy_rte(present, block, rt_fetch(input->varno, block->rtable));
		foreach(cell, query_outputs(present))
		{
			attnum = bms_next_member(collection->attnums, attnum);
			lfirst_node(Var, cell)->varattno = (AttrNumber) attnum;
			lfirst_node(Var, cell)->varattnosyn = (AttrNumber) attnum;
		}
	}
	else
		query_add_entry(present, table_entry(present, term->table));
	query_add_output(present, bigint_constant(1));

	linitial(undo->rtable) = delta_entry(collection, term->delta_rows);
	if (term->withheld != 0)
		linitial_node(RangeTblEntry, undo->rtable)->enrname = delta_scan_name(-term->withheld);
	query_add_output(undo, call_on_weights(F_INT8UM, list_make1(weight_column(1, collection))));
	return query_union_all(present, undo);
}

/* The column after a collection's own. */
static Var *
weight_column(Index varno, const Collection *collection)
{
	return makeVar((int) varno, (AttrNumber) (collection->desc->natts + 1), INT8OID, -1, InvalidOid,
				   0);
}

/* A call of a bigint function. */
static Expr *
call_on_weights(Oid function, List *args)
{
	return (Expr *) makeFuncExpr(function, INT8OID, args, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/* Gives each left join of the normal form its left side: all items before it. */
static void
attach_left_joins(Query *query)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
	{
		JoinExpr *join = lfirst(cell);

		if (IsA(join, JoinExpr) && join->larg == NULL)
		{
			join->larg = (Node *) makeFromExpr(items, NULL);
			items = NIL;
		}
		items = lappend(items, join);
	}
	query->jointree->fromlist = items;
}
