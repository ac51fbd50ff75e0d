/*
 * subtransaction.c
 *	  Runs an action whose failure must not end the transaction.
 *
 * The action runs in the caller's memory context.  A cancellation or a lock that is not
 * available says nothing about the action, so those errors are raised again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "util/subtransaction.h"

static ErrorData *run_subtransaction(SubtransactionAction action, void *arg, bool keeps_effects);

/* Runs an action in a subtransaction.  Returns its error, or NULL if its effects stand. */
ErrorData *
subtransaction_try(SubtransactionAction action, void *arg)
{
	return run_subtransaction(action, arg, true);
}

/* Runs an action in a subtransaction that is always rolled back.  Returns its error, or NULL. */
ErrorData *
subtransaction_rehearse(SubtransactionAction action, void *arg)
{
	return run_subtransaction(action, arg, false);
}

/* Whether an error only means that another transaction held a lock. */
bool
is_lock_error(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
}

/* The work of subtransaction_try() and subtransaction_rehearse(). */
static ErrorData *
run_subtransaction(SubtransactionAction action, void *arg, bool keeps_effects)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner resources = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		action(arg);
		if (keeps_effects)
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = resources;

	if (error != NULL && (error->sqlerrcode == ERRCODE_QUERY_CANCELED || is_lock_error(error)))
		ReThrowError(error);
	return error;
}
