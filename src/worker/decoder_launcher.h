/*
 * decoder_launcher.h
 *	  Starts and stops the decoders.
 */
#ifndef STREAMEXT_WORKER_DECODER_LAUNCHER_H
#define STREAMEXT_WORKER_DECODER_LAUNCHER_H

#include "datatype/timestamp.h"

extern TimestampTz decoders_start_missing(bool *lacks_room);
extern void decoders_stop_one(Oid spared);
extern void decoder_stop(Oid database);

#endif
