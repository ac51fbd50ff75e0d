/*
 * remember.h
 *	  The stage that evaluates something once for each row, and keeps the result.
 */
#ifndef STREAMEXT_PLAN_STAGES_REMEMBER_H
#define STREAMEXT_PLAN_STAGES_REMEMBER_H

#include "plan/plan.h"
#include "plan/state.h"

typedef struct RememberStage
{
	Stage stage;

	/* Input rows with one more column, their serial number. */
	Collection *numbered;

	/* Yields the rows of "memory" from the numbered ones, in its layout. */
	Query *query;
	SelectBlock *block;

	/*
	 * The input columns that identify a row, its serial number, whether it
	 * produced anything, and the output columns.  NULL if the target shows what
	 * each input produced.
	 */
	StateTable *memory;
	List *identity;	   /* the input columns that identify a row */
	List *target_key;  /* where the output has the same values, or NIL */
	bool input_unique; /* no two input rows share them */
} RememberStage;

#endif
