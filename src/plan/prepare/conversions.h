/*
 * conversions.h
 *	  The types that an expression node converts to or from text without naming a function.
 */
#ifndef STREAMEXT_PLAN_PREPARE_CONVERSIONS_H
#define STREAMEXT_PLAN_PREPARE_CONVERSIONS_H

#include "nodes/pg_list.h"

typedef struct TextConversions
{
	List *printed; /* OIDs of the types that go through their output functions */
	List *parsed;  /* OIDs of those that go through their input functions */
} TextConversions;

extern bool node_text_conversions(Node *node, TextConversions *conversions);
extern List *expression_types(List *exprs);

#endif
