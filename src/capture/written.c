/*
 * written.c
 *	  Tells whether a transaction has changed a stream's source.
 *
 * A change leaves ROW EXCLUSIVE on some relation, its "witness".  Locks follow savepoints, and
 * stay with a prepared transaction, so writers need keep no record of their own.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"

#include "capture/written.h"
#include "catalog/names.h"
#include "compat/compat.h"

/*
 * Returns the OIDs of the witnesses of a change to a source.  With trigger capture that is the log.
 * Where no trigger runs, it is also the tables, which a statement locks even if it changes no row.
 */
List *
capture_write_witnesses(const Stream *stream, const StreamSource *source)
{
	List *witnesses = NIL;

	if (stream_is_logical(stream) || stream_is_distributed(stream))
		witnesses = find_all_inheritors(source->relid, NoLock, NULL);
	if (!stream_is_distributed(stream))
		witnesses = lappend_oid(witnesses, internal_relid(log_table_name(source->log_id)));
	return witnesses;
}

/* Whether the current transaction has written to any of these.  Call capture_flush() first. */
bool
capture_has_written(const List *witnesses)
{
	ListCell *cell;

	foreach(cell, witnesses)
	{
		if (compat_holds_lock(lfirst_oid(cell), RowExclusiveLock))
			return true;
	}
	return false;
}
