/*
 * asof.c
 *	  The operator for ASOF JOIN and LATEST JOIN.
 *
 * The rows of both sides come in the order of their arrival.  A right row is stored, and
 * a left row is matched with what is stored at that moment, or once it has waited.
 */
#include "postgres.h"

#include "access/stratnum.h"

#include "operators/context.h"
#include "operators/events.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/events.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"
#include "table/table.h"

#define UNSEEN_BITS 16384

typedef struct Matcher
{
	RowSink sink; /* takes left rows that are ready */
	OperatorContext *context;
	const AsofStage *stage;
	Delta *output;
	State *latest; /* for LATEST JOIN */

	/* For ASOF JOIN.  The state is refreshed when a key has rows that it does not see. */
	State *table;
	uint8 unseen[UNSEEN_BITS / BITS_PER_BYTE]; /* by the hash of the key */
} Matcher;

typedef struct Joiner
{
	RowSink sink;
	Matcher matcher;
	AsofHold *hold; /* NULL without lag_behind() */
} Joiner;

/* The operator, which collects the rows of both sides */
typedef struct AsofOperator
{
	Operator base;
	Delta *input;
} AsofOperator;

static Operator *asof_begin(OperatorContext *context, const Stage *stage);
static void collect_row(RowSink *sink, Row row, int64 weight);
static Delta *asof_finish(Operator *self, DeltaForm form);
static void take_row(RowSink *sink, Row row, int64 weight);
static void store_right(Matcher *matcher, Row row);
static void match_left(RowSink *sink, Row row, int64 weight);
static const Row *find_nearest(Matcher *matcher, Row row);
static bool can_match(const AsofStage *stage, Row row);
static uint8 *unseen_byte(Matcher *matcher, Row row, uint8 *mask);

const OperatorMethods asof_operator = {
	.begin = asof_begin,
	.finish = asof_finish,
	.is_portable = operator_is_always_portable,
};

/* Makes the operator for one batch. */
static Operator *
asof_begin(OperatorContext *context, const Stage *stage)
{
	AsofOperator *self = palloc(sizeof(AsofOperator));

	self->base = (Operator){.sink.put = collect_row, .context = context, .stage = stage};
	self->input = delta_create(stage->input_desc);
	return &self->base;
}

/*
 * A RowSink that collects the input.  A left row sees no right row of its own event, even if it is
 * a ledger's later entry, so it gets the event's first number.
 */
static void
collect_row(RowSink *sink, Row row, int64 weight)
{
	AsofOperator *self = (AsofOperator *) sink;
	int nkeys = ((const EventStage *) self->base.stage)->nkeys;
	int64 number = row_int64(row, nkeys + ASOF_NUMBER);
	int64 first = number & -self->base.context->arrival_step;

	if (first != number && !row.nulls[nkeys + ASOF_NUMBER - 1] &&
		!DatumGetBool(row.values[nkeys + ASOF_IS_RIGHT - 1]))
	{
		row = row_alias(row, self->input->desc->natts, self->input->desc->natts);
		row_set(row, nkeys + ASOF_NUMBER, Int64GetDatum(first));
	}
	delta_add(self->input, row, weight);
}

/* Joins the batch's left rows to the right rows before them, in the order of arrival. */
static Delta *
asof_finish(Operator *self, DeltaForm form)
{
	const AsofStage *stage = (const AsofStage *) self->stage;
	Joiner joiner = {.sink.put = take_row,
					 .matcher = {.sink.put = match_left,
								 .context = self->context,
								 .stage = stage,
								 .output = delta_create(self->stage->output->desc)}};
	Matcher *matcher = &joiner.matcher;

	if (stage->strategy == InvalidStrategy)
		matcher->latest = state_open(self->context, stage->ordered.table, NULL);
	else
		matcher->table = state_open(self->context, stage->ordered.table, NULL);
	if (stage->held != NULL)
		joiner.hold = asof_hold_begin(self->context, stage, &matcher->sink);

	events_replay(events_sort(&stage->ordered, ((AsofOperator *) self)->input), &joiner.sink);

	if (joiner.hold != NULL)
		asof_hold_end(joiner.hold);
	if (matcher->latest != NULL)
		state_close(matcher->latest);
	else
		state_close(matcher->table);
	return matcher->output;
}

