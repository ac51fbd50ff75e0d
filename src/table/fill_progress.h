/*
 * fill_progress.h
 *	  Shows other sessions how far a statement has got with filling a stream.
 *
 * Outside fill_progress_begin() and fill_progress_end(), reporting does nothing.
 */
#ifndef STREAMEXT_TABLE_FILL_PROGRESS_H
#define STREAMEXT_TABLE_FILL_PROGRESS_H

#include "catalog/streams.h"
#include "row/delta.h"

typedef enum FillPhase
{
	FILL_LOCKING,
	FILL_AWAITING_WRITERS,
	FILL_CATCHING_UP_ABOVE,
	FILL_PREPARING,
	FILL_COMPUTING,
	FILL_COMPARING,
	FILL_WRITING,
	FILL_SIFTING,
	FILL_INDEXING,
	FILL_CATCHING_UP_BELOW,
	FILL_PHASES
} FillPhase;

extern Size fill_progress_shmem_size(void);
extern void fill_progress_shmem_init(void);

extern void fill_progress_begin(const Stream *stream, const char *command);
extern void fill_progress_end(void);
extern bool fill_progress_is_reporting(void);
extern void fill_progress_suspend(bool suspend);
extern void fill_progress_phase(FillPhase phase);
extern void fill_progress_stage(int stage, int stages);
extern void fill_progress_count(int64 rows);
extern RowSink *fill_progress_counter(RowSink *sink);

#endif
