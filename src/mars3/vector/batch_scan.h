/*
 * batch_scan.h
 *	  Reads the groups of a Mars3Scan as batches, and filters them.
 */
#ifndef STREAMEXT_MARS3_VECTOR_BATCH_SCAN_H
#define STREAMEXT_MARS3_VECTOR_BATCH_SCAN_H

#include "mars3/internal.h"
#include "mars3/vector/batch.h"

typedef struct BatchScan BatchScan;

/* Where a scan below a Mars3Aggregate leaves a batch, when it returns a row that stands for it. */
typedef struct BatchMailbox
{
	Batch *batch;
	PlanState *sender;
} BatchMailbox;

extern bool batch_scan_can_apply_early(Node *condition);
extern BatchScan *batch_scan_create(ScanState *state, const GroupFilter *filter, List *conditions,
									List *target_list);
extern Selection batch_scan_next(BatchScan *self, Mars3Scan *scan);
extern Vector batch_scan_column(BatchScan *self, int index);
extern Batch *batch_scan_next_output(BatchScan *self);

/* executor.c */
extern void mars3_scan_send_batches(PlanState *state, BatchMailbox *mailbox);

#endif
