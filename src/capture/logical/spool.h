/*
 * spool.h
 *	  Holds decoded chunks until they are stored.  For the decoder's process only.
 */
#ifndef STREAMEXT_CAPTURE_LOGICAL_SPOOL_H
#define STREAMEXT_CAPTURE_LOGICAL_SPOOL_H

#include "log/log.h"

extern void spool_create(void);
extern bool spool_exists(void);
extern void spool_add(Oid log, int32 log_id, const LogEntry *entry);
extern void spool_withdraw(Oid log, uint64 xid, int32 below);
extern Oid spool_lock_logs(void);
extern void spool_write(void);
extern bool spool_is_empty(void);
extern bool spool_announce(void);

#endif
