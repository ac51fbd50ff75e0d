/*
 * log.h
 *	  The change log of a source, and each stream's position in it.
 */
#ifndef STREAMEXT_LOG_LOG_H
#define STREAMEXT_LOG_LOG_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/snapshot.h"

#include "row/row_format.h"

/*
 * chunk.c: many changes of one transaction to one source
 */

/* These numbers are stored. */
typedef enum ChangeKind
{
	CHANGE_INSERT = 1,
	CHANGE_DELETE = 2,
	CHANGE_UPDATE = 3,	 /* the old row, then the new */
	CHANGE_ATTACHED = 4, /* a row that came with its partition */
	CHANGE_REMOVED = 5	 /* a row that went by TRUNCATE, or with its partition */
} ChangeKind;

typedef struct ChunkWriter
{
	Oid source;
	int ncolumns;
	PackedColumn *columns;
	StringInfoData body;
	CommandId command; /* of the last change */
} ChunkWriter;

typedef struct ChunkRow
{
	Datum *values;
	bool *nulls;
} ChunkRow;

typedef struct ChunkReader
{
	Oid source;
	int ncolumns;
	const PackedColumn *columns;
	const char *position;
	const char *end;

	/* the change last read */
	ChangeKind kind;
	CommandId command;
	ChunkRow row;
	ChunkRow new_row; /* CHANGE_UPDATE only */
} ChunkReader;

extern ChunkWriter *chunk_writer_create(Oid source, int ncolumns, const PackedColumn *columns);
extern void chunk_writer_free(ChunkWriter *writer);
extern void chunk_writer_rewind(ChunkWriter *writer, int length);
extern void chunk_writer_add(ChunkWriter *writer, ChangeKind kind, CommandId command,
							 const ChunkRow *row, const ChunkRow *new_row);
extern bytea *chunk_writer_finish(const ChunkWriter *writer);
extern void chunk_reader_open(ChunkReader *reader, Datum chunk);
extern bool chunk_reader_next(ChunkReader *reader);

/*
 * frontier.c: the set of chunks that a stream has consumed
 */

/*
 * A snapshot, in 64-bit transaction IDs: it holds the transactions below
 * next_xid that are not in "running".  A snapshot says nothing reliable about
 * the transaction that took it, so the first own_chunks chunks of own_xid are
 * named apart.
 */
typedef struct Frontier
{
	uint64 next_xid;
	int nrunning;
	uint64 *running; /* sorted; has own_xid if that is below next_xid */
	uint64 own_xid;	 /* or 0 */
	int32 own_chunks;
} Frontier;

/* All that a batch stores besides rows. */
typedef struct Progress
{
	int32 stream_id;
	Frontier frontier;
	int64 next_serial;	 /* numbers the groups and remembered rows in state tables */
	ItemPointerData tid; /* of the row as last seen; only a hint */
} Progress;

extern Frontier frontier_from_snapshot(Snapshot snapshot);
extern bool frontier_contains(const Frontier *frontier, uint64 xid, int32 number);
extern Frontier frontier_intersect(const Frontier *a, const Frontier *b);
extern bool snapshot_sees_xid(Snapshot snapshot, uint64 xid);
extern uint64 widen_recent_xid(TransactionId xid);
extern uint64 own_wide_xid(void);
extern uint64 restored_xid(uint64 xid);
extern void frontier_mark_restored(Frontier *frontier);
extern bool progress_read(Progress *progress, Snapshot snapshot);
extern void progress_store(Progress *progress);
extern void progress_delete(int32 stream_id);

/*
 * log_table.c: the table of chunks
 */

typedef struct LogEntry
{
	uint64 xid;
	int32 number;	   /* orders the chunks of its transaction, over all logs */
	TimestampTz stamp; /* when it was written, or its decoded transaction committed */
	Datum chunk;	   /* still toasted */
} LogEntry;

typedef struct LogScan LogScan;

/* Lets stamps be ordered across processes; NULL if the library is not preloaded. */
extern TimestampTz (*log_stamp_hook)(TimestampTz now);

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
extern bool log_trim(Oid source, Frontier *trimmed);

/*
 * decoded_chunks.c: chunks that are stored after their transaction has committed
 */
extern void log_expect_late_chunks(Oid log);
extern bool log_has_late_chunks(Oid log);
extern Snapshot log_later_snapshot(Snapshot snapshot);

#endif
