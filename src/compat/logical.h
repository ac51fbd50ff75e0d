/*
 * logical.h
 *	  The differences between PostgreSQL versions in slots and logical decoding.
 */
#ifndef STREAMEXT_COMPAT_LOGICAL_H
#define STREAMEXT_COMPAT_LOGICAL_H

#include "replication/logical.h"
#include "replication/slot.h"

#include "compat/compat.h"

#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#define compat_file_of(rel) ((rel)->rd_locator)
#define compat_database_of(file) ((file).dbOid)
#define compat_relid_of(file) RelidByRelfilenumber((file).spcOid, (file).relNumber)
#define compat_slot_is_invalid(slot) ((slot)->data.invalidated != RS_INVAL_NONE)
#else
#include "utils/relfilenodemap.h"
#define RelFileLocator RelFileNode
#define compat_file_of(rel) ((rel)->rd_node)
#define compat_database_of(file) ((file).dbNode)
#define compat_relid_of(file) RelidByRelfilenode((file).spcNode, (file).relNode)
#define compat_slot_is_invalid(slot) (!XLogRecPtrIsInvalid((slot)->data.invalidated_at))
#endif

#if PG_VERSION_NUM >= 170000
#define compat_decoded_tuple(decoded) (decoded)
#define compat_create_slot(name)                                                                   \
	ReplicationSlotCreate(name, true, RS_EPHEMERAL, false, false, false)
#else
#define compat_decoded_tuple(decoded) (&(decoded)->tuple)
#define compat_create_slot(name) ReplicationSlotCreate(name, true, RS_EPHEMERAL, false)
#endif

#if PG_VERSION_NUM >= 180000
#define compat_acquire_slot(name) ReplicationSlotAcquire(name, false, true)
#else
#define compat_acquire_slot(name) ReplicationSlotAcquire(name, false)
#endif

#endif
