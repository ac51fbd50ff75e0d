/*
 * unloaded.c
 *	  Watches DDL on a server that was started without the preload.
 *
 * Triggers go on capturing rows there, but no hook would see a partition leave or a
 * trigger be disabled.  So the extension has event triggers, which load the library
 * at a session's first DDL statement and install the hooks.  That one statement is
 * already past ProcessUtility_hook, and is watched from here.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/event_trigger.h"
#include "utils/memutils.h"

#include "capture/logical/slot.h"
#include "compat/compat.h"
#include "ddl/hook.h"
#include "ddl/objects.h"
#include "worker/worker.h"

PG_FUNCTION_INFO_V1(streamext_watch_ddl);

/* The session's first statement, until it ends or fails, and the subtransaction that it is in. */
static const Node *first_statement = NULL;
static SubTransactionId first_subtransaction;
static RunningStatement first_objects;
static Watch first_watch;

/* Whether streams needed the slot at one of this transaction's statements. */
static bool slot_was_needed = false;

static void start_statement(Node *statement);
static void end_statement(Node *statement);
static void leave_statement(void);
static void on_transaction(XactEvent event, void *arg);
static void on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
							  void *arg);

/* streamext_internal.watch_ddl(), at ddl_command_start and ddl_command_end. */
Datum
streamext_watch_ddl(PG_FUNCTION_ARGS)
{
	EventTriggerData *data = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("streamext_internal.watch_ddl() can only be called as an event trigger"));
	if (workers_are_preloaded())
		PG_RETURN_VOID();

	if (strcmp(data->event, "ddl_command_start") == 0)
		start_statement(data->parsetree);
	else
		end_statement(data->parsetree);
	PG_RETURN_VOID();
}

/* Installs the hooks, and stands in for them, if this is the first statement. */
static void
start_statement(Node *statement)
{
	static bool hooked = false;
	MemoryContext previous;

	slot_was_needed |= decoder_slot_is_usable() && decoder_slot_is_needed();
	if (hooked)
		return;

	ddl_hook_init();
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
	hooked = true;

	previous = MemoryContextSwitchTo(TopMemoryContext);
	first_watch = watch_begin(statement, PROCESS_UTILITY_TOPLEVEL);
	ddl_objects_enter(&first_objects, statement);
	first_statement = statement;
	first_subtransaction = GetCurrentSubTransactionId();
	MemoryContextSwitchTo(previous);
}

/* Finishes what start_statement() began. */
static void
end_statement(Node *statement)
{
	if (statement != first_statement)
		return;
	ddl_objects_finish(&first_objects);
	leave_statement();
	watch_end(statement, &first_watch);
}

/* Forgets the first statement, if it is still running. */
static void
leave_statement(void)
{
	if (first_statement != NULL)
		ddl_objects_leave(&first_objects);
	first_statement = NULL;
}

/*
 * Drops the slot with the last stream that needs it.  No decoder is there to do
 * that, and it would keep all WAL from now on.
 */
static void
on_transaction(XactEvent event, void *arg)
{
	bool was_needed = slot_was_needed;

	slot_was_needed = false;
	if (event == XACT_EVENT_ABORT)
		leave_statement();
	if (event == XACT_EVENT_PRE_COMMIT && was_needed && !decoder_slot_is_needed() &&
		decoder_slot_try_lock())
		decoder_slot_drop();
}

/* Notices that the first statement has failed in a subtransaction. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && id == first_subtransaction)
		leave_statement();
}
