/*
 * state.c
 *	  Keeps an operator's state in a table, with one tuple for each row.
 *
 * Under state_get() and state_put(), a row is read from the table when its key is first asked
 * for, and is written back once: when the state is closed, or when memory is full.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "multiset/multiset.h"
#include "operators/context.h"
#include "operators/state.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/scan.h"
#include "table/store.h"
#include "table/table.h"
#include "util/assertions.h"

typedef struct CachedRow
{
	Row row;				/* no values if the key has no row */
	StatePosition position; /* invalid if the table has none */
	bool is_changed;
} CachedRow;

static State *open_state(OperatorContext *context, const StateTable *table, const Locator *locator);
static void open_table(State *state);
static void close_table(State *state);
static bool is_open(const OperatorContext *context, const StateTable *table);
static CachedRow *cached_row(State *state, Row key);
static Row copy_to_cache(State *state, Row row);
static void write_back(State *state);
static inline bool show_found(State *state, bool found);

/* The columns of the relation that holds a state. */
TupleDesc
state_table_columns(const StateTable *table)
{
	return table->is_packed ? multiset_table_columns(table->desc) : table->desc;
}

/*
 * Sends a sink the rows of a state that the active snapshot sees in its relation.  A multiset's
 * weights only add up to its counts.
 */
void
state_scan_table(Oid relid, const StateTable *table, RowSink *sink)
{
	if (table->is_packed)
	{
		multiset_scan_table(relid, table->desc, sink);
		return;
	}
	check_table_columns(relid, table->desc);
	scan_table(relid, bms_add_range(NULL, 1, table->desc->natts), sink, 1);
}

/* Opens a packed state, under the current memory context.  multiset_close() ends that. */
Multiset *
state_open_packed(OperatorContext *context, const StateTable *table)
{
	return multiset_open(context->tables[table->number], table, context->hints[table->number]);
}

/*
 * Opens a state, in the current memory context.  It is searched by the given locator, or by the
 * table's own if that is NULL.  A state must be closed before it is opened again.
 */
State *
state_open(OperatorContext *context, const StateTable *table, const Locator *locator)
{
	return open_state(context, table, locator != NULL ? locator : &table->locator);
}

/* Opens the stream's own table, for an operator that reads its earlier output from there. */
State *
state_open_target(OperatorContext *context)
{
	return open_state(context, NULL, context->target);
}

/* Lets searches see all that has been written to a state.  Its rows, positions and key expire. */
void
state_refresh(State *state)
{
	close_table(state);
	open_table(state);
}

/* Finishes the writes to a state, and frees it. */
void
state_close(State *state)
{
	State **link = &state->context->open_states;

	StreamAssert(is_open(state->context, state->table));
	close_table(state);
	while (*link != state)
		link = &(*link)->next_open;
	*link = state->next_open;
	pfree(state);
}

/*
 * The row with this one's key, or NULL.  The key is the state's first columns.  The result lasts
 * until the key's next state_put(), or the next state_flush_if_full().
 */
const Row *
state_get(State *state, Row key)
{
	CachedRow *cached = cached_row(state, key);

	return cached->row.values != NULL ? &cached->row : NULL;
}

/* Stores a copy of a row, in place of any that has the same key. */
void
state_put(State *state, Row row)
{
	TupleDesc desc = state->table->desc;
	CachedRow *cached = cached_row(state, row);
	Row old = cached->row;

	cached->row = copy_to_cache(state, row);
	cached->is_changed = true;
	if (old.values == NULL)
		return;
	for (int i = 0; i < desc->natts; i++)
	{
		if (!old.nulls[i] && !TupleDescAttr(desc, i)->attbyval)
			pfree(DatumGetPointer(old.values[i]));
	}
	pfree(old.values);
}

/* Bounds the memory of state_get() and state_put().  Call it when no row of theirs is in use. */
void
state_flush_if_full(State *state)
{
	if (state->cached != NULL && row_map_is_full(state->cached))
		state_refresh(state);
}

/* Moves to the one row with this one's key, which is likely to be replaced; false if none has. */
bool
state_find(State *state, Row key)
{
	return show_found(state, keyed_find(state->stored, key, state->key));
}

/* Starts a search that yields, among others, all rows with this one's key. */
void
state_search(State *state, Row key)
{
	StreamAssert(state->cached == NULL);
	keyed_search(state->stored, key);
}

/*
 * Starts a search, in order, for the rows that agree with this one in the first nequal keys of the
 * locator's index, and whose next key is in a range.  Where a key is a hash, others may come too.
 */
void
state_range(State *state, Row row, int nequal, KeyRange range, ScanDirection direction)
{
	StreamAssert(state->cached == NULL);
	StreamAssert(nequal + (range != RANGE_ALL) <= list_length(state->locator->index->keys));
	keyed_search_range(state->stored, row, nequal, range, direction);
}

/* Moves to the search's next row; false at its end. */
bool
state_next(State *state)
{
	return show_found(state, keyed_next(state->stored));
}

