/*
 * lock_waiters.c
 *	  Which statements may interrupt a batch that holds a lock they need.
 *
 * A session only declares its statement's policy in shared memory, and then queues for its locks
 * as usual.  The launcher finds it there.  So no list of the locks that a statement takes is
 * needed, PostgreSQL has checked its privileges by then, and it gets the lock before the retry.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/names.h"
#include "catalog/streams.h"
#include "worker/lock_waiters.h"

/* Written by its own process and read without a lock.  A stale value misleads for one poll. */
typedef struct Declaration
{
	int pid; /* a process that exits in a statement leaves its declaration behind */
	WaitPolicy policy;
	int deadlock_timeout_ms;
} Declaration;

static volatile Declaration *declarations = NULL; /* by position in ProcGlobal->allProcs */
static WaitPolicy my_policy = WAIT_UNDECLARED;
static ProcessUtility_hook_type next_utility_hook;

static void on_utility(PlannedStmt *planned, const char *text, bool read_only,
					   ProcessUtilityContext context, ParamListInfo params,
					   QueryEnvironment *environment, DestReceiver *dest,
					   QueryCompletion *completion);
static WaitPolicy policy_of(Node *statement);
static bool drops_stream(const DropStmt *statement);
static bool is_blocked_by(int waiter_pid, int holder_pid);

/* Installs the hook, at preload.  It must run before any other that takes a statement's locks. */
void
lock_waiters_init(void)
{
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
}

/* The shared memory that lock_waiters_shmem_init() takes. */
Size
lock_waiters_shmem_size(void)
{
	return mul_size(MaxBackends, sizeof(Declaration));
}

/* Creates the sessions' declarations, or finds them. */
void
lock_waiters_shmem_init(void)
{
	bool found;
	Declaration *all = ShmemInitStruct("streamext lock waiters", lock_waiters_shmem_size(), &found);

	if (!found)
		memset(all, 0, lock_waiters_shmem_size());
	declarations = all;
}

/* Sets this session's policy.  Returns the former, which the caller restores even on error. */
pg_attribute_hot WaitPolicy
lock_waiters_declare(WaitPolicy policy)
{
	WaitPolicy former = my_policy;

	my_policy = policy;
	if (declarations != NULL)
		declarations[MyProc - ProcGlobal->allProcs] = (Declaration){
			.pid = MyProcPid, .policy = policy, .deadlock_timeout_ms = DeadlockTimeout};
	return former;
}

/*
 * Returns why a worker's batch must yield to a session that it blocks, if it must.  Only locks on
 * relations count: CREATE INDEX CONCURRENTLY on any table waits for the batch's transaction.
 */
InterruptCause
lock_waiters_find_cause(int worker_pid, bool is_retry)
{
	TimestampTz now = GetCurrentTimestamp();

	for (int i = 0; i < MaxBackends; i++)
	{
		PGPROC *process = &ProcGlobal->allProcs[i];
		Declaration declared = declarations[i];
		TimestampTz since = (TimestampTz) pg_atomic_read_u64(&process->waitStart);
		bool is_overdue = declared.policy == WAIT_AS_DDL && !is_retry && since != 0 &&
						  now >= since + MILLISECONDS(declared.deadlock_timeout_ms);

		if ((is_overdue || declared.policy == WAIT_INTERRUPTING) && declared.pid == process->pid &&
			process->wait_event_info == (PG_WAIT_LOCK | LOCKTAG_RELATION) &&
			is_blocked_by(declared.pid, worker_pid))
			return is_overdue ? INTERRUPT_FOR_DDL : INTERRUPT_FOR_COMMAND;
	}
	return INTERRUPT_NONE;
}

/* ProcessUtility_hook: declares a statement's policy, unless it is part of one that has. */
static pg_attribute_hot void
on_utility(PlannedStmt *planned, const char *text, bool read_only, ProcessUtilityContext context,
		   ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest,
		   QueryCompletion *completion)
{
	WaitPolicy former = lock_waiters_declare(
		my_policy != WAIT_UNDECLARED ? my_policy : policy_of(planned->utilityStmt));

	PG_TRY();
	{
		next_utility_hook(planned, text, read_only, context, params, environment, dest, completion);
	}
	PG_FINALLY();
	{
		(void) lock_waiters_declare(former);
	}
	PG_END_TRY();
}

/* The policy of one of PostgreSQL's utility statements.  Those that run queries declare none. */
static WaitPolicy
policy_of(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CallStmt:
		case T_CopyStmt:
		case T_CreateTableAsStmt:
		case T_DeclareCursorStmt:
		case T_DoStmt:
		case T_ExecuteStmt:
		case T_ExplainStmt:
		case T_FetchStmt:
		case T_TransactionStmt:
			return WAIT_UNDECLARED;
		case T_DropStmt:
			return drops_stream((DropStmt *) statement) ? WAIT_INTERRUPTING : WAIT_AS_DDL;
		default:
			return WAIT_AS_DDL;
	}
}

/* Whether a DROP names a stream, and so is another spelling of DROP STREAM. */
static bool
drops_stream(const DropStmt *statement)
{
	ListCell *cell;

	if (statement->removeType != OBJECT_TABLE || !catalog_is_installed())
		return false;
	foreach(cell, statement->objects)
	{
		Oid relid = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);

		if (OidIsValid(relid) && catalog_stream_by_target(relid) != NULL)
			return true;
	}
	return false;
}

/* Whether one process waits for a lock because of another. */
static bool
is_blocked_by(int waiter_pid, int holder_pid)
{
	ArrayType *blockers =
		DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(waiter_pid)));
	const int32 *pids = (const int32 *) ARR_DATA_PTR(blockers);
	int count = ArrayGetNItems(ARR_NDIM(blockers), ARR_DIMS(blockers));

	for (int i = 0; i < count; i++)
	{
		if (pids[i] == holder_pid)
			return true;
	}
	return false;
}
