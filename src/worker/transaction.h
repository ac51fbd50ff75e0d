/*
 * transaction.h
 *	  A background process's settings, and a worker's transactions.  worker.c has the code.
 */
#ifndef STREAMEXT_WORKER_TRANSACTION_H
#define STREAMEXT_WORKER_TRANSACTION_H

extern void worker_apply_settings(void);
extern void worker_begin_transaction(const char *activity, bool others_wait);
extern void worker_commit(void);
extern void worker_abort(void);

#endif
