/*
 * replace.c
 *	  CREATE OR REPLACE STREAM on a stream that exists.
 *
 * The table and the view stay the objects that they were, and so does all that hangs on
 * them.  They get the new columns and the new query, and the rest is a REFRESH.  A stream
 * with history keeps its rows and state instead; see build/append.c.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/tablespace.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/partcache.h"

#include "build/append.h"
#include "build/build.h"
#include "build/definition.h"
#include "build/options.h"
#include "build/row_security.h"
#include "capture/logical/slot.h"
#include "catalog/arrays.h"
#include "catalog/ddl.h"
#include "catalog/history.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "catalog/target_storage.h"
#include "commands/commands.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/changes/keeping.h"
#include "engine/owner/fixed_settings.h"
#include "syntax/syntax.h"

#define RECREATE_HINT "Drop the stream and create it again."

static int check_columns(const Stream *stream, List *columns);
static void check_storage(const Stream *old, const Stream *new, const StreamStmt *stmt);
static void check_partitioning(const Stream *old, const Stream *new, const StreamStmt *stmt);
static const char *time_zone_of(const Stream *stream);
pg_noreturn static void refuse_change(const Stream *stream, const char *what, const char *hint);
static void change_storage_options(const Stream *old, const Stream *new);
static void append_columns(const Stream *stream, List *appended);

/*
 * Turns a locked stream into the one that a statement describes, whose query has these
 * ColumnDefs.  Clauses that the statement lacks stay as they are; options do not.
 */
void
replace_stream(ParseState *pstate, const StreamStmt *stmt, const Stream *old, Stream *new,
			   Query *query, List *columns)
{
	int nformer = check_columns(old, columns);
	List *appended = list_copy_tail(columns, nformer);
	bool read_secured_table = OidIsValid(first_table_with_row_security(old));
	bool keeps_history = stream_holds_history(old);
	FormerStream former = {0};

	/* The state of a stream with history was computed under its former settings. */
	if (keeps_history)
		new->settings = old->settings;
	check_storage(old, new, stmt);
	check_partitioning(old, new, stmt);
	new->id = old->id;
	new->target = old->target;
	new->paused = old->paused;
	new->sources = catalog_stream_by_id(old->id)->sources;
	new->key_columns = old->key_columns;
	new->partitioning = old->partitioning;
	if (stmt->distributed_by == NIL)
		new->distributed_by = old->distributed_by;
	if (stmt->order_by == NIL)
		new->order_by = old->order_by;
	new->options = options_of_statement(pstate, stmt);
	if (stream_uses_mars3(old))
		new->options =
			lcons(psprintf("%s=%s", ACCESS_METHOD_OPTION, stream_option(old, ACCESS_METHOD_OPTION)),
				  new->options);

	command_report_fill(new, stmt);
	if (stream_is_logical(old))
		(void) decoder_slot_hold();
	if (keeps_history)
		former = append_begin(old);
	append_columns(new, appended);
	change_storage_options(old, new);
	replace_definition(new, query, appended);
	if (keeps_history)
	{
		append_check_query(&former, new->with_data);
		settings_record_missing(new);
	}
	else
		settings_record_all(new);
	if (!read_secured_table)
		inherit_row_security(new);
	if (!equal(new->order_by, old->order_by))
		create_order_index(new);
	configure_retention(pstate, new, stmt->options);
	if (stream_keeps_changes(old) && !stream_keeps_changes(new))
		keeping_stop(new);

	if (keeps_history)
		append_finish(&former, new);
	else if (stmt->concurrently)
		build_concurrently(new, BUILD_REPLACE, nformer);
	else
		build_stream(new, BUILD_REPLACE, nformer);
	give_retention_notice(new, stmt->options);
	finish_refill(new);
}

