/*
 * temporary.c
 *	  The streams that last only as long as a SUBSCRIBE statement.
 *
 * Such a stream is known by its table being in the internal schema.  The statement
 * holds a session lock on it, which any error, disconnection or crash releases,
 * and which no dump or copy of the database has.  A worker drops the stream once
 * that lock is free.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"

#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"

static LOCKTAG claim_tag(const Stream *stream);

/* Whether a stream belongs to a SUBSCRIBE statement. */
bool
stream_is_temporary(const Stream *stream)
{
	return get_rel_namespace(stream->target) == get_namespace_oid(INTERNAL_SCHEMA, false);
}

/*
 * Protects a new temporary stream from being dropped, across commits, until a transaction of this
 * session aborts.
 */
void
stream_claim(const Stream *stream)
{
	LOCKTAG tag = claim_tag(stream);

	(void) LockAcquire(&tag, ShareLock, true, false);
}

/* Whether a stream is temporary and its statement has ended. */
bool
stream_is_abandoned(const Stream *stream)
{
	LOCKTAG tag = claim_tag(stream);

	return stream_is_temporary(stream) &&
		   LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

/* The lock that stands for a claim.  It conflicts with no lock on the table. */
static LOCKTAG
claim_tag(const Stream *stream)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, stream->target, 0);
	return tag;
}
