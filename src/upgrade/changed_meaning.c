/*
 * changed_meaning.c
 *	  Names the streams of version 0.1 whose queries have another meaning in the present one.
 *
 * Such a stream goes on as it did, by its recorded choices, until it is built again.
 */
#include "postgres.h"

#include "catalog/arrays.h"
#include "catalog/history.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "plan/choices.h"
#include "upgrade/changed_meaning.h"
#include "util/relation.h"
#include "util/subtransaction.h"

/* The choices that keep what a query means, rather than how it is maintained. */
static const char *const choices_of_meaning[] = {CHOICE_LOOKUP_FUNCTIONS, CHOICE_STAMPED_CLOCK};

typedef struct Comparison
{
	const Stream *stream;
	bool differs;
} Comparison;

static void compare_plans(void *arg);
static List *without_choices_of_meaning(List *choices);

/* Gives a WARNING if REFRESH would make a converted stream follow something that it does not. */
void
warn_of_changed_meaning(const Stream *stream)
{
	Comparison comparison = {.stream = stream};
	const char *name = qualified_relation_name(stream->target);

	if (stream->is_repeatable)
		return;
	(void) subtransaction_try(compare_plans, &comparison);
	if (!comparison.differs)
		return;
	ereport(
		WARNING, errcode(ERRCODE_WARNING),
		errmsg("stream %s keeps the meaning that its query had in version 0.1", name),
		errdetail("It reads the clock and calls functions only when a row is processed.  A new "
				  "stream would follow them."),
		stream_holds_history(stream)
			? errhint("To have it do so too, which discards its history, run: REFRESH STREAM %s "
					  "FORCE;",
					  name)
			: errhint("To have it do so too, run: REFRESH STREAM %s;", name));
}

/*
 * The SubtransactionAction that plans the stream of a Comparison with and without those choices.
 * If only the second fails, the query is one that the present rules refuse.
 */
static void
compare_plans(void *arg)
{
	Comparison *comparison = arg;
	Stream renewed = *comparison->stream;
	OwnerContext owner = engine_become_owner(comparison->stream);
	const StreamPlan *former = engine_plan_unchecked(comparison->stream);
	const StreamPlan *present;

	comparison->differs = true;
	renewed.choices = without_choices_of_meaning(renewed.choices);
	present = engine_plan_unchecked(&renewed);
	comparison->differs = !strings_equal(plan_signature(former), plan_signature(present));
	engine_leave_owner(owner);
}

/* A copy of a stream's choices that lacks the choices_of_meaning. */
static List *
without_choices_of_meaning(List *choices)
{
	ListCell *cell;

	choices = list_copy(choices);
	for (size_t i = 0; i < lengthof(choices_of_meaning); i++)
	{
		foreach(cell, choices)
		{
			if (strcmp(lfirst(cell), choices_of_meaning[i]) == 0)
				choices = foreach_delete_current(choices, cell);
		}
	}
	return choices;
}
