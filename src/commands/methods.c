/*
 * methods.c
 *	  Chooses the StatementMethods of a stream: local or distributed.
 */
#include "postgres.h"

#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "citus/citus.h"
#include "commands/methods.h"
#include "syntax/syntax.h"
#include "util/assertions.h"

static const StatementMethods local_methods = {
	.prepare = local_prepare,
	.protect_target = ddl_protect_target,
	.create = local_create,
	.refresh = local_refresh,
	.alter = local_alter,
	.describe_target = local_describe_target,
};

static const StatementMethods distributed_methods = {
	.prepare = citus_prepare,
	.protect_target = citus_protect_target,
	.create = citus_create,
	.refresh = citus_refresh,
	.alter = citus_alter,
	.describe_target = citus_describe_target,
};

static const StatementMethods *choose_methods(bool is_distributed);

/* Returns the methods of an existing stream. */
const StatementMethods *
statement_methods(const Stream *stream)
{
	return choose_methods(stream_is_distributed(stream));
}

/* Returns the methods of the stream that a CREATE STREAM with this analyzed query asks for. */
const StatementMethods *
statement_methods_for_new(const StreamStmt *stmt, Query *query)
{
	return choose_methods(citus_takes_stream(stmt, query));
}

/* Returns one of the tables of methods.  Both are checked, since most tests run without Citus. */
static const StatementMethods *
choose_methods(bool is_distributed)
{
	StreamAssertAllMethods(&local_methods);
	StreamAssertAllMethods(&distributed_methods);
	return is_distributed ? &distributed_methods : &local_methods;
}
