/*
 * changed_meaning.h
 *	  Names the streams of version 0.1 whose queries have another meaning in the present one.
 */
#ifndef STREAMEXT_UPGRADE_CHANGED_MEANING_H
#define STREAMEXT_UPGRADE_CHANGED_MEANING_H

#include "catalog/streams.h"

extern void warn_of_changed_meaning(const Stream *stream);

#endif
