/*
 * arrays.h
 *	  Converts between Lists and the arrays that the catalog stores.
 */
#ifndef STREAMEXT_CATALOG_ARRAYS_H
#define STREAMEXT_CATALOG_ARRAYS_H

#include "nodes/pg_list.h"

extern List *strings_from_array(Datum array);
extern List *numbers_from_array(Datum array);
extern Datum array_from_list(List *list, Oid element_type);
extern bool strings_equal(List *a, List *b);

#endif
