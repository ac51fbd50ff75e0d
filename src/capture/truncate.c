/*
 * truncate.c
 *	  Logs the rows that TRUNCATE removes.
 *
 * They can be read only before it, so the capture trigger is a BEFORE trigger.  Other BEFORE
 * triggers, of this table or of any other in the statement, may fire later and still write to
 * the table.  Their writes are captured as usual, and what each of them leaves behind is then
 * logged as removed too.
 *
 * PostgreSQL has no hook between the last BEFORE trigger and the truncation, so fmgr_hook
 * reports the end of each.  They are told from AFTER triggers and from nested calls by their
 * memory context, which the BEFORE triggers of one statement share.  This needs no utility
 * hook, so it also works without the preload, and in a logical replication worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/snapmgr.h"

#include "capture/logical/claim.h"
#include "capture/spec.h"
#include "capture/trigger.h"
#include "capture/truncate.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "log/chunk.h"

/* A leaf that a running TRUNCATE is to empty, for one of its logs. */
typedef struct Truncation
{
	Relation leaf; /* the statement keeps it open */
	Oid file;	   /* which the truncation replaces, unless it is new in this subtransaction */
	int32 log_id;
	CommandId command;			   /* under which its rows were last logged as removed */
	MemoryContext trigger_context; /* which holds this struct, and goes with the statement */
	MemoryContextCallback on_end;
	struct Truncation *next;
} Truncation;

static Truncation *truncations = NULL;
static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type next_call_hook;

static void install_hooks(void);
static bool wants_calls(Oid function);
static void on_call(FmgrHookEventType event, FmgrInfo *function, Datum *state);
static void undo_later_writes(Truncation *truncation);
static void forget_truncation(void *arg);

/*
 * Logs a leaf's rows as removed, from its BEFORE TRUNCATE trigger, and watches for writes by the
 * triggers that fire later.
 */
void
capture_truncation(Relation leaf, int32 log_id)
{
	Truncation *truncation = palloc(sizeof(Truncation));

	capture_all_rows(leaf, capture_spec(leaf, log_id), CHANGE_REMOVED);

	install_hooks();
	*truncation = (Truncation){.leaf = leaf,
							   .file = leaf->rd_rel->relfilenode,
							   .log_id = log_id,
							   .command = GetCurrentCommandId(false),
							   .trigger_context = CurrentMemoryContext,
							   .on_end = {.func = forget_truncation, .arg = truncation},
							   .next = truncations};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &truncation->on_end);
	truncations = truncation;
}

/* Installs the hooks at a process's first TRUNCATE of a source. */
static void
install_hooks(void)
{
	static bool installed = false;

	if (installed)
		return;
	next_needs_hook = needs_fmgr_hook;
	needs_fmgr_hook = wants_calls;
	next_call_hook = fmgr_hook;
	fmgr_hook = on_call;
	installed = true;
}

/* needs_fmgr_hook: other triggers, and the functions in their WHEN clauses that can write. */
static bool
wants_calls(Oid function)
{
	if (next_needs_hook != NULL && next_needs_hook(function))
		return true;
	return truncations != NULL && function != public_function("capture", InvalidOid) &&
		   (get_func_rettype(function) == TRIGGEROID ||
			func_volatile(function) == PROVOLATILE_VOLATILE);
}

/* fmgr_hook: after each later BEFORE TRUNCATE trigger, logs the removal of what it wrote. */
static void
on_call(FmgrHookEventType event, FmgrInfo *function, Datum *state)
{
	List *written = NIL;
	ListCell *cell;

	if (next_call_hook != NULL)
		next_call_hook(event, function, state);
	if (event != FHET_END)
		return;
	for (Truncation *truncation = truncations; truncation != NULL; truncation = truncation->next)
	{
		if (truncation->trigger_context == CurrentMemoryContext &&
			truncation->file == truncation->leaf->rd_rel->relfilenode &&
			compat_holds_lock(RelationGetRelid(truncation->leaf), RowExclusiveLock))
			written = lappend(written, truncation);
	}
	if (written != NIL)
		CommandCounterIncrement();
	foreach(cell, written)
		undo_later_writes(lfirst(cell));
}

/* Logs the opposite of what has been written to a leaf since its rows were logged as removed. */
static void
undo_later_writes(Truncation *truncation)
{
	Relation leaf = truncation->leaf;
	const CaptureSpec *spec = capture_spec(leaf, truncation->log_id);
	Snapshot earlier;
	Snapshot present;

	capture_claim_before_ddl(leaf, spec);
	present = RegisterSnapshot(GetLatestSnapshot());
	PushCopiedSnapshot(present);
	earlier = GetActiveSnapshot();
	earlier->curcid = truncation->command;

	/* A row that was deleted has been taken away twice, so it comes back before its deletion. */
	capture_rows(leaf, spec, earlier, present, CHANGE_ATTACHED, truncation->command);
	truncation->command = GetCurrentCommandId(true);
	capture_rows(leaf, spec, present, earlier, CHANGE_REMOVED, truncation->command);
	PopActiveSnapshot();
	UnregisterSnapshot(present);
}

/* Unlinks a Truncation when its statement's memory is freed, after success or failure. */
static void
forget_truncation(void *arg)
{
	Truncation **link = &truncations;

	while (*link != arg)
		link = &(*link)->next;
	*link = (*link)->next;
}
