/*
 * portability.h
 *	  Tells whether a stream's state still holds after a dump and restore.
 */
#ifndef STREAMEXT_ENGINE_PORTABILITY_H
#define STREAMEXT_ENGINE_PORTABILITY_H

#include "catalog/streams.h"

extern bool engine_state_is_portable(const Stream *stream, bool *is_repeatable);

#endif
