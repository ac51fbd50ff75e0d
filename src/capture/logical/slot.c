/*
 * slot.c
 *	  The replication slot of a database.
 *
 * Slots are not transactional.  A transaction that is to rely on the slot holds
 * a shared lock on it, and creates it first if necessary.  The decoder drops it
 * when it can lock it exclusively and no stream needs it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlogutils.h"
#include "catalog/pg_database.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "capture/logical/slot.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/logical.h"

#define PLUGIN "streamext"

/* These tell our two locks on the database apart. */
#define LOCK_OF_USE 1
#define LOCK_OF_CREATION 2

bool decoder_keeps_slot = false;

static void check_can_create(void);
static void check_plugin_is_approved(void);
static void create_slot(void);
static bool read_slot(Oid database, ReplicationSlot *copy);
static char *name_for(Oid database);

/* The name of the current database's replication slot. */
char *
decoder_slot_name(void)
{
	return name_for(MyDatabaseId);
}

/* The databases that have a slot, usable or not. */
List *
decoder_slot_databases(void)
{
	List *databases = NIL;

	for (int i = 0; i < max_replication_slots; i++)
	{
		Oid database = ReplicationSlotCtl->replication_slots[i].data.database;
		ReplicationSlot slot;

		if (OidIsValid(database) && read_slot(database, &slot))
			databases = list_append_unique_oid(databases, database);
	}
	return databases;
}

/* Where the WAL that the slot retains begins; invalid if there is no usable slot. */
XLogRecPtr
decoder_slot_oldest_wal(void)
{
	ReplicationSlot slot;

	if (!read_slot(MyDatabaseId, &slot) || compat_slot_is_invalid(&slot))
		return InvalidXLogRecPtr;
	return slot.data.restart_lsn;
}

/* Whether the slot exists and has not been invalidated. */
bool
decoder_slot_is_usable(void)
{
	return !XLogRecPtrIsInvalid(decoder_slot_oldest_wal());
}

/* Whether the slot is of use to a stream, or is to be kept for later ones. */
bool
decoder_slot_is_needed(void)
{
	bool needed = decoder_keeps_slot && catalog_is_installed();
	ListCell *cell;

	foreach(cell, catalog_all_streams())
		needed |= stream_is_logical(lfirst(cell));
	return needed && decoder_slot_is_usable();
}

/*
 * Keeps the decoder from dropping the slot until this transaction ends.  Returns true if the
 * transaction already held it.
 */
bool
decoder_slot_hold(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, DatabaseRelationId, MyDatabaseId, LOCK_OF_USE);
	return LockAcquire(&tag, ShareLock, false, false) != LOCKACQUIRE_OK;
}

/* Makes sure of a usable slot, and holds it.  One that is about to be dropped counts as gone. */
void
decoder_slot_ensure(void)
{
	if (decoder_slot_hold() ? decoder_slot_is_usable() : decoder_slot_is_needed())
		return;
	check_can_create();

	LockDatabaseObject(DatabaseRelationId, MyDatabaseId, LOCK_OF_CREATION, ExclusiveLock);
	if (!decoder_slot_is_usable())
	{
		decoder_slot_drop();
		create_slot();
	}
	UnlockDatabaseObject(DatabaseRelationId, MyDatabaseId, LOCK_OF_CREATION, ExclusiveLock);
}

/* Locks the slot in order to drop it, unless some transaction is about to rely on it. */
bool
decoder_slot_try_lock(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, DatabaseRelationId, MyDatabaseId, LOCK_OF_USE);
	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

/* Drops the slot, if there is one. */
void
decoder_slot_drop(void)
{
	ReplicationSlot slot;

	if (read_slot(MyDatabaseId, &slot))
		ReplicationSlotDrop(decoder_slot_name(), false);
}

/* Raises an error unless the server and the transaction allow a new slot. */
static void
check_can_create(void)
{
	int used = 0;

	if (wal_level < WAL_LEVEL_LOGICAL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("logical capture needs wal_level = logical"),
				errhint("Run: ALTER SYSTEM SET wal_level = logical; and restart the server."));
	check_plugin_is_approved();

	for (int i = 0; i < max_replication_slots; i++)
	{
		const ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		used += slot->in_use && strcmp(NameStr(slot->data.name), decoder_slot_name()) != 0;
	}
	if (used >= max_replication_slots)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("logical capture needs a replication slot, and none is free"),
				errhint("Run: ALTER SYSTEM SET max_replication_slots = %d; and restart the server.",
						max_replication_slots + 1));

	/* A new slot waits for all transactions that have written, which would include this one. */
	if (IsTransactionBlock() || TransactionIdIsValid(GetTopTransactionIdIfAny()))
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot start logical capture for a database inside a transaction block"),
				errdetail("The database has no replication slot for its streams."),
				errhint("Run the statement on its own."));
}

/* Raises an error if the server has a list of approved output plugins, and ours is not on it. */
static void
check_plugin_is_approved(void)
{
	const char *setting = GetConfigOption("output_plugin_libraries", true, false);
	StringInfoData others;
	List *plugins;
	ListCell *cell;

	if (setting == NULL || !SplitGUCList(pstrdup(setting), ',', &plugins))
		return;
	initStringInfo(&others);
	foreach(cell, plugins)
	{
		if (strcmp(lfirst(cell), PLUGIN) == 0)
			return;
		appendStringInfo(&others, "%s, ", quote_identifier(lfirst(cell)));
	}
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("logical capture needs streamext in output_plugin_libraries"),
			superuser() ? errhint("Run: ALTER SYSTEM SET output_plugin_libraries = %s" PLUGIN
								  "; SELECT pg_reload_conf();",
								  others.data)
						: errhint("A superuser can add it with ALTER SYSTEM."));
}

/* Creates the slot.  Until it is persistent, releasing it drops it. */
static void
create_slot(void)
{
	compat_create_slot(decoder_slot_name());
	PG_TRY();
	{
		LogicalDecodingContext *context = CreateInitDecodingContext(
			PLUGIN, NIL, false, InvalidXLogRecPtr,
			XL_ROUTINE(.page_read = read_local_xlog_page, .segment_open = wal_segment_open,
					   .segment_close = wal_segment_close),
			NULL, NULL, NULL);

		DecodingContextFindStartpoint(context);
		FreeDecodingContext(context);
		ReplicationSlotPersist();
	}
	PG_FINALLY();
	{
		ReplicationSlotRelease();
	}
	PG_END_TRY();
}

/* Copies a database's slot; false if it has none that is ours and complete. */
static bool
read_slot(Oid database, ReplicationSlot *copy)
{
	char *name = name_for(database);
	ReplicationSlot *slot;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	slot = SearchNamedReplicationSlot(name, false);
	if (slot != NULL)
	{
		SpinLockAcquire(&slot->mutex);
		copy->data = slot->data;
		SpinLockRelease(&slot->mutex);
	}
	LWLockRelease(ReplicationSlotControlLock);
	pfree(name);
	return slot != NULL && copy->data.database == database &&
		   copy->data.persistency == RS_PERSISTENT &&
		   strcmp(NameStr(copy->data.plugin), PLUGIN) == 0;
}

/* The name of a database's slot, which survives renaming the database. */
static char *
name_for(Oid database)
{
	return psprintf("streamext_%u", database);
}
