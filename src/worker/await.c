/*
 * await.c
 *	  Lets a subscriber's process wait for what workers do.
 */
#include "postgres.h"

#include "utils/wait_event.h"

#include "util/subtransaction.h"
#include "worker/shared.h"
#include "worker/status.h"
#include "worker/worker.h"

/*
 * Waits for any batch to end, or for the timeout, and returns whether workers_change_count() of
 * the log differs from "seen".
 */
bool
workers_await_change(int32 log_id, uint64 seen, long timeout_ms)
{
	ConditionVariablePrepareToSleep(&worker_shared->batch_done);
	if (workers_change_count(log_id) == seen)
		(void) ConditionVariableTimedSleep(&worker_shared->batch_done, timeout_ms,
										   PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
	return workers_change_count(log_id) != seen;
}

/*
 * Raises the error of a stream's last batch, if that failed for a reason other than a lock.  Only
 * the stream's owner may be shown it.
 */
void
workers_raise_failure(Oid target)
{
	StreamStatus status;

	status_read(target, &status);
	if (status.failures == 0 || is_lock_error(&(ErrorData){.sqlerrcode = status.error_code}))
		return;
	ereport(ERROR, errcode(status.error_code), errmsg_internal("%s", status.error_message),
			status.error_detail[0] != '\0' ? errdetail_internal("%s", status.error_detail) : 0,
			status.error_hint[0] != '\0' ? errhint("%s", status.error_hint) : 0);
}
