/*
 * source.h
 *	  Reads the changes and the rows of a stream's sources.
 */
#ifndef STREAMEXT_ENGINE_SOURCE_H
#define STREAMEXT_ENGINE_SOURCE_H

#include "engine/batch.h"
#include "engine/commits.h"
#include "log/frontier.h"
#include "plan/plan.h"
#include "row/delta.h"

/* A change's place in the order of events: bigint columns after its own, from 0. */
enum PlaceColumn
{
	PLACE_STAMP, /* of its transaction */
	PLACE_XID,
	PLACE_COMMAND,	/* which nested triggers can report out of order */
	PLACE_POSITION, /* among its transaction's changes in the log */
	PLACE_SIGN,
	PLACE_COLUMNS
};

/* arrivals.c */
extern void arrivals_read(Batch *batch, const Frontier *after, bool *found_chunks);
extern void arrivals_fill(Batch *batch);

/* arrival_step.c */
extern void arrivals_apply(Batch *batch, void (*apply)(Batch *));

/* source.c */
extern Delta *source_read(const Source *source, Oid log, const Frontier *after,
						  const CommitRange *commits, bool *found_chunks);
extern Delta *source_read_placed(const Source *source, Oid log, List *stamped_logs,
								 const Frontier *after, const CommitRange *commits,
								 bool *found_chunks);

#endif
