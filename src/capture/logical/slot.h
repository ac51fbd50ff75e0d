/*
 * slot.h
 *	  The replication slot of the current database, through which its decoder reads.
 */
#ifndef STREAMEXT_CAPTURE_LOGICAL_SLOT_H
#define STREAMEXT_CAPTURE_LOGICAL_SLOT_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

extern bool decoder_keeps_slot;

extern char *decoder_slot_name(void);
extern List *decoder_slot_databases(void);
extern XLogRecPtr decoder_slot_oldest_wal(void);
extern bool decoder_slot_is_usable(void);
extern bool decoder_slot_is_needed(void);
extern bool decoder_slot_hold(void);
extern void decoder_slot_ensure(void);
extern bool decoder_slot_try_lock(void);
extern void decoder_slot_drop(void);

#endif
