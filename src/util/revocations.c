/*
 * revocations.c
 *	  Keeps a session from reading rows by a privilege that their transaction took away.
 *
 * A commit first makes its rows visible, then sends its cache invalidations, and last releases its
 * locks.  REVOKE locks nothing that a reader does, so between the first two steps a reader would
 * see the new rows under the old privileges.  A stream's readers are woken at just that moment.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/inval.h"

#include "util/revocations.h"

/* These conflict with each other but not with themselves, and a standby grants the second. */
#define ANNOUNCING_LOCK ShareLock
#define PROBING_LOCK RowExclusiveLock

static LOCKTAG announcement_tag(void);
static void await_ending_transactions(void);

/* Makes it known, until the transaction has ended, that it may have taken a privilege away. */
void
revocations_announce(void)
{
	LOCKTAG tag = announcement_tag();

	(void) LockAcquire(&tag, ANNOUNCING_LOCK, false, false);
}

/*
 * Makes the system caches show every lost privilege whose transaction a snapshot taken before now
 * sees.  This never waits for a transaction that is still open.
 */
void
revocations_accept(void)
{
	LOCKTAG tag = announcement_tag();

	if (LockAcquire(&tag, PROBING_LOCK, false, true) != LOCKACQUIRE_NOT_AVAIL)
		(void) LockRelease(&tag, PROBING_LOCK, false);
	else
		await_ending_transactions();
	AcceptInvalidationMessages();
}

/* The lock that stands for the privileges of all roles.  Roles span the databases. */
static LOCKTAG
announcement_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, AuthIdRelationId, InvalidOid, 0);
	return tag;
}

/* Waits for the transactions that no longer count as running, but still hold their locks. */
static void
await_ending_transactions(void)
{
	LockData *status = GetLockStatusData();

	for (int i = 0; i < status->nelements; i++)
	{
		const LOCKTAG *tag = &status->locks[i].locktag;

		if (tag->locktag_type == LOCKTAG_TRANSACTION &&
			!TransactionIdIsInProgress(tag->locktag_field1))
			XactLockTableWait(tag->locktag_field1, NULL, NULL, XLTW_None);
	}
	pfree(status->locks);
	pfree(status);
}
