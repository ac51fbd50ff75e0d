/*
 * lock_table.c
 *	  The size of the server's shared lock table.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "util/lock_table.h"

/* How many objects all transactions together can count on locking. */
int
lock_table_size(void)
{
	return (int) Min((int64) max_locks_per_xact * (MaxBackends + max_prepared_xacts), PG_INT32_MAX);
}

/*
 * Raises if creating some objects takes more locks than the table holds.  Running out of locks
 * would come only after long work, and could make other sessions fail too.  The advice is a clause
 * that says how to need fewer.
 */
void
lock_table_require(int nlocks, const char *objects, const char *advice)
{
	if (nlocks > lock_table_size())
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("the server's lock table is too small for creating %s", objects),
				errdetail("That takes about %d locks, and the table holds %d.", nlocks,
						  lock_table_size()),
				errhint("%s, or raise max_locks_per_transaction to at least %d.", advice,
						nlocks / (MaxBackends + max_prepared_xacts) + 1));
}
