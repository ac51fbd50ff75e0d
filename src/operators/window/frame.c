/*
 * frame.c
 *	  Evaluates a window's calls for some of its rows.
 *
 * Frames only move forward.  So within a span of rows, each bound is found from where it was for
 * the row before, and an aggregate adds the rows that enter its frame and removes those that leave.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operators/window/window.h"
#include "row/delta.h"

/* EXCLUDE TIES leaves the rows before the peers, the current row, and those after the peers. */
#define MAX_FRAME_PARTS 3

/* Where one end of a call's frame is. */
typedef struct Edge
{
	const FrameBound *bound;
	bool is_end;
	RangeTest *range;
	int64 position;
	int64 group; /* for BOUND_GROUPS, the number of the group that starts there */
} Edge;

typedef struct CallState
{
	const WindowCall *call;
	Edge start;
	Edge end;
	Accumulator *accumulator; /* or NULL */
	Span accumulated;
} CallState;

typedef struct Evaluation
{
	const Window *window;
	Sequence *sequence;
	int ncalls;
	CallState *calls;
	bool needs_peers;
	MemoryContext scratch; /* for one call of a support function */

	int64 position; /* of the current row */
	Span partition;
	Span peers;
	int64 group; /* the number of those, counted from any group */
} Evaluation;

static void prepare_calls(Evaluation *evaluation);
static void move_to(Evaluation *evaluation, int64 position);
static void enter_partition(Evaluation *evaluation, int64 position, bool is_adjacent);
static NullableDatum evaluate_call(Evaluation *evaluation, CallState *state);
static int64 find_edge(Evaluation *evaluation, Edge *edge);
static void find_group_edge(Evaluation *evaluation, Edge *edge);
static void find_range_edge(Evaluation *evaluation, Edge *edge);
static bool precedes_edge(Evaluation *evaluation, const Edge *edge, int64 position);
static int cut_frame(const Evaluation *evaluation, int exclusion, Span frame, Span *parts);
static NullableDatum pick_value(Evaluation *evaluation, const WindowCall *call, Span frame);
static NullableDatum copied_argument(const Evaluation *evaluation, const Expr *argument,
									 int64 position);
static void accumulate_frame(Evaluation *evaluation, CallState *state, Span frame);
static void accumulate_from_start(Evaluation *evaluation, CallState *state, int64 end);
static void add_rows(Evaluation *evaluation, CallState *state, int64 end);

/*
 * Outputs the affected rows with their results: as they were if the sign is -1, else as they are.
 */
