/*
 * drop.c
 *	  DROP STREAM.
 *
 * One statement can name both local and distributed streams, and must drop them together
 * since they may depend on each other.  So dropping is not one of the StatementMethods.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "build/lookup.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "citus/citus.h"
#include "commands/commands.h"
#include "compat/compat.h"
#include "ddl/hook.h"
#include "inputs/inputs.h"
#include "syntax/syntax.h"

/* DROP STREAM */
void
drop_streams(const StreamStmt *stmt)
{
	DropStmt *drop = makeNode(DropStmt);
	List *targets = NIL;
	bool has_distributed = false;
	ListCell *cell;

	drop->removeType = OBJECT_TABLE;
	drop->behavior = stmt->behavior;
	foreach(cell, stmt->names)
	{
		Oid target = input_find_own(lfirst(cell), AccessExclusiveLock);
		RangeVar *name;

		if (!OidIsValid(target))
		{
			Stream *stream = find_own_stream(lfirst(cell), stmt->missing_ok);

			if (stream == NULL)
				continue;
			target = stream->target;
			has_distributed |= stream_is_distributed(stream);
		}
		targets = lappend_oid(targets, target);
		name = ddl_relation_name(target);
		drop->objects = lappend(
			drop->objects, list_make2(makeString(name->schemaname), makeString(name->relname)));
	}
	if (has_distributed)
		citus_drop(targets, stmt->behavior);
	else
		ddl_run((Node *) drop);
	clean_up_after_drops();
}
