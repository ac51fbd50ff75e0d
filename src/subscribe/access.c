/*
 * access.c
 *	  Who may follow the changes of a stream.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/rls.h"

#include "catalog/history.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "subscribe/access.h"
#include "util/refusal.h"

/* Raises unless the user may follow a stream that the user has named. */
void
follower_check_stream(const Stream *stream)
{
	if (stream_is_temporary(stream))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" belongs to another subscriber", stream->name),
				errhint("The view streamext.streams lists the streams of this database."));
	follower_check_privileges(stream);
	if (stream_is_distributed(stream))
		not_supported(NULL, -1, "SUBSCRIBE to a distributed stream",
					  "Subscribe to each of its shards, on their nodes.");
}

/* Raises unless the user may see all rows and columns of a stream. */
void
follower_check_privileges(const Stream *stream)
{
	if (pg_class_aclcheck(stream->target, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for stream %s", stream->name),
				errhint("Following its changes needs the SELECT privilege on the whole stream."));
	if (check_enable_rls(stream->target, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row security applies to stream \"%s\"", stream->name),
				errhint("Whoever follows its changes must be exempt from its policies."));
}

/* Raises if a stream is broken, since its followers would wait for changes that never come. */
void
follower_check_unbroken(const Stream *stream)
{
	if (stream->broken != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is broken", stream->name),
				errdetail("Reason: %s.", stream->broken),
				stream_is_temporary(stream) ? errhint("Subscribe again.")
											: errhint_broken_stream(stream));
}
