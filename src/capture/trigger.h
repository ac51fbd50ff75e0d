/*
 * trigger.h
 *	  Logs a table's rows and changes, as the capture trigger does.
 */
#ifndef STREAMEXT_CAPTURE_TRIGGER_H
#define STREAMEXT_CAPTURE_TRIGGER_H

#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "capture/spec.h"
#include "catalog/streams.h"
#include "log/chunk.h"

extern void capture_all_rows(Relation leaf, const CaptureSpec *spec, ChangeKind kind);
extern void capture_rows(Relation leaf, const CaptureSpec *spec, Snapshot snapshot, Snapshot except,
						 ChangeKind kind, CommandId command);
extern void capture_change(const CaptureSpec *spec, ChangeKind kind, CommandId command,
						   TupleTableSlot *slot, TupleTableSlot *new_slot);
extern CommandId capture_command_that_wrote(HeapTuple tuple);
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

#endif
