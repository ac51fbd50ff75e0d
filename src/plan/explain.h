/*
 * explain.h
 *	  Describes a plan, for EXPLAIN STREAM.
 */
#ifndef STREAMEXT_PLAN_EXPLAIN_H
#define STREAMEXT_PLAN_EXPLAIN_H

#include "compat/explain.h"
#include "plan/plan.h"

typedef struct Explanation
{
	ExplainState *output;
	const StreamPlan *plan;
	const char *table_prefix; /* a state table's name is this and its number */

	/* Adds the caller's properties to those of a stage. */
	void (*extend_stage)(struct Explanation *explanation, const Stage *stage);
} Explanation;

extern void plan_explain(Explanation *out);
extern List *plan_stage_tables(const Stage *stage);
extern char *plan_collection_name(const StreamPlan *plan, const Collection *collection);
extern void explain_begin_item(ExplainState *output, const char *type, const char *label,
							   const char *heading);
extern void explain_end_item(ExplainState *output, const char *type, const char *label);

#endif
