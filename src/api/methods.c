/*
 * methods.c
 *	  Chooses the MonitorMethods of a stream: local or distributed.
 */
#include "postgres.h"

#include "api/methods.h"
#include "catalog/streams.h"
#include "citus/citus.h"
#include "util/assertions.h"

static const MonitorMethods local_methods = {
	.sync = local_sync,
	.verify = local_verify,
	.status = local_status,
	.statistics = local_statistics,
	.list_rejected_rows = local_list_rejected_rows,
	.forget_rejected_rows = local_forget_rejected_rows,
};

static const MonitorMethods distributed_methods = {
	.sync = distributed_sync,
	.verify = citus_verify,
	.status = citus_status,
	.statistics = citus_statistics,
	.list_rejected_rows = citus_list_rejected_rows,
	.forget_rejected_rows = citus_forget_rejected_rows,
};

/* Returns the methods of a stream.  Both tables are checked, since most tests run without Citus. */
const MonitorMethods *
monitor_methods(const Stream *stream)
{
	StreamAssertAllMethods(&local_methods);
	StreamAssertAllMethods(&distributed_methods);
	return stream_is_distributed(stream) ? &distributed_methods : &local_methods;
}
