/*
 * block.c
 *	  Collections, and blocks in normal form.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

typedef struct Extraction
{
	Bitmapset *varnos;
	Index new_varno;
	List *outputs;
} Extraction;

static Source *find_source(Planner *planner, Oid relid, SourceMode mode);
static Node *refer_to_extracted(Var *var, void *arg);

/* A new collection of rows like these. */
Collection *
collection_create(Planner *planner, TupleDesc desc)
{
	Collection *collection = palloc0(sizeof(Collection));

	collection->id = list_length(planner->plan->collections);
	collection->desc = desc;
	if (desc != NULL)
		collection->attnums = bms_add_range(NULL, 1, desc->natts);
	planner->plan->collections = lappend(planner->plan->collections, collection);
	return collection;
}

/* The collection that a streaming input stands for. */
Collection *
input_collection(Planner *planner, const RangeTblEntry *rte)
{
	if (rte->rtekind == RTE_RELATION)
		return find_source(planner, rte->relid, rte_source_mode(rte))->rows;
	return list_nth(planner->plan->collections, rte_collection_id(rte));
}

/* A range table entry that stands for a collection. */
RangeTblEntry *
collection_entry(const Collection *collection)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte_set_collection_id(rte, collection->id);
	rte->inFromCl = true;
	rte->eref = makeAlias("changes", NIL);
	for (int i = 0; i < collection->desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(collection->desc, i);

		rte->eref->colnames =
			lappend(rte->eref->colnames, makeString(pstrdup(NameStr(attr->attname))));
		rte->coltypes = lappend_oid(rte->coltypes, attr->atttypid);
		rte->coltypmods = lappend_int(rte->coltypmods, attr->atttypmod);
		rte->colcollations = lappend_oid(rte->colcollations, attr->attcollation);
	}
	return rte;
}

/* The block that selects the first columns of a stage's output. */
Query *
block_over(const Collection *collection, int ncolumns)
{
	Query *block = query_create();

	block->jointree->fromlist =
		list_make1(table_reference(query_add_entry(block, collection_entry(collection))));
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(collection->desc, i);

		query_add_output(block, (Expr *) makeVar(1, (AttrNumber) (i + 1), attr->atttypid,
												 attr->atttypmod, attr->attcollation, 0));
	}
	return block;
}

/* The numbers of a block's streaming inputs. */
Bitmapset *
block_inputs(const Query *block)
{
	Bitmapset *varnos = NULL;
	ListCell *cell;

	foreach(cell, block->rtable)
	{
		if (is_input(lfirst(cell)))
			varnos = bms_add_member(varnos, foreach_current_index(cell) + 1);
	}
	return varnos;
}

/* Whether no row of the block is ever retracted. */
bool
block_is_append_only(Planner *planner, const Query *block)
{
	ListCell *cell;

	foreach(cell, block->rtable)
	{
		if (is_input(lfirst(cell)) && !input_collection(planner, lfirst(cell))->append_only)
			return false;
	}
	return !contains_refreshed_call((Node *) block);
}

/*
 * Splits a block in two.  The FROM items within varnos and the given conditions
 * of its WHERE clause go to a new block, which is returned; it yields "outputs"
 * and then whichever other columns the remainder needs.  *block becomes that
 * remainder, to be completed by block_bind_extracted().
 */
Query *
block_extract(Query **block, Bitmapset *varnos, List *conditions, List *outputs)
{
	Query *part = copyObject(*block);
	Query *rest = copyObject(*block);
	Extraction context = {.varnos = varnos,
						  .new_varno = list_length(rest->rtable) + 1,
						  .outputs = list_copy(outputs)};
	List *remaining = list_make1(table_reference(context.new_varno));
	ListCell *cell;

	part->jointree = makeFromExpr(NIL, conjunction(copyObject(conditions)));
	foreach(cell, rest->jointree->fromlist)
	{
		if (bms_is_subset(item_varnos(lfirst(cell)), varnos))
			part->jointree->fromlist = lappend(part->jointree->fromlist, lfirst(cell));
		else
			remaining = lappend(remaining, lfirst(cell));
	}
	query_clear_unused_entries(part);

	rest->jointree = makeFromExpr(
		remaining,
		conjunction(list_difference_ptr(conjuncts((*block)->jointree->quals), conditions)));
	query_clear_unused_entries(rest);
	*block = query_replace_vars(rest, refer_to_extracted, &context);

	query_set_outputs(part, context.outputs);
	return part;
}

/* Makes the remainder of block_extract() read the extracted rows from this collection. */
void
block_bind_extracted(Query *block, const Collection *collection)
{
	query_add_entry(block, collection_entry(collection));
}

/* Fills in a stage and adds it to the plan. */
void
stage_add(Planner *planner, Stage *stage, StageKind kind, List *blocks, Collection *output)
{
	stage->kind = kind;
	stage->blocks = blocks;
	stage->output = output;
	if (stage->input_desc == NULL)
		stage->input_desc = output->desc;
	planner->plan->stages = lappend(planner->plan->stages, stage);
}

/* The plan's source for a table and mode, which is added if need be. */
static Source *
find_source(Planner *planner, Oid relid, SourceMode mode)
{
	Source *source;
	Collection *changes;
	ListCell *cell;

	foreach(cell, planner->plan->sources)
	{
		source = lfirst(cell);
		if (source->facts.relid == relid && source->mode == mode)
			return source;
	}

	source = palloc0(sizeof(Source));
	source->facts.relid = relid;
	source->mode = mode;
	foreach(cell, planner->facts)
	{
		if (((SourceFacts *) lfirst(cell))->relid == relid)
			source->facts = *(SourceFacts *) lfirst(cell);
	}

	/* Its columns are known once all blocks are. */
	changes = collection_create(planner, NULL);
	changes->source = source;
	changes->append_only = mode != SOURCE_ALL;
	if (mode == SOURCE_ALL && source->facts.key != NIL)
		collection_set_key(changes, (BlockKey){.known = true,
											   .unique = source->facts.key_is_unique,
											   .columns = source->facts.key});
	source->changes = source->rows = changes;
	planner->plan->sources = lappend(planner->plan->sources, source);
	return source;
}

/*
 * A VarReplacer that turns a column of the extracted items into an output of the extracted
 * block.
 */
static Node *
refer_to_extracted(Var *var, void *arg)
{
	Extraction *context = arg;

	if (!bms_is_member(var->varno, context->varnos))
		return NULL;
	return (Node *) makeVar((int) context->new_varno,
							(AttrNumber) position_in(&context->outputs, var), var->vartype,
							var->vartypmod, var->varcollid, 0);
}
