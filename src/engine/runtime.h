/*
 * runtime.h
 *	  Compiled streams, and the steps of a batch.
 */
#ifndef STREAMEXT_ENGINE_RUNTIME_H
#define STREAMEXT_ENGINE_RUNTIME_H

#include "catalog/streams.h"
#include "engine/engine.h"
#include "term/batch.h"

/* batch.c */
extern bool batch_run(Runtime *runtime, bool careful, BatchResult *result);
extern void batch_apply(Batch *batch);
extern void batch_end(Batch *batch);

/* fill.c */
extern void fill_write_target(Batch *batch);

/* runtime.c */
extern Runtime *runtime_get(const Stream *stream);
extern Runtime *runtime_create(const Stream *stream);
extern bool is_layout_mismatch(const ErrorData *error);
extern bool runtime_lock(const Runtime *runtime, bool wait);
extern void check_table_columns(Oid relid, TupleDesc expected);

#endif