/* Moves to the search's next row that matches this one; false at its end. */
bool
state_next_match(State *state, Row row, const RowKey *match)
{
	return show_found(state, keyed_next_match(state->stored, row, match));
}

/* Adds a row to a state. */
void
state_insert(State *state, Row row)
{
	StreamAssert(state->table != NULL && state->cached == NULL);
	keyed_insert(state->stored, row);
}

/* Replaces the row at a position. */
void
state_replace(State *state, StatePosition position, Row row)
{
	StreamAssert(state->table != NULL && state->cached == NULL);
	keyed_update(state->stored, &position.tid, row);
}

/* Deletes the row at a position. */
void
state_delete(State *state, StatePosition position)
{
	StreamAssert(state->table != NULL && state->cached == NULL);
	keyed_delete(state->stored, &position.tid);
}

/*
 * Inserts the rows that a delta adds to a state, and deletes those that it retracts.  If keyed,
 * the locator's columns tell rows apart.  *delta may be replaced by its net changes.
 */
void
state_apply(OperatorContext *context, const StateTable *table, bool keyed, Delta **delta)
{
	StoreRequest request = {.relid = context->tables[table->number],
							.locator = &table->locator,
							.keyed = keyed,
							.hints = context->hints[table->number],
							.may_swap_values = context->terms.consolidate_first};

	StreamAssert(!is_open(context, table) && !table->is_packed);
	StreamAssert((*delta)->desc->natts == table->desc->natts);
	(void) store_changes(&request, delta);
}

/* Opens a state table, or the target if "table" is NULL, and lists it in the context. */
static State *
open_state(OperatorContext *context, const StateTable *table, const Locator *locator)
{
	State *state = palloc(sizeof(State));

	StreamAssert(!is_open(context, table) && (table == NULL || !table->is_packed));
	*state = (State){.context = context,
					 .memory = CurrentMemoryContext,
					 .table = table,
					 .locator = locator,
					 .next_open = context->open_states};
	open_table(state);
	context->open_states = state;
	return state;
}

/* Opens the table behind a state.  Hints go by the table's own locator, and serve no other. */
static void
open_table(State *state)
{
	const OperatorContext *context = state->context;
	int number = state->table != NULL ? state->table->number : 0;
	bool is_hinted = state->table != NULL && state->locator == &state->table->locator;
	MemoryContext previous = MemoryContextSwitchTo(state->memory);

	state->stored = keyed_open(context->tables[number], state->locator,
							   is_hinted ? context->hints[number] : NULL, NULL);
	state->key = state->stored->key;
	MemoryContextSwitchTo(previous);
}

/* Writes back a state's cached rows, and closes the table behind it. */
static void
close_table(State *state)
{
	if (state->cached != NULL)
		write_back(state);
	keyed_close(state->stored);
}

/* Whether a state table, or the target if "table" is NULL, is open. */
static bool
is_open(const OperatorContext *context, const StateTable *table)
{
	for (const State *state = context->open_states; state != NULL; state = state->next_open)
	{
		if (state->table == table)
			return true;
	}
	return false;
}

/* The cache's entry for a key, which is read from the table if need be. */
static CachedRow *
cached_row(State *state, Row key)
{
	uint64 hash = row_key_hash(state->key, key);
	RowMapEntry *entry;
	CachedRow *cached;

	if (unlikely(state->cached == NULL))
	{
		MemoryContext previous = MemoryContextSwitchTo(state->memory);

		state->cached = row_map_create(state->table->desc, list_length(state->locator->columns),
									   state->key, sizeof(CachedRow));
		MemoryContextSwitchTo(previous);
	}
	entry = row_map_find(state->cached, key, hash);
	if (entry != NULL)
		return (CachedRow *) entry->extra;
	cached = (CachedRow *) row_map_add(state->cached, key, hash)->extra;
	if (state_find(state, key))
		*cached = (CachedRow){.row = copy_to_cache(state, state->row), .position = state->position};
	return cached;
}

/* A copy of a row in the cache's memory. */
static Row
copy_to_cache(State *state, Row row)
{
	MemoryContext previous = MemoryContextSwitchTo(state->cached->context);
	Row copy = row_copy(state->table->desc, state->table->desc->natts, row);

	MemoryContextSwitchTo(previous);
	return copy;
}

/* Writes the cached rows that have changed to the table, and drops the cache. */
static void
write_back(State *state)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	for (RowMapEntry *entry = state->cached->first; entry != NULL; entry = entry->next)
	{
		CachedRow *cached = (CachedRow *) entry->extra;

		if (cached->is_changed && state_position_is_valid(cached->position))
			keyed_update(state->stored, &cached->position.tid, cached->row);
		else if (cached->is_changed)
			keyed_insert(state->stored, cached->row);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	row_map_destroy(state->cached);
	state->cached = NULL;
}

/* Shows the caller the row that a search of the table has found, if any.  Returns "found". */
static inline bool
show_found(State *state, bool found)
{
	if (found)
	{
		state->row = state->stored->found;
		state->position.tid = state->stored->found_tid;
	}
	return found;
}