void
window_evaluate(const Window *window, Delta *affected, int sign, Delta *output)
{
	MemoryContext memory = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(memory);
	Evaluation evaluation = {.window = window,
							 .sequence = window->sequence,
							 .scratch = scratch_create(),
							 .position = -1};
	int ninputs = window->stage->table->desc->natts;
	Row result = row_create(output->desc->natts);
	DeltaCursor spans = {0};

	prepare_calls(&evaluation);
	delta_rewind(&spans, affected);
	MemoryContextSwitchTo(scratch_create());
	while (delta_next(&spans))
	{
		int64 start = row_int64(spans.row, sign < 0 ? AFFECTED_OLD_START : AFFECTED_NEW_START);
		int64 end = row_int64(spans.row, sign < 0 ? AFFECTED_OLD_END : AFFECTED_NEW_END);

		for (int64 position = start; position < end; position++)
		{
			Row row;

			CHECK_FOR_INTERRUPTS();
			move_to(&evaluation, position);
			for (int i = 0; i < evaluation.ncalls; i++)
			{
				NullableDatum value = evaluate_call(&evaluation, &evaluation.calls[i]);

				result.values[ninputs + i] = value.value;
				result.nulls[ninputs + i] = value.isnull;
			}
			row = sequence_row(window->sequence, position);
			memcpy(result.values, row.values, ninputs * sizeof(Datum));
			memcpy(result.nulls, row.nulls, ninputs * sizeof(bool));
			delta_add(output, result, sign);
			MemoryContextReset(CurrentMemoryContext);
		}
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(memory);
}

/* Makes the state of each call. */
static void
prepare_calls(Evaluation *evaluation)
{
	const Window *window = evaluation->window;
	ListCell *cell;

	evaluation->calls = palloc(list_length(window->stage->calls) * sizeof(CallState));
	foreach(cell, window->stage->calls)
	{
		const WindowCall *call = lfirst(cell);
		CallState *state = &evaluation->calls[evaluation->ncalls++];

		*state = (CallState){.call = call,
							 .start = {.bound = &call->start,
									   .range = range_test_create(window, &call->start, false)},
							 .end = {.bound = &call->end,
									 .is_end = true,
									 .range = range_test_create(window, &call->end, true)}};
		if (call->kind == CALL_AGGREGATE || call->kind == CALL_DENSE_RANK)
			state->accumulator =
				accumulator_create(window->stage, call, sequence_order(window->sequence));
		evaluation->needs_peers |=
			call->kind == CALL_RANK || call->end.unit != BOUND_ROWS || call->exclusion != 0;
	}
}

/* Makes a later row the current one. */
static void
move_to(Evaluation *evaluation, int64 position)
{
	int nkeys = window_peer_keys(evaluation->window->stage);
	bool is_adjacent = position == evaluation->position + 1;
	Span *peers = &evaluation->peers;

	evaluation->position = position;
	if (position >= evaluation->partition.end)
	{
		enter_partition(evaluation, position, is_adjacent);
		is_adjacent = false;
	}
	if (!evaluation->needs_peers || position < peers->end)
		return;

	peers->start = is_adjacent ? position
							   : sequence_group_start(evaluation->sequence, position, nkeys,
													  evaluation->partition.start);
	peers->end =
		sequence_group_end(evaluation->sequence, position, nkeys, evaluation->partition.end);
	evaluation->group++;

	/* After a jump, the edges are found from the current row. */
	for (int i = 0; !is_adjacent && i < evaluation->ncalls; i++)
	{
		CallState *state = &evaluation->calls[i];

		state->start.position = state->end.position = peers->start;
		state->start.group = state->end.group = evaluation->group;
	}
}

/* Begins the partition of a row, which is known to be its first if it follows the last one. */
static void
enter_partition(Evaluation *evaluation, int64 position, bool is_adjacent)
{
	Sequence *sequence = evaluation->sequence;
	int nkeys = window_partition_keys(evaluation->window->stage);
	Row row = sequence_row(sequence, position);
	int64 start = is_adjacent ? position : sequence_before(sequence, row, nkeys);

	evaluation->partition = (Span){.start = start, .end = sequence_after(sequence, row, nkeys)};
	for (int i = 0; i < evaluation->ncalls; i++)
	{
		CallState *state = &evaluation->calls[i];

		state->accumulated = (Span){.start = start, .end = start};
		if (state->accumulator != NULL)
			accumulator_reset(state->accumulator);
	}
}

/* The result of one call for the current row. */
static NullableDatum
evaluate_call(Evaluation *evaluation, CallState *state)
{
	const WindowCall *call = state->call;
	int64 first = evaluation->partition.start;
	Span frame;

	if (call->kind == CALL_ROW_NUMBER)
		return (NullableDatum){.value = Int64GetDatum(evaluation->position - first + 1)};
	if (call->kind == CALL_RANK)
		return (NullableDatum){.value = Int64GetDatum(evaluation->peers.start - first + 1)};

	frame.start = find_edge(evaluation, &state->start);
	frame.end = find_edge(evaluation, &state->end);
	frame.end = Max(frame.start, frame.end);
	if (state->accumulator == NULL)
		return pick_value(evaluation, call, frame);
	if (call->state_column != 0)
		accumulate_from_start(evaluation, state, frame.end);
	else
		accumulate_frame(evaluation, state, frame);
	return accumulator_result(state->accumulator);
}

/* Where the current row's frame starts or ends. */
static int64
find_edge(Evaluation *evaluation, Edge *edge)
{
	Span partition = evaluation->partition;

	switch (edge->bound->unit)
	{
		case BOUND_PARTITION:
			return partition.start;
		case BOUND_ROWS:
			edge->position = evaluation->position + edge->bound->offset + (edge->is_end ? 1 : 0);
			return Max(partition.start, Min(edge->position, partition.end));
		case BOUND_GROUPS:
			find_group_edge(evaluation, edge);
			break;
		case BOUND_RANGE:
			find_range_edge(evaluation, edge);
			break;
	}
	return edge->position;
}

/* Moves an edge to the start of the group that its offset asks for. */
static void
find_group_edge(Evaluation *evaluation, Edge *edge)
{
	int nkeys = window_peer_keys(evaluation->window->stage);
	Span partition = evaluation->partition;
	int64 wanted = evaluation->group + edge->bound->offset + (edge->is_end ? 1 : 0);

	if (edge->bound->offset == 0)
	{
		edge->position = edge->is_end ? evaluation->peers.end : evaluation->peers.start;
		return;
	}
	for (; edge->group > wanted && edge->position > partition.start; edge->group--)
		edge->position =
			sequence_group_start(evaluation->sequence, edge->position - 1, nkeys, partition.start);
	for (; edge->group < wanted && edge->position < partition.end; edge->group++)
		edge->position =
			sequence_group_end(evaluation->sequence, edge->position, nkeys, partition.end);
}

/* Moves an edge to the first row that does not precede it. */
static void
find_range_edge(Evaluation *evaluation, Edge *edge)
{
	int64 before = edge->position;

	while (edge->position < evaluation->partition.end &&
		   precedes_edge(evaluation, edge, edge->position))
		edge->position++;
	if (edge->position > before)
		return;
	while (edge->position > evaluation->partition.start &&
		   !precedes_edge(evaluation, edge, edge->position - 1))
		edge->position--;
}

/* Whether the row at a position comes before an edge of the current row's RANGE frame. */
static bool
precedes_edge(Evaluation *evaluation, const Edge *edge, int64 position)
{
	MemoryContext previous = MemoryContextSwitchTo(evaluation->scratch);
	bool result =
		range_test_precedes(edge->range, sequence_row(evaluation->sequence, evaluation->position),
							sequence_row(evaluation->sequence, position));

	MemoryContextSwitchTo(previous);
	MemoryContextReset(evaluation->scratch);
	return result;
}

/* Sets the parts of a frame that EXCLUDE leaves, some of them empty, and returns their number. */
static int
cut_frame(const Evaluation *evaluation, int exclusion, Span frame, Span *parts)
{
	Span current = {.start = evaluation->position, .end = evaluation->position + 1};
	Span excluded = exclusion == FRAMEOPTION_EXCLUDE_CURRENT_ROW ? current : evaluation->peers;
	int count = 0;

	if (exclusion == 0)
	{
		parts[0] = frame;
		return 1;
	}
	parts[count++] = (Span){.start = frame.start, .end = excluded.start};
	if (exclusion == FRAMEOPTION_EXCLUDE_TIES)
		parts[count++] = current;
	parts[count++] = (Span){.start = excluded.end, .end = frame.end};
	for (int i = 0; i < count; i++)
	{
		parts[i].start = Max(parts[i].start, frame.start);
		parts[i].end = Max(parts[i].start, Min(parts[i].end, frame.end));
	}
	return count;
}

/* The result of a call that takes its value from one row of its frame. */
static NullableDatum
pick_value(Evaluation *evaluation, const WindowCall *call, Span frame)
{
	Span parts[MAX_FRAME_PARTS];
	int nparts = cut_frame(evaluation, call->exclusion, frame, parts);
	int64 skipped = 0;

	if (call->nth != NULL)
	{
		NullableDatum nth = copied_argument(evaluation, call->nth, evaluation->position);

		if (nth.isnull)
			return nth;
		skipped = (int64) DatumGetInt32(nth.value) - 1;
		if (skipped < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_ARGUMENT_FOR_NTH_VALUE),
					errmsg("argument of nth_value must be greater than zero"),
					errhint("The first row of the frame has the number 1."));
	}
	for (int i = 0; i < nparts; i++)
	{
		bool is_last = call->kind == CALL_LAST_VALUE;
		Span part = parts[is_last ? nparts - 1 - i : i];

		if (skipped < part.end - part.start)
			return copied_argument(evaluation, linitial(call->function->args),
								   is_last ? part.end - 1 : part.start + skipped);
		skipped -= part.end - part.start;
	}
	if (call->fallback == NULL)
		return (NullableDatum){.isnull = true};
	return copied_argument(evaluation, call->fallback, evaluation->position);
}

