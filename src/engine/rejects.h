/*
 * rejects.h
 *	  The rows that a stream leaves out because they raised an error.
 */
#ifndef STREAMEXT_ENGINE_REJECTS_H
#define STREAMEXT_ENGINE_REJECTS_H

#include "engine/internal.h"

/* rejects.c: those that take a plan or a batch do nothing unless it has rejected rows */
extern StreamPlan *rejects_extend_plan(const Stream *stream, StreamPlan *plan);
extern void rejects_absorb(Batch *batch);
extern void rejects_record(Batch *batch, Delta *rejected);
extern void rejects_scan(const Stream *stream, const StreamPlan *plan, RowSink *sink, int64 weight);
extern void rejects_withhold(Batch *batch, Delta *unapplied);
extern void rejects_bind(const Batch *batch, QueryEnvironment *environment, TermInput *input);
extern Delta **only_changes(const Batch *batch);
extern Delta *delta_copy(Delta *delta, TupleDesc desc);

/* skip.c */
extern void skip_apply(Batch *batch);

/* step.c */
extern ErrorData *step_try(Batch *batch, Delta *changes, Delta *unapplied);
extern ErrorData *catch_data_error(void (*action)(void *), void *arg);
extern void step_take(Batch *batch, Delta *changes);
extern void step_rehearse(void (*action)(void *), void *arg);
extern bool is_data_error(int sqlerrcode);

#endif
