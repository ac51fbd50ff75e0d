/*
 * recursion.h
 *	  Plans WITH RECURSIVE.  README.md has the terms, an example, and why it is right.
 */
#ifndef STREAMEXT_PLAN_RECURSION_RECURSION_H
#define STREAMEXT_PLAN_RECURSION_RECURSION_H

#include "plan/plan.h"
#include "plan/planner.h"

/* The round of the rows that the non-recursive term yields. */
#define FIRST_ROUND 1

/*
 * The stage whose output is the rows of a recursion, each with its round as last column.  Its
 * blocks, and those of its members, read that output.
 */
typedef struct RecursionStage
{
	Stage stage;
	const char *name; /* of the CTE */
	List *members;	  /* the stages that run in each round before its blocks, in order */

	/* By the ID of a join of the loop: the column of its "joined" rows with the round, or 0. */
	int *round_columns;
} RecursionStage;

/* compile.c */
extern List *compile_recursion(Planner *planner, Query *query);

/* cte.c */
extern CommonTableExpr *next_cte_to_inline(Query *query);
extern void recursion_enclose(CommonTableExpr *cte);
extern void recursions_tag_working_tables(Query *prepared);
extern Query *recursions_mark_streaming(Query *prepared);

/* stage.c */
extern void recursion_stage_add(Planner *planner, const char *name, List *blocks, Collection *rows);

#endif
