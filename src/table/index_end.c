/*
 * index_end.c
 *	  The last entry of a btree, beyond which no key has a row.
 *
 * Most new keys are a later time or a higher ID than any before.  One comparison shows that such
 * a key is new, which saves a descent of the index.  Every row that a snapshot sees has an entry,
 * so the last entry is a bound for it whether or not that entry's own row is visible.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/nbtree.h"
#include "access/relscan.h"

#include "compat/compat.h"
#include "table/index_end.h"

typedef struct EndKey
{
	int position; /* of the table's column */
	Datum value;
	FmgrInfo *compare;
	Oid collation;
} EndKey;

struct IndexEnd
{
	bool is_empty;
	int nkeys; /* the entry's leading values that are ascending, passed by value and not null */
	EndKey keys[INDEX_MAX_KEYS];
};

static bool is_comparable(Relation rel, const Locator *locator, const IndexKey *key);

/* Reads the end of a locator's index, into the current memory context.  Keep the index open. */
IndexEnd *
index_end_read(Relation rel, Relation index, Snapshot snapshot, const Locator *locator)
{
	IndexEnd *end = palloc0(sizeof(IndexEnd));
	IndexScanDesc scan = compat_index_beginscan(rel, index, snapshot, 0);
	ListCell *cell;

	/* Stepping over dead entries could take long. */
	scan->ignore_killed_tuples = false;
	scan->xs_want_itup = true;
	index_rescan(scan, NULL, 0, NULL, 0);
	end->is_empty = index_getnext_tid(scan, BackwardScanDirection) == NULL;

	foreach(cell, locator->index->keys)
	{
		const IndexKey *key = lfirst(cell);
		AttrNumber attnum = (AttrNumber) (end->nkeys + 1);
		Datum value;
		bool isnull;

		if (end->is_empty || !is_comparable(rel, locator, key))
			break;
		value = index_getattr(scan->xs_itup, attnum, scan->xs_itupdesc, &isnull);
		if (isnull)
			break;
		end->keys[end->nkeys++] =
			(EndKey){.position = linitial_int(key->columns) - 1,
					 .value = value,
					 .compare = index_getprocinfo(index, attnum, BTORDER_PROC),
					 .collation = index->rd_indcollation[attnum - 1]};
	}
	index_endscan(scan);
	return end;
}

/* Whether all entries are known to sort before a row's key. */
bool
index_end_precedes(const IndexEnd *end, Row row)
{
	for (const EndKey *key = end->keys; key < end->keys + end->nkeys; key++)
	{
		int order;

		if (row.nulls[key->position])
			return false;
		order = DatumGetInt32(
			FunctionCall2Coll(key->compare, key->collation, row.values[key->position], key->value));
		if (order != 0)
			return order > 0;
	}
	return end->is_empty;
}

/* Whether an index key is an ascending column that searches give, and is passed by value. */
static bool
is_comparable(Relation rel, const Locator *locator, const IndexKey *key)
{
	return key->kind == INDEX_KEY_VALUE && key->columns != NIL && !key->descending &&
		   list_member_int(locator->columns, linitial_int(key->columns)) &&
		   TupleDescAttr(RelationGetDescr(rel), linitial_int(key->columns) - 1)->attbyval;
}
