/*
 * subtransaction.h
 *	  Runs an action whose failure must not end the transaction.
 */
#ifndef STREAMEXT_UTIL_SUBTRANSACTION_H
#define STREAMEXT_UTIL_SUBTRANSACTION_H

typedef void (*SubtransactionAction)(void *arg);

/* Flags of subtransaction_run() */
#define SUBTRANSACTION_ROLL_BACK 0x01		  /* undo the action even if it succeeds */
#define SUBTRANSACTION_FREE_MEMORY 0x02		  /* free all that the action allocates */
#define SUBTRANSACTION_KEEP_RESOURCES 0x04	  /* its temporary files belong to the caller */
#define SUBTRANSACTION_CATCH_LOCK_ERRORS 0x08 /* return those too, rather than raise them */

extern ErrorData *subtransaction_run(SubtransactionAction action, void *arg, int flags);
extern ErrorData *subtransaction_try(SubtransactionAction action, void *arg);
extern ErrorData *subtransaction_rehearse(SubtransactionAction action, void *arg);
extern bool is_lock_error(const ErrorData *error);

#endif
