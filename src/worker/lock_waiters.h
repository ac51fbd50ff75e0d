/*
 * lock_waiters.h
 *	  Which statements may interrupt a batch that holds a lock they need.
 */
#ifndef STREAMEXT_WORKER_LOCK_WAITERS_H
#define STREAMEXT_WORKER_LOCK_WAITERS_H

#include "worker/shared.h"

/* What a statement does about a long batch that blocks it. */
typedef enum WaitPolicy
{
	WAIT_UNDECLARED,  /* it waits, but a statement that it runs has a policy of its own */
	WAIT_FOR_BATCH,	  /* it waits for the batch to end */
	WAIT_AS_DDL,	  /* it interrupts the batch after deadlock_timeout, unless that is a retry */
	WAIT_INTERRUPTING /* it interrupts the batch */
} WaitPolicy;

extern void lock_waiters_init(void);
extern Size lock_waiters_shmem_size(void);
extern void lock_waiters_shmem_init(void);
extern WaitPolicy lock_waiters_declare(WaitPolicy policy);
extern InterruptCause lock_waiters_find_cause(int worker_pid, bool is_retry);

#endif
