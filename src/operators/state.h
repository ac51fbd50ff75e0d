/*
 * state.h
 *	  The one way in which operators read and write their state.
 *
 * A packed state is opened as a Multiset; see multiset/multiset.h.  Any other has a tuple for each
 * row, in the order of its locator's index.  While that is open, it is used in one of two ways:
 *
 * By key, if it has one row for each.  state_get() sees what state_put() has written, and a key
 * may be written any number of times.
 *
 * By position.  A search moves from row to row, and sees the rows that there were when the state
 * was opened or last refreshed.  So each row may be replaced or deleted only once in that time.
 */
#ifndef STREAMEXT_OPERATORS_STATE_H
#define STREAMEXT_OPERATORS_STATE_H

#include "access/sdir.h"
#include "storage/itemptr.h"

#include "multiset/multiset.h"
#include "operators/context.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"

/* Identifies a stored row until its state is closed or refreshed.  All zeroes stand for no row. */
typedef struct StatePosition
{
	ItemPointerData tid; /* private to state.h and state.c */
} StatePosition;

typedef struct State
{
	Row row;				/* that the search is on; it lasts until the search moves */
	StatePosition position; /* of that row */
	const RowKey *key;		/* on the locator's columns */

	/* private to state.c */
	OperatorContext *context;
	MemoryContext memory;
	const StateTable *table; /* NULL for the target */
	const Locator *locator;
	KeyedTable *stored;
	RowMap *cached; /* of state_get() and state_put(), or NULL */
	struct State *next_open;
} State;

extern TupleDesc state_table_columns(const StateTable *table);
extern void state_scan_table(Oid relid, const StateTable *table, RowSink *sink);
extern Multiset *state_open_packed(OperatorContext *context, const StateTable *table);

extern State *state_open(OperatorContext *context, const StateTable *table, const Locator *locator);
extern State *state_open_target(OperatorContext *context);
extern void state_refresh(State *state);
extern void state_close(State *state);

/* By key */
extern const Row *state_get(State *state, Row key);
extern void state_put(State *state, Row row);
extern void state_flush_if_full(State *state);

/* By position */
extern bool state_find(State *state, Row key);
extern void state_search(State *state, Row key);
extern void state_range(State *state, Row row, int nequal, KeyRange range, ScanDirection direction);
extern bool state_next(State *state);
extern bool state_next_match(State *state, Row row, const RowKey *match);
extern void state_insert(State *state, Row row);
extern void state_replace(State *state, StatePosition position, Row row);
extern void state_delete(State *state, StatePosition position);

/* A whole delta at once, to a state that is not open */
extern void state_apply(OperatorContext *context, const StateTable *table, bool keyed,
						Delta **delta);

/* Whether a position is that of a row. */
static inline bool
state_position_is_valid(StatePosition position)
{
	return ItemPointerIsValid(&position.tid);
}

#endif
