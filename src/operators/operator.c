/*
 * operator.c
 *	  The table of operators, and the methods that many of them share.
 */
#include "postgres.h"

#include "catalog/streams.h"
#include "operators/context.h"
#include "operators/operator.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "util/assertions.h"

/* An operator that wants all its input at once */
typedef struct Collector
{
	Operator base;
	Delta *input;
} Collector;

static const OperatorMethods *const methods_by_kind[] = {
	/* in alphabetical order */
	[STAGE_ADMIT] = &admit_operator,
	[STAGE_AGGREGATE] = &aggregate_operator,
	[STAGE_ASOF] = &asof_operator,
	[STAGE_BOUNDED_WINDOW] = &bounded_window_operator,
	[STAGE_CHANGELOG] = &changelog_operator,
	[STAGE_CLOCK] = &clock_operator,
	[STAGE_CLOSED_SESSION] = &closed_session_operator,
	[STAGE_CLOSE] = &close_operator,
	[STAGE_DEDUP] = &dedup_operator,
	[STAGE_LAG] = &lag_operator,
	[STAGE_NEAREST] = &nearest_operator,
	[STAGE_RECOMPUTE] = &recompute_operator,
	[STAGE_RECURSION] = &select_operator, /* engine/recursion.c does the rest */
	[STAGE_REFRESH] = &refresh_operator,
	[STAGE_REMEMBER] = &remember_operator,
	[STAGE_SELECT] = &select_operator,
	[STAGE_SESSION] = &session_operator,
	[STAGE_SUBQUERY] = &subquery_operator,
	[STAGE_THRESHOLD] = &threshold_operator,
	[STAGE_VERSION] = &version_operator,
	[STAGE_WATERMARK] = &watermark_operator,
};

StaticAssertDecl(lengthof(methods_by_kind) == STAGE_KINDS, "a kind of stage has no operator");

static bool has_layout(TupleDesc desc, TupleDesc expected);
static bool is_paired(Delta *delta, List *key_columns);
static void collect_row(RowSink *sink, Row row, int64 weight);

/* The methods of a stage's operator. */
const OperatorMethods *
operator_methods(const Stage *stage)
{
	const OperatorMethods *methods = methods_by_kind[stage->kind];

	StreamAssert(methods != NULL);
	StreamAssert(methods->begin != NULL && methods->finish != NULL && methods->is_portable != NULL);
	return methods;
}

/* Calls an operator's finish method, and asserts that it has kept the contract. */
Delta *
operator_finish(Operator *self, DeltaForm form)
{
	const Stage *stage = self->stage;
	Delta *changes = operator_methods(stage)->finish(self, form);

	StreamAssert(self->context->open_states == NULL);
	StreamAssert(has_layout(changes->desc, stage->output->desc));
	StreamAssert(changes->form != DELTA_PAIRED || !stage->output->unique ||
				 is_paired(changes, stage->output->key));
	return changes;
}

/* The begin method of an operator that wants all its input at once; see collector_input(). */
Operator *
collector_begin(OperatorContext *context, const Stage *stage)
{
	Collector *collector = palloc(sizeof(Collector));

	collector->base = (Operator){.sink.put = collect_row, .context = context, .stage = stage};
	collector->input = delta_create(stage->input_desc);
	return &collector->base;
}

/* All rows that an operator made by collector_begin() has been sent.  The delta is the caller's. */
Delta *
collector_input(Operator *self)
{
	StreamAssert(self->sink.put == collect_row);
	return ((Collector *) self)->input;
}

/* The is_portable method of an operator whose state does not depend on the hash of a value. */
bool
operator_is_always_portable(const Stream *stream, const Stage *stage)
{
	return true;
}

/* Whether a descriptor has columns of the expected types. */
static bool
has_layout(TupleDesc desc, TupleDesc expected)
{
	if (desc->natts != expected->natts)
		return false;
	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->atttypid != TupleDescAttr(expected, i)->atttypid)
			return false;
	}
	return true;
}

/* Whether each key of a delta comes once, or as a retraction that its addition directly follows. */
static bool
is_paired(Delta *delta, List *key_columns)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	RowKey *key = row_key_create(delta->desc, key_columns, MATCH_IMAGE);
	RowMap *seen = row_map_create(delta->desc, delta->desc->natts, key, sizeof(int64));
	RowMapEntry *just_retracted = NULL;
	DeltaCursor cursor = {0};
	bool result = true;

	delta_rewind(&cursor, delta);
	while (result && delta_next(&cursor))
	{
		RowMapEntry *entry = row_map_enter(seen, cursor.row);

		result = (*entry->extra)++ == 0 || (entry == just_retracted && cursor.weight > 0);
		just_retracted = cursor.weight < 0 ? entry : NULL;
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return result;
}

/* The RowSink of a Collector, which keeps each row. */
static void
collect_row(RowSink *sink, Row row, int64 weight)
{
	delta_add(((Collector *) sink)->input, row, weight);
}
