/*
 * manifest_write.c
 *	  Gives a stream its manifest, and writes that out for a dump.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/ddl.h"
#include "catalog/dump_snapshot.h"
#include "catalog/dump_text.h"
#include "catalog/locale.h"
#include "catalog/manifest.h"
#include "catalog/named_settings.h"
#include "catalog/names.h"
#include "catalog/retention_state.h"
#include "catalog/stream_fields.h"
#include "catalog/streams.h"

typedef struct ManifestWriter
{
	ArrayBuildState *words;
	Snapshot snapshot;
	Oid view;
	bool lists_filled;
	bool has_replaced_table; /* one was truncated or rewritten after the snapshot was taken */
} ManifestWriter;

PG_FUNCTION_INFO_V1(streamext_manifest_out);

static void write_stream(ManifestWriter *writer, const Stream *stream);
static void write_field(ManifestWriter *writer, const StreamField *field, const Stream *stream);
static void write_source(ManifestWriter *writer, const StreamSource *source);
static bool relies_on_key(Oid view, Oid source);
static void write_filled(ManifestWriter *writer, const char *key, Oid relid);
static void write_number(ManifestWriter *writer, const char *key, int64 number);
static void write_numbers(ManifestWriter *writer, const char *key, List *numbers);
static void write_texts(ManifestWriter *writer, const char *key, List *texts);
static void write_relation(ManifestWriter *writer, const char *key, Oid relid);

/*
 * Puts the manifest rule on a stream's definition view, if there is a view and it lacks the rule.
 */
void
manifest_attach(int32 stream_id)
{
	Oid view = internal_relid(definition_name(stream_id));

	if (OidIsValid(view) && !IsDefinedRewriteRule(view, MANIFEST_RULE))
		ddl_run_own(psprintf("CREATE RULE " MANIFEST_RULE " AS ON INSERT TO " INTERNAL_SCHEMA ".%s"
							 " WHERE '{%d,%d}'::" INTERNAL_SCHEMA ".manifest IS NULL"
							 " DO INSTEAD NOTHING",
							 definition_name(stream_id), MANIFEST_FORMAT, stream_id));
}

/*
 * The output function of streamext_internal.manifest.  It says nothing of a stream
 * whose restore never ended, since that has not followed its sources.
 */
Datum
streamext_manifest_out(PG_FUNCTION_ARGS)
{
	int32 id = manifest_stream_id(TextDatumGetCString(PG_GETARG_DATUM(0)));

	PG_RETURN_CSTRING(manifest_of_stream(id, true));
}

/*
 * The text of a stream's manifest, as the active snapshot sees the stream.  The list of the tables
 * that have rows is of use only where internal tables keep their names, as in a dump.
 */
char *
manifest_of_stream(int32 id, bool lists_filled)
{
	ManifestWriter writer = {.words = dump_text_begin(),
							 .snapshot = ActiveSnapshotSet() ? GetActiveSnapshot() : NULL,
							 .view = internal_relid(definition_name(id)),
							 .lists_filled = lists_filled};
	Stream *stream = writer.snapshot != NULL ? catalog_stream_as_of(id, writer.snapshot) : NULL;

	dump_text_add_number(writer.words, MANIFEST_FORMAT);
	dump_text_add_number(writer.words, id);
	if (stream != NULL && stream->name != NULL)
		write_stream(&writer, stream);
	return dump_text_finish(writer.words);
}

/* Writes all the keys of a stream's manifest. */
static void
write_stream(ManifestWriter *writer, const Stream *stream)
{
	RetentionState *retention = retention_state_read(stream->id, writer->snapshot);
	ListCell *cell;

	for (int i = 0; i < stream_field_count; i++)
	{
		if (stream_fields[i].manifest_key != NULL)
			write_field(writer, &stream_fields[i], stream);
	}
	write_texts(writer, "locale", list_make1(database_locale()));
	if (retention != NULL)
		write_number(writer, "time_column", retention->column);
	foreach(cell, ddl_dependents(writer->view, RelationRelationId))
	{
		if (IndexGetRelation(lfirst_oid(cell), true) == stream->target)
			write_relation(writer, "index", lfirst_oid(cell));
	}

	write_filled(writer, "filled_part", stream->target);
	foreach(cell, stream_state_tables(stream->id))
		write_filled(writer, "filled_part", lfirst_oid(cell));
	if (named_settings_of(stream->id) != NIL)
		write_filled(writer, "filled_part", internal_relid(SETTING_TABLE));
	foreach(cell, stream->sources)
		write_source(writer, lfirst(cell));
	if (stream->broken == NULL && writer->has_replaced_table)
		write_texts(writer, "broken",
					list_make1("one of its tables was emptied or replaced as its dump began"));
}

