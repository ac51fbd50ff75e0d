/*
 * metadata.c
 *	  Reads how Citus has distributed a table, and where its shards are.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_rewrite.h"
#include "commands/extension.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "citus/internal.h"

/* The unqualified name of the shard that is row "s" of pg_dist_shard. */
#define SHARD_NAME "(parse_ident(shard_name(s.logicalrelid, s.shardid, false)))[2]"

bool citus_is_loaded = false;

static char *shard_property(const char *sql, const char *shard);
pg_noreturn static void report_unknown_shard(const char *shard);

/* Whether this database has Citus. */
bool
citus_is_present(void)
{
	return citus_is_loaded && OidIsValid(get_extension_oid("citus", true));
}

/* How Citus, which is present, holds a table. */
Distribution
citus_distribution_of(Oid relid)
{
	List *rows = citus_run_sql("SELECT partmethod::text || repmodel::text, colocationid,"
							   " column_to_column_name(logicalrelid, partkey)"
							   " FROM pg_dist_partition WHERE logicalrelid = $1::oid",
							   list_make1(number_text(relid)));
	List *row = rows != NIL ? linitial(rows) : NIL;

	if (row == NIL)
		return (Distribution){.kind = TABLE_LOCAL};
	if (strcmp(linitial(row), "hs") == 0)
		return (Distribution){.kind = TABLE_SHARDED,
							  .colocation = pg_strtoint32(lsecond(row)),
							  .column = get_attnum(relid, lthird(row))};
	return (Distribution){.kind = strcmp(linitial(row), "nt") == 0 ? TABLE_REFERENCE : TABLE_OTHER};
}

/* The relations other than views that a view reads, directly or not. */
List *
tables_under(Oid view)
{
	List *relations = list_make1_oid(view);
	List *tables = NIL;

	for (int i = 0; i < list_length(relations); i++)
	{
		Oid relid = list_nth_oid(relations, i);
		ListCell *cell;

		if (get_rel_relkind(relid) != RELKIND_VIEW)
		{
			tables = lappend_oid(tables, relid);
			continue;
		}
		foreach(cell, ddl_dependencies(RewriteRelationId,
									   get_rewrite_oid(relid, ViewSelectRuleName, true)))
		{
			const ObjectAddress *object = lfirst(cell);

			if (object->classId == RelationRelationId)
				relations = list_append_unique_oid(relations, object->objectId);
		}
	}
	return tables;
}

/* The number of one of a stream's shards, which is how a node is told which stream is meant. */
char *
first_shard(const Stream *stream)
{
	char *shard = NULL;

	if (citus_is_present())
		shard = citus_run_sql_for_value(
			"SELECT min(shardid) FROM pg_dist_shard WHERE logicalrelid = $1::oid",
			list_make1(number_text(stream->target)));
	if (shard == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("distributed stream \"%s\" has no shards", stream->name),
				errhint("Load Citus, or drop the stream."));
	return shard;
}

/* The table that has a shard, or InvalidOid if there is no such shard. */
Oid
find_table_with_shard(int64 shard)
{
	char *owner = NULL;

	if (citus_is_present())
		owner = citus_run_sql_for_value(
			"SELECT logicalrelid::oid FROM pg_dist_shard WHERE shardid = $1::bigint",
			list_make1(number_text(shard)));
	return owner != NULL ? atooid(owner) : InvalidOid;
}

/* The table that has a shard, which must exist. */
Oid
table_with_shard(int64 shard)
{
	Oid table = find_table_with_shard(shard);

	if (!OidIsValid(table))
		report_unknown_shard(number_text(shard));
	return table;
}

/* The distributed table of which a relation is a shard, or else the relation itself. */
Oid
citus_table_of_shard(Oid relid)
{
	char *table = NULL;

	if (citus_is_present())
		table = citus_run_sql_for_value(
			"SELECT logicalrelid::oid FROM pg_dist_shard s"
			" WHERE to_regclass(shard_name(s.logicalrelid, s.shardid, false))"
			" = $1::oid",
			list_make1(number_text(relid)));
	return table != NULL ? atooid(table) : relid;
}

/*
 * Rows with the number and name of each of a table's shards on this node.  Those that a
 * move has left behind are not among them.
 */
List *
local_shards(Oid table)
{
	return citus_run_sql("SELECT shardid, " SHARD_NAME
						 " FROM pg_dist_shard s JOIN pg_dist_placement USING (shardid)"
						 " JOIN pg_dist_local_group USING (groupid)"
						 " WHERE logicalrelid = $1::oid ORDER BY shardid",
						 list_make1(number_text(table)));
}

/* The name of a table's shard that lies with another's, or of its only one; NULL if it has none. */
char *
shard_beside(Oid relid, const char *shard)
{
	char *number = number_of_shard_beside(relid, shard);

	return number != NULL ? name_of_shard(number) : NULL;
}

/* The number of a table's shard that lies with another's, or of its only one; NULL if none does. */
char *
number_of_shard_beside(Oid relid, const char *shard)
{
	return citus_run_sql_for_value("SELECT s.shardid FROM pg_dist_shard s, pg_dist_shard other"
								   " WHERE s.logicalrelid = $1::oid AND other.shardid = $2::bigint"
								   " AND (s.shardminvalue IS NULL OR"
								   " (s.shardminvalue, s.shardmaxvalue) ="
								   " (other.shardminvalue, other.shardmaxvalue))",
								   list_make2(number_text(relid), pstrdup(shard)));
}

/* The unqualified name of the shard with this number, which must exist. */
char *
name_of_shard(const char *shard)
{
	return shard_property("SELECT " SHARD_NAME " FROM pg_dist_shard s WHERE shardid = $1::bigint",
						  shard);
}

/* The group of the node that has the shard with this number, which must exist. */
char *
group_with_shard(const char *shard)
{
	return shard_property("SELECT groupid FROM pg_dist_placement WHERE shardid = $1::bigint",
						  shard);
}

/* The group of this node. */
char *
local_group(void)
{
	return citus_run_sql_for_value("SELECT groupid FROM pg_dist_local_group", NIL);
}

/* Runs a query about the shard with this number, and raises if it gives no value. */
static char *
shard_property(const char *sql, const char *shard)
{
	char *value = citus_run_sql_for_value(sql, list_make1(pstrdup(shard)));

	if (value == NULL)
		report_unknown_shard(shard);
	return value;
}

/* Raises the error for a shard's number that Citus's metadata lacks. */
static void
report_unknown_shard(const char *shard)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("shard %s is not known on this node", shard),
			errhint("The transaction that created it must have committed, and the node must have "
					"Citus's metadata."));
}
