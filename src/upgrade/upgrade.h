/*
 * upgrade.h
 *	  Brings streams that an earlier release built to the present format.
 */
#ifndef STREAMEXT_UPGRADE_UPGRADE_H
#define STREAMEXT_UPGRADE_UPGRADE_H

#include "catalog/streams.h"

extern bool upgrade_record(Stream *stream);
extern void upgrade_contents(int32 stream_id);

#endif
