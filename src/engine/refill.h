/*
 * refill.h
 *	  Turns a batch into a fill when that is cheaper.
 */
#ifndef STREAMEXT_ENGINE_REFILL_H
#define STREAMEXT_ENGINE_REFILL_H

#include "engine/batch.h"

extern bool refill_is_cheaper(Batch *batch);
extern void refill_begin(Batch *batch);
extern void refill_empty_table(Oid relid);

#endif
