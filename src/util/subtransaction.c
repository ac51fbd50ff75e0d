/*
 * subtransaction.c
 *	  Runs an action whose failure must not end the transaction.
 *
 * A cancellation or a lock that is not available says nothing about the action, so those errors
 * are raised again.  The action runs in the caller's memory context, unless a flag says otherwise.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "util/subtransaction.h"

/* Runs an action in a subtransaction.  Returns its error, or NULL if its effects stand. */
ErrorData *
subtransaction_try(SubtransactionAction action, void *arg)
{
	return subtransaction_run(action, arg, 0);
}

/* Runs an action in a subtransaction that is always rolled back.  Returns its error, or NULL. */
ErrorData *
subtransaction_rehearse(SubtransactionAction action, void *arg)
{
	return subtransaction_run(action, arg, SUBTRANSACTION_ROLL_BACK);
}

/* Whether an error only means that another transaction held a lock. */
bool
is_lock_error(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
}

/*
 * Runs an action in a subtransaction.  Returns its error, in the caller's memory context, or
 * NULL.
 */
ErrorData *
subtransaction_run(SubtransactionAction action, void *arg, int flags)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner resources = CurrentResourceOwner;
	MemoryContext work =
		(flags & SUBTRANSACTION_FREE_MEMORY)
			? AllocSetContextCreate(caller, "streamext subtransaction", ALLOCSET_DEFAULT_SIZES)
			: caller;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(work);
	if (flags & SUBTRANSACTION_KEEP_RESOURCES)
		CurrentResourceOwner = resources;
	PG_TRY();
	{
		action(arg);
		if (flags & SUBTRANSACTION_ROLL_BACK)
			RollbackAndReleaseCurrentSubTransaction();
		else
			ReleaseCurrentSubTransaction();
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
	if (work != caller)
		MemoryContextDelete(work);

	if (error != NULL && (error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
						  (is_lock_error(error) && !(flags & SUBTRANSACTION_CATCH_LOCK_ERRORS))))
		ReThrowError(error);
	return error;
}
