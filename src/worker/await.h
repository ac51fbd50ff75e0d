/*
 * await.h
 *	  Tickets, by which a process asks for a batch that covers all commits so far.
 */
#ifndef STREAMEXT_WORKER_AWAIT_H
#define STREAMEXT_WORKER_AWAIT_H

#include "worker/shared.h"
#include "worker/status.h"

/* How often a waiter looks for a stream that has been paused or dropped meanwhile. */
#define AWAIT_RECHECK MILLISECONDS(100)

extern Size await_shmem_size(void);
extern void await_shmem_init(void);
extern uint64 await_draw_ticket(void);
extern bool await_want_ticket(StreamStatus *status, uint64 ticket);
extern void await_request_after_fill(const Stream *stream);
extern int32 await_log_of(const Stream *stream);
extern void await_wake_workers(const List *log_ids);
extern void await_listen(uint64 ticket);
extern void await_announce(uint64 ticket);
extern bool await_worker_is_blocked(void);

#endif
