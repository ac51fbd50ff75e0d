/*
 * portability.h
 *	  Tells whether a stream's state still holds after a dump and restore.
 */
#ifndef STREAMEXT_RESTORE_PORTABILITY_H
#define STREAMEXT_RESTORE_PORTABILITY_H

#include "catalog/streams.h"

extern const char *restore_why_not_portable(const Stream *stream, bool in_other_locale);

#endif
