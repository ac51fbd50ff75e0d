/*
 * records.h
 *	  Stores the anonymous records of a recursion as columns of their fields.
 */
#ifndef STREAMEXT_PLAN_RECURSION_RECORDS_H
#define STREAMEXT_PLAN_RECURSION_RECORDS_H

#include "nodes/parsenodes.h"

extern List *record_shapes(Query *base, Query *step);
extern List *records_split(List *shapes, List *columns);
extern List *records_assemble(List *shapes, List *stored);

#endif
