/*
 * vector.h
 *	  Vectorized execution over mars3 tables.  README.md in this folder explains it.
 */
#ifndef STREAMEXT_MARS3_VECTOR_VECTOR_H
#define STREAMEXT_MARS3_VECTOR_VECTOR_H

#include "nodes/extensible.h"

/* streamext.enable_vectors */
extern bool vectors_are_enabled;

/* settings.c */
extern void vector_settings_define(void);

/* aggregate_plan.c */
extern void vector_planner_init(void);

/*
 * aggregate_node.c.  A Mars3Aggregate's scan tuple has its child's columns and then the partial
 * aggregates.  Its custom_exprs are the keys, and then the argument and the FILTER of each
 * aggregate, which may be NULL.  Its custom_private has the number of keys.
 */
extern const CustomScanMethods mars3_aggregate_methods;

#endif
