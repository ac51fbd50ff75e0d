/*
 * repack.c
 *	  Makes pg_repack's working tables fit the table that it repacks.
 *
 * pg_repack copies the table with OID N into repack.table_N, logs concurrent changes
 * in repack.log_N, and then gives the copy's files to the table.  It names no access
 * method and does not swap it.  So unless the copy is stored as the table is, a heap
 * gets sealed rows that it cannot read, or a mars3 table loses its TOAST relation.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "mars3/internal.h"
#include "mars3/queue.h"

#define REPACK_SCHEMA "repack"
#define COPY_PREFIX "table_"
#define LOG_PREFIX "log_"

static Oid repacked_table(const char *schema, const char *name, const char *prefix);
static List *options_of_copy(List *given);

/* Chooses the access method and options of a new table, if it is one of pg_repack's. */
void
repack_choose_storage(const RangeVar *name, char **method, List **options)
{
	Oid original = repacked_table(name->schemaname, name->relname, COPY_PREFIX);

	if (*method != NULL)
		return;
	if (is_mars3_oid(original))
	{
		*method = MARS3_NAME;
		*options = options_of_copy(*options);
	}
	else if (strcmp(default_table_access_method, MARS3_NAME) != 0)
		return;
	else if (OidIsValid(original))
		*method = get_am_name(mars3_access_method_of(original));
	else if (OidIsValid(repacked_table(name->schemaname, name->relname, LOG_PREFIX)))
		*method = get_am_name(HEAP_TABLE_AM_OID);
}

/* Called for a mars3 table that is dropped.  If it was a copy, its original has rows to seal. */
void
repack_note_drop(Oid relid)
{
	Oid original = repacked_table(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid),
								  COPY_PREFIX);
	Relation table = is_mars3_oid(original) ? try_table_open(original, AccessShareLock) : NULL;

	if (table == NULL)
		return;
	seal_queue_note_groups(table);
	table_close(table, AccessShareLock);
}

/* The table for which pg_repack makes a working table of this name, or InvalidOid. */
static Oid
repacked_table(const char *schema, const char *name, const char *prefix)
{
	Oid relid;

	if (schema == NULL || strcmp(schema, REPACK_SCHEMA) != 0 ||
		strncmp(name, prefix, strlen(prefix)) != 0)
		return InvalidOid;
	relid = atooid(name + strlen(prefix));
	return get_rel_relkind(relid) == RELKIND_RELATION ? relid : InvalidOid;
}

/*
 * The options for the copy of a mars3 table.  pg_repack repeats the table's options
 * unquoted, so "order_by=a, b" arrives as two, the second without a value.  The copy
 * needs none of ours, as the table keeps its own.  It must not be sealed, because
 * pg_repack before 1.5 does not lock it for the swap.
 */
static List *
options_of_copy(List *given)
{
	List *options = list_make1(makeDefElem("autoseal", (Node *) makeString("off"), -1));
	ListCell *cell;

	mars3_options_take(&given);
	foreach(cell, given)
	{
		if (lfirst_node(DefElem, cell)->arg != NULL)
			options = lappend(options, lfirst(cell));
	}
	return options;
}
