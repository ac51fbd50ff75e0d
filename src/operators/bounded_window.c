/*
 * bounded_window.c
 *	  The operator for top-N, lag, lead and short moving frames.
 *
 * It keeps its input in the window's order.  A batch gathers "neighbors" among the unchanged
 * rows: those around each change, or the first rows of each touched partition.  PostgreSQL
 * evaluates the window over the neighbors and the retracted rows, and again over the neighbors
 * and the added ones.  The difference is the change.  The outermost neighbors get wrong values,
 * but the same both times, because a hash of the whole row decides the order among peers.
 *
 * Rows whose sort key is too wide for a btree are not in order.  They are all neighbors, and
 * except for top-N, so is the rest of their partition.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/memutils.h"

#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "operators/context.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/stages/bounded_window.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/oid_types.h"
#include "row/row_key.h"
#include "row/sort.h"
#include "table/scan.h"
#include "table/table.h"
#include "term/term.h"

typedef struct Gatherer
{
	RowSink sink;
	const BoundedWindowStage *stage;
	State *table;
	RowKey *partition;
	RowKey *peers;
	RowMap *visited; /* partitions, each with whether it has been read as far as is needed */
	Row scratch;
	Delta *neighbors; /* input rows, each with its position, perhaps repeatedly */
} Gatherer;

/* A RowSink that passes rows on with another sign or layout. */
typedef struct Relay
{
	RowSink sink;
	const BoundedWindowStage *stage;
	int sign;
	Delta *output;
} Relay;

static Delta *bounded_window_finish(Operator *self, DeltaForm form);
static void store_rows(OperatorContext *context, const BoundedWindowStage *stage, Delta *rows,
					   int sign);
static void relay_stored_form(RowSink *sink, Row row, int64 weight);
static Row stored_form(const BoundedWindowStage *stage, Row row);
static bool is_wide(const BoundedWindowStage *stage, Row stored);
static Delta *gather_neighbors(OperatorContext *context, const BoundedWindowStage *stage,
							   Delta *changes);
static void gather_for_change(RowSink *sink, Row row, int64 weight);
static bool gather_partition(Gatherer *gatherer, Row stored);
static int64 gather_class(Gatherer *gatherer, Row stored, bool wide, int64 limit);
static void gather_beyond(Gatherer *gatherer, Row stored, ScanDirection direction);
static void keep_found(Gatherer *gatherer);
static void evaluate(OperatorContext *context, const BoundedWindowStage *stage, Delta *neighbors,
					 Delta *changes, int sign, Delta *output);
static void relay_result(RowSink *sink, Row row, int64 weight);
static bool bounded_window_is_portable(const Stream *stream, const Stage *stage);
static bool has_ties(const Stream *stream, const BoundedWindowStage *stage);

const OperatorMethods bounded_window_operator = {
	.begin = collector_begin,
	.finish = bounded_window_finish,
	.is_portable = bounded_window_is_portable,
};

/*
 * Returns the changes to the window's output, and updates the stored input.  While neighbors are
 * gathered, the state has only the unchanged rows.
 */
static Delta *
bounded_window_finish(Operator *self, DeltaForm form)
{
	const BoundedWindowStage *stage = (const BoundedWindowStage *) self->stage;
	OperatorContext *context = self->context;
	Delta *changes = collector_input(self);
	Delta *output = delta_create(stage->stage.output->desc);
	Delta *neighbors;

	if (changes->retractions > 0)
	{
		changes = delta_consolidate(changes, NULL);
		store_rows(context, stage, changes, -1);
	}
	neighbors = gather_neighbors(context, stage, changes);
	evaluate(context, stage, neighbors, changes, -1, output);
	evaluate(context, stage, neighbors, changes, 1, output);
	delta_destroy(neighbors);

	if (output->retractions > 0)
		output = delta_consolidate(output, NULL);
	store_rows(context, stage, stage->keeps_output_only ? output : changes,
			   stage->keeps_output_only ? 0 : 1);
	delta_destroy(changes);
	return output;
}

/* Applies the changes that have this sign to the state, or all of them if the sign is 0. */
static void
store_rows(OperatorContext *context, const BoundedWindowStage *stage, Delta *rows, int sign)
{
	Relay relay = {.sink.put = relay_stored_form,
				   .stage = stage,
				   .sign = sign,
				   .output = delta_create(stage->table->desc)};

	delta_replay(rows, &relay.sink);
	state_apply(context, stage->table, false, &relay.output);
	delta_destroy(relay.output);
}

/* A RowSink that passes on changes of the relay's sign, in the layout of the state. */
static void
relay_stored_form(RowSink *sink, Row row, int64 weight)
{
	Relay *relay = (Relay *) sink;

	if (weight * relay->sign >= 0)
		delta_add(relay->output, stored_form(relay->stage, row), weight);
}

