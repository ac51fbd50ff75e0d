/*
 * versions.c
 *	  Reads and compares an object's rows in a system catalog, before a statement and now.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "compat/compat.h"
#include "ddl/meaning/versions.h"

static List *read_rows(Relation rel, const CatalogIndex *index, Oid object, Snapshot snapshot);
static bool column_differs(TupleDesc desc, HeapTuple a, HeapTuple b, AttrNumber column);
static bool forget_incidentals(Node *node, void *context);

/* The rows that have this OID in an index's column, under a snapshot and now. */
Versions
versions_read(const CatalogIndex *index, Oid object, Snapshot before)
{
	Relation rel = table_open(index->catalog, AccessShareLock);
	Versions versions = {.desc = CreateTupleDescCopy(RelationGetDescr(rel)),
						 .before = read_rows(rel, index, object, before),
						 .now = read_rows(rel, index, object, NULL)};

	table_close(rel, AccessShareLock);
	return versions;
}

/* Whether rows have come or gone, or differ in one of the columns with these numbers. */
bool
versions_differ(const Versions *versions, List *columns)
{
	ListCell *before;
	ListCell *now;
	ListCell *column;

	if (list_length(versions->before) != list_length(versions->now))
		return true;
	forboth(before, versions->before, now, versions->now)
	{
		foreach(column, columns)
		{
			if (column_differs(versions->desc, lfirst(before), lfirst(now),
							   (AttrNumber) lfirst_int(column)))
				return true;
		}
	}
	return false;
}

/* A row of an object that exists now or did before. */
HeapTuple
versions_any_row(const Versions *versions)
{
	return linitial(versions->now != NIL ? versions->now : versions->before);
}

/* Whether two trees are equal in all that bears on their results. */
bool
versions_trees_equal(Node *a, Node *b)
{
	a = copyObject(a);
	b = copyObject(b);
	forget_incidentals(a, NULL);
	forget_incidentals(b, NULL);
	return equal(a, b);
}

/* Copies of a catalog's rows for one object, with nothing left in its TOAST table. */
static List *
read_rows(Relation rel, const CatalogIndex *index, Oid object, Snapshot snapshot)
{
	List *rows = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, index->column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
	scan = systable_beginscan(rel, index->index, OidIsValid(index->index), snapshot, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		rows = lappend(rows, toast_flatten_tuple(tuple, RelationGetDescr(rel)));
	systable_endscan(scan);
	return rows;
}

/* Whether two rows differ in a column.  A stored tree's text has positions that do not count. */
static bool
column_differs(TupleDesc desc, HeapTuple a, HeapTuple b, AttrNumber column)
{
	Form_pg_attribute attr = TupleDescAttr(desc, column - 1);
	bool a_is_null;
	bool b_is_null;
	Datum a_value = heap_getattr(a, column, desc, &a_is_null);
	Datum b_value = heap_getattr(b, column, desc, &b_is_null);

	if (a_is_null || b_is_null)
		return a_is_null != b_is_null;
	if (attr->atttypid == PG_NODE_TREEOID)
		return !versions_trees_equal(stringToNode(TextDatumGetCString(a_value)),
									 stringToNode(TextDatumGetCString(b_value)));
	return !datum_image_eq(a_value, b_value, attr->attbyval, attr->attlen);
}

/*
 * The tree walker that clears what differs between two readings of one query: the length of
 * its text, the columns that it could have named, and those that it named without using them.
 */
static bool
forget_incidentals(Node *node, void *context)
{
	Query *query = (Query *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, forget_incidentals, context);

	query->stmt_len = 0;
	compat_forget_selected_columns(query);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_RELATION || rte->rtekind == RTE_RESULT)
			rte->alias = rte->eref = NULL;
	}
	return query_tree_walker(query, forget_incidentals, context, 0);
}
