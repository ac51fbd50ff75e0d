/*
 * trim_changes.h
 *	  Decides when a worker deletes the changes that streams have kept long enough.
 */
#ifndef STREAMEXT_WORKER_TRIM_CHANGES_H
#define STREAMEXT_WORKER_TRIM_CHANGES_H

#include "datatype/timestamp.h"

extern TimestampTz trim_changes_run(void);

#endif
