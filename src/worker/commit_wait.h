/*
 * commit_wait.h
 *	  streamext.synchronous_commit: a commit that waits for the streams below its changes.
 */
#ifndef STREAMEXT_WORKER_COMMIT_WAIT_H
#define STREAMEXT_WORKER_COMMIT_WAIT_H

#include "nodes/pg_list.h"

/* What a committing process knows of a stream, since it can no longer read the catalog. */
typedef struct AwaitedStream
{
	Oid target;
	char *name;
	int32 log_id; /* one whose counter the stream's group watches */
	bool is_logical;
	const char *catalog_state; /* NULL if the catalog has it as running */
	List *above;			   /* the AwaitedStreams that it reads */
	List *witnesses;		   /* see capture_write_witnesses() */

	/* For the current commit */
	bool is_below_changes;
	bool is_awaited;   /* it is below the changes, or above a stream that is */
	bool is_done;	   /* it shows the commit */
	const char *state; /* once it is known not to be running; otherwise NULL */
} AwaitedStream;

/* commit_wait.c */
extern void commit_wait_init(void);
extern bool commit_wait_is_enabled(void);

/* commit_wait_streams.c */
extern List *commit_wait_prepared_writes(const char *gid);
extern List *commit_wait_streams(const List *prepared_writes);
extern void commit_wait_answer_inquiries(void);

#endif
