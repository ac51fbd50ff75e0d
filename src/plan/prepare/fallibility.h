/*
 * fallibility.h
 *	  Decides whether an expression or query can raise an error that depends on the data.
 */
#ifndef STREAMEXT_PLAN_PREPARE_FALLIBILITY_H
#define STREAMEXT_PLAN_PREPARE_FALLIBILITY_H

#include "nodes/parsenodes.h"

extern bool can_fail(Node *node);
extern bool needs_demand(Query *subquery);
extern bool has_demanded_sublink(Node *node);

#endif
