/*
 * refresh.c
 *	  What refresh_interval means for a stream's plan and its batches.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "lib/stringinfo.h"

#include "catalog/options.h"
#include "engine/refresh.h"

static bool has_choice(List *choices, const char *name);
static List *without_choice(List *choices, const char *name);

/* The rules by which a stream is to be prepared. */
RefreshRules
refresh_rules(const Stream *stream)
{
	const char *value = stream_option(stream, "refresh_interval");
	RefreshRules rules = {.option = REFRESH_OPTION_GIVEN, .with_data = stream->with_data};
	ListCell *cell;

	if (!has_choice(stream->choices, CHOICE_REFRESH_GIVEN))
	{
		if (value == NULL || has_choice(stream->choices, CHOICE_REFRESH_ABSENT))
			rules.option = REFRESH_OPTION_ABSENT;
		else if (stream_refresh_interval(stream) == REFRESH_OFF)
			rules.option = REFRESH_OPTION_OFF;
	}

	foreach(cell, stream->sources)
		rules.sources = lappend_oid(rules.sources, ((StreamSource *) lfirst(cell))->relid);
	return rules;
}

/*
 * Notes in a stream's record that its plan has stages for what cannot be captured.  SET LOGGED or
 * a GRANT would otherwise change the plan under its state.
 */
void
refresh_note_plan(Stream *stream, const StreamPlan *plan)
{
	stream->choices = without_choice(stream->choices, CHOICE_FIXED_SOURCES);
	if (plan->refresh.parts != NIL)
		stream->choices = lappend(stream->choices, pstrdup(CHOICE_FIXED_SOURCES));
}

/* A stream's choices, changed so that it keeps the plan of this option.  OFF records nothing. */
List *
refresh_choices_for(List *choices, RefreshOption option)
{
	choices = without_choice(without_choice(choices, CHOICE_REFRESH_ABSENT), CHOICE_REFRESH_GIVEN);
	if (option == REFRESH_OPTION_OFF)
		return choices;
	return lappend(choices, pstrdup(option == REFRESH_OPTION_GIVEN ? CHOICE_REFRESH_GIVEN
																   : CHOICE_REFRESH_ABSENT));
}

/* Whether a plan has anything that refresh_interval serves. */
bool
refresh_is_needed(const StreamPlan *plan)
{
	return plan->refresh.parts != NIL || plan->clocks[CLOCK_REFRESHED] != NULL;
}

/* The OIDs of the tables that a plan polls and does not otherwise read, with their children. */
List *
refresh_only_tables(const StreamPlan *plan)
{
	List *others = list_copy(plan->lookups);
	List *tables = NIL;
	ListCell *cell;

	if (!plan->refresh.polls)
		return NIL;
	foreach(cell, plan->sources)
		others = lappend_oid(others, ((Source *) lfirst(cell))->facts.relid);
	foreach(cell, plan->refresh.polled_tables)
		tables = list_concat(tables, find_all_inheritors(lfirst_oid(cell), NoLock, NULL));
	foreach(cell, others)
		tables = list_difference_oid(tables, find_all_inheritors(lfirst_oid(cell), NoLock, NULL));
	return tables;
}

/* The names of what a plan evaluates at each refresh, with commas between them. */
char *
refresh_parts_text(const StreamPlan *plan)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, plan->refresh.parts)
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", strVal(lfirst(cell)));
	foreach(cell, plan->refreshed_uses)
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", (const char *) lfirst(cell));
	return text.data;
}

/* A stream's refresh_interval, as its user has written it. */
const char *
refresh_interval_text(const Stream *stream)
{
	const char *value = stream_option(stream, "refresh_interval");

	return value != NULL ? value : DEFAULT_REFRESH_INTERVAL;
}

/* Whether a list of choices has this one. */
static bool
has_choice(List *choices, const char *name)
{
	return list_length(without_choice(choices, name)) < list_length(choices);
}

/* A copy of a list of choices, without this one. */
static List *
without_choice(List *choices, const char *name)
{
	List *others = NIL;
	ListCell *cell;

	foreach(cell, choices)
	{
		if (strcmp(lfirst(cell), name) != 0)
			others = lappend(others, lfirst(cell));
	}
	return others;
}
