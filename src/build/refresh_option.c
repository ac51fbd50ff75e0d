/*
 * refresh_option.c
 *	  Carries out a stream's "refresh_interval" option.
 *
 * The option says how often, and by being given also which functions are called again.  So
 * setting or resetting it can change the plan.  Turning it off never does.
 */
#include "postgres.h"

#include "build/build.h"
#include "build/options.h"
#include "catalog/history.h"
#include "catalog/streams.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/refresh.h"

static const char *refusal_advice(Query *definition);

/* Like engine_compile(), but a refusal that the option would avoid gets a hint to give it. */
StreamPlan *
compile_or_suggest_refresh(const Stream *stream, Query *definition)
{
	MemoryContext context = CurrentMemoryContext;
	const char *advice = refusal_advice(definition);
	StreamPlan *plan;

	PG_TRY();
	{
		plan = engine_compile(stream, definition);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		if (error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED && error->hint != NULL)
			error->hint = psprintf("%s%s", error->hint, advice);
		ReThrowError(error);
	}
	PG_END_TRY();
	return plan;
}

/* Acts on a locked stream's option, which has just been set or reset, but is not yet stored. */
void
switch_refresh_interval(Stream *stream)
{
	const Stream *former = catalog_stream_by_id(stream->id);
	OwnerContext owner;
	List *relations;
	StreamPlan *plan;
	List *former_parts;

	stream->choices = refresh_choices_for(stream->choices, REFRESH_OPTION_OFF);
	if (refresh_rules(stream).option == REFRESH_OPTION_OFF)
	{
		stream->choices = refresh_choices_for(stream->choices, refresh_rules(former).option);
		return;
	}
	if (refresh_rules(stream).option == refresh_rules(former).option)
		return;

	owner = engine_become_owner(stream);
	plan = engine_compile(stream, engine_definition(stream, &relations));
	former_parts = engine_plan_unchecked(former)->refresh.parts;
	engine_leave_owner(owner);
	if (stream->rebuild == NULL && engine_plan_fits_state(stream, plan) &&
		equal(plan->refresh.parts, former_parts))
		return;

	/* A rebuild must cost nothing that the old plan kept and the new one would keep too. */
	if (stream_holds_history(stream) ||
		(!stream->is_repeatable && plan->repeatability == REPEATABLE_NEVER))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" cannot change which functions it calls again", stream->name),
				errdetail("It would have to be recomputed, which would lose its history or what "
						  "its lookups gave."),
				errhint("Give the option in CREATE OR REPLACE STREAM, or in a new stream."));
	if (stream->broken == NULL)
		schedule_rebuild(stream, "its refresh_interval has changed");
}

/* What to add to the hint if the planner refuses a prepared query; perhaps nothing. */
static const char *
refusal_advice(Query *definition)
{
	if (can_poll_whole(definition))
		return "  Or give WITH (refresh_interval = '1 min'), to evaluate the whole query at "
			   "intervals.";
	if (contains_refreshed_call((Node *) definition))
		return "  A function that is called again revises rows; WITH (refresh_interval = 'off') "
			   "makes it a lookup.";
	return "";
}
