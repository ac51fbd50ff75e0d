/*
 * log.h
 *	  A source's change log: the table of its chunks.  README.md explains the design.
 */
#ifndef STREAMEXT_LOG_LOG_H
#define STREAMEXT_LOG_LOG_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#include "log/frontier.h"
#include "log/progress.h"

typedef struct LogEntry
{
	uint64 xid;
	int32 number;	   /* orders the chunks of its transaction, over all logs */
	TimestampTz stamp; /* when it was written, or its decoded transaction committed */
	Datum chunk;	   /* still toasted */
} LogEntry;

typedef struct LogScan LogScan;

struct Stream;

/* Fills in a stream's progress, like progress_read(). */
typedef bool (*ProgressReader)(const struct Stream *stream, Progress *progress, Snapshot snapshot);

/* Lets stamps be ordered across processes; NULL if the library is not preloaded. */
extern TimestampTz (*log_stamp_hook)(TimestampTz now);

/* log_table.c */
extern void log_create(int32 log_id, Oid source);
extern void log_adopt(Oid log, Oid source);
extern void log_mark_restored(Oid log);
extern void log_append(Oid log, bytea *chunk);
extern void log_insert(Oid log, const LogEntry *entry);
extern int32 log_chunks_written(void);
extern LogScan *log_scan_begin(Oid log, const Frontier *after, Snapshot snapshot);
extern bool log_scan_next(LogScan *scan, LogEntry *entry);
extern void log_scan_end(LogScan *scan);
extern void log_prevent_trimming(Oid log);
extern void log_allow_trimming(Oid log);
extern bool log_trim(Oid source, ProgressReader read_progress, Frontier *trimmed);

/* decoded_chunks.c */
extern void log_expect_late_chunks(Oid log);
extern bool log_has_late_chunks(Oid log);
extern Snapshot log_later_snapshot(Snapshot snapshot);

#endif
