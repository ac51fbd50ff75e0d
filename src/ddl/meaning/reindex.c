/*
 * reindex.c
 *	  Rebuilds the indexes of a stream's table that sort by a collation which has changed.
 *
 * A rebuild makes new state tables, but finds the rows of the stream's own table by its index.
 * One that is in the former order would miss rows, which would then stay or be duplicated.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "ddl/meaning/change.h"
#include "engine/reliance/collations.h"

static List *indexes_of(Oid table);
static bool index_sorts_by(Oid index, Oid collation);

/* Runs REINDEX on each index of a stream's table or partitions that sorts by a collation. */
void
reindex_by_collation(const Stream *stream, Oid collation)
{
	ListCell *table;
	ListCell *index;

	foreach(table, find_all_inheritors(stream->target, ShareLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(table)) == RELKIND_PARTITIONED_TABLE)
			continue;
		foreach(index, indexes_of(lfirst_oid(table)))
		{
			ReindexStmt *statement;

			if (!index_sorts_by(lfirst_oid(index), collation))
				continue;
			statement = makeNode(ReindexStmt);
			statement->kind = REINDEX_OBJECT_INDEX;
			statement->relation = ddl_relation_name(lfirst_oid(index));
			ddl_run((Node *) statement);
		}
	}
}

/* The OIDs of a locked table's indexes. */
static List *
indexes_of(Oid table)
{
	Relation rel = table_open(table, NoLock);
	List *indexes = RelationGetIndexList(rel);

	table_close(rel, NoLock);
	return indexes;
}

/* Whether an index is valid, and may compare or hash one of its keys by a collation. */
static bool
index_sorts_by(Oid index, Oid collation)
{
	Relation rel = index_open(index, AccessShareLock);
	List *collations = NIL;

	/* The hash of a key agrees with its equality, and so follows a nondeterministic collation. */
	if (RelationGetIndexExpressions(rel) != NIL && !get_collation_isdeterministic(collation))
		collations = list_make1_oid(collation);
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(rel); i++)
		collations = list_concat(
			collations, collations_of_comparison(TupleDescAttr(RelationGetDescr(rel), i)->atttypid,
												 rel->rd_indcollation[i]));
	index_close(rel, AccessShareLock);
	return list_member_oid(collations, collation) && get_index_isvalid(index);
}
