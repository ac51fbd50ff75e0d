/*
 * input_purge.h
 *	  Deletes the expired events of input streams.
 */
#ifndef STREAMEXT_WORKER_INPUT_PURGE_H
#define STREAMEXT_WORKER_INPUT_PURGE_H

#include "datatype/timestamp.h"

extern void input_purge_request_at_commit(void);
extern TimestampTz input_purge_run(void);

#endif
