/*
 * events.h
 *	  What the operators of the streaming functions share.
 */
#ifndef STREAMEXT_OPERATORS_EVENTS_H
#define STREAMEXT_OPERATORS_EVENTS_H

#include "utils/sortsupport.h"

#include "operators/operator.h"
#include "plan/stages/events.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "term/batch.h"

/*
 * state_cache.c: a state table with one row for each key, which is its first columns
 */

typedef struct StateCache StateCache;

extern StateCache *state_cache_open(Batch *batch, const StateTable *table);
extern const Row *state_cache_get(StateCache *cache, Row key);
extern void state_cache_put(StateCache *cache, Row row);
extern void state_cache_flush_if_full(StateCache *cache);
extern void state_cache_close(StateCache *cache);

/*
 * asof_hold.c: the left rows that lag_behind() holds back
 */

typedef struct AsofHold AsofHold;

extern AsofHold *asof_hold_begin(Batch *batch, const AsofStage *stage, RowSink *released);
extern void asof_hold_pass_time(AsofHold *waiting, TimestampTz now);
extern void asof_hold_take_left(AsofHold *waiting, Row row);
extern void asof_hold_take_right(AsofHold *waiting, Row row);
extern void asof_hold_end(AsofHold *waiting);

extern Delta *events_in_order(Operator *self);
extern void events_replay(Delta *delta, RowSink *sink);

#endif
