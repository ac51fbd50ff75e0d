/*
 * collations.h
 *	  Which collations' rules can affect the results of a query.
 */
#ifndef STREAMEXT_ENGINE_RELIANCE_COLLATIONS_H
#define STREAMEXT_ENGINE_RELIANCE_COLLATIONS_H

#include "nodes/parsenodes.h"

extern List *collations_used_by_node(Node *node);
extern List *collations_of_comparison(Oid type, Oid collation);
extern bool query_uses_collation(Query *query, Oid collation);

#endif
