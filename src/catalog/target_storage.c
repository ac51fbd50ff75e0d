/*
 * target_storage.c
 *	  How the tables that hold a stream's rows are stored.
 */
#include "postgres.h"

#include "catalog/options.h"
#include "catalog/streams.h"
#include "catalog/target_storage.h"
#include "mars3/mars3.h"

/* Whether the stream was created USING mars3. */
bool
stream_uses_mars3(const Stream *stream)
{
	const char *method = stream_option(stream, ACCESS_METHOD_OPTION);

	return method != NULL && strcmp(method, MARS3_NAME) == 0;
}

/* Gives a new target or partition with these ColumnDefs its access method and options. */
void
stream_describe_storage(const Stream *stream, List *columns, CreateStmt *create)
{
	List *sort_key = NIL;
	ListCell *cell;

	create->accessMethod = stream_uses_mars3(stream) ? MARS3_NAME : "heap";
	create->options = stream_storage_options(stream);
	if (!stream_uses_mars3(stream))
		return;

	foreach(cell, stream->order_by)
		sort_key =
			lappend(sort_key, list_nth_node(ColumnDef, columns, lfirst_int(cell) - 1)->colname);
	if (sort_key != NIL)
		create->options = lappend(create->options, mars3_sort_key_option(sort_key));
}
