/*
 * events.h
 *	  The stages of the streaming functions.
 *
 * Each has output columns like its input's.  Those for its results come in as NULLs,
 * and the operator fills them.  Columns are numbered from 1.
 */
#ifndef STREAMEXT_PLAN_STAGES_EVENTS_H
#define STREAMEXT_PLAN_STAGES_EVENTS_H

#include "access/htup_details.h"

#include "functions/session.h"
#include "plan/plan.h"
#include "plan/state.h"

/* What blocks call the columns that a source of events has beyond its table's. */
#define ARRIVAL_NUMBER_ATTNUM                                                                      \
	(MaxHeapAttributeNumber + 1) /* positive, and rising over all sources */
#define ARRIVAL_TIME_ATTNUM (MaxHeapAttributeNumber + 2)
#define CHANGE_SIGN_ATTNUM (MaxHeapAttributeNumber + 3)

/* Events are numbered at least this far apart, so that a ledger can number the entries of each. */
#define ARRIVAL_STEP 1024

/* A stage that takes rows in order, and keeps state by the first nkeys columns. */
typedef struct EventStage
{
	Stage stage;
	int nkeys;
	List *order;  /* input columns */
	List *hashed; /* those whose hash breaks the remaining ties, or NIL */
	StateTable *table;
} EventStage;

/* Which rows of a session stage's output have their session's end.  It is null in the others. */
typedef enum EndCarrier
{
	END_IN_EACH_MEMBER,
	END_IN_LAST_MEMBER, /* see rewrite/session_end.c */
	END_IN_NO_MEMBER	/* since nothing reads it */
} EndCarrier;

/* session().  Its table has the input, by key, time and rank; see session_row_set_state(). */
typedef struct SessionStage
{
	EventStage ordered;
	SessionRule rule;
	bool has_closers;
	EndCarrier end_carrier;
	int time_column;
	int rank_column; /* the last that the order reads */
	int start_column;
	int end_column;
} SessionStage;

/* The columns of a dedup stage's table, after the keys. */
#define DEDUP_NUMBER 1
#define DEDUP_TIME 2

typedef struct DedupStage
{
	EventStage ordered;
	int64 ttl;	 /* microseconds, or 0 */
	int64 limit; /* or 0 */
	int time_column;
	int result_column;
	Locator by_age; /* without an index if no key is ever forgotten */
} DedupStage;

/* The columns of a lag stage's table, after the keys and before a value for each call. */
#define LAG_SLOT 1
#define LAG_COUNT 2

typedef struct LagCall
{
	int nearest;
	int furthest;
	bool is_array;
	int value_column;
	int default_column;
	int result_column;
} LagCall;

typedef struct LagStage
{
	EventStage ordered;
	int depth; /* how many rows of each key are kept */
	List *calls;
} LagStage;

/* changelog().  Its table has each key's input row. */
typedef struct ChangelogStage
{
	EventStage ordered;
	bool is_ledger;
	int number_column;
	int time_column;
	int version_column; /* 0 if no row is late */
	int sign_column;
} ChangelogStage;

/* The input of an ASOF or LATEST JOIN: the keys, these, the left side's columns, the right's. */
enum AsofColumn
{
	ASOF_NUMBER = 1,
	ASOF_IS_RIGHT,
	ASOF_VALUE,	  /* of the inequality */
	ASOF_ARRIVED, /* these two only with lag_behind() */
	ASOF_TIME,
	ASOF_COLUMNS = ASOF_TIME
};

/* The columns of the one row that says how far the right side has got. */
#define ASOF_GREATEST_TIME 1
#define ASOF_LAST_ARRIVED 2

/* An as-of join.  Its table has right rows: each key's last, or all, by key, value and number. */
typedef struct AsofStage
{
	EventStage ordered;
	bool keeps_unmatched;
	int first_right_column;
	int left_value_column; /* the left side's that is the value of the inequality, or 0 */
	int strategy;		   /* of "right value OP left value"; InvalidStrategy for LATEST */

	/* lag_behind() */
	int64 offset;
	int64 silence;
	StateTable *held; /* left rows, in the order of their numbers; NULL if none waits */
	Locator held_by_time;
	StateTable *right_progress;
} AsofStage;

/* emit_version().  Its input starts with what tells windows apart, and ends with the version. */
typedef struct VersionStage
{
	Stage stage;
	Locator unit; /* finds the stored output rows that are numbered together */
	StateTable *counter;
} VersionStage;

/* arrival.c */
extern Bitmapset *source_table_columns(const Source *source);
extern bool source_needs_arrival(const Source *source);
extern List *primary_key_columns(Oid relid);

#endif
