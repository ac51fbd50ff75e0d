/*
 * threshold.h
 *	  The stage that compares a key of each row with bounds that are the same for all rows.
 */
#ifndef STREAMEXT_PLAN_STAGES_THRESHOLD_H
#define STREAMEXT_PLAN_STAGES_THRESHOLD_H

#include "plan/planner.h"

/* One comparison, "key OP bound". */
typedef struct ThresholdTest
{
	int strategy;	  /* of OP in the btree family of the key's type */
	bool is_negated;  /* OP is the negator of that, as <> is */
	Oid comparator;	  /* the family's function for the types of the key and the bound */
	bool is_required; /* rows that do not pass are dropped; otherwise the test has a flag */

	/* Expressions of uncorrelated subqueries.  The stage rewrites them to read its parameters. */
	Expr *bound;
	Expr *floor;			   /* no later bound is below this; NULL if that is not known */
	Bitmapset *parameters;	   /* the columns that the bound reads, from 1 */
	bool reads_several_clocks; /* so one clock value does not tell where the bound is */
} ThresholdTest;

/*
 * The parameters are the columns of the subqueries' probes.  The first block yields them, as one
 * row, and the second yields the rows to be tested.  Each is null in the other's columns.
 *
 *		input	the columns of "rows", the parameters, and true in a row of parameters
 *		output	a boolean flag for each test that is not required, and the payload
 *		rows	the payload, and the key unless that is in it
 *		bounds	the parameters, each test's bound, whether those have been evaluated, and the
 *				greatest key that has been dropped for being below all floors
 */
typedef struct ThresholdStage
{
	Stage stage;
	List *tests;
	int nflags;
	int key_column;		  /* of "rows", from 1 */
	List *probes;		  /* for each parameter, the Collection that it is a column of, or NULL */
	StateTable *rows;	  /* those whose key is neither null nor below all floors, in its order */
	StateTable *bounds;	  /* one row */
	Query *query;		  /* selects the bounds from the parameters */
	SelectBlock *block;	  /* the same, finished */
	TupleDesc parameters; /* what the bounds and floors read */
} ThresholdStage;

extern Collection *threshold_stage_add(Planner *planner, Query *rows, Expr *key, List *tests);

#endif
