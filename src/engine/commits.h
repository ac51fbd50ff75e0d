/*
 * commits.h
 *	  When the transactions of a backlog committed.
 */
#ifndef STREAMEXT_ENGINE_COMMITS_H
#define STREAMEXT_ENGINE_COMMITS_H

#include "datatype/timestamp.h"

#include "engine/runtime.h"
#include "log/frontier.h"

/* The transactions in some logs that committed from "first" to "last", inclusive */
typedef struct CommitRange
{
	List *logs;
	List *logs_of_streams; /* those of them that batches write */
	TimestampTz first;
	TimestampTz last;
} CommitRange;

/* The times of some commits.  If there are none, "first" is later than "last". */
typedef struct CommitSpan
{
	TimestampTz first;
	TimestampTz last;
	TimestampTz last_of_writer; /* leaving out the batches of streams */
	bool has_batch;
} CommitSpan;

typedef struct CommitCursor CommitCursor;

extern CommitCursor *commit_cursor_open(List *logs, const Frontier *after);
extern TimestampTz commit_cursor_pass(CommitCursor *cursor, uint64 xid);
extern void commit_cursor_close(CommitCursor *cursor);

extern CommitRange commit_range_of_all(const Runtime *runtime);
extern CommitSpan commit_span(const CommitRange *range, const Frontier *after);

#endif
