/*
 * expiry.h
 *	  Which rows of a plan's stages and state matter only to result rows that have expired.
 */
#ifndef STREAMEXT_PLAN_EXPIRY_H
#define STREAMEXT_PLAN_EXPIRY_H

#include "plan/plan.h"

/* A row bears only on result rows whose time is at most this column's value plus the slack. */
typedef struct TimeColumn
{
	int column;	 /* from 1; 0 if there is no such */
	int64 slack; /* microseconds */
} TimeColumn;

/* Where a stage's rows are dropped once they have expired. */
typedef struct StageExpiry
{
	TimeColumn input;
	TimeColumn output;
} StageExpiry;

typedef struct ExpiringTable
{
	const StateTable *table;
	TimeColumn time;

	/* For groups: the tables whose first column is a group's number, and the column with that. */
	List *value_tables;
	int serial_column;
} ExpiringTable;

typedef struct ExpiryPlan
{
	Oid type; /* the base type of all those columns */
	TimeColumn result;
	StageExpiry *stages; /* by the ID of their output */
	List *expiring_tables;
	List *kept_tables; /* the other StateTables */
} ExpiryPlan;

/* expiry.c */
extern ExpiryPlan *plan_expiry(const StreamPlan *plan, int time_column);

/* time_origin.c: parallel to the block's inputs */
extern TimeColumn *time_origins(const SelectBlock *block, TimeColumn output);

#endif
