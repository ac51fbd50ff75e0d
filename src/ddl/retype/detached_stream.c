/*
 * detached_stream.c
 *	  A stream that is detached for a change of type, and the error if it cannot follow the change.
 */
#include "postgres.h"

#include "ddl/retype/detached_stream.h"
#include "engine/owner/owner.h"
#include "util/relation.h"

/* The one of some DetachedStreams that has an ID, or NULL. */
DetachedStream *
detached_stream_find(List *streams, int32 stream_id)
{
	ListCell *cell;

	foreach(cell, streams)
	{
		if (((DetachedStream *) lfirst(cell))->stream->id == stream_id)
			return lfirst(cell);
	}
	return NULL;
}

/* Runs an action on a DetachedStream, and refuses the statement if that fails. */
void
detached_stream_run(SubtransactionAction action, DetachedStream *detached)
{
	ErrorData *error = owner_try_quietly(detached->stream, action, detached);

	if (error == NULL)
		return;

	/* A refusal already names a stream, which is further down. */
	if (error->funcname != NULL && strcmp(error->funcname, "detached_stream_refuse") == 0)
		ReThrowError(error);
	detached_stream_refuse_for_error(detached, error);
}

/* Refuses the statement for a stream's error.  Another role sees only one that quotes no data. */
void
detached_stream_refuse_for_error(const DetachedStream *detached, const ErrorData *error)
{
	if (!detached->is_own && error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED &&
		error->sqlerrcode != ERRCODE_UNDEFINED_FUNCTION)
		detached_stream_refuse(
			detached, psprintf("Reason: SQLSTATE %s.", unpack_sql_state(error->sqlerrcode)), NULL);
	detached_stream_refuse(
		detached,
		psprintf("Reason: %s.%s%s", error->message, error->detail != NULL ? "\n" : "",
				 error->detail != NULL ? error->detail : ""),
		error->funcname != NULL && strcmp(error->funcname, "omitted_casts_check") == 0 ? error->hint
																					   : NULL);
}

/* Refuses the statement because of a stream.  The hint, if any, comes before the usual one. */
void
detached_stream_refuse(const DetachedStream *detached, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot alter type of %s because stream \"%s\" could not follow",
				   detached->retyping->first->description, detached->stream->name),
			errdetail_internal("%s", detail),
			errhint("%s%sAdd a column of the new type instead, or first run: DROP STREAM %s;",
					hint != NULL ? hint : "", hint != NULL ? "  " : "",
					qualified_relation_name(detached->stream->target)));
}
