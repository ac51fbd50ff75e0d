/*
 * objects.h
 *	  The objects that a utility statement acts on.
 */
#ifndef STREAMEXT_DDL_OBJECTS_H
#define STREAMEXT_DDL_OBJECTS_H

#include "nodes/pg_list.h"

typedef struct RunningStatement
{
	const Node *tree;
	struct RunningStatement *outer;
	MemoryContext context; /* of the lists, which hold OIDs */
	int own_ddl_depth;	   /* what happens at a greater ddl_run_depth() is the extension's doing */

	/* In parallel: each table that has gained or lost a parent, and that parent. */
	List *children;
	List *parents;

	List *truncated_roots; /* of the partitions that it truncates */
	bool has_dropped;
	List *logged_leaves; /* those that it drops, and whose rows have been logged as gone */
} RunningStatement;

extern void ddl_objects_init(void);
extern void ddl_objects_enter(RunningStatement *statement, const Node *tree);
extern void ddl_objects_finish(const RunningStatement *statement);
extern void ddl_objects_leave(const RunningStatement *statement);
extern bool ddl_objects_logged_table_of(Oid trigger);

#endif
