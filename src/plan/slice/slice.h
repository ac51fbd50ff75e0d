/*
 * slice.h
 *	  Which part of a plan's state lies behind the result rows that meet a condition.
 *
 * Those rows and that state are a "slice".  Every condition here is an expression over range table
 * entry 1, which stands for one row of a collection or a table.
 */
#ifndef STREAMEXT_PLAN_SLICE_SLICE_H
#define STREAMEXT_PLAN_SLICE_SLICE_H

#include "plan/expiry.h"
#include "plan/plan.h"

/* What is done with a stage when a slice is recomputed. */
typedef enum SliceRole
{
	SLICE_UNTOUCHED, /* the slice needs none of its rows, or reads them from its table */
	SLICE_SHARED,	 /* its state serves other rows too, so it is filled and then rolled back */
	SLICE_DIVIDED	 /* the slice's part of its state is deleted and filled again */
} SliceRole;

/* The rows of a state table that belong to a slice. */
typedef struct TableSlice
{
	const StateTable *table;
	Node *condition;

	/* For groups: the tables whose first column is a group's number, and the column with that. */
	List *value_tables;
	int serial_column;
} TableSlice;

typedef struct StageSlice
{
	SliceRole role;
	Node *input;  /* if it is divided: the condition on its input */
	List *tables; /* and its TableSlices */
} StageSlice;

typedef struct SlicePlan
{
	Node *result;		/* the condition on the result */
	StageSlice *stages; /* by the ID of their output */
	bool has_shared_stages;
	const Stage *obstacle; /* if not NULL, this stage keeps the slice from being recomputed */
} SlicePlan;

/* What a slice's plan needs to know of the stream. */
typedef struct SliceFacts
{
	List *expiring_sources;	  /* OIDs of the sources that lose rows without a captured change */
	const ExpiryPlan *expiry; /* or NULL */
	bool has_final_rows;
} SliceFacts;

/* slice.c */
extern SlicePlan *plan_slice(StreamPlan *plan, Node *condition, const SliceFacts *facts);
extern void slice_check_barriers(Query *definition, Node *condition);

/* divide.c */
extern bool slice_divide_stage(const Stage *stage, Node *output, StageSlice *slice);
extern Node *slice_trace_block(const SelectBlock *block, const BlockInput *input, Node *output);
extern Node *slice_block_condition(const SelectBlock *block, Node *output);
extern void slice_add_table(StageSlice *slice, const StateTable *table, Node *condition);

#endif
