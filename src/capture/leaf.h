/*
 * leaf.h
 *	  The capture triggers of one leaf table for one log.
 */
#ifndef STREAMEXT_CAPTURE_LEAF_H
#define STREAMEXT_CAPTURE_LEAF_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

typedef enum LeafCapture
{
	LEAF_UNCAPTURED,
	LEAF_TRIGGERED,
	LEAF_DECODED
} LeafCapture;

extern LeafCapture leaf_capture(Oid leaf, int32 log_id, bool must_work);
extern void leaf_install_triggers(Oid leaf, int32 log_id, bool decoded);
extern void leaf_add_condition(Oid leaf, int32 log_id);
extern void leaf_remove_triggers(Oid leaf, int32 log_id);
extern List *capture_decoded_logs(Relation leaf);

#endif
