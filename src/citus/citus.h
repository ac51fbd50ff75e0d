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

#include "catalog/streams.h"
#include "syntax/syntax.h"

/* guard.c */
extern void citus_init(StreamStmtHandler handler);
extern void citus_refuse_tables(List *relations);
extern void citus_check_drop(const Stream *stream);

/* distribute.c */
extern bool citus_distribute_table(Oid relid, const char *column);
extern bool citus_takes_stream(ParseState *pstate, const StreamStmt *stmt, const Stream *stream,
							   Query *query);
extern void citus_create(Stream *stream);
extern void citus_refresh(Stream *stream);

/* alter.c */
extern void citus_alter(ParseState *pstate, Stream *stream, const StreamStmt *stmt);
extern void citus_drop(List *targets, DropBehavior behavior);

/* monitor.c: a row is a List of C strings, with NULL for SQL's */
extern HeapTuple citus_form_tuple(TupleDesc desc, List *row);
extern List *citus_status(const Stream *stream);
extern List *citus_statistics(const Stream *stream);
extern List *citus_rejected_rows(const Stream *stream);
extern int64 citus_forget_rejected_rows(const Stream *stream, TimestampTz before);
extern int64 citus_verify(const Stream *stream);
extern char *citus_describe_target(const Stream *stream);

/* sync.c */
extern void citus_sync(const Stream *stream, TimestampTz deadline);

#endif