/* An input row as the table has it. */
static Row
stored_form(const BoundedWindowStage *stage, Row row)
{
	int column = stage->rows->desc->natts;
	Size width = 0;
	Row stored;
	ListCell *cell;

	if (stage->copied == NIL)
		return row;
	stored = row_create(stage->table->desc->natts);
	memcpy(stored.values, row.values, column * sizeof(Datum));
	memcpy(stored.nulls, row.nulls, column * sizeof(bool));
	foreach(cell, stage->copied)
		width += row.nulls[lfirst_int(cell) - 1]
					 ? 0
					 : toast_raw_datum_size(row.values[lfirst_int(cell) - 1]);
	foreach(cell, stage->copied)
	{
		stored.values[column] = row.values[lfirst_int(cell) - 1];
		stored.nulls[column++] = row.nulls[lfirst_int(cell) - 1] || width > MAX_NARROW_BYTES;
	}
	stored.values[column] = BoolGetDatum(width > MAX_NARROW_BYTES);
	return stored;
}

/* Whether a stored row's sort key is too wide for the index, which then does not order it. */
static bool
is_wide(const BoundedWindowStage *stage, Row stored)
{
	return stage->copied != NIL && DatumGetBool(stored.values[stage->table->desc->natts - 1]);
}

/* The unchanged rows that these changes bear on, each once, with a meaningless weight. */
static Delta *
gather_neighbors(OperatorContext *context, const BoundedWindowStage *stage, Delta *changes)
{
	TupleDesc desc = stage->rows->desc;
	Gatherer gatherer = {.sink.put = gather_for_change, .stage = stage};

	gatherer.neighbors = delta_create(desc_with_bigints(desc, 1));
	if (context->terms.filling || changes->rows == 0)
		return gatherer.neighbors;

	gatherer.table = state_open(context, stage->table, NULL);
	gatherer.partition = row_key_create(desc, stage->partition, MATCH_EQUALITY);
	gatherer.peers = row_key_create(desc, stage->order, MATCH_EQUALITY);
	gatherer.visited = row_map_create(desc, desc->natts, gatherer.partition, sizeof(int64));
	gatherer.scratch = row_create(desc->natts + 1);
	delta_replay(changes, &gatherer.sink);
	row_map_destroy(gatherer.visited);
	state_close(gatherer.table);
	return delta_consolidate(gatherer.neighbors, NULL);
}

/* A RowSink that gathers the neighbors of one change. */
static void
gather_for_change(RowSink *sink, Row row, int64 weight)
{
	Gatherer *gatherer = (Gatherer *) sink;
	const BoundedWindowStage *stage = gatherer->stage;
	Row stored = stored_form(stage, row);
	uint64 hash = row_key_hash(gatherer->partition, row);
	RowMapEntry *visit = row_map_find(gatherer->visited, row, hash);
	bool is_done = visit != NULL ? *visit->extra != 0 : gather_partition(gatherer, stored);

	if (visit == NULL && !row_map_is_full(gatherer->visited))
		visit = row_map_add(gatherer->visited, row, hash);
	if (!is_done && is_wide(stage, stored))
	{
		gather_class(gatherer, stored, false, PG_INT64_MAX);
		is_done = true;
	}
	if (visit != NULL)
		*visit->extra = is_done;
	if (is_done)
		return;
	gather_beyond(gatherer, stored, BackwardScanDirection);
	gather_beyond(gatherer, stored, ForwardScanDirection);
}

/* Gathers what any change to a row's partition needs, and returns whether that is all they need. */
static bool
gather_partition(Gatherer *gatherer, Row stored)
{
	const BoundedWindowStage *stage = gatherer->stage;
	bool has_wide = stage->copied != NIL && gather_class(gatherer, stored, true, PG_INT64_MAX) > 0;

	if (stage->limit_column == 0 && !has_wide)
		return false;
	gather_class(gatherer, stored, false, stage->limit_column != 0 ? stage->limit : PG_INT64_MAX);
	return true;
}

/* Gathers a partition's wide or ordered rows, up to a rank, and returns how many it took. */
static int64
gather_class(Gatherer *gatherer, Row stored, bool wide, int64 limit)
{
	const BoundedWindowStage *stage = gatherer->stage;
	TupleDesc desc = stage->table->desc;
	Row key = row_copy(desc, desc->natts, stored);
	Row leader = {0}; /* the first of the present peers */
	int64 rank = 0;
	int64 count = 0;

	if (stage->copied != NIL)
		key.values[desc->natts - 1] = BoolGetDatum(wide);
	state_range(gatherer->table, key, stage->unordered_keys, RANGE_ALL, ForwardScanDirection);
	for (; (count < limit || stage->ties != TIES_BROKEN) &&
		   state_next_match(gatherer->table, key, gatherer->partition);
		 count++)
	{
		Row found = gatherer->table->row;

		if (stage->ties != TIES_BROKEN &&
			(count == 0 || !row_key_equal(gatherer->peers, leader, found)))
		{
			rank = (stage->ties == TIES_COUNT_EACH ? count : rank) + 1;
			if (rank > limit)
				break;
			leader = row_copy(desc, desc->natts, found);
		}
		keep_found(gatherer);
	}
	return count;
}

