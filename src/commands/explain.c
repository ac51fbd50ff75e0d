/*
 * explain.c
 *	  EXPLAIN STREAM.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"

#include "build/lookup.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/version.h"
#include "commands/commands.h"
#include "commands/methods.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/refresh.h"
#include "plan/plan.h"
#include "syntax/syntax.h"
#include "table/index_spec.h"
#include "util/relation.h"

/* EXPLAIN STREAM, for whoever may read the stream. */
List *
explain_stream(const StreamStmt *stmt)
{
	Stream *stream = find_stream(linitial(stmt->names), false);
	OwnerContext owner;
	List *relations;
	StreamPlan *plan;
	List *lines;

	if (pg_class_aclcheck(stream->target, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for stream %s", stream->name));
	table_close(table_open(stream->target, AccessShareLock), NoLock);

	/* OR REPLACE changes the view and the record together. */
	LockRelationOid(internal_relid(definition_name(stream->id)), AccessShareLock);
	stream = catalog_require_stream(stream->target);

	stream_check_format(stream);
	owner = engine_become_owner(stream);
	plan = engine_compile(stream, engine_definition(stream, &relations));
	engine_leave_owner(owner);

	lines = plan_explain(plan, psprintf(INTERNAL_SCHEMA ".state_%d_", stream->id));
	if (refresh_is_needed(plan))
		lines = lappend(lines, psprintf("Refresh interval: %s, for %s",
										refresh_interval_text(stream), refresh_parts_text(plan)));
	return lappend(lines, psprintf("Target: %s, %s", qualified_relation_name(stream->target),
								   statement_methods(stream)->describe_target(stream, plan)));
}

/* StatementMethods.describe_target for a local stream: how a batch finds the rows to change. */
const char *
local_describe_target(const Stream *stream, const StreamPlan *plan)
{
	Oid index = InvalidOid;

	if (plan->target.index != NULL)
	{
		Relation target = table_open(stream->target, NoLock);

		index = index_spec_find(target, plan->target.index);
		table_close(target, NoLock);
	}
	if (OidIsValid(index))
		return psprintf("rows found by index %s", qualified_relation_name(index));
	return plan->result->append_only ? "rows only added" : "rows found by scanning";
}
