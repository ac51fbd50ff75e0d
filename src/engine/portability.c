/*
 * portability.c
 *	  Tells whether a stream's state still holds after a dump and restore.
 *
 * The bytes of an enum, or of an array or range of a user's type, include OIDs, so a
 * restore changes their hashes.  Indexes are built anew.  But a hash also breaks ties
 * in a window's order, and can be part of the stored key of a subquery.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "engine/ordered.h"
#include "engine/portability.h"

static bool any_table_holds_oids(List *tables);
static bool desc_holds_oids(TupleDesc desc);
static bool type_holds_oids(Oid type);
static bool stage_is_portable(const Stream *stream, const Stage *stage);
static bool hashes_oids(Node *node, void *context);
static bool has_ties(const Stream *stream, const NeighborStage *stage);

/* If it is not, *is_repeatable says whether the query would give the same rows again. */
bool
engine_state_is_portable(const Stream *stream, bool *is_repeatable)
{
	bool is_portable = true;
	OwnerContext owner;
	StreamPlan *plan;
	List *relations;
	ListCell *cell;

	if (!any_table_holds_oids(stream_state_tables(stream->id)))
		return true;
	owner = engine_become_owner(stream);
	PushActiveSnapshot(GetLatestSnapshot());
	plan = engine_compile(stream, engine_definition(stream, &relations));
	foreach(cell, plan->stages)
		is_portable = is_portable && stage_is_portable(stream, lfirst(cell));
	PopActiveSnapshot();
	engine_leave_owner(owner);
	*is_repeatable = plan->steadiness != STEADY_NEVER;
	return is_portable;
}

/* Whether one of these tables has a column whose values may hold OIDs. */
static bool
any_table_holds_oids(List *tables)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, tables)
	{
		Relation rel = table_open(lfirst_oid(cell), AccessShareLock);

		found |= desc_holds_oids(RelationGetDescr(rel));
		table_close(rel, NoLock);
	}
	return found;
}

/* The same, for a descriptor. */
static bool
desc_holds_oids(TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			type_holds_oids(TupleDescAttr(desc, i)->atttypid))
			return true;
	}
	return false;
}

/* The same, for a type.  Those like regclass are known by their cast to oid. */
static bool
type_holds_oids(Oid type)
{
	Oid element = get_base_element_type(type);

	if (OidIsValid(element))
		return element >= FirstNormalObjectId || type_holds_oids(element);
	type = getBaseType(type);
	if (type >= FirstNormalObjectId)
		return get_typtype(type) != TYPTYPE_BASE;
	return type == ACLITEMOID || (type != INT4OID && IsBinaryCoercible(type, OIDOID));
}

/* Whether nothing that a stage has stored or passed on rests on the hash of such a value. */
static bool
stage_is_portable(const Stream *stream, const Stage *stage)
{
	const NeighborStage *window = (const NeighborStage *) stage;
	ListCell *cell;

	foreach(cell, stage->blocks)
	{
		if (hashes_oids((Node *) ((SelectBlock *) lfirst(cell))->query, NULL))
			return false;
	}
	return stage->kind != STAGE_NEIGHBORS || window->ties != TIES_BROKEN ||
		   !desc_holds_oids(window->rows->desc) || !has_ties(stream, window);
}

/* Whether a query has a call of image_hash() on such a value. */
static bool
hashes_oids(Node *node, void *context)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, hashes_oids, context, 0);
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == public_function("image_hash", ANYOID))
	{
		foreach(cell, ((FuncExpr *) node)->args)
		{
			if (type_holds_oids(exprType(lfirst(cell))))
				return true;
		}
	}
	return expression_tree_walker(node, hashes_oids, context);
}

/* Whether two different stored rows have the same place in a window. */
static bool
has_ties(const Stream *stream, const NeighborStage *stage)
{
	Oid table = internal_relid(state_table_name(stream->id, stage->table->number));
	TupleDesc desc = stage->rows->desc;
	List *columns = list_concat_unique_int(list_copy(stage->partition), stage->order);
	RowKey *place = row_key_create(desc, columns, MATCH_EQUALITY);
	Delta *rows = delta_create(desc);
	MemoryContext scratch = scratch_create();
	Row previous = {0};
	DeltaCursor cursor = {0};
	bool found = false;

	check_table_columns(table, stage->table->desc);
	scan_table(table, bms_add_range(NULL, 1, desc->natts), &rows->sink, 1);
	rows = delta_sort(delta_consolidate(rows, NULL), columns);
	delta_rewind(&cursor, rows);
	while (!found && delta_next(&cursor))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		found = previous.values != NULL && row_key_equal(place, previous, cursor.row);
		MemoryContextReset(scratch);
		previous = row_copy(desc, desc->natts, cursor.row);
		MemoryContextSwitchTo(caller);
	}
	MemoryContextDelete(scratch);
	delta_destroy(rows);
	return found;
}
