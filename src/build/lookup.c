/*
 * lookup.c
 *	  Finds and locks the stream that a statement names.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/snapmgr.h"

#include "build/lookup.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "engine/engine.h"

/* Raises in parallel mode, a read-only transaction or a security-restricted operation. */
void
check_may_change_streams(const char *command)
{
	PreventCommandIfParallelMode(command);
	PreventCommandIfReadOnly(command);
	if (InSecurityRestrictedOperation())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot execute %s within a security-restricted operation", command),
				errhint("A stream's query and triggers cannot change streams."));
}

/*
 * Returns the stream with this name, unlocked.  If there is none, raises or, with missing_ok,
 * gives a notice and returns NULL.
 */
Stream *
find_stream(const RangeVar *name, bool missing_ok)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	if (OidIsValid(relid))
		return catalog_require_stream(relid);
	if (!missing_ok)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("stream \"%s\" does not exist", name->relname),
				errhint("The view streamext.streams lists the streams of this database."));
	ereport(NOTICE, errmsg("stream \"%s\" does not exist, skipping", name->relname));
	return NULL;
}

/* Finds a stream as find_stream() does, checks that the user owns it, and takes its lock. */
Stream *
find_own_stream(const RangeVar *name, bool missing_ok)
{
	int32 locked_id = 0;

	/* Waiting for the lock may change what the name means. */
	for (;;)
	{
		Stream *stream = find_stream(name, missing_ok);

		if (stream == NULL)
			return NULL;
		stream_check_owner(stream);
		if (stream->id == locked_id)
			return stream;
		engine_lock_stream(stream, true);
		locked_id = stream->id;
	}
}

/* The user's own stream with this name, locked with all that are connected to it. */
Stream *
lock_stream_to_refill(const RangeVar *name)
{
	Stream *stream = find_stream(name, false);

	stream_check_owner(stream);
	stream_check_format(stream);
	refuse_temporary(stream);
	engine_lock_group(stream->id);
	return find_own_stream(name, false);
}

/* Refuses a stream that a subscription has made for itself. */
void
refuse_temporary(const Stream *stream)
{
	if (stream_is_temporary(stream))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" belongs to a subscription", stream->name),
				errhint("It goes when its SUBSCRIBE statement ends."));
}
