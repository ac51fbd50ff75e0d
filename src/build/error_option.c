/*
 * error_option.c
 *	  Carries out a stream's "on_error" option.
 *
 * A stream with one source has a table of rejected rows for as long as it has the option,
 * with either value.  So the record alone says whether one must be there.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "build/options.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reject/rejects.h"
#include "plan/plan.h"
#include "plan/rejects.h"
#include "util/relation.h"

static void provide_table(const Stream *stream, bool has_table);
static bool has_rejected_rows(Oid table);

/* Raises if a stream is to skip errors and its plan cannot. */
void
check_error_policy(const Stream *stream, const StreamPlan *plan)
{
	if (stream_skips_errors(stream) && plan->rejects == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("on_error = 'skip' needs a stream with one streaming source"),
				plan->sources == NIL
					? errdetail("Stream \"%s\" has no table that is captured.", stream->name)
					: errdetail("Stream \"%s\" streams several tables, or one in several modes.",
								stream->name),
				errhint("Skip the bad rows of each source in a stream of its own, and combine "
						"those."));
	if (stream_skips_errors(stream) && plan_can_fail_on_table(plan))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("on_error = 'skip' is not supported where a table is joined on an expression"),
			errdetail("A rejected row would stay in the table, and raise its error for others."),
			errhint("Compute the expression in a stream that skips errors, and join that."));
}

/* Acts on a locked stream's option, which has just been set or reset. */
void
switch_error_policy(Stream *stream)
{
	Oid table = rejects_table(stream);

	if (stream_option(stream, "on_error") != NULL)
		provide_table(stream, OidIsValid(table));
	else if (OidIsValid(table) && has_rejected_rows(table))
		stream->options = lappend(stream->options, "on_error=retry");
	else if (OidIsValid(table))
		ddl_drop(RelationRelationId, table);
}

/* Checks on_error against the stream's plan, and creates its table of rejected rows if needed. */
static void
provide_table(const Stream *stream, bool has_table)
{
	OwnerContext owner = engine_become_owner(stream);
	List *relations;
	StreamPlan *plan = engine_compile(stream, engine_definition(stream, &relations));

	check_error_policy(stream, plan);

	/* A stream whose other state does not fit its plan is broken, and gets all of it anew. */
	if (!has_table && plan->rejects != NULL &&
		plan->rejects->number == list_length(stream_state_tables(stream->id)) + 1)
		create_state_table(stream, plan->rejects, true);
	engine_leave_owner(owner);
}

/* Whether the table of a locked stream has rows, whatever the isolation level. */
static bool
has_rejected_rows(Oid table)
{
	bool found;

	LockRelationOid(table, AccessShareLock);
	PushActiveSnapshot(GetLatestSnapshot());
	found = relation_has_rows(table, 1);
	PopActiveSnapshot();
	return found;
}
