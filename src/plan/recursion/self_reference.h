/*
 * self_reference.h
 *	  Finds the places at which a recursive term reads its working table.
 */
#ifndef STREAMEXT_PLAN_RECURSION_SELF_REFERENCE_H
#define STREAMEXT_PLAN_RECURSION_SELF_REFERENCE_H

#include "nodes/parsenodes.h"

typedef struct SelfReference
{
	RangeTblEntry *rte;
	Index depth; /* of the query that has the entry, below the one that has the CTE */
} SelfReference;

/* cte.c */
extern List *self_references(CommonTableExpr *cte);
extern List *self_references_in(Query *query, const char *name);

#endif
