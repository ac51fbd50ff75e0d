/*
 * assignments.c
 *	  Tells which columns a running statement assigns to.
 *
 * An access method is given only the new row.  Its slot belongs to the memory context
 * of the statement's executor state, by which that state is found here.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "lib/ilist.h"

#include "mars3/internal.h"

/* A statement that writes, from its start until its executor state is freed. */
typedef struct Writer
{
	dlist_node link;
	EState *estate;
	MemoryContextCallback on_free;
} Writer;

static ExecutorStart_hook_type next_start_hook;
static dlist_head writers = DLIST_STATIC_INIT(writers);

static void on_executor_start(QueryDesc *query, int flags);
static void forget_writer(void *writer);
static bool keeps_column(EState *estate, Relation table, AttrNumber attnum);

/* Installs the executor hook that keeps track of writing statements, if they may be decoded. */
void
mars3_assignments_init(void)
{
	if (!XLogLogicalInfoActive())
		return;
	next_start_hook = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
}

/* Whether a new row comes from an SQL statement that does not assign to this column. */
bool
mars3_assignments_omit(Relation table, TupleTableSlot *new_row, AttrNumber attnum)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &writers)
	{
		EState *estate = dlist_container(Writer, link, iterator.cur)->estate;

		if (estate->es_query_cxt == new_row->tts_mcxt)
			return keeps_column(estate, table, attnum);
	}
	return false;
}

/* ExecutorStart_hook.  Only logical decoding asks for assignments. */
static pg_attribute_hot void
on_executor_start(QueryDesc *query, int flags)
{
	Writer *writer;

	next_start_hook(query, flags);
	if (query->plannedstmt->resultRelations == NIL)
		return;
	writer = MemoryContextAlloc(query->estate->es_query_cxt, sizeof(Writer));
	*writer = (Writer){.estate = query->estate, .on_free = {.func = forget_writer, .arg = writer}};
	MemoryContextRegisterResetCallback(query->estate->es_query_cxt, &writer->on_free);
	dlist_push_head(&writers, &writer->link);
}

/* Unlinks a Writer when its executor state is freed. */
static void
forget_writer(void *writer)
{
	dlist_delete(&((Writer *) writer)->link);
}

/* Whether no part of a statement assigns to a table's column. */
static bool
keeps_column(EState *estate, Relation table, AttrNumber attnum)
{
	List *targets = list_concat_copy(estate->es_opened_result_relations,
									 estate->es_tuple_routing_result_relations);
	bool is_assigned = false;
	ListCell *cell;

	foreach(cell, targets)
	{
		ResultRelInfo *target = lfirst(cell);

		if (target->ri_RelationDesc == table)
			is_assigned |= bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber,
										 ExecGetAllUpdatedCols(target, estate));
	}
	list_free(targets);
	return !is_assigned;
}