/* Writes a field of the stream: nothing if it is NULL, and one key for each element of a list. */
static void
write_field(ManifestWriter *writer, const StreamField *field, const Stream *stream)
{
	const char *key = field->manifest_key;

	switch (field->type)
	{
		case FIELD_NUMBER:
			write_number(writer, key, STREAM_FIELD(stream, field, int32));
			break;
		case FIELD_RELATION:
			write_relation(writer, key, STREAM_FIELD(stream, field, Oid));
			break;
		case FIELD_BOOLEAN:
			write_number(writer, key, STREAM_FIELD(stream, field, bool));
			break;
		case FIELD_TEXT:
			if (STREAM_FIELD(stream, field, char *) != NULL)
				write_texts(writer, key, list_make1(STREAM_FIELD(stream, field, char *)));
			break;
		case FIELD_TEXT_LIST:
			write_texts(writer, key, STREAM_FIELD(stream, field, List *));
			break;
		case FIELD_COLUMN_LIST:
			write_numbers(writer, key, STREAM_FIELD(stream, field, List *));
			break;
		case FIELD_WAL_POSITION:
			write_number(writer, key, STREAM_FIELD(stream, field, XLogRecPtr) != InvalidXLogRecPtr);
			break;
	}
}

/* Writes the keys of one source.  Its rows are not required by a stream that reads only events. */
static void
write_source(ManifestWriter *writer, const StreamSource *source)
{
	List *read = NIL;
	List *key = NIL;
	int column = -1;
	ListCell *cell;

	while ((column = bms_next_member(source->read_columns, column)) >= 0)
		read = lappend(read, get_attname(source->relid, (AttrNumber) column, true));
	foreach(cell, source->key_columns)
		key = lappend(key, get_attname(source->relid, (AttrNumber) lfirst_int(cell), true));

	write_relation(writer, "source", source->relid);
	write_number(writer, "log", source->log_id);
	write_number(writer, "needs", source->needs);
	write_texts(writer, "reads", read);
	write_texts(writer, "key", key);
	write_number(writer, "key_is_unique", source->key_is_unique);
	write_number(writer, "relies_on_key", relies_on_key(writer->view, source->relid));
	write_number(writer, "has_uncounted_rows", source->has_uncounted_rows);
	write_filled(writer, "filled_input", internal_relid(log_table_name(source->log_id)));
	if (source->needs & NEEDS_ROWS)
		write_filled(writer, "filled_input", source->relid);
}

/* Whether a definition depends on a source's primary key. */
static bool
relies_on_key(Oid view, Oid source)
{
	Oid constraint;
	ListCell *cell;

	get_primary_key_attnos(source, false, &constraint);
	foreach(cell,
			ddl_dependencies(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, true)))
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId == ConstraintRelationId && object->objectId == constraint)
			return true;
	}
	return false;
}

/* Lists the leaves of a table that have rows, so that a restore can tell if it lacks them. */
static void
write_filled(ManifestWriter *writer, const char *key, Oid relid)
{
	ListCell *cell;

	if (!writer->lists_filled)
		return;
	foreach(cell, dump_snapshot_leaves(relid, writer->snapshot))
	{
		if (dump_snapshot_is_outdated(lfirst_oid(cell), writer->snapshot))
			writer->has_replaced_table = true;
		if (dump_snapshot_may_have_rows(lfirst_oid(cell), writer->snapshot))
			write_relation(writer, key, lfirst_oid(cell));
	}
}

/* Writes a key with a number. */
static void
write_number(ManifestWriter *writer, const char *key, int64 number)
{
	dump_text_add(writer->words, key);
	dump_text_add_number(writer->words, number);
}

/* Writes a key with each of a list of integers. */
static void
write_numbers(ManifestWriter *writer, const char *key, List *numbers)
{
	ListCell *cell;

	foreach(cell, numbers)
		write_number(writer, key, lfirst_int(cell));
}

/* Writes a key with each of a list of strings, with an empty one for NULL. */
static void
write_texts(ManifestWriter *writer, const char *key, List *texts)
{
	ListCell *cell;

	foreach(cell, texts)
	{
		dump_text_add(writer->words, key);
		dump_text_add(writer->words, lfirst(cell) != NULL ? lfirst(cell) : "");
	}
}

/* Writes a key with a relation. */
static void
write_relation(ManifestWriter *writer, const char *key, Oid relid)
{
	dump_text_add(writer->words, key);
	dump_text_add_relation(writer->words, relid);
}
