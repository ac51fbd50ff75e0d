/*
 * broken.h
 *	  The error that says that a stream's state can no longer be trusted.
 */
#ifndef STREAMEXT_UTIL_BROKEN_H
#define STREAMEXT_UTIL_BROKEN_H

#include "compat/compat.h"

pg_noreturn extern void report_broken(const char *reason);
extern bool is_broken_error(const ErrorData *error);

#endif
