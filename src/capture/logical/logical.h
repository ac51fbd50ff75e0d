/*
 * logical.h
 *	  Capture by logical decoding: the slot, and the decoder's work and state.
 */
#ifndef STREAMEXT_CAPTURE_LOGICAL_LOGICAL_H
#define STREAMEXT_CAPTURE_LOGICAL_LOGICAL_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/proc.h"

/*
 * slot.c: all but slot_databases() are about the slot of this database
 */
extern bool keep_slot;

extern char *slot_name(void);
extern List *slot_databases(void);
extern XLogRecPtr slot_oldest_wal(void);
extern bool slot_is_usable(void);
extern bool slot_is_needed(void);
extern bool slot_hold(void);
extern void slot_provide(void);
extern bool slot_try_lock(void);
extern void slot_drop(void);

/*
 * decoder_shmem.c: what a decoder shares with other processes
 */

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

extern Size link_shmem_size(void);
extern void link_shmem_init(void);
extern void link_watch_commits(void);
extern DecoderLink *link_find(Oid database);
extern DecoderReport link_read(DecoderLink *link);
extern void link_publish(DecoderLink *link, const DecoderReport *report);
extern void link_wake_decoder(void);
extern XLogRecPtr wal_end(void);
extern XLogRecPtr decoder_await(XLogRecPtr goal);
extern void decoder_await_briefly(void);
extern bool decoder_is_far_behind(XLogRecPtr *goal);
extern TimestampTz decoder_behind_since(void);
extern const char *decoder_trouble(void);
extern XLogRecPtr decoder_whole_since(void);

/*
 * decoding.c: for the decoder's own use, outside transactions
 */
extern XLogRecPtr decoding_start(void);
extern bool decoding_read(void);
extern XLogRecPtr decoding_position(void);
extern void decoding_store(void);
extern bool decoding_should_confirm(void);
extern void decoding_confirm(void);
extern bool decoding_end_if_unneeded(bool *ask_again);

/*
 * spool.c: the same
 */
extern bool spool_is_empty(void);
extern bool spool_announce(void);

#endif
