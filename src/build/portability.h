/*
 * portability.h
 *	  Tells whether a stream's state still holds in another database.
 */
#ifndef STREAMEXT_BUILD_PORTABILITY_H
#define STREAMEXT_BUILD_PORTABILITY_H

#include "catalog/streams.h"

extern const char *why_state_is_not_portable(const Stream *stream, bool in_other_locale);

#endif
