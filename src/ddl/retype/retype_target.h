/*
 * retype_target.h
 *	  Changes the types of the columns of a stream's table.
 */
#ifndef STREAMEXT_DDL_RETYPE_RETYPE_TARGET_H
#define STREAMEXT_DDL_RETYPE_RETYPE_TARGET_H

#include "catalog/streams.h"

extern void retype_target(Stream *stream, List *changes);

#endif
