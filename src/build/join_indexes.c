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

static List *distinct_needs(List *needs);
pg_noreturn static void refuse_without_indexes(List *needs);
static char *create_index_statement(const JoinNeed *need);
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
	List *required = NIL;
	List *optional = NIL;
	ListCell *cell;

	foreach(cell, plan->join_needs)
	{
		JoinNeed *need = lfirst(cell);
		IndexSpec *spec = join_index_spec(need->exprs);

		if (OidIsValid(join_need_index(need)))
			continue;

		/* Each node indexes its own shards. */
		if (stream_is_distributed(stream) && catalog_stream_by_target(need->relid) != NULL)
			continue;
		if (spec != NULL && catalog_stream_by_target(need->relid) != NULL && may_index(need) &&
			!stream_is_temporary(stream))
			index_spec_ensure(need->relid, spec);
		else if (need->is_optional)
			optional = lappend(optional, need);
		else
			required = lappend(required, need);
	}
	if (!may_refuse)
		return;

	if (required != NIL && !join_skip_index_check && !domino_skip_index_check)
		refuse_without_indexes(distinct_needs(required));
	foreach(cell, distinct_needs(optional))
	{
		const JoinNeed *need = lfirst(cell);

		ereport(
			NOTICE,
			need->serves_demand
				? errmsg(
					  "a subquery that can raise an error will scan table \"%s\" for new outer rows",
					  get_rel_name(need->relid))
				: errmsg("a change to a subquery's result will scan table \"%s\"",
						 get_rel_name(need->relid)),
			errhint("Run: %s", create_index_statement(need)));
	}
}

/* Some JoinNeeds, less those that the index for an earlier one would meet too. */
static List *
distinct_needs(List *needs)
{
	List *distinct = NIL;
	ListCell *cell;
	ListCell *earlier;

	foreach(cell, needs)
	{
		const JoinNeed *need = lfirst(cell);
		bool is_met = false;

		foreach(earlier, distinct)
		{
			const JoinNeed *other = lfirst(earlier);

			is_met |=
				other->relid == need->relid && list_member(need->exprs, linitial(other->exprs));
		}
		if (!is_met)
			distinct = lappend(distinct, lfirst(cell));
	}
	return distinct;
}

/* Refuses a stream, with the statements that meet all these JoinNeeds. */
static void
refuse_without_indexes(List *needs)
{
	const JoinNeed *first = linitial(needs);
	StringInfoData statements;
	ListCell *cell;

	if (list_length(needs) == 1)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("streaming join needs an index on table \"%s\"", get_rel_name(first->relid)),
				errdetail("Without one, every batch would scan the whole table."),
				errhint("Run: %s", create_index_statement(first)));

	initStringInfo(&statements);
	foreach(cell, needs)
		appendStringInfo(&statements, "\n%s", create_index_statement(lfirst(cell)));
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg_plural("streaming join needs an index on table \"%s\", and %d other index",
						  "streaming join needs an index on table \"%s\", and %d other indexes",
						  list_length(needs) - 1, get_rel_name(first->relid),
						  list_length(needs) - 1),
			errdetail("Without them, every batch would scan whole tables."),
			errhint("Run:%s", statements.data));
}

/* The CREATE INDEX that meets a need. */
static char *
create_index_statement(const JoinNeed *need)
{
	return psprintf("CREATE INDEX ON %s (%s);", qualified_relation_name(need->relid),
					join_need_columns(need));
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
