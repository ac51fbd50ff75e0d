/*
 * parts.h
 *	  A "part" is some of a batch's changes: an array of deltas, parallel to a list of Sources.
 */
#ifndef STREAMEXT_ENGINE_REJECT_PARTS_H
#define STREAMEXT_ENGINE_REJECT_PARTS_H

#include "nodes/pg_list.h"

#include "row/delta.h"

extern Delta **part_create(List *sources);
extern void part_destroy(List *sources, Delta **part);
extern bool part_divide(List *sources, Delta **part, Delta **halves[2]);

#endif