/* Raises unless the ColumnDefs start with the stream's columns, and returns how many it has. */
static int
check_columns(const Stream *stream, List *columns)
{
	Relation rel = table_open(stream->target, AccessShareLock);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(rel));

	table_close(rel, NoLock);
	if (list_length(columns) < desc->natts)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot drop columns from stream \"%s\"", stream->name),
				errhint(RECREATE_HINT));

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		const ColumnDef *column = list_nth(columns, i);
		const TypeName *type = column->typeName;

		if (strcmp(column->colname, NameStr(attr->attname)) != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("cannot change name of stream column \"%s\" to \"%s\"",
						   NameStr(attr->attname), column->colname),
					errhint("New columns go last.  ALTER TABLE ... RENAME COLUMN renames one."));
		if (type->typeOid != attr->atttypid || type->typemod != attr->atttypmod)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("cannot change data type of stream column \"%s\" from %s to %s",
						   column->colname,
						   format_type_with_typemod(attr->atttypid, attr->atttypmod),
						   format_type_with_typemod(type->typeOid, type->typemod)),
					errhint("Cast it in the query, or drop the stream and create it again."));
		if (column->collOid != attr->attcollation)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("cannot change collation of stream column \"%s\" from \"%s\" to \"%s\"",
						   column->colname, get_collation_name(attr->attcollation),
						   get_collation_name(column->collOid)),
					errhint("Use COLLATE in the query, or drop the stream and create it again."));
	}
	return desc->natts;
}

/* Refuses the clauses that would have the stream's rows stored in another way. */
static void
check_storage(const Stream *old, const Stream *new, const StreamStmt *stmt)
{
	Oid tablespace = get_rel_tablespace(old->target);

	if (stmt->access_method != NULL && stream_uses_mars3(new) != stream_uses_mars3(old))
		refuse_change(old, "access method", RECREATE_HINT);
	if (stmt->order_by != NIL && stream_uses_mars3(old) && !equal(new->order_by, old->order_by))
		refuse_change(old, "sort key", RECREATE_HINT);
	if (stmt->tablespace != NULL &&
		get_tablespace_oid(stmt->tablespace, false) !=
			(OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace))
		refuse_change(old, "tablespace", "Use ALTER TABLE ... SET TABLESPACE.");
}

/* Refuses what would give further partitions bounds that do not fit those of the present ones. */
static void
check_partitioning(const Stream *old, const Stream *new, const StreamStmt *stmt)
{
	Relation rel = table_open(old->target, NoLock);
	AttrNumber column = InvalidAttrNumber;

	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		column = RelationGetPartitionKey(rel)->partattrs[0];
	table_close(rel, NoLock);
	if (stmt->partition_by != NULL &&
		(!strings_equal(new->partitioning, old->partitioning) ||
		 get_attnum(old->target, stmt->partition_by->column) != column))
		refuse_change(old, "partitioning", RECREATE_HINT);

	if (old->partitioning != NIL &&
		getBaseType(get_atttype(old->target, column)) == TIMESTAMPTZOID &&
		strcmp(time_zone_of(old), time_zone_of(new)) != 0)
		refuse_change(old, "time zone",
					  psprintf("Its partitions follow it.  First run: SET TimeZone = %s;",
							   quote_literal_cstr(time_zone_of(old))));
}

/* The time zone among a stream's settings. */
static const char *
time_zone_of(const Stream *stream)
{
	const char *zone = stream_option(&(Stream){.options = stream->settings}, "TimeZone");

	return zone != NULL ? zone : "";
}

/* Raises the error for something that OR REPLACE cannot change. */
static void
refuse_change(const Stream *stream, const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
			errmsg("cannot change the %s of stream \"%s\"", what, stream->name),
			errhint("%s", hint));
}

/* Applies the new storage options, if they differ, to the tables that hold the rows. */
static void
change_storage_options(const Stream *old, const Stream *new)
{
	List *before = stream_storage_options(old);
	List *after = stream_storage_options(new);
	ListCell *cell;

	if (equal(before, after))
		return;
	foreach(cell, before)
		lfirst_node(DefElem, cell)->arg = NULL;
	alter_storage_options(new, AT_ResetRelOptions, before);
	alter_storage_options(new, AT_SetRelOptions, after);
}

/* Adds these ColumnDefs to the stream's table, which locks its readers out. */
static void
append_columns(const Stream *stream, List *appended)
{
	ListCell *cell;

	if (appended != NIL)
		LockRelationOid(stream->target, AccessExclusiveLock);
	foreach(cell, appended)
	{
		ColumnDef *column = copyObject(lfirst_node(ColumnDef, cell));

		ddl_alter_table(stream->target, AT_AddColumn, (Node *) column);
	}
}
