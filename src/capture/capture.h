/*
 * capture.h
 *	  Gets the changes of STREAMING tables into their logs.
 */
#ifndef STREAMEXT_CAPTURE_CAPTURE_H
#define STREAMEXT_CAPTURE_CAPTURE_H

#include "storage/lockdefs.h"

/* buffer.c */

/* Called after a commit, for each log that it wrote.  It must not raise an error. */
extern void (*capture_commit_hook)(int32 log_id);

extern void capture_flush(void);

/* install.c: to change triggers, the caller must have locked the tables against other DDL */
extern void capture_check_source(Oid source, LOCKMODE lockmode);
extern void capture_check_settled(Oid source);
extern void capture_rearm(Oid leaf, int32 log_id);
extern void capture_install(Oid source, int32 log_id);
extern void capture_uninstall(Oid source, int32 log_id, LOCKMODE lockmode);
extern bool capture_is_intact(Oid source, int32 log_id);
extern void capture_add_partition(Oid source, int32 log_id, Oid partition);
extern void capture_remove_partition(int32 log_id, Oid partition);
extern int32 capture_trigger_log_id(const char *name);

#endif
