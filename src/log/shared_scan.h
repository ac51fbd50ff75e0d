/*
 * shared_scan.h
 *	  Scans of a log that the streams of one transaction share.
 */
#ifndef STREAMEXT_LOG_SHARED_SCAN_H
#define STREAMEXT_LOG_SHARED_SCAN_H

#include "log/log.h"

typedef struct SharedScan SharedScan;

extern void shared_scan_enable(Snapshot snapshot);
extern void shared_scan_forget(Oid log);
extern SharedScan *shared_scan_begin(Oid log, const Frontier *after, Snapshot snapshot);
extern bool shared_scan_next(SharedScan *scan, LogEntry *entry);
extern void shared_scan_end(SharedScan *scan);

#endif
