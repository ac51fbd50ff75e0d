/*
 * names.c
 *	  Finds the extension's objects by name, so that no OID of theirs is stored.
 *
 * None of these lookups checks privileges or depends on search_path.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/names.h"

/*
 * Whether this database has the extension.  Its script creates the last of the
 * catalog's relations before any stream can exist.
 */
bool
catalog_is_installed(void)
{
	return OidIsValid(internal_relid("progress_pkey")) &&
		   OidIsValid(get_extension_oid("streamext", true));
}

/* Returns the OID of a relation in the internal schema, or InvalidOid. */
Oid
internal_relid(const char *name)
{
	Oid schema = get_namespace_oid(INTERNAL_SCHEMA, true);

	return OidIsValid(schema) ? get_relname_relid(name, schema) : InvalidOid;
}

/* Returns the OID of a type in the internal schema, or InvalidOid. */
Oid
internal_type(const char *name)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(get_namespace_oid(INTERNAL_SCHEMA, true)));
}

/* A function in our public schema that takes one argument, or none if argtype is invalid. */
Oid
public_function(const char *name, Oid argtype)
{
	oidvector *argtypes = buildoidvector(&argtype, OidIsValid(argtype) ? 1 : 0);

	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(argtypes),
						   ObjectIdGetDatum(get_namespace_oid(PUBLIC_SCHEMA, true)));
}

/* The name of the view that holds a stream's query. */
char *
definition_name(int32 stream_id)
{
	return psprintf("definition_%d", stream_id);
}

/* The name of a stream's state table; they are numbered from 1. */
char *
state_table_name(int32 stream_id, int number)
{
	return psprintf("state_%d_%d", stream_id, number);
}

/* Whether an existing relation is a state table of some stream. */
bool
is_state_table(Oid relid)
{
	const char *name = get_rel_name(relid);

	return strncmp(name, "state_", strlen("state_")) == 0 && internal_relid(name) == relid;
}

/* The name of the table in which a stream keeps its changes. */
char *
kept_table_name(int32 stream_id)
{
	return psprintf("changes_%d", stream_id);
}

/* The name of a change log. */
char *
log_table_name(int32 log_id)
{
	return psprintf("log_%d", log_id);
}

/* The OIDs of a stream's state tables, in order. */
List *
stream_state_tables(int32 stream_id)
{
	List *tables = NIL;

	for (;;)
	{
		Oid relid = internal_relid(state_table_name(stream_id, list_length(tables) + 1));

		if (!OidIsValid(relid))
			return tables;
		tables = lappend_oid(tables, relid);
	}
}

/* Those of a stream's state tables that have a column of this name, unlocked. */
List *
stream_state_tables_with(int32 stream_id, const char *column)
{
	List *tables = stream_state_tables(stream_id);
	ListCell *cell;

	foreach(cell, tables)
	{
		if (get_attnum(lfirst_oid(cell), column) == InvalidAttrNumber)
			tables = foreach_delete_current(tables, cell);
	}
	return tables;
}

/* The OIDs of a stream's state tables, and of its table of kept changes if it has one. */
List *
stream_internal_tables(int32 stream_id)
{
	List *tables = stream_state_tables(stream_id);
	Oid kept = internal_relid(kept_table_name(stream_id));

	return OidIsValid(kept) ? lappend_oid(tables, kept) : tables;
}

/* The end of a name like those of a stream's partitions, from "1_prt_" on; NULL for any other. */
const char *
partition_name_label(const char *name)
{
	const char *label = NULL;

	for (const char *found = name; (found = strstr(found, "_1_prt_")) != NULL; found++)
		label = found + 1;
	return label;
}
