/*
 * ordered.h
 *	  What the operators of the streaming functions share.
 */
#ifndef STREAMEXT_ENGINE_ORDERED_H
#define STREAMEXT_ENGINE_ORDERED_H

#include "utils/sortsupport.h"

#include "engine/internal.h"
#include "plan/streaming.h"

/*
 * source.c
 */

/* A change's place in the order of events: bigint columns after its own, from 0. */
enum PlaceColumn
{
	PLACE_STAMP, /* of its transaction */
	PLACE_XID,
	PLACE_COMMAND,	/* which nested triggers can report out of order */
	PLACE_POSITION, /* among its transaction's changes in the log */
	PLACE_SIGN,
	PLACE_COLUMNS
};

extern Delta *source_read_placed(const Source *source, Oid log, List *stamped_logs,
								 const Frontier *after, bool *found_chunks);

/*
 * sort.c
 */
extern Delta *delta_sort(Delta *delta, List *columns);
extern Delta *ordered_input(Operator *self);
extern void replay_singly(Delta *delta, RowSink *sink);
extern SortSupport column_order(TupleDesc desc, int column);
extern TupleDesc desc_of_first(TupleDesc desc, int ncolumns);
extern Row row_alias(Row row, int ncolumns, int room);

/* Sets a column, numbered from 1, to a value that is not NULL. */
static inline void
row_set(Row row, int column, Datum value)
{
	row.values[column - 1] = value;
	row.nulls[column - 1] = false;
}

/* A column, numbered from 1, that holds a bigint or a timestamp. */
static inline int64
row_int64(Row row, int column)
{
	return DatumGetInt64(row.values[column - 1]);
}

/*
 * state_cache.c: a state table with one row for each key, which is its first columns
 */

typedef struct StateCache StateCache;

extern StateCache *state_cache_open(Batch *batch, const StateTable *table);
extern const Row *state_cache_get(StateCache *cache, Row key);
extern void state_cache_put(StateCache *cache, Row row);
extern void state_cache_relieve(StateCache *cache);
extern void state_cache_close(StateCache *cache);

/*
 * waiting.c: the left rows that lag_behind() holds back
 */

typedef struct Waiting Waiting;

extern Waiting *waiting_begin(Batch *batch, const AsofStage *stage, RowSink *released);
extern void waiting_pass_time(Waiting *waiting, TimestampTz now);
extern void waiting_take_left(Waiting *waiting, Row row);
extern void waiting_take_right(Waiting *waiting, Row row);
extern void waiting_end(Waiting *waiting);

#endif
