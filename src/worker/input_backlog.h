/*
 * input_backlog.h
 *	  Limits the backlog of input streams that store nothing, without dropping an event.
 */
#ifndef STREAMEXT_WORKER_INPUT_BACKLOG_H
#define STREAMEXT_WORKER_INPUT_BACKLOG_H

#include "catalog/streams.h"
#include "compat/compat.h"

/* streamext.max_backlog, which backlog_limit.c defines */
extern int max_backlog_kb;

extern int32 input_backlog_require_reader(Oid input);
pg_noreturn extern void input_backlog_report_no_reader(Oid input);
extern void input_backlog_require_room(Oid input, int32 log_id);
extern bool input_backlog_has_subscriber(const Stream *stream);
extern int64 input_backlog_droppable_bytes(const Stream *stream, int64 total);

#endif
