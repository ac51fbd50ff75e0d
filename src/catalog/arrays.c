/*
 * arrays.c
 *	  The lists of a stream's record, and the arrays that the catalog stores them as.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "catalog/arrays.h"

/* The elements of a text[], as C strings. */
List *
strings_from_array(Datum array)
{
	List *list = NIL;
	Datum *items;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &items, NULL,
					  &count);
	for (int i = 0; i < count; i++)
		list = lappend(list, TextDatumGetCString(items[i]));
	return list;
}

/* The elements of a smallint[], as an integer list. */
List *
numbers_from_array(Datum array)
{
	List *list = NIL;
	Datum *items;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), INT2OID, sizeof(int16), true, TYPALIGN_SHORT,
					  &items, NULL, &count);
	for (int i = 0; i < count; i++)
		list = lappend_int(list, DatumGetInt16(items[i]));
	return list;
}

/* A text[] of a list of C strings, or a smallint[] of an integer list. */
Datum
array_from_list(List *list, Oid element_type)
{
	ArrayBuildState *state = initArrayResult(element_type, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, list)
	{
		Datum item = element_type == TEXTOID ? CStringGetTextDatum(lfirst(cell))
											 : Int16GetDatum((int16) lfirst_int(cell));

		accumArrayResult(state, item, false, element_type, CurrentMemoryContext);
	}
	return makeArrayResult(state, CurrentMemoryContext);
}

/* Whether two lists have the same C strings in the same order. */
bool
strings_equal(List *a, List *b)
{
	ListCell *first;
	ListCell *second;

	forboth(first, a, second, b)
	{
		if (strcmp(lfirst(first), lfirst(second)) != 0)
			return false;
	}
	return list_length(a) == list_length(b);
}
