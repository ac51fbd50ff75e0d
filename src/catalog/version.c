/*
 * version.c
 *	  Tells whether what a database has stored is of this library's version.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/names.h"
#include "catalog/stream_fields.h"
#include "catalog/streams.h"
#include "catalog/version.h"

#define UPDATE_NEEDED                                                                              \
	"the extension is older than its library; run: ALTER EXTENSION streamext UPDATE;"

/*
 * Raises an error unless the extension in this database has been updated to the library's
 * version.
 */
void
catalog_require_current(void)
{
	const char *newest_column = stream_fields[stream_field_count - 1].column;

	if (get_attnum(internal_relid("stream"), newest_column) == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_STREAM_FORMAT_MISMATCH),
				errmsg("extension \"streamext\" is older than its library"),
				errhint("Run: ALTER EXTENSION streamext UPDATE;"));
}

/* Why this library must leave a stream alone, or NULL if it can maintain it. */
const char *
stream_format_problem(const Stream *stream)
{
	if (stream->format < STREAM_FORMAT)
		return UPDATE_NEEDED;
	if (stream->format > STREAM_FORMAT)
		return "it was built by a later version of streamext; install that, and restart the server";
	return NULL;
}

/* Raises an error unless this library can maintain a stream. */
void
stream_check_format(const Stream *stream)
{
	if (stream->format == STREAM_FORMAT)
		return;
	ereport(ERROR, errcode(ERRCODE_STREAM_FORMAT_MISMATCH),
			errmsg("stream \"%s\" was built by another version of streamext", stream->name),
			stream->format < STREAM_FORMAT
				? errhint("Run: ALTER EXTENSION streamext UPDATE;")
				: errhint("Install that later version, and restart the server."));
}
