/*
 * trim.h
 *	  Decides when a worker trims the logs that its batches have consumed.
 */
#ifndef STREAMEXT_WORKER_TRIM_H
#define STREAMEXT_WORKER_TRIM_H

#include "datatype/timestamp.h"

#include "catalog/streams.h"

extern void trim_reset(void);
extern void trim_note_consumed(const Stream *stream);
extern TimestampTz trim_run(bool at_once);

#endif
