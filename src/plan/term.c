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
#include "plan/open_end.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "plan/tags.h"
#include "plan/term.h"
#include "plan/term_inputs.h"
#include "querytree/querytree.h"

/* Longer than an identifier can be, so no user's transition table or alias has such a name. */
#define RESERVED_NAME "streamext ------------------------------------------------------ "
#define DELTA_NAME RESERVED_NAME "delta "

typedef struct Renumbering
{
	Index varno;
	Bitmapset *attnums;
} Renumbering;

static Node *refer_to_column(Var *var, void *exprs);
static Expr *bind_input(Query **query, const BlockInput *input, const TermInput *term);
static Node *renumber_var(Var *var, void *arg);
static Query *old_form(const Query *block, const BlockInput *input, const TermInput *term);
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
	term_exclude_added_keys(query, block, inputs);
	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);
		const TermInput *term = &inputs[foreach_current_index(cell)];

		weights = lappend(weights, input->collection->is_probe ? term_bind_probe(query, input, term)
															   : bind_input(&query, input, term));
	}
	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);
		Expr *weight = list_nth(weights, foreach_current_index(cell));

		if (weight == NULL)
			continue;
		if (input->collection->is_probe && input->collection->key == NIL)
			weight = term_skip_unaffected_rows(query, block, input, weight);
		product =
			product == NULL ? weight : call_on_weights(F_INT8MUL, list_make2(product, weight));
	}
	if (!block->is_unweighted)
		query_add_output(query, product != NULL ? product : bigint_constant(1));
	attach_left_joins(query);
	query_mark_nulled_vars(query);
	return query;
}

/* A block, and all the blocks that may run in its place or as steps of it.  NIL for NULL. */
List *
block_with_steps(const SelectBlock *block)
{
	List *steps;
	List *blocks;
	ListCell *cell;

	if (block == NULL)
		return NIL;
	steps = list_make2(block->safe_join, block->rest);
	if (block->probe_split != NULL)
	{
		steps =
			list_concat(steps, list_make2(block->probe_split->outer, block->probe_split->probed));
		steps = list_concat(steps, block->probe_split->finders);
	}
	foreach(cell, block->open_ends)
	{
		const OpenEnd *end = lfirst(cell);

		steps = list_concat(steps, list_make2(end->between, end->beyond));
	}

	blocks = list_make1(unconstify(SelectBlock *, block));
	foreach(cell, steps)
		blocks = list_concat(blocks, block_with_steps(lfirst(cell)));
	return blocks;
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

	linitial(query->rtable) = term_delta_entry(collection, rows);
	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
	{
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		int position = bms_member_index(collection->attnums, attnum);

		outputs = lappend(
			outputs, position >= 0 ? list_nth(columns, position)
								   : makeNullConst(attr->attisdropped ? INT4OID : attr->atttypid,
												   attr->atttypmod, attr->attcollation));
	}
	foreach(cell, outputs)
	{
		Node *virtual = compat_virtual_column(rel, (AttrNumber) (foreach_current_index(cell) + 1));

		if (virtual != NULL)
			lfirst(cell) = expression_replace_vars(virtual, refer_to_column, outputs);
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

/* A VarReplacer that puts an expression from a list in place of a table's column. */
static Node *
refer_to_column(Var *var, void *exprs)
{
	return var->varattno > 0 ? list_nth((List *) exprs, var->varattno - 1)
							 : (Node *) null_like((Node *) var);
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
			*rte = *term_table_entry(*query, term->table);
		return NULL;
	}

	if (term->form == FORM_NEW)
		rte = term_table_entry(*query, term->table);
	else if (term->form == FORM_DELTA)
		rte = term_delta_entry(collection, term->delta_rows);
	else
	{
		rte = subquery_entry(old_form(*query, input, term), "old");
		rte_set_old_form(rte);
	}
	if (!bms_equal(collection->attnums, bms_add_range(NULL, 1, Max(collection->desc->natts, 1))))
		*query = query_replace_vars(*query, renumber_var, &renumbering);
	lfirst(list_nth_cell((*query)->rtable, (int) input->varno - 1)) = rte;
	return term->form == FORM_NEW ? NULL : (Expr *) term_weight_column(input->varno, collection);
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
RangeTblEntry *
term_delta_entry(const Collection *collection, double rows)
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
RangeTblEntry *
term_table_entry(Query *query, Oid relid)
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
		query_add_entry(present, term_table_entry(present, term->table));
	query_add_output(present, bigint_constant(1));

	linitial(undo->rtable) = term_delta_entry(collection, term->delta_rows);
	if (term->withheld != 0)
		linitial_node(RangeTblEntry, undo->rtable)->enrname = delta_scan_name(-term->withheld);
	query_add_output(undo,
					 call_on_weights(F_INT8UM, list_make1(term_weight_column(1, collection))));
	return query_union_all(present, undo);
}

/* The column after a collection's own. */
Var *
term_weight_column(Index varno, const Collection *collection)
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
