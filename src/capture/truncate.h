/*
 * truncate.h
 *	  Logs the rows that TRUNCATE removes.
 */
#ifndef STREAMEXT_CAPTURE_TRUNCATE_H
#define STREAMEXT_CAPTURE_TRUNCATE_H

#include "utils/relcache.h"

extern void capture_truncation(Relation leaf, int32 log_id);

#endif
