/*
 * snapshot.h
 *	  The snapshot under which a batch reads its own writes.
 */
#ifndef STREAMEXT_UTIL_SNAPSHOT_H
#define STREAMEXT_UTIL_SNAPSHOT_H

extern void push_batch_snapshot(void);

#endif