/* Gathers the rows within reach on one side of a row.  Its own copies count as after it. */
static void
gather_beyond(Gatherer *gatherer, Row stored, ScanDirection direction)
{
	const BoundedWindowStage *stage = gatherer->stage;
	List *keys = stage->table->locator.index->keys;
	int wanted = stage->reach;

	/* Those that agree with it in the most keys are the nearest. */
	for (int equal = list_length(keys) - 1; equal >= stage->unordered_keys; equal--)
	{
		const IndexKey *key = list_nth(keys, equal);
		bool is_hash = key->kind != INDEX_KEY_VALUE;
		bool is_null = !is_hash && stored.nulls[linitial_int(key->columns) - 1];
		bool nulls_ahead = !is_hash && key->nulls_first == ScanDirectionIsBackward(direction);
		KeyRange ranges[2];
		int nranges = 0;

		if (!is_null)
			ranges[nranges++] =
				is_hash && ScanDirectionIsForward(direction) ? RANGE_FROM : RANGE_BEYOND;
		if (is_null != nulls_ahead)
			ranges[nranges++] = is_null ? RANGE_NOT_NULL : RANGE_NULL;
		for (int i = 0; i < nranges && wanted > 0; i++)
		{
			state_range(gatherer->table, stored, equal, ranges[i], direction);
			for (; wanted > 0 && state_next_match(gatherer->table, stored, gatherer->partition);
				 wanted--)
				keep_found(gatherer);
		}
	}
}

/* Adds the row that the search is on to the neighbors. */
static void
keep_found(Gatherer *gatherer)
{
	int natts = gatherer->stage->rows->desc->natts;

	memcpy(gatherer->scratch.values, gatherer->table->row.values, natts * sizeof(Datum));
	memcpy(gatherer->scratch.nulls, gatherer->table->row.nulls, natts * sizeof(bool));
	gatherer->scratch.values[natts] =
		Int64GetDatum(state_position_number(gatherer->table->position));
	delta_add(gatherer->neighbors, gatherer->scratch, 1);
}

/* Outputs, with this sign, the window over the neighbors and the changes that have the sign. */
static void
evaluate(OperatorContext *context, const BoundedWindowStage *stage, Delta *neighbors,
		 Delta *changes, int sign, Delta *output)
{
	Relay relay = {.sink.put = relay_result, .stage = stage, .sign = sign, .output = output};
	Delta *rows = delta_create(stage->rows->desc);
	DeltaCursor neighbor = {0};
	DeltaCursor changed = {0};

	for (delta_rewind(&neighbor, neighbors); delta_next(&neighbor);)
		delta_add(rows, neighbor.row, 1);
	for (delta_rewind(&changed, changes); delta_next(&changed);)
	{
		for (int64 i = 0; i < changed.weight * sign; i++)
			delta_add(rows, changed.row, 1);
	}
	if (rows->rows > 0)
		term_run_over(&context->terms, stage->block, rows, &relay.sink);
	delta_destroy(rows);
}

/* A RowSink that outputs a window's row with the relay's sign, unless it is beyond the limit. */
static void
relay_result(RowSink *sink, Row row, int64 weight)
{
	Relay *relay = (Relay *) sink;
	const BoundedWindowStage *stage = relay->stage;

	if (stage->limit_column == 0 ||
		DatumGetInt64(row.values[stage->limit_column - 1]) <= stage->limit)
		delta_add(relay->output, row, relay->sign);
}

/* Whether the window's order survives a restore, which changes the hashes that break its ties. */
static bool
bounded_window_is_portable(const Stream *stream, const Stage *stage)
{
	const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

	return window->ties != TIES_BROKEN || !desc_holds_oids(window->rows->desc) ||
		   !has_ties(stream, window);
}

/* Whether two different stored rows have the same place in a window. */
static bool
has_ties(const Stream *stream, const BoundedWindowStage *stage)
{
	Oid table = internal_relid(state_table_name(stream->id, stage->table->number));
	TupleDesc desc = stage->rows->desc;
	List *columns = list_concat_unique_int(list_copy(stage->partition), stage->order);
	RowKey *place = row_key_create(desc, columns, MATCH_EQUALITY);
	Delta *rows = delta_create(desc);
	MemoryContext scratch = scratch_create();
	Row previous = {0};
	DeltaCursor cursor = {0};
	bool found = false;

	check_table_columns(table, stage->table->desc);
	scan_table(table, bms_add_range(NULL, 1, desc->natts), &rows->sink, 1);
	rows = delta_sort(delta_consolidate(rows, NULL), columns);
	delta_rewind(&cursor, rows);
	while (!found && delta_next(&cursor))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		found = previous.values != NULL && row_key_equal(place, previous, cursor.row);
		MemoryContextReset(scratch);
		previous = row_copy(desc, desc->natts, cursor.row);
		MemoryContextSwitchTo(caller);
	}
	MemoryContextDelete(scratch);
	delta_destroy(rows);
	return found;
}
