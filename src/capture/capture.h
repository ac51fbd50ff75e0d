/*
 * capture.h
 *	  Gets the changes of STREAMING tables into their logs.
 */
#ifndef STREAMEXT_CAPTURE_CAPTURE_H
#define STREAMEXT_CAPTURE_CAPTURE_H

#include "storage/lockdefs.h"

#include "catalog/streams.h"

/* buffer.c */

/* Called after a commit, for each log that it wrote.  It must not raise an error. */
extern void (*capture_commit_hook)(int32 log_id);

extern void capture_flush(void);

/* install.c: to change triggers, the caller must have locked the tables against other DDL */
extern void capture_check_source(Oid source, LOCKMODE lockmode);
extern void capture_check_not_writing(Oid source);
extern void capture_install(Oid source, int32 log_id);
extern void capture_add_conditions(Oid source, int32 log_id);
extern void capture_uninstall(Oid source, int32 log_id, LOCKMODE lockmode);
extern bool capture_is_intact(Oid source, int32 log_id);
extern void capture_add_partition(Oid source, int32 log_id, Oid partition);
extern void capture_remove_partition(Oid source, int32 log_id, Oid partition);
extern List *capture_drop_partitions(Oid source, int32 log_id, List *partitions);

/* leaf.c */
extern void capture_restore_triggers(Oid leaf, int32 log_id);
extern int32 capture_trigger_log_id(const char *name);

/* method.c */
extern void capture_start(Stream *stream);
extern void capture_prefer_decoding(Oid source);
extern StreamSource *capture_undecodable_reader(Oid source);

/* claim.c */
extern void capture_check_truncation(Oid root, Oid first);
extern void capture_note_rewrite(Oid relid);

/* reading.c */
extern XLogRecPtr capture_wal_position(List *streams);
extern const char *capture_complete(const Stream *stream, XLogRecPtr wal_position);
extern const char *capture_known_gap(const Stream *stream);
extern void capture_push_snapshot(const Stream *stream);
extern void capture_pop_snapshot(const Stream *stream);

#endif
