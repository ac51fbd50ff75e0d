/*
 * status.h
 *	  What is known of each stream since the server started.
 */
#ifndef STREAMEXT_WORKER_STATUS_H
#define STREAMEXT_WORKER_STATUS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/dsa.h"

#include "catalog/streams.h"
#include "engine/profile.h"
#include "engine/reject/culprit.h"
#include "log/progress.h"

/* What is known of a stream since the server started. */
typedef struct StreamStatus
{
	struct
	{
		Oid database;
		Oid target;
	} key;

	uint64 wanted_ticket; /* the latest that someone is waiting for */
	uint64 done_ticket;
	uint64 failed_ticket;
	TimestampTz started_at;		/* its last batch that found work */
	TimestampTz rested_at;		/* after that batch */
	int long_batches;			/* in a row, with those that were interrupted to make room */
	TimestampTz long_served_at; /* when its last long batch ended */
	TimestampTz trial_at;  /* when it may try the last worker, although it is expected to be long */
	bool has_yielded;	   /* DDL has interrupted its batch, and none has ended since */
	int64 refresh_spacing; /* see refresh_share_record() */

	/* The count of changes up to which its group has nothing left to do; 0 if there is none. */
	uint64 idle_at_changes;

	/* A commit's question whether it still runs, and the answer; see commit_wait_streams.c. */
	bool is_inquired;
	uint64 stopped_ticket; /* it has been in stopped_state since this ticket was drawn */
	char stopped_state[16];

	/* How far a subscriber has read.  Its "running" is at running_xids, if that is valid. */
	Frontier frontier;
	dsa_pointer running_xids;

	TimestampTz suspect_until; /* it has failed or been slow; see outcome_record_suspect() */
	int failures;			   /* in a row */
	TimestampTz retry_at;
	int error_code;
	char error_message[512];
	char error_detail[512];
	char error_hint[256];
	Culprit culprit;
	int backlog_tenths; /* of streamext.max_backlog, when last measured */

	/* A backlog from an input stream that took long to measure; see input_backlog.c. */
	Oid measured_input;
	int64 measured_bytes;
	int64 measured_at_batches;
	TimestampTz measured_until;

	int64 rows_in;
	int64 rows_out;
	int64 batches;
	TimestampTz last_batch_at;
	int64 last_batch_time;
	int64 max_batch_time;
	int64 total_batch_time;

	dsa_pointer profile; /* the sum of its batches' Profiles, if valid */
	TimestampTz profile_since;
} StreamStatus;

extern Size status_shmem_size(void);
extern void status_shmem_init(void);
extern StreamStatus *status_lock(Oid target);
extern void status_unlock(StreamStatus *status);
extern void status_read(Oid target, StreamStatus *copy);
extern void status_set_error(StreamStatus *status, const ErrorData *error);
extern const char *status_failure_state(const StreamStatus *status);
extern List *status_take_inquiries(void);
extern const char *status_error_detail(const StreamStatus *status, const Stream *stream);
extern void status_add_profile(StreamStatus *status, const Profile *batch, TimestampTz start);
extern TimestampTz status_read_profile(Oid target, Profile *sum);
extern void status_reset_profile(Oid target);
extern bool status_read_progress(const Stream *stream, Progress *progress, Snapshot snapshot);
extern void status_forget_others(Oid database, List *streams);

#endif
