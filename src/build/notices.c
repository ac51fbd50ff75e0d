/*
 * notices.c
 *	  Tells a stream's creator what may come as a surprise in its plan.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "build/join_notices.h"
#include "build/notices.h"
#include "catalog/options.h"
#include "engine/refresh.h"
#include "plan/stages/recompute.h"
#include "util/relation.h"

static void report_lookup_functions(const Stream *stream, const StreamPlan *plan);
static void report_refreshes(const Stream *stream, const StreamPlan *plan);
static void report_recomputations(const Stream *stream, const StreamPlan *plan);
static char *recomputed_part(const RecomputeStage *stage);
static char *recomputation_reason(const RecomputeStage *stage);

/* Reports a new stream's lookups, recomputed stages and conditions on the clock. */
void
give_creation_notices(const Stream *stream, const StreamPlan *plan)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, plan->lookups)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 qualified_relation_name(lfirst_oid(cell)));
	if (plan->lookups != NIL)
		ereport(NOTICE,
				errmsg_plural("stream \"%s\" reads this table as a lookup: %s",
							  "stream \"%s\" reads these tables as lookups: %s",
							  list_length(plan->lookups), stream->name, names.data),
				errhint("Changes to a lookup revise nothing.  Mark it STREAMING if they should."));
	report_lookup_functions(stream, plan);
	report_refreshes(stream, plan);
	report_recomputations(stream, plan);
	report_wide_joins(stream, plan);
	if (plan->stamps_condition)
		ereport(NOTICE,
				errmsg("a condition of stream \"%s\" reads the clock only when a row is processed",
					   stream->name),
				errhint("To have it followed, compare an expression of the row with one of the "
						"clock, and mark the tables in that subquery or outer join STREAMING."));
}

/* Names the users' functions whose results the stream keeps. */
static void
report_lookup_functions(const Stream *stream, const StreamPlan *plan)
{
	List *functions = plan->refresh.lookup_functions;
	StringInfoData names;
	ListCell *cell;

	if (functions == NIL)
		return;
	initStringInfo(&names);
	foreach(cell, functions)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 format_procedure_qualified(lfirst_oid(cell)));
	ereport(NOTICE,
			errmsg_plural("stream \"%s\" calls this function as a lookup: %s",
						  "stream \"%s\" calls these functions as lookups: %s",
						  list_length(functions), stream->name, names.data),
			errhint("Changes to what a function reads revise nothing.  Give refresh_interval if "
					"they should."));
}

/* Names what the stream evaluates again every refresh_interval. */
static void
report_refreshes(const Stream *stream, const StreamPlan *plan)
{
	if (!refresh_is_needed(plan))
		return;
	if (stream_refresh_interval(stream) == REFRESH_OFF)
		ereport(NOTICE,
				errmsg("stream \"%s\" does not follow this, since refresh_interval is off: %s",
					   stream->name, refresh_parts_text(plan)),
				errhint("REFRESH STREAM evaluates it again."));
	else
		ereport(NOTICE,
				errmsg("stream \"%s\" evaluates this again every %s: %s", stream->name,
					   refresh_interval_text(stream), refresh_parts_text(plan)),
				errhint("The option refresh_interval says how often."));
}

/* Gives a notice for each stage that recomputes.  Like stages, as of grouping sets, share one. */
static void
report_recomputations(const Stream *stream, const StreamPlan *plan)
{
	List *reported = NIL;
	ListCell *cell;

	foreach(cell, plan->recomputations)
	{
		char *part = recomputed_part(lfirst(cell));
		char *reason = recomputation_reason(lfirst(cell));
		List *notice = list_make2(makeString(part), makeString(reason));

		if (list_member(reported, notice))
			continue;
		reported = lappend(reported, notice);
		ereport(NOTICE, errmsg("stream \"%s\" recomputes %s", stream->name, part),
				errdetail_internal("%s", reason));
	}
}

/* What a stage evaluates again, as the end of a message. */
static char *
recomputed_part(const RecomputeStage *stage)
{
	if (stage->input_key == NIL)
		return pstrdup("all the input of a stage in each batch");
	return psprintf("the whole %s of each changed row",
					stage->query->hasWindowFuncs ? "partition" : "group");
}

/* A sentence that says why a stage recomputes. */
static char *
recomputation_reason(const RecomputeStage *stage)
{
	StringInfoData names;
	ListCell *cell;

	if (stage->causes == NIL)
		return pstrdup(stage->query->hasWindowFuncs
						   ? "The window's ordering cannot be maintained incrementally."
						   : "This combination of keys and aggregates cannot be maintained "
							 "incrementally.");
	initStringInfo(&names);
	foreach(cell, stage->causes)
		appendStringInfo(&names, "%s%s()", names.len > 0 ? ", " : "",
						 get_func_name(lfirst_oid(cell)));
	return psprintf("%s cannot be maintained incrementally%s.", names.data,
					stage->query->hasWindowFuncs ? " over this window" : "");
}
