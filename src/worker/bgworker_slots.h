/*
 * bgworker_slots.h
 *	  What is done and reported when max_worker_processes is exhausted.
 */
#ifndef STREAMEXT_WORKER_BGWORKER_SLOTS_H
#define STREAMEXT_WORKER_BGWORKER_SLOTS_H

#include "postmaster/bgworker.h"

extern void bgworker_slots_register_launcher(BackgroundWorker *launcher);
extern void bgworker_slots_warn(const char *who);
extern void bgworker_slots_note_starving(bool is_starving, Oid database);
extern const char *workers_problem(void);

#endif
