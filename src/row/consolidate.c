/*
 * consolidate.c
 *	  Adds up the weights of identical rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "row/delta.h"
#include "row/row_key.h"

/* The bytes that a row takes in a RowMap besides its values, roughly. */
#define ENTRY_OVERHEAD 160

typedef struct Tally
{
	int64 total;
	int64 lowest; /* that the total has been */
	RowMapEntry *partner;
} Tally;

typedef struct Consolidation
{
	RowSink sink;
	const RowKey *whole;
	const RowKey *key; /* to pair by, or NULL */
	bool in_order;
	Delta *output;
	RowMap *map;
	Spill *spill;
} Consolidation;

static Delta *consolidate(Delta *delta, const RowKey *key, bool in_order);
static void consolidate_part(Consolidation *state, Delta *delta, int depth);
static void divide_row(RowSink *sink, Row row, int64 weight);
static void tally_row(RowSink *sink, Row row, int64 weight);
static void find_partners(Consolidation *state);
static void emit_tallies(Consolidation *state);
static inline Tally *tally_of(RowMapEntry *entry);

/*
 * Replaces a delta by its net changes.  With a key, a retraction and an addition
 * that share it come one after the other.
 */
Delta *
delta_consolidate(Delta *delta, const RowKey *key)
{
	return consolidate(delta, key, false);
}

/*
 * Replaces a delta whose rows are in the order of events.  A row that is added
 * and then retracted disappears; one that is retracted and then added does not.
 */
Delta *
delta_net_in_order(Delta *delta)
{
	return consolidate(delta, NULL, true);
}

/*
 * Replaces a delta by its net changes, paired by the key if that is not NULL.  If in_order, a
 * retraction does not cancel against a later addition.
 */
static Delta *
consolidate(Delta *delta, const RowKey *key, bool in_order)
{
	Consolidation state = {.whole = row_key_whole(delta->desc), .key = key, .in_order = in_order};

	state.output = delta_create(delta->desc);
	state.output->form = key != NULL ? DELTA_PAIRED : DELTA_NET;
	consolidate_part(&state, delta, 0);
	return state.output;
}

/* Consolidates a delta into the output, dividing it first if it is too large, and destroys it. */
static void
consolidate_part(Consolidation *state, Delta *delta, int depth)
{
	int64 rows = delta->rows;
	double size =
		(double) delta->bytes +
		(double) rows * (double) (ENTRY_OVERHEAD + sizeof(Datum) * 2 * delta->desc->natts);
	Spill spill = {.desc = delta->desc, .depth = depth, .context = CurrentMemoryContext};

	if (size <= (double) get_hash_memory_limit() || depth >= SPILL_MAX_DEPTH)
	{
		state->map = row_map_create(delta->desc, delta->desc->natts, state->whole, sizeof(Tally));
		state->sink.put = tally_row;
		delta_replay(delta, &state->sink);
		delta_destroy(delta);
		if (state->key != NULL)
			find_partners(state);
		emit_tallies(state);
		row_map_destroy(state->map);
		return;
	}

	state->spill = &spill;
	state->sink.put = divide_row;
	delta_replay(delta, &state->sink);
	delta_destroy(delta);
	state->spill = NULL;
	for (int i = 0; i < SPILL_PARTS; i++)
	{
		/* Rows that all went one way are all alike, and dividing again would not help. */
		if (spill.parts[i] != NULL)
			consolidate_part(state, spill.parts[i],
							 spill.parts[i]->rows == rows ? SPILL_MAX_DEPTH : depth + 1);
	}
}

/* A RowSink that spills a row, next to those that it may be paired with. */
static void
divide_row(RowSink *sink, Row row, int64 weight)
{
	Consolidation *state = (Consolidation *) sink;

	spill_add(state->spill, row_key_hash(state->key != NULL ? state->key : state->whole, row), row,
			  weight);
}

/* A RowSink that counts a row. */
static void
tally_row(RowSink *sink, Row row, int64 weight)
{
	Tally *tally = tally_of(row_map_enter(((Consolidation *) sink)->map, row));

	tally->total += weight;
	tally->lowest = Min(tally->lowest, tally->total);
}

/* Links single retractions with single additions of the same key. */
static void
find_partners(Consolidation *state)
{
	TupleDesc desc = state->output->desc;
	RowMap *retracted = row_map_create(desc, desc->natts, state->key, sizeof(RowMapEntry *));
	MemoryContext previous = MemoryContextSwitchTo(retracted->context);

	for (RowMapEntry *entry = state->map->first; entry != NULL; entry = entry->next)
	{
		if (tally_of(entry)->total == -1)
			*(RowMapEntry **) row_map_enter(retracted, entry->row)->extra = entry;
	}
	for (RowMapEntry *entry = state->map->first; entry != NULL; entry = entry->next)
	{
		RowMapEntry *match;

		if (tally_of(entry)->total != 1)
			continue;
		match = row_map_find(retracted, entry->row, row_key_hash(state->key, entry->row));
		if (match == NULL)
			continue;
		match = *(RowMapEntry **) match->extra;
		if (tally_of(match)->partner == NULL)
		{
			tally_of(match)->partner = entry;
			tally_of(entry)->partner = match;
		}
	}
	MemoryContextSwitchTo(previous);
	row_map_destroy(retracted);
}

/* Outputs the counted rows: lone retractions first, so that they make room under unique indexes. */
static void
emit_tallies(Consolidation *state)
{
	for (RowMapEntry *entry = state->map->first; entry != NULL; entry = entry->next)
	{
		Tally *tally = tally_of(entry);

		if (!state->in_order)
			tally->lowest = Min(tally->total, 0);
		if (tally->lowest < 0 && tally->partner == NULL)
			delta_add(state->output, entry->row, tally->lowest);
	}
	for (RowMapEntry *entry = state->map->first; entry != NULL; entry = entry->next)
	{
		Tally *tally = tally_of(entry);

		if (tally->total == tally->lowest)
			continue;
		if (tally->partner != NULL)
			delta_add(state->output, tally->partner->row, -1);
		delta_add(state->output, entry->row, tally->total - tally->lowest);
	}
}

/* The count that an entry carries. */
static inline Tally *
tally_of(RowMapEntry *entry)
{
	return (Tally *) entry->extra;
}
