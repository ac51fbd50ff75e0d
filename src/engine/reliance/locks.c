/*
 * locks.c
 *	  Keeps the building of a stream and changes to what it relies on apart.
 *
 * A stream that is being built is not in the catalog that other sessions see, so their DDL
 * could not react for it.  Whichever of the two comes second waits for the other's commit.
 *
 * A view needs no lock of ours, because replacing one locks out its readers.  Names share a
 * fixed number of locks, so that a script which creates many objects cannot fill the lock table.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"

#include "catalog/streams.h"
#include "engine/reliance/reliance.h"

#define NAME_LOCKS 1024

static void lock_for_use(const Reliance *reliance);
static void lock_object(const Reliance *reliance, LOCKMODE lockmode);
static void lock_name(RelianceKind kind, const char *name, LOCKMODE lockmode);

/* Keeps out changes to what a stream relies on until this transaction ends. */
void
reliances_lock(const Stream *stream)
{
	RelianceSet locked = {.stream = stream};
	int count;

	/* A change that was waited for may have brought in further objects. */
	do
	{
		ListCell *cell;

		count = list_length(locked.members);
		foreach(cell, reliances_of_stream(stream)->members)
		{
			if (reliances_add(&locked, *(Reliance *) lfirst(cell)))
				lock_for_use(lfirst(cell));
		}
	} while (list_length(locked.members) > count);
}

/* Waits for the builds that rely on what this transaction has changed, and keeps out new ones. */
void
reliance_lock_for_change(const Reliance *reliance)
{
	if (reliance->schema != NULL)
		lock_name(reliance->kind, reliance->name, RowExclusiveLock);
	else
		lock_object(reliance, ExclusiveLock);
}

/* Takes the locks that conflict with reliance_lock_for_change(), but not with each other. */
static void
lock_for_use(const Reliance *reliance)
{
	if (reliance->schema != NULL)
	{
		lock_name(reliance->kind, NULL, ShareLock);
		lock_name(reliance->kind, reliance->name, ShareLock);
	}
	else
		lock_object(reliance, RowShareLock);
}

/* Locks the object of a reliance, unless it has none or that is a view. */
static void
lock_object(const Reliance *reliance, LOCKMODE lockmode)
{
	static const Oid catalogs[] = {
		[RELIES_ON_FUNCTION] = ProcedureRelationId,
		[RELIES_ON_TYPE_OUTPUT] = TypeRelationId,
		[RELIES_ON_TYPE_INPUT] = TypeRelationId,
		[RELIES_ON_TYPE_FIELDS] = TypeRelationId,
		[RELIES_ON_TYPE_CASTS] = TypeRelationId,
		[RELIES_ON_CONFIGURATION] = TSConfigRelationId,
		[RELIES_ON_DICTIONARY] = TSDictionaryRelationId,
		[RELIES_ON_COLLATION] = CollationRelationId,
	};

	if (OidIsValid(catalogs[reliance->kind]) && OidIsValid(reliance->object))
		LockDatabaseObject(catalogs[reliance->kind], reliance->object, 0, lockmode);
}

/* Locks a name of some kind in all schemas.  NULL stands for the names of the schemas. */
static void
lock_name(RelianceKind kind, const char *name, LOCKMODE lockmode)
{
	Oid catalog = kind == RELIES_ON_CALLED_NAME ? ProcedureRelationId : TypeRelationId;

	if (name == NULL)
		LockDatabaseObject(NamespaceRelationId, InvalidOid, 0, lockmode);
	else
		LockDatabaseObject(catalog, InvalidOid, string_hash(name, NAMEDATALEN) % NAME_LOCKS,
						   lockmode);
}
