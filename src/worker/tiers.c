/*
 * tiers.c
 *	  Divides a group by batch_interval, and chooses the parts that a batch runs.
 *
 * A stream's interval is the longest among its own and those of the streams above it.  A batch
 * that runs a tier also runs all above it, under the same snapshot, so no stream combines the
 * present of one source with the past of another.  The tiers below can stay behind, as a paused
 * stream does.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "catalog/options.h"
#include "catalog/streams.h"
#include "worker/long_batches.h"
#include "worker/shared.h"
#include "worker/tiers.h"

static Tier *enter_tier(List **tiers, int64 interval);
static bool wants_to_run(const Tier *tier, TimestampTz now);
static bool is_due(const Tier *tier, TimestampTz now);
static void choose_with_above(Tier *tier);

/*
 * Returns the Tiers of a group, by rising interval, and sets that of each stream in tier_of.  Each
 * stream must follow those that it reads.
 */
List *
tiers_divide(List *streams, Tier **tier_of)
{
	List *tiers = NIL;
	ListCell *cell;

	for (int i = 0; i < list_length(streams); i++)
	{
		const Stream *stream = list_nth(streams, i);
		int64 interval = stream_batch_interval(stream);
		List *above = NIL;

		for (int j = 0; j < i; j++)
		{
			if (stream_source(stream, ((Stream *) list_nth(streams, j))->target) == NULL)
				continue;
			above = lappend(above, tier_of[j]);
			interval = Max(interval, tier_of[j]->interval);
		}
		tier_of[i] = enter_tier(&tiers, interval);
		foreach(cell, above)
		{
			if (lfirst(cell) != tier_of[i])
				tier_of[i]->above = list_append_unique_ptr(tier_of[i]->above, lfirst(cell));
		}
	}
	return tiers;
}

/*
 * Decides from their demands which of a group's Tiers run now, and returns whether any does.
 * Lowers *next_due to the time at which one that is left out may run.
 */
bool
tiers_choose(List *tiers, TimestampTz now, TimestampTz *next_due)
{
	bool has_chosen = false;
	ListCell *cell;
	ListCell *above;

	foreach(cell, tiers)
	{
		Tier *tier = lfirst(cell);

		tier->runs = false;
		tier->lacks_room =
			tier->demand.is_long &&
			(wants_to_run(tier, now) ? !long_batches_take_turn(tier->demand.long_served_at, now)
									 : !long_batches_have_room());
		foreach(above, tier->above)
			tier->lacks_room |= ((Tier *) lfirst(above))->lacks_room;
	}

	/* A tier that is taken along can make one due that has been passed over, so start again. */
	for (int i = 0; i < list_length(tiers); i++)
	{
		Tier *tier = list_nth(tiers, i);

		if (tier->runs || !is_due(tier, now))
			continue;
		choose_with_above(tier);
		has_chosen = true;
		i = -1;
	}

	/* One that only waits for a tier above it goes by that tier's time. */
	foreach(cell, tiers)
	{
		const Tier *tier = lfirst(cell);

		if (!tier_is_left_out(tier))
			continue;
		if (tier->lacks_room && wants_to_run(tier, now))
			*next_due = Min(*next_due, now + ROOM_RECHECK);
		else if (now < tier->demand.not_before)
			*next_due = Min(*next_due, tier->demand.not_before);
	}
	return has_chosen;
}

/* Whether the batch that has been planned leaves a tier's work to a later one. */
bool
tier_is_left_out(const Tier *tier)
{
	return tier->demand.has_work && !tier->runs;
}

/* Returns the Tier with an interval, adding it to a list in order of intervals if it is new. */
static Tier *
enter_tier(List **tiers, int64 interval)
{
	int position = 0;
	Tier *tier;

	for (; position < list_length(*tiers); position++)
	{
		tier = list_nth(*tiers, position);
		if (tier->interval == interval)
			return tier;
		if (tier->interval > interval)
			break;
	}
	tier = palloc(sizeof(Tier));
	*tier = (Tier){.interval = interval};
	*tiers = list_insert_nth(*tiers, position, tier);
	return tier;
}

/* Whether a tier is awaited, or its own time has come. */
static bool
wants_to_run(const Tier *tier, TimestampTz now)
{
	return tier->demand.is_awaited || now >= tier->demand.not_before;
}

/*
 * Whether a tier asks for a batch now.  Unless it is awaited, it waits for the slowest tier above
 * it, which it would otherwise hurry.  It cannot wait for all, as they may never be due together.
 */
static bool
is_due(const Tier *tier, TimestampTz now)
{
	const Tier *slowest = NULL;
	ListCell *cell;

	if (!tier->demand.has_work || tier->lacks_room)
		return false;
	foreach(cell, tier->above)
	{
		const Tier *above = lfirst(cell);

		if (above->demand.has_work && (slowest == NULL || above->interval > slowest->interval))
			slowest = above;
	}
	return tier->demand.is_awaited ||
		   (now >= tier->demand.not_before && (slowest == NULL || slowest->runs));
}

/* Makes a tier run, and all those above it. */
static void
choose_with_above(Tier *tier)
{
	ListCell *cell;

	check_stack_depth();
	if (tier->runs)
		return;
	tier->runs = true;
	foreach(cell, tier->above)
		choose_with_above(lfirst(cell));
}
