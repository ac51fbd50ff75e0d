/*
 * broken.c
 *	  Raises and recognizes the error that says that a stream's state can no longer be trusted.
 */
#include "postgres.h"

#include "util/broken.h"

/* Gives up on the present stream, whose state can no longer be trusted. */
void
report_broken(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("%s", reason),
			errhint("REFRESH STREAM recomputes the stream.  If it has history, ALTER STREAM ... "
					"RESUME FORCE keeps that."));
}

/* Whether report_broken() raised an error.  PostgreSQL and users' code raise the same SQLSTATE. */
bool
is_broken_error(const ErrorData *error)
{
	return error->funcname != NULL && strcmp(error->funcname, "report_broken") == 0;
}
