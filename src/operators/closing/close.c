/*
 * close.c
 *	  The operator that holds an aggregate's groups until the watermark reaches their window's end.
 *
 * No change to a group can follow that, since only events of open windows get to the aggregate.
 */
#include "postgres.h"

#include "functions/period.h"
#include "multiset/multiset.h"
#include "operators/closing/watermark.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/closing/closing.h"
#include "row/delta.h"
#include "row/row_json.h"
#include "row/sort.h"
#include "util/broken.h"

typedef struct Closer
{
	RowSink sink;
	const CloseStage *stage;
	Watermark watermark;
	Rationing *rationing; /* NULL if all closed groups leave */
	Multiset *held;
	Delta *closed;
} Closer;

static Delta *close_finish(Operator *self, DeltaForm form);
static void take_change(RowSink *sink, Row row, int64 weight);
static void release_held(Closer *closer);
static bool release_group(Closer *closer, Row group, int64 copies);
static int64 end_of(const Closer *closer, Row group);

const OperatorMethods close_operator = {
	.begin = collector_begin,
	.finish = close_finish,
	.is_portable = operator_is_always_portable,
};

/* Applies the changes to open windows, and returns the groups that have closed, oldest first. */
static Delta *
close_finish(Operator *self, DeltaForm form)
{
	const CloseStage *stage = (const CloseStage *) self->stage;
	Delta *changes = collector_input(self);
	Closer closer = {.sink.put = take_change,
					 .stage = stage,
					 .watermark = watermark_read(self->context, stage->watermark),
					 .rationing = self->context->rationing,
					 .held = state_open_packed(self->context, stage->held),
					 .closed = delta_create(stage->held->desc)};

	delta_replay(changes, &closer.sink);
	delta_destroy(changes);
	multiset_flush(closer.held);
	release_held(&closer);
	multiset_close(closer.held);
	watermark_write(&closer.watermark);

	if (closer.closed->retractions > 0)
		closer.closed = delta_consolidate(closer.closed, NULL);
	if (closer.closed->retractions > 0)
		report_broken("a window changed after it had closed");
	return delta_sort(closer.closed, list_make1_int(stage->end_column));
}

/* A RowSink that stores a change to a group, unless that is about to leave anyway. */
static void
take_change(RowSink *sink, Row row, int64 weight)
{
	Closer *closer = (Closer *) sink;

	if (closer->rationing == NULL && end_of(closer, row) <= closer->watermark.reached)
		delta_add(closer->closed, row, weight);
	else
		multiset_add(closer->held, row, weight);
}

/* Takes the closed groups out of the state, and asks for a batch when the next one is due. */
static void
release_held(Closer *closer)
{
	MultisetCursor *cursor = multiset_cursor(closer->held);

	multiset_seek_rank(cursor, 0);
	while (multiset_next(cursor))
	{
		if (end_of(closer, cursor->row) > closer->watermark.reached)
		{
			watermark_request_batch(&closer->watermark, end_of(closer, cursor->row));
			return;
		}
		if (!release_group(closer, cursor->row, cursor->count))
			return;
		multiset_add(closer->held, cursor->row, -cursor->count);
	}
}

/* Outputs or rejects a closed group.  Returns false if it must wait for a later step. */
static bool
release_group(Closer *closer, Row group, int64 copies)
{
	Rationing *rationing = closer->rationing;
	List *names = closer->stage->key_names;

	if (rationing != NULL && !rationing_take(rationing))
		return false;
	if (rationing == NULL || rationing->error == NULL)
		delta_add(closer->closed, group, copies);
	else
		watermark_record_error(
			&closer->watermark,
			row_as_json(closer->closed->desc, group, first_columns(list_length(names)), names),
			rationing->error);
	return true;
}

/* The end of a group's window.  A group without one is never released. */
static int64
end_of(const Closer *closer, Row group)
{
	int position = closer->stage->end_column - 1;
	int64 end;

	if (group.nulls[position] ||
		!time_from_datum(group.values[position], closer->stage->watermark->type, &end))
		return DT_NOEND;
	return end;
}
