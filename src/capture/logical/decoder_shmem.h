/*
 * decoder_shmem.h
 *	  The shared memory through which a decoder is woken and waited for.
 */
#ifndef STREAMEXT_CAPTURE_LOGICAL_DECODER_SHMEM_H
#define STREAMEXT_CAPTURE_LOGICAL_DECODER_SHMEM_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/proc.h"

/* In place of DecoderReport.whole_since: there is no slot, so nothing is covered. */
#define NEVER_WHOLE PG_UINT64_MAX

typedef struct DecoderReport
{
	/* The logs have the changes of all commits between these two. */
	XLogRecPtr whole_since;
	XLogRecPtr position;
	TimestampTz caught_up_at;

	int failures; /* of decoders, in a row */
	int error_code;
	char error_message[256];
} DecoderReport;

typedef struct DecoderLink
{
	pg_atomic_uint32 database; /* invalid if the link is free; the launcher sets it */
	pg_atomic_uint32 sleeping; /* the decoder wants its latch set by the next commit */
	pg_atomic_uint32 working;  /* it is neither starting nor at a wait point */
	pg_atomic_uint64 commits;  /* of transactions that wrote in the database */
	pg_atomic_uint64 wanted;   /* the farthest position that someone waits for */
	PGPROC *volatile process;
	bool finished; /* the decoder has dropped its slot, and exits in good order */

	slock_t report_lock;
	DecoderReport report;
	ConditionVariable reported;
} DecoderLink;

extern DecoderLink *decoder_links; /* one for each possible slot */

extern Size decoder_shmem_size(void);
extern void decoder_shmem_init(void);
extern void decoder_watch_commits(void);
extern DecoderLink *decoder_link_find(Oid database);
extern DecoderReport decoder_link_read(DecoderLink *link);
extern void decoder_link_publish(DecoderLink *link, const DecoderReport *report);
extern void decoder_wake(void);
extern XLogRecPtr decoder_wal_end(void);
extern XLogRecPtr decoder_await(XLogRecPtr goal);
extern void decoder_await_briefly(void);
extern bool decoder_is_far_behind(XLogRecPtr *goal);
extern TimestampTz decoder_behind_since(void);
extern const char *decoder_problem(void);
extern XLogRecPtr decoder_whole_since(void);

#endif