/* The value of an argument for the row at a position, in the current memory context. */
static NullableDatum
copied_argument(const Evaluation *evaluation, const Expr *argument, int64 position)
{
	NullableDatum result = window_argument(argument, sequence_row(evaluation->sequence, position));

	if (IsA(argument, Var) && !result.isnull)
	{
		Form_pg_attribute attr = TupleDescAttr(evaluation->window->stage->table->desc,
											   ((const Var *) argument)->varattno - 1);

		result.value = value_copy(result.value, attr->attbyval, attr->attlen);
	}
	return result;
}

/* Makes a call's accumulator hold the rows of a frame that has a moving start. */
static void
accumulate_frame(Evaluation *evaluation, CallState *state, Span frame)
{
	Span *held = &state->accumulated;
	Span parts[MAX_FRAME_PARTS];
	int nparts = cut_frame(evaluation, state->call->exclusion, frame, parts);
	bool is_kept = nparts == 1 && frame.start < held->end && frame.end >= held->end;
	MemoryContext previous = MemoryContextSwitchTo(evaluation->scratch);

	for (; is_kept && held->start < frame.start; held->start++)
	{
		is_kept =
			accumulator_remove(state->accumulator, sequence_row(evaluation->sequence, held->start));
		MemoryContextReset(evaluation->scratch);
	}
	MemoryContextSwitchTo(previous);

	if (!is_kept)
		accumulator_reset(state->accumulator);
	for (int i = 0; i < nparts; i++)
	{
		if (!is_kept)
			*held = (Span){.start = parts[i].start, .end = parts[i].start};
		add_rows(evaluation, state, parts[i].end);
	}
}

/* Makes a running call's accumulator hold its partition's rows up to a position. */
static void
accumulate_from_start(Evaluation *evaluation, CallState *state, int64 end)
{
	const Window *window = evaluation->window;
	Span *held = &state->accumulated;

	if (end - held->end > CHECKPOINT_SPACING)
	{
		int64 resumed =
			checkpoint_find(window, sequence_row(evaluation->sequence, end - 1), held->end);

		if (resumed > held->end)
			accumulator_load(state->accumulator, window->checkpoint->row);
		held->end = resumed;
	}
	add_rows(evaluation, state, end);
}

/* Adds to a call's accumulator the rows from the end of those that it holds, up to a position. */
static void
add_rows(Evaluation *evaluation, CallState *state, int64 end)
{
	MemoryContext previous = MemoryContextSwitchTo(evaluation->scratch);

	for (; state->accumulated.end < end; state->accumulated.end++)
	{
		CHECK_FOR_INTERRUPTS();
		accumulator_add(state->accumulator,
						sequence_row(evaluation->sequence, state->accumulated.end));
		MemoryContextReset(evaluation->scratch);
	}
	MemoryContextSwitchTo(previous);
}