/* A RowSink that stores a right row, and matches or holds a left one. */
static void
take_row(RowSink *sink, Row row, int64 weight)
{
	Joiner *joiner = (Joiner *) sink;
	int nkeys = joiner->matcher.stage->ordered.nkeys;
	bool is_right = DatumGetBool(row.values[nkeys + ASOF_IS_RIGHT - 1]);

	/* The rows that one event gave rise to share its number, but must not in an index. */
	row_set(row, nkeys + ASOF_NUMBER, Int64GetDatum(joiner->matcher.context->next_serial++));
	if (joiner->hold != NULL)
		asof_hold_pass_time(joiner->hold, row_int64(row, nkeys + ASOF_ARRIVED));

	if (is_right)
		store_right(&joiner->matcher, row);
	if (joiner->hold != NULL)
		(is_right ? asof_hold_take_right : asof_hold_take_left)(joiner->hold, row);
	else if (!is_right)
		match_left(&joiner->matcher.sink, row, 1);
}

/* Stores a right row, if any left row can match it. */
static void
store_right(Matcher *matcher, Row row)
{
	uint8 mask;
	uint8 *byte;

	if (!can_match(matcher->stage, row))
		return;
	if (matcher->latest != NULL)
	{
		state_put(matcher->latest, row);
		state_flush_if_full(matcher->latest);
		return;
	}
	state_insert(matcher->table, row);
	byte = unseen_byte(matcher, row, &mask);
	*byte |= mask;
}

/* A RowSink that outputs a left row with its match. */
static void
match_left(RowSink *sink, Row row, int64 weight)
{
	Matcher *matcher = (Matcher *) sink;
	const AsofStage *stage = matcher->stage;
	int ncolumns = matcher->output->desc->natts;
	const Row *right = NULL;

	if (can_match(stage, row))
		right =
			matcher->latest != NULL ? state_get(matcher->latest, row) : find_nearest(matcher, row);

	row = row_alias(row, ncolumns, ncolumns);
	if (right != NULL)
	{
		for (int i = stage->first_right_column - 1; i < ncolumns; i++)
		{
			row.values[i] = right->values[i];
			row.nulls[i] = right->nulls[i];
		}
	}
	if (right != NULL || stage->keeps_unmatched)
		delta_add(matcher->output, row, 1);
	if (matcher->latest != NULL)
		state_flush_if_full(matcher->latest);
}

/* The stored row of a left row's key whose value is the nearest to meet the inequality, or NULL. */
static const Row *
find_nearest(Matcher *matcher, Row row)
{
	const StateTable *spec = matcher->stage->ordered.table;
	int strategy = matcher->stage->strategy;
	bool is_strict = strategy == BTLessStrategyNumber || strategy == BTGreaterStrategyNumber;
	uint8 mask;
	const uint8 *byte = unseen_byte(matcher, row, &mask);

	if (*byte & mask)
	{
		state_refresh(matcher->table);
		memset(matcher->unseen, 0, sizeof(matcher->unseen));
	}

	/* The index has the key, then the value and the number. */
	state_range(matcher->table, row, list_length(spec->locator.index->keys) - 2,
				is_strict ? RANGE_BEYOND : RANGE_FROM,
				strategy < BTEqualStrategyNumber ? BackwardScanDirection : ForwardScanDirection);
	return state_next_match(matcher->table, row, matcher->table->key) ? &matcher->table->row : NULL;
}

/* Whether a row can match at all: none of the columns that the join compares is null. */
static bool
can_match(const AsofStage *stage, Row row)
{
	for (int i = 0; i < stage->ordered.nkeys; i++)
	{
		if (row.nulls[i])
			return false;
	}
	return stage->strategy == InvalidStrategy || !row.nulls[stage->ordered.nkeys + ASOF_VALUE - 1];
}

/* The byte of "unseen" for a row's key, and in *mask, its bit. */
static uint8 *
unseen_byte(Matcher *matcher, Row row, uint8 *mask)
{
	uint64 bit = row_key_hash(matcher->table->key, row) % UNSEEN_BITS;

	*mask = (uint8) (1 << (bit % BITS_PER_BYTE));
	return &matcher->unseen[bit / BITS_PER_BYTE];
}
