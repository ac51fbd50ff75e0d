/*
 * expiry.h
 *	  Which rows of a plan's stages and state matter only to result rows that have expired.
 */
#ifndef STREAMEXT_PLAN_EXPIRY_H
#define STREAMEXT_PLAN_EXPIRY_H

#include "functions/period.h"
#include "plan/closing/closing.h"
#include "plan/plan.h"
#include "plan/stages/events.h"
#include "plan/state.h"

/* A recorded choice: the streams below never see rows expire, even if their keys can come back. */
#define CHOICE_UNCAPTURED_EXPIRY "uncaptured_expiry"

#define MOST_DAYS_PER_MONTH 31

/* A thousand years, which keeps sums far from overflow. */
#define MAX_SLACK (1000.0 * DAYS_PER_YEAR * USECS_PER_DAY)

/* A row bears only on result rows whose time is at most this column's value plus the slack. */
typedef struct TimeColumn
{
	int column;	 /* from 1; 0 if no column bounds the time */
	int64 slack; /* microseconds */
} TimeColumn;

/* Where a stage's rows are dropped once they have expired. */
typedef struct StageExpiry
{
	TimeColumn input;
	TimeColumn output;

	/* In place of "input": rows with this boolean column set are stored, however old they are. */
	int stored_flag;
	TimeColumn stored;
} StageExpiry;

typedef struct ExpiringTable
{
	const StateTable *table;
	TimeColumn time;

	/* For groups: the tables whose first column is a group's number, and the column with that. */
	List *value_tables;
	int serial_column;

	/* For the right rows of an as-of join: each key's last expired row stays. */
	bool keeps_last;
} ExpiringTable;

/* One use of a source's own table in a join, and the column by which that use expires. */
typedef struct JoinedTable
{
	Oid relid;
	TimeColumn time; /* by attribute number */
} JoinedTable;

typedef struct ExpiryPlan
{
	Oid type; /* the base type of all the time columns */
	TimeColumn result;
	StageExpiry *stages; /* by the ID of their output */
	List *expiring_tables;
	List *kept_tables;	/* the other StateTables */
	bool cuts_sessions; /* so input that is dropped may have mattered to later rows */
	bool is_captured;	/* the streams below see the result's rows go, as by DELETE */
	List *joined_tables;
} ExpiryPlan;

/* expiry.c */
extern ExpiryPlan *plan_expiry(const StreamPlan *plan, int time_column);
extern ExpiryPlan *plan_closing_expiry(const StreamPlan *plan, const CloseStage *close);
extern ExpiringTable *expiry_add_table(ExpiryPlan *expiry, const StateTable *table,
									   TimeColumn time);

/* expiry_keys.c */
extern Bitmapset *block_columns_read(const SelectBlock *block, const BlockInput *input, List *vars);
extern bool plan_key_omits_time(const StreamPlan *plan, int time_column);

/* time_origin.c */
extern List *time_equivalents(Query *query, Node *time);
extern TimeColumn *time_origins(const SelectBlock *block, TimeColumn output);
extern double period_at_most(Period period);

#endif
