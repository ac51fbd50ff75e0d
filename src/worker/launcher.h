/*
 * launcher.h
 *	  The process that starts workers and decoders.
 */
#ifndef STREAMEXT_WORKER_LAUNCHER_H
#define STREAMEXT_WORKER_LAUNCHER_H

#include "postmaster/bgworker.h"

extern void launcher_register(void);
extern void launcher_describe_process(BackgroundWorker *worker, const char *type,
									  const char *function);

#endif
