/*
 * commit_warning.c
 *	  Tells a commit that would wait for streams that it does not wait for distributed ones.
 *
 * The nodes commit after the coordinator, which can by then no longer ask them anything.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "capture/written.h"
#include "catalog/streams.h"
#include "citus/internal.h"
#include "worker/commit_wait.h"

static void on_transaction(XactEvent event, void *arg);
static bool has_written_source(const Stream *stream);

/* Registers the callback that gives the warning. */
void
citus_commit_warning_init(void)
{
	RegisterXactCallback(on_transaction, NULL);
}

/* Transaction callback: warns of each distributed stream that reads a table which was written. */
static void
on_transaction(XactEvent event, void *arg)
{
	ListCell *cell;

	if (event != XACT_EVENT_PRE_COMMIT || !commit_wait_is_enabled() || !IsNormalProcessingMode())
		return;
	foreach(cell, catalog_distributed_streams())
	{
		const Stream *stream = lfirst(cell);

		if (has_written_source(stream))
			ereport(WARNING, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("commit does not wait for stream \"%s\", which is distributed",
						   stream->name),
					errhint("Call streamext.sync() after the commit, in place of setting "
							"streamext.synchronous_commit."));
	}
}

/* Whether this transaction has opened one of a distributed stream's sources for writing. */
static bool
has_written_source(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		if (capture_has_written(capture_write_witnesses(stream, lfirst(cell))))
			return true;
	}
	return false;
}
