/*
 * citus.h
 *	  Streams over the distributed tables of Citus.
 *
 * The coordinator has such a stream's table, view and record, but maintains nothing.
 * Each shard of the table is an ordinary stream on its node, over the shards of the
 * sources that lie beside it.  Citus is used through its SQL functions only.
 */
#ifndef STREAMEXT_CITUS_H
#define STREAMEXT_CITUS_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "datatype/timestamp.h"
#include "nodes/execnodes.h"

#include "catalog/streams.h"
#include "plan/plan.h"
#include "syntax/syntax.h"

/* guard.c */
extern void citus_init(StreamStmtHandler handler);

/* distribute.c */
extern bool citus_distribute_table(Oid relid, const char *column);
extern bool citus_takes_stream(const StreamStmt *stmt, Query *query);
extern void citus_prepare(ParseState *pstate, const StreamStmt *stmt, Stream *stream,
						  const Stream *replaced);
extern void citus_refuse_replace(ParseState *pstate);
extern void citus_protect_target(Oid target);
extern void citus_create(Stream *stream, const StreamStmt *stmt);
extern void citus_refresh(Stream *stream);

/* alter.c */
extern void citus_alter(ParseState *pstate, Stream *stream, const StreamStmt *stmt);
extern void citus_drop(List *targets, DropBehavior behavior);

/* monitor.c */
extern HeapTuple citus_status(Stream *stream, TupleDesc desc);
extern HeapTuple citus_statistics(const Stream *stream, TupleDesc desc);
extern void citus_list_rejected_rows(const Stream *stream, ReturnSetInfo *result);
extern int64 citus_forget_rejected_rows(const Stream *stream, TimestampTz before);
extern int64 citus_verify(const Stream *stream, Query *query, const StreamPlan *plan);
extern const char *citus_describe_target(const Stream *stream, const StreamPlan *plan);

/* sync.c */
extern void citus_sync(const Stream *stream, TimestampTz deadline);

#endif
