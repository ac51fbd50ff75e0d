/*
 * store.h
 *	  Applies a delta to the table that holds its collection's rows.
 */
#ifndef STREAMEXT_TABLE_STORE_H
#define STREAMEXT_TABLE_STORE_H

#include "catalog/streams.h"
#include "plan/state.h"
#include "row/delta.h"
#include "table/table.h"

/* A table, and how changes are to be written to it. */
typedef struct StoreRequest
{
	Oid relid;
	const Locator *locator;
	bool keyed;				   /* the locator's columns tell rows apart */
	RowHints *hints;		   /* used only if keyed; may be NULL */
	const Stream *partitioned; /* the stream, if this is its table and has partitions */
	bool may_swap_values;	   /* under a unique index, delete and insert in place of updating */
	bool reports_progress;	   /* count the rows as those of a fill */
	List *former_widths; /* a row may have NULL after so many columns, as they were appended */
	RowSink *observer;	 /* is given each row that is written; may be NULL */
} StoreRequest;

extern int64 store_changes(const StoreRequest *request, Delta **delta);

#endif
