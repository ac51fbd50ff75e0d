/*
 * rejects.h
 *	  The rows that a stream leaves out because they raised an error.
 */
#ifndef STREAMEXT_ENGINE_REJECT_REJECTS_H
#define STREAMEXT_ENGINE_REJECT_REJECTS_H

#include "catalog/streams.h"
#include "engine/batch.h"
#include "plan/plan.h"
#include "row/delta.h"

/* rejects.c: those that take a plan or a batch do nothing unless it has rejected rows */
extern Oid rejects_table(const Stream *stream);
extern StreamPlan *rejects_extend_plan(const Stream *stream, StreamPlan *plan);
extern void rejects_absorb(Batch *batch);
extern void rejects_record(Batch *batch, Delta *rejected);
extern void rejects_scan(const Stream *stream, const StreamPlan *plan, RowSink *sink, int64 weight);
extern Delta **rejects_source_changes(const Batch *batch);

/* bisect.c */
extern void bisect_apply(Batch *batch);

/* closed_groups.c */
extern void bisect_with_closing(Batch *batch);

/* series.c */
extern void series_run(Batch *batch, void (*take_steps)(void *), void *arg);

/* step.c */
extern ErrorData *step_try(Batch *batch, Delta *changes, Delta *unapplied);
extern ErrorData *step_catch_data_error(void (*action)(void *), void *arg);
extern void step_take(Batch *batch, Delta *changes);
extern void step_rehearse(void (*action)(void *), void *arg);
extern bool is_data_error(int sqlerrcode);

/* widen.c */
extern void rejects_widen(const Stream *stream, const StreamPlan *former_plan,
						  const StreamPlan *plan);

#endif
