/*
 * touch.c
 *	  Notes the objects that a statement touches, and has them examined when it ends.
 *
 * An object's former self is read from the catalogs with the command ID at which its
 * statement began.  So nothing is copied beforehand, and no name is resolved twice.  A touch
 * whose subtransaction was rolled back shows no difference.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_database.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/names.h"
#include "ddl/meaning/change.h"
#include "ddl/meaning/meaning.h"

/* An object that a statement has created, altered or dropped. */
typedef struct Touch
{
	ObjectAddress object;
	CommandId statement_start;
} Touch;

/* The Touches that no statement's end has taken yet, in the memory of this transaction. */
static List *touches = NIL;
static TransactionId touching_xid = InvalidTransactionId;

static CommandId statement_start = FirstCommandId;

static bool is_watched(ObjectAccessType access, Oid classid, int subid);
static List *take_touches(void);
static List *changes_of(const Touch *touch);

/* Notes a call of the object access hook. */
void
meaning_note_access(ObjectAccessType access, Oid classid, Oid objid, int subid)
{
	MemoryContext previous;
	Touch *touch;

	if (!is_watched(access, classid, subid) || IsBinaryUpgrade)
		return;
	if (touching_xid != GetTopTransactionId())
		touches = NIL;
	touching_xid = GetTopTransactionId();

	previous = MemoryContextSwitchTo(TopTransactionContext);
	touch = palloc(sizeof(Touch));
	*touch = (Touch){.object = {.classId = classid, .objectId = objid, .objectSubId = subid},
					 .statement_start = statement_start};
	touches = lappend(touches, touch);
	MemoryContextSwitchTo(previous);
}

/* Starts watching a utility statement that is not a part of another. */
MeaningWatch
meaning_begin_statement(const Node *statement)
{
	if (IsA(statement, RenameStmt) || IsA(statement, AlterObjectSchemaStmt) ||
		(IsA(statement, AlterEnumStmt) && ((const AlterEnumStmt *) statement)->oldVal != NULL))
		return meaning_begin_rename();
	statement_start = GetCurrentCommandId(false);
	return (MeaningWatch){0};
}

/* Starts watching a statement that renames or moves something. */
MeaningWatch
meaning_begin_rename(void)
{
	statement_start = GetCurrentCommandId(false);
	return (MeaningWatch){.renames = true, .labelled_functions = renames_find_labelled_functions()};
}

/* Reacts to a watched statement that has run.  Raises if a stream with history cannot follow. */
void
meaning_end_statement(const MeaningWatch *watch)
{
	List *taken = take_touches();
	List *objects = NIL;
	List *changes = NIL;
	ListCell *cell;

	if (taken == NIL)
		return;

	/* ALTER DOMAIN can end with an invalidation and no write, yet the command must end. */
	(void) GetCurrentCommandId(true);
	CommandCounterIncrement();
	if (!catalog_is_installed())
		return;

	PushActiveSnapshot(GetLatestSnapshot());
	foreach(cell, taken)
	{
		Touch *touch = lfirst(cell);

		objects = lappend(objects, &touch->object);
		changes = list_concat(changes, changes_of(touch));
	}
	if (watch->renames)
		renames_follow(objects, watch->labelled_functions);
	if (changes != NIL)
		react_to_changes(changes);
	PopActiveSnapshot();
}

/* Whether an access can change the meaning or the spelling of a query. */
static bool
is_watched(ObjectAccessType access, Oid classid, int subid)
{
	if (access != OAT_POST_CREATE && access != OAT_POST_ALTER && access != OAT_DROP)
		return false;

	switch (classid)
	{
		case CastRelationId:
		case ConstraintRelationId:
		case OperatorRelationId:
		case ProcedureRelationId:
		case TSConfigRelationId:
		case TSDictionaryRelationId:
		case TypeRelationId:
			return true;
		case RelationRelationId:
			return access == OAT_POST_ALTER || subid != 0;
		case RewriteRelationId:
			return access == OAT_POST_CREATE;
		case CollationRelationId:
		case DatabaseRelationId:
		case NamespaceRelationId:
		case TSConfigMapRelationId:
			return access == OAT_POST_ALTER;
		default:
			return false;
	}
}

/* Returns this transaction's Touches, and forgets them. */
static List *
take_touches(void)
{
	List *taken = touching_xid == GetTopTransactionIdIfAny() ? touches : NIL;

	touches = NIL;
	return taken;
}

/* The Changes to a touched object since its statement began. */
static List *
changes_of(const Touch *touch)
{
	List *changes;

	PushCopiedSnapshot(GetActiveSnapshot());
	GetActiveSnapshot()->curcid = touch->statement_start;
	changes = list_concat(changes_to_names(&touch->object, GetActiveSnapshot()),
						  changes_to_object(&touch->object, GetActiveSnapshot()));
	PopActiveSnapshot();
	return changes;
}
