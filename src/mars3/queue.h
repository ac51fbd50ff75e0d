/*
 * queue.h
 *	  Which tables want sealing, and the processes that do it.
 *
 * The queue is only advice, and is lost in a restart.  The next writes to a table,
 * or its next vacuum, put it back.
 */
#ifndef STREAMEXT_MARS3_QUEUE_H
#define STREAMEXT_MARS3_QUEUE_H

#include "datatype/timestamp.h"
#include "postmaster/bgworker.h"
#include "utils/relcache.h"

/* With this many new rows, a table is sealed without waiting for a pause. */
#define BUSY_ROWS 32768

#define NOT_DUE DT_NOEND

typedef struct TableKey
{
	Oid database;
	Oid relid;
} TableKey;

typedef struct QueueEntry
{
	TableKey key;
	int64 rows; /* written or deleted since the last sealing */
	uint32 commits;
	TimestampTz first_write; /* of those rows */
	TimestampTz last_write;
	TimestampTz last_change; /* an update, a delete or a row lock */
	int64 garbage;			 /* rows that were moved, and have not been vacuumed */
	TransactionId garbage_xid;
	bool has_empty_pages; /* which the last vacuum has kept */
	bool was_swept;		  /* the last sealing took rows however few */
	int attempts;
	TimestampTz not_before;
} QueueEntry;

/* What the sealer has done for an entry. */
typedef struct SealOutcome
{
	bool is_moot; /* the table is gone, or is not to be sealed */
	bool swept;
	bool vacuumed;
	bool kept_pages;
	int64 rows_handled; /* of the entry's */
	int64 rows_moved;
	TransactionId xid;
	TimestampTz rest_until;
} SealOutcome;

/* queue.c */
extern int seal_min_rows;

extern void seal_queue_init(void);
extern void seal_queue_note(Relation table, int64 rows, bool is_change);
extern void seal_queue_note_groups(Relation table);
extern TimestampTz seal_queue_next(Oid database, QueueEntry *next);
extern void seal_queue_count_attempt(TableKey key);
extern bool seal_queue_read(TableKey key, QueueEntry *copy);
extern void seal_queue_report(TableKey key, const SealOutcome *outcome);
extern void seal_queue_forget_database(Oid database);
extern TimestampTz seal_entry_quiet_from(const QueueEntry *entry);
extern TimestampTz seal_entry_seal_time(const QueueEntry *entry);
extern bool seal_entry_can_vacuum(const QueueEntry *entry);
extern bool seal_queue_attach_launcher(void);
extern bool seal_queue_detach_launcher(bool force);
extern void seal_queue_set_sealer(Oid database);
extern void seal_queue_stop_sealer(Oid database);

/* launcher.c */
extern bool seal_launcher_start(void);

#endif
