/*
 * claim.h
 *	  Lets a transaction log its own changes to a table that is captured by decoding.
 */
#ifndef STREAMEXT_CAPTURE_LOGICAL_CLAIM_H
#define STREAMEXT_CAPTURE_LOGICAL_CLAIM_H

#include "utils/relcache.h"

#include "capture/spec.h"

/* A row inserted here tells the decoder which changes a transaction has logged itself. */
#define CLAIM_TABLE "claim"

extern void capture_claim(Oid source, int32 log_id);
extern void capture_claim_before_ddl(Relation leaf, const CaptureSpec *spec);
extern void capture_check_cut(Oid source);
extern void capture_cut(Oid leaf, int32 log_id);

#endif
