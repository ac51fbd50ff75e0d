/*
 * join_indexes.c
 *	  Makes sure that each join of STREAMING tables has the indexes that its batches probe.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "build/join_indexes.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/state.h"
#include "table/index_spec.h"
#include "util/relation.h"

/* Either setting allows a join that has no index. */
static bool join_skip_index_check = false;
static bool domino_skip_index_check = false;

static bool may_index(const JoinNeed *need);

/* Defines the settings that allow a join without an index. */
void
join_indexes_define(void)
{
	DefineCustomBoolVariable("streamext.join_skip_index_check",
							 "Allows a join of STREAMING tables that have no index for it.", NULL,
							 &join_skip_index_check, false, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("mxstream.domino_join_skip_index_check",
							 "Another name for streamext.join_skip_index_check.", NULL,
							 &domino_skip_index_check, false, PGC_USERSET, 0, NULL, NULL, NULL);
}

/* Creates the indexes that joins need on streams, and asks for those on users' tables. */
void
join_indexes_provide(const Stream *stream, const StreamPlan *plan, bool may_refuse)
{
	ListCell *cell;

	foreach(cell, plan->join_needs)
	{
		const JoinNeed *need = lfirst(cell);
		IndexSpec *spec = join_index_spec(need->exprs);

		if (OidIsValid(join_need_index(need)))
			continue;

		/* Each node indexes its own shards. */
		if (stream_is_distributed(stream) && catalog_stream_by_target(need->relid) != NULL)
			continue;
		if (spec != NULL && catalog_stream_by_target(need->relid) != NULL && may_index(need) &&
			!stream_is_temporary(stream))
			index_spec_ensure(need->relid, spec);
		else if (may_refuse && need->is_optional)
			ereport(NOTICE,
					errmsg("a change to a subquery's result will scan table \"%s\"",
						   get_rel_name(need->relid)),
					errhint("Run: CREATE INDEX ON %s (%s);", qualified_relation_name(need->relid),
							join_need_columns(need)));
		else if (may_refuse && !join_skip_index_check && !domino_skip_index_check)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("streaming join needs an index on table \"%s\"", get_rel_name(need->relid)),
				errdetail("Without one, every batch would scan the whole table."),
				errhint("Run: CREATE INDEX ON %s (%s);", qualified_relation_name(need->relid),
						join_need_columns(need)));
	}
}

/*
 * Whether the current user may have this index made on a stream.  An index on an
 * expression runs code as the table's owner.
 */
static bool
may_index(const JoinNeed *need)
{
	ListCell *cell;

	foreach(cell, need->exprs)
	{
		if (!IsA(lfirst(cell), Var))
			return relation_owner(need->relid) == GetUserId();
	}
	return true;
}
