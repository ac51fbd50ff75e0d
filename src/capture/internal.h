/*
 * internal.h
 *	  What the files of this folder share.
 */
#ifndef STREAMEXT_CAPTURE_INTERNAL_H
#define STREAMEXT_CAPTURE_INTERNAL_H

#include "access/htup_details.h"
#include "executor/tuptable.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

#include "catalog/streams.h"
#include "log/log.h"
#include "row/row_format.h"

#define CHUNK_TARGET_SIZE (64 * 1024)
#define CLAIM_TABLE "claim"

struct LogicalDecodingContext;
struct ReorderBufferTXN;

/* What to log of one leaf table, for all streams on one source. */
typedef struct CaptureSpec
{
	int32 log_id;
	Oid source;
	Oid log;   /* invalid if no stream reads the table through this log */
	int needs; /* NEEDS_* of all those streams */
	int ncolumns;
	PackedColumn *columns; /* numbered as in the source */
	AttrNumber *attnums;   /* the same columns, numbered as in the leaf */
	AttrNumber last_attnum;
} CaptureSpec;

/* Room for the columns of one row. */
typedef struct RowSpace
{
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
} RowSpace;

/* spec.c */
extern const CaptureSpec *capture_spec(Relation leaf, int32 log_id);
extern const CaptureSpec *capture_spec_in(Oid source, Relation leaf, int32 log_id);

/* Whether a chunk holds just the columns of a spec. */
static inline bool
capture_fits_writer(const CaptureSpec *spec, const ChunkWriter *writer)
{
	return writer->ncolumns == spec->ncolumns &&
		   memcmp(writer->columns, spec->columns, spec->ncolumns * sizeof(PackedColumn)) == 0;
}

/* buffer.c */
extern void capture_buffer_add(const CaptureSpec *spec, ChangeKind kind, CommandId command,
							   const ChunkRow *row, const ChunkRow *new_row);

/* trigger.c */
extern void capture_all_rows(Relation leaf, const CaptureSpec *spec, ChangeKind kind);
extern void capture_rows(Relation leaf, const CaptureSpec *spec, Snapshot snapshot, Snapshot except,
						 ChangeKind kind, CommandId command);
extern void capture_change(const CaptureSpec *spec, ChangeKind kind, CommandId command,
						   TupleTableSlot *slot, TupleTableSlot *new_slot);
extern bool capture_rows_differ(const CaptureSpec *spec, const ChunkRow *a, const ChunkRow *b);

/* Whether any stream cares about an insert, update or delete. */
static inline bool
capture_is_wanted(const CaptureSpec *spec, ChangeKind kind, const ChunkRow *row,
				  const ChunkRow *new_row)
{
	if (kind == CHANGE_INSERT)
		return (spec->needs & (NEEDS_ROWS | NEEDS_INSERT_EVENTS)) != 0;
	if (kind == CHANGE_DELETE)
		return (spec->needs & (NEEDS_ROWS | NEEDS_DELETE_EVENTS)) != 0;
	return (spec->needs & NEEDS_UPDATE_EVENTS) ||
		   ((spec->needs & NEEDS_ROWS) && capture_rows_differ(spec, row, new_row));
}

/* truncate.c */
extern void capture_truncation(Relation leaf, int32 log_id);

/* install.c */
extern List *capture_leaves(Oid relid, LOCKMODE lockmode);
extern void capture_arm(Oid source, int32 log_id, bool decoded);

/* leaf.c */
typedef enum LeafCapture
{
	LEAF_UNCAPTURED,
	LEAF_TRIGGERED,
	LEAF_DECODED
} LeafCapture;

extern LeafCapture leaf_capture(Oid leaf, int32 log_id, bool must_work);
extern void leaf_arm(Oid leaf, int32 log_id, bool decoded);
extern void leaf_disarm(Oid leaf, int32 log_id);
extern List *capture_decoded_logs(Relation leaf);

/* method.c */
extern bool capture_prepare_new_leaf(Oid source, Oid leaf);

/* claim.c */
extern void capture_claim(Oid source, int32 log_id);
extern void capture_claim_before_ddl(Relation leaf, const CaptureSpec *spec);
extern void capture_cut(Oid leaf, int32 log_id);

/* spool.c */
extern void spool_create(void);
extern bool spool_exists(void);
extern void spool_add(Oid log, int32 log_id, const LogEntry *entry);
extern void spool_withdraw(Oid log, uint64 xid, int32 below);
extern Oid spool_lock_logs(void);
extern void spool_write(void);

/* bisect.c */
extern bool skip_record(struct LogicalDecodingContext *context);
extern void skip_table(Relation rel, const struct ReorderBufferTXN *txn);
extern bool skip_wants_catalog(void);
extern void skip_look_up_files(void);

#endif
