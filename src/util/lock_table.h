/*
 * lock_table.h
 *	  The size of the server's shared lock table.
 */
#ifndef STREAMEXT_UTIL_LOCK_TABLE_H
#define STREAMEXT_UTIL_LOCK_TABLE_H

#include "access/twophase.h"
#include "miscadmin.h"
#include "storage/lock.h"

/* How many objects all transactions together can count on locking. */
static inline int
lock_table_size(void)
{
	return (int) Min((int64) max_locks_per_xact * (MaxBackends + max_prepared_xacts), PG_INT32_MAX);
}

#endif
