/*
 * parts.c
 *	  Keeps the relations that a stream consists of alike.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"

#include "build/build.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "util/relation.h"

/* Gives the stream's view, internal tables and partitions the owner that its table has. */
void
pass_on_ownership(const Stream *stream)
{
	List *parts = list_concat(stream_internal_tables(stream->id),
							  find_inheritance_children(stream->target, NoLock));
	ListCell *cell;

	foreach(cell, lappend_oid(parts, internal_relid(definition_name(stream->id))))
		ATExecChangeOwner(lfirst_oid(cell), relation_owner(stream->target), true,
						  AccessExclusiveLock);
	CommandCounterIncrement();
}

/* Sets or resets these DefElems on the tables that hold a stream's rows. */
void
alter_storage_options(const Stream *stream, AlterTableType type, List *options)
{
	ListCell *cell;

	if (options == NIL)
		return;
	foreach(cell, find_all_inheritors(stream->target, ShareUpdateExclusiveLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			ddl_alter_table(lfirst_oid(cell), type, (Node *) copyObject(options));
	}
}
