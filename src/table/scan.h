/*
 * scan.h
 *	  Reads whole tables.
 */
#ifndef STREAMEXT_TABLE_SCAN_H
#define STREAMEXT_TABLE_SCAN_H

#include "row/delta.h"

extern void scan_table(Oid relid, Bitmapset *attnums, RowSink *sink, int64 weight);
extern void check_table_columns(Oid relid, TupleDesc expected);

#endif
