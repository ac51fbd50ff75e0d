/*
 * subtransaction.h
 *	  Runs an action whose failure must not end the transaction.
 */
#ifndef STREAMEXT_UTIL_SUBTRANSACTION_H
#define STREAMEXT_UTIL_SUBTRANSACTION_H

typedef void (*SubtransactionAction)(void *arg);

extern ErrorData *subtransaction_try(SubtransactionAction action, void *arg);
extern ErrorData *subtransaction_rehearse(SubtransactionAction action, void *arg);
extern bool is_lock_error(const ErrorData *error);

#endif
