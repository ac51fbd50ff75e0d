/*
 * row_key.h
 *	  Hashes and compares rows on some of their columns.
 */
#ifndef STREAMEXT_ROW_ROW_KEY_H
#define STREAMEXT_ROW_ROW_KEY_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

/* A row whose descriptor is known from the context. */
typedef struct Row
{
	Datum *values;
	bool *nulls;
} Row;

typedef enum KeyMatch
{
	/* Identical values: works for every type, and tells 1.0 from 1.00. */
	MATCH_IMAGE,

	/* As GROUP BY does; by image for a type that has no equality. */
	MATCH_EQUALITY
} KeyMatch;

typedef struct RowKey RowKey;

extern RowKey *row_key_create(TupleDesc desc, List *columns, KeyMatch match);
extern RowKey *row_key_whole(TupleDesc desc);
extern bool row_key_has_hash(const RowKey *key);
extern uint64 row_key_hash(const RowKey *key, Row row);
extern bool row_key_equal(const RowKey *key, Row a, Row b);
extern int row_key_compare_images(const RowKey *key, Row a, Row b);
extern bool equality_is_image(Oid type, int32 typmod, Oid collation);
extern List *first_columns(int count);

#endif
