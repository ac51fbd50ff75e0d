/*
 * join_reduction.h
 *	  Turns outer joins into inner ones where the rows that they add are filtered out again.
 */
#ifndef STREAMEXT_PLAN_REWRITE_JOIN_REDUCTION_H
#define STREAMEXT_PLAN_REWRITE_JOIN_REDUCTION_H

#include "nodes/parsenodes.h"

extern void reduce_join_types(Query *query);

#endif
