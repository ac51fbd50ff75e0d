/*
 * rebuild_slice.h
 *	  Recomputes the rows of a stream that meet a condition, and their state.
 */
#ifndef STREAMEXT_ENGINE_REBUILD_SLICE_H
#define STREAMEXT_ENGINE_REBUILD_SLICE_H

#include "engine/batch.h"

extern void rebuild_slice(const Stream *stream, Node *condition);

/* For any batch; these change nothing unless it recomputes a slice. */
extern bool slice_runs_stage(const Batch *batch, const Stage *stage);
extern RowSink *slice_guard_input(const Batch *batch, const Stage *stage, RowSink *sink);
extern RowSink *slice_guard_result(const Batch *batch, RowSink *sink);

#endif
