/*
 * term.h
 *	  Turns a block into the query of one term of its change.
 */
#ifndef STREAMEXT_PLAN_TERM_H
#define STREAMEXT_PLAN_TERM_H

#include "nodes/parsenodes.h"

#include "plan/plan.h"

typedef enum InputForm
{
	FORM_NEW,	   /* the rows as they are after this batch */
	FORM_DELTA,	   /* the batch's changes */
	FORM_ADDED,	   /* of a probe: one row for each key that has changed */
	FORM_OLD,	   /* the rows as they were before */
	FORM_UNCHANGED /* of a source whose changes only add keys: the rows without those */
} InputForm;

typedef struct TermInput
{
	InputForm form;
	Oid table; /* that holds the rows, unless FORM_DELTA or FORM_ADDED */
	double delta_rows;

	/* If not 0, FORM_OLD takes out the rows that are bound under minus this, not the changes. */
	int withheld;
} TermInput;

extern Query *plan_term(const SelectBlock *block, const TermInput *inputs);
extern List *block_with_steps(const SelectBlock *block);
extern void plan_replace_source(Query *prepared, const Source *source, double rows);
extern char *delta_scan_name(int collection_id);
extern bool is_delta_scan(const RangeTblEntry *rte);
extern const RangeTblEntry *table_under_old_form(const RangeTblEntry *rte, AttrNumber *attnum);

#endif
