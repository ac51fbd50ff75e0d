/*
 * join_notices.c
 *	  Tells a stream's creator of joins and subqueries that cost more than their matches.
 */
#include "postgres.h"

#include "build/join_notices.h"
#include "plan/join_reach.h"

/* Gives a notice for each wide reach that a stage has.  One join can make several stages. */
void
report_wide_joins(const Stream *stream, const StreamPlan *plan)
{
	bool has_reach[REACH_ALL + 1] = {false};
	ListCell *cell;

	foreach(cell, plan->stages)
		has_reach[stage_join_reach(lfirst(cell))] = true;

	if (has_reach[REACH_ALL])
		ereport(NOTICE,
				errmsg("stream \"%s\" compares a changed row with all rows of another input",
					   stream->name),
				errdetail("A join or subquery has no equality, and no range with two bounds, by "
						  "which each side can look up the other."),
				errhint("EXPLAIN STREAM shows the stage."));
	if (has_reach[REACH_KEY])
		ereport(NOTICE,
				errmsg("stream \"%s\" compares a changed row with all rows that have its key",
					   stream->name),
				errdetail("A subquery or outer join compares by more than equalities, so it pairs "
						  "all rows that agree in those."),
				errhint("EXPLAIN STREAM shows the stage."));
}
