/*
 * worker.h
 *	  The background processes that run batches, as the rest of the extension sees them.
 */
#ifndef STREAMEXT_WORKER_WORKER_H
#define STREAMEXT_WORKER_WORKER_H

#include "log/frontier.h"

/* shared.c */
extern void workers_init(void);
extern bool workers_are_preloaded(void);
extern void workers_require(void);
extern uint64 workers_change_count(int32 log_id);
extern void workers_wake_all(void);
extern void workers_wake_at_commit(void);

/* await.c */
extern bool workers_await_change(int32 log_id, uint64 seen, long timeout_ms);
extern void workers_raise_failure(Oid target);

/* databases.c */
extern void workers_check_movable(const char *database);
extern void workers_terminate(Oid database);
extern void workers_rescan_at_commit(void);

/* decoder_launcher.c */
extern void workers_start_decoder(void);

/* status.c */
extern void status_clear_error(Oid target);
extern void status_set_frontier(Oid subscriber, const Frontier *frontier);

#endif
