/*
 * leaf.c
 *	  The triggers of one leaf for one log.
 *
 * A leaf has either a row trigger and a TRUNCATE trigger, or only a TRUNCATE trigger
 * of another name.  The latter is what tells the decoder to log the leaf's changes.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "catalog/pg_trigger.h"

#include "capture/capture.h"
#include "capture/condition.h"
#include "capture/leaf.h"
#include "capture/logical/claim.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/trigger_rows.h"
#include "compat/compat.h"

typedef enum TriggerRole
{
	ROLE_ROWS,
	ROLE_TRUNCATE,
	ROLE_DECODED,
	ROLES
} TriggerRole;

/* Triggers fire in name order.  "~" puts ours on TRUNCATE last, where it has less to do. */
static const char *const prefixes[ROLES] = {"streamext_capture_", "~streamext_capture_",
											"~streamext_logical_capture_"};

static TriggerDesc *copy_triggers(Relation leaf);
static void create_trigger(Oid leaf, int32 log_id, TriggerRole role);
static int16 row_events(Oid leaf);
static void drop_trigger(Oid leaf, int32 log_id, TriggerRole role);
static int32 log_id_as(const Trigger *trigger, TriggerRole role);
static int32 log_id_in_name(const char *name, TriggerRole role);

/* How a leaf's changes get into a log.  With must_work, only triggers that always fire count. */
LeafCapture
leaf_capture(Oid leaf, int32 log_id, bool must_work)
{
	Relation rel = table_open(leaf, NoLock);
	TriggerDesc *triggers = copy_triggers(rel);
	int ntriggers = triggers != NULL ? triggers->numtriggers : 0;
	bool found[ROLES] = {0};

	for (int i = 0; i < ntriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		for (TriggerRole role = 0; role < ROLES; role++)
			found[role] |= log_id_as(trigger, role) == log_id &&
						   (!must_work || trigger->tgenabled == TRIGGER_FIRES_ALWAYS);
	}
	FreeTriggerDesc(triggers);
	table_close(rel, NoLock);

	if (found[ROLE_DECODED])
		return LEAF_DECODED;
	return found[ROLE_ROWS] && found[ROLE_TRUNCATE] ? LEAF_TRIGGERED : LEAF_UNCAPTURED;
}

/* Gives a leaf the triggers for one kind of capture, in place of any that it has. */
void
leaf_install_triggers(Oid leaf, int32 log_id, bool decoded)
{
	bool was_decoded = leaf_capture(leaf, log_id, false) == LEAF_DECODED;

	for (TriggerRole role = 0; role < ROLES; role++)
	{
		if (decoded == (role == ROLE_DECODED))
			create_trigger(leaf, log_id, role);
		else
			drop_trigger(leaf, log_id, role);
	}
	if (decoded && !was_decoded)
		capture_cut(leaf, log_id);
}

/* Gives a leaf's row trigger for a log its condition, if the leaf has such a trigger. */
void
leaf_add_condition(Oid leaf, int32 log_id)
{
	Oid trigger = get_trigger_oid(leaf, psprintf("%s%d", prefixes[ROLE_ROWS], log_id), true);

	if (OidIsValid(trigger))
		capture_add_condition(leaf, trigger);
}

/* Drops whichever of a leaf's capture triggers for a log exist. */
void
leaf_remove_triggers(Oid leaf, int32 log_id)
{
	for (TriggerRole role = 0; role < ROLES; role++)
		drop_trigger(leaf, log_id, role);
}

/* Recreates a leaf's capture triggers, so that they are enabled ALWAYS again. */
void
capture_restore_triggers(Oid leaf, int32 log_id)
{
	leaf_install_triggers(leaf, log_id, leaf_capture(leaf, log_id, false) == LEAF_DECODED);
}

/* The numbers of the logs that take a table's changes from the WAL. */
List *
capture_decoded_logs(Relation leaf)
{
	TriggerDesc *triggers = copy_triggers(leaf);
	List *log_ids = NIL;

	if (triggers == NULL)
		return NIL;

	for (int i = 0; i < triggers->numtriggers; i++)
	{
		int32 log_id = log_id_as(&triggers->triggers[i], ROLE_DECODED);

		if (log_id != 0)
			log_ids = list_append_unique_int(log_ids, log_id);
	}
	FreeTriggerDesc(triggers);
	return log_ids;
}

/* The log that a trigger of this name would feed, or 0 if it is not the name of one of ours. */
int32
capture_trigger_log_id(const char *name)
{
	for (TriggerRole role = 0; role < ROLES; role++)
	{
		int32 log_id = log_id_in_name(name, role);

		if (log_id != 0)
			return log_id;
	}
	return 0;
}

/*
 * A copy of a leaf's triggers, or NULL if it has none.  CREATE TRIGGER does not wait for readers,
 * so any catalog lookup may replace the relcache's own.
 */
static TriggerDesc *
copy_triggers(Relation leaf)
{
	return CopyTriggerDesc(leaf->trigdesc);
}

/* Creates a leaf's capture trigger for one role, replacing any that exists. */
static void
create_trigger(Oid leaf, int32 log_id, TriggerRole role)
{
	CreateTrigStmt *trigger = makeNode(CreateTrigStmt);

	trigger->replace = true;
	trigger->trigname = psprintf("%s%d", prefixes[role], log_id);
	trigger->args = list_make1(makeString(psprintf("%d", log_id)));
	trigger->row = role == ROLE_ROWS;
	trigger->timing = trigger->row ? TRIGGER_TYPE_AFTER : TRIGGER_TYPE_BEFORE;
	trigger->events = trigger->row ? row_events(leaf) : TRIGGER_TYPE_TRUNCATE;
	ddl_add_trigger(leaf, trigger, "capture");
	if (trigger->row)
		leaf_add_condition(leaf, log_id);
}

/*
 * The events of a leaf's row trigger.  An input stream that stores nothing logs its inserts by
 * itself, so its trigger gets an event that cannot happen.
 */
static int16
row_events(Oid leaf)
{
	if (is_unstored_input(leaf))
		return TRIGGER_TYPE_UPDATE;
	if (is_input_stream(leaf))
		return TRIGGER_TYPE_INSERT;
	return TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;
}

/* Drops a leaf's capture trigger for one role, if it exists. */
static void
drop_trigger(Oid leaf, int32 log_id, TriggerRole role)
{
	Oid trigger = get_trigger_oid(leaf, psprintf("%s%d", prefixes[role], log_id), true);

	if (OidIsValid(trigger))
		ddl_remove_trigger(leaf, trigger);
}

/* Returns the log for which a trigger is the capture trigger in this role, or 0. */
static int32
log_id_as(const Trigger *trigger, TriggerRole role)
{
	int32 log_id = log_id_in_name(trigger->tgname, role);

	return log_id != 0 && trigger->tgfoid == public_function("capture", InvalidOid) ? log_id : 0;
}

/* The number after the role's prefix, or 0 if the name has no such prefix. */
static int32
log_id_in_name(const char *name, TriggerRole role)
{
	size_t length = strlen(prefixes[role]);

	return strncmp(name, prefixes[role], length) == 0 ? (int32) strtol(name + length, NULL, 10) : 0;
}
