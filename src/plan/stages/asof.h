/*
 * asof.h
 *	  The condition of an ASOF or LATEST JOIN, taken apart.
 */
#ifndef STREAMEXT_PLAN_STAGES_ASOF_H
#define STREAMEXT_PLAN_STAGES_ASOF_H

/* What the join compares of one side.  The two sides' expressions have the same types. */
typedef struct AsofSide
{
	List *keys;
	Expr *value;   /* of the inequality; NULL for LATEST */
	Expr *number;  /* of arrival; NULL if the side is a lookup */
	Expr *arrived; /* the time of arrival */
	Expr *time;	   /* that lag_behind() compares, or NULL */
} AsofSide;

typedef struct AsofCondition
{
	AsofSide left;
	AsofSide right;
	int strategy;	   /* of "right value OP left value", or InvalidStrategy */
	List *comparisons; /* as they were written */

	/* lag_behind(), in microseconds */
	int64 offset;
	int64 silence;
} AsofCondition;

extern Node **find_asof_join(Node **place);
extern AsofCondition read_asof_condition(ParseState *pstate, Query *query, const JoinExpr *join);

#endif
