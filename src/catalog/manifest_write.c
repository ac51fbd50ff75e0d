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
#include "catalog/dump_text.h"
#include "catalog/horizon.h"
#include "catalog/manifest.h"
#include "catalog/named_settings.h"
#include "catalog/streams.h"

typedef struct ManifestWriter
{
	ArrayBuildState *words;
	Snapshot snapshot;
	Oid view;
	const char *broken;
} ManifestWriter;

PG_FUNCTION_INFO_V1(streamext_manifest_out);

static void write_stream(ManifestWriter *writer, const Stream *stream);
static void write_source(ManifestWriter *writer, const StreamSource *source);
static bool relies_on_key(Oid view, Oid source);
static void write_filled(ManifestWriter *writer, const char *key, Oid relid);
static void write_number(ManifestWriter *writer, const char *key, int64 number);
static void write_numbers(ManifestWriter *writer, const char *key, List *numbers);
static void write_texts(ManifestWriter *writer, const char *key, List *texts);
static void write_relation(ManifestWriter *writer, const char *key, Oid relid);

/* Puts the rule on a stream's definition view, unless it has it or there is no view. */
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
	ManifestWriter writer = {words_begin(), ActiveSnapshotSet() ? GetActiveSnapshot() : NULL,
							 internal_relid(definition_name(id))};
	Stream *stream = writer.snapshot != NULL ? catalog_stream_as_of(id, writer.snapshot) : NULL;

	words_add_number(writer.words, MANIFEST_FORMAT);
	words_add_number(writer.words, id);
	if (stream != NULL && stream->name != NULL)
		write_stream(&writer, stream);
	PG_RETURN_CSTRING(words_finish(writer.words));
}

/* Writes all keys. */
static void
write_stream(ManifestWriter *writer, const Stream *stream)
{
	RetentionState *horizon = retention_state_read(stream->id, writer->snapshot);
	ListCell *cell;

	writer->broken = stream->broken;
	write_number(writer, "state_format", stream->format);
	write_relation(writer, "target", stream->target);
	write_texts(writer, "query", list_make1(stream->query_text));
	write_texts(writer, "locale", list_make1(database_locale()));
	write_number(writer, "with_data", stream->with_data);
	write_number(writer, "paused", stream->paused);
	write_number(writer, "logical", stream_is_logical(stream));
	if (stream->rebuild != NULL)
		write_texts(writer, "rebuild", list_make1(stream->rebuild));
	write_texts(writer, "choice", stream->choices);
	write_texts(writer, "signature", stream->signature);
	write_number(writer, "is_repeatable", stream->is_repeatable);
	write_texts(writer, "option", stream->options);
	write_texts(writer, "setting", stream->settings);
	write_texts(writer, "partitioning", stream->partitioning);
	write_numbers(writer, "distributed_by", stream->distributed_by);
	write_numbers(writer, "order_by", stream->order_by);
	write_numbers(writer, "target_key", stream->key_columns);
	if (horizon != NULL)
		write_number(writer, "time_column", horizon->column);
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
	if (writer->broken != NULL)
		write_texts(writer, "broken", list_make1(unconstify(char *, writer->broken)));
}

/* Writes the keys of one source.  A stream of its events does not need its rows. */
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

	foreach(cell, leaves_as_of(relid, writer->snapshot))
	{
		if (writer->broken == NULL && was_replaced_since(lfirst_oid(cell), writer->snapshot))
			writer->broken = "one of its tables was emptied or replaced as its dump began";
		if (may_have_rows(lfirst_oid(cell), writer->snapshot))
			write_relation(writer, key, lfirst_oid(cell));
	}
}

/* Writes a key with a number. */
static void
write_number(ManifestWriter *writer, const char *key, int64 number)
{
	words_add(writer->words, key);
	words_add_number(writer->words, number);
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
		words_add(writer->words, key);
		words_add(writer->words, lfirst(cell) != NULL ? lfirst(cell) : "");
	}
}

/* Writes a key with a relation. */
static void
write_relation(ManifestWriter *writer, const char *key, Oid relid)
{
	words_add(writer->words, key);
	words_add_relation(writer->words, relid);
}
