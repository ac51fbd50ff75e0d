/*
 * row_json.h
 *	  Shows a row to a user, whatever its types.
 */
#ifndef STREAMEXT_ROW_ROW_JSON_H
#define STREAMEXT_ROW_ROW_JSON_H

#include "access/tupdesc.h"

#include "row/row_key.h"

extern Datum row_as_json(TupleDesc desc, Row row, List *columns, List *names);

#endif
