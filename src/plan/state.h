/*
 * state.h
 *	  The tables and indexes that a plan asks for.
 */
#ifndef STREAMEXT_PLAN_STATE_H
#define STREAMEXT_PLAN_STATE_H

#include "access/tupdesc.h"
#include "nodes/primnodes.h"

typedef enum IndexKeyKind
{
	INDEX_KEY_VALUE,	  /* one column or expression */
	INDEX_KEY_IMAGE_HASH, /* streamext.image_hash() of columns */
	INDEX_KEY_EQUAL_HASH  /* streamext.key_hash() of columns */
} IndexKeyKind;

typedef struct IndexKey
{
	IndexKeyKind kind;
	List *columns;
	Expr *expr; /* over range table entry 1, if columns is NIL */
	bool descending;
	bool nulls_first;
} IndexKey;

typedef struct IndexSpec
{
	List *keys;
	bool use_hash_method; /* rather than btree */
} IndexSpec;

/* How the engine finds rows in a table that it writes. */
typedef struct Locator
{
	List *columns;	  /* what a search gives values for */
	bool by_equality; /* as GROUP BY matches, rather than by image */
	IndexSpec *index; /* on those columns, perhaps followed by others; NULL to scan */
} Locator;

/* Who keeps a state table. */
typedef enum StateRole
{
	STATE_OF_STAGE,		 /* an operator's own state, or a stage's output */
	STATE_ARRIVAL_CLOCK, /* one row, with the latest time of arrival */
	STATE_REJECTS		 /* the rejected rows; see rejects.h */
} StateRole;

typedef struct StateTable
{
	int number; /* from 1 */
	StateRole role;
	const char *purpose; /* for people, and part of the signature */
	TupleDesc desc;
	Locator locator;
	List *join_indexes; /* IndexSpecs */
	bool is_packed;		/* a multiset of rows like "desc"; the locator is that of its blocks */
	List *order;		/* the OrderKeys of a multiset */
	bool is_joined;		/* blocks read it */
	bool is_updated;	/* rows change in place */
	bool is_folded;		/* most batches change many of its rows */
	bool is_freed_by_watermark;
} StateTable;

#endif
