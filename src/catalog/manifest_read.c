/*
 * manifest_read.c
 *	  Reads the manifest that a restore has brought.
 */
#include "postgres.h"

#include "access/table.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/dump_text.h"
#include "catalog/manifest.h"
#include "catalog/names.h"
#include "catalog/stream_fields.h"
#include "catalog/streams.h"

/* The decoded_since of a restored stream with logical capture.  Every slot is beyond it. */
#define BEFORE_ALL_WAL ((XLogRecPtr) 1)

/* For a column that does not exist, such as a dropped one of a key that nothing relied on. */
#define NO_COLUMN PG_INT16_MAX

PG_FUNCTION_INFO_V1(streamext_manifest_in);

static int32 read_heading(DumpTextReader *words);
static bool read_stream_key(DumpTextReader *words, const char *key, Manifest *manifest);
static void read_field(DumpTextReader *words, const StreamField *field, Stream *stream);
static bool read_source_key(DumpTextReader *words, const char *key, Manifest *manifest);
static int next_column_number(DumpTextReader *words);
static int next_column_name(DumpTextReader *words, const StreamSource *source);
static bool next_flag(DumpTextReader *words);

/* The input function of streamext_internal.manifest.  What it names may not exist yet. */
Datum
streamext_manifest_in(PG_FUNCTION_ARGS)
{
	(void) manifest_stream_id(PG_GETARG_CSTRING(0));
	PG_RETURN_TEXT_P(cstring_to_text(PG_GETARG_CSTRING(0)));
}

/* The manifest of a view as it was restored; NULL if the view has none. */
char *
manifest_text(Oid view)
{
	Relation rel = table_open(view, AccessShareLock);
	Oid rule = get_rewrite_oid(view, MANIFEST_RULE, true);
	char *found = NULL;

	if (rel->rd_rules != NULL)
	{
		for (int i = 0; i < rel->rd_rules->numLocks; i++)
		{
			const Node *condition = rel->rd_rules->rules[i]->qual;
			const Const *value;

			if (rel->rd_rules->rules[i]->ruleId != rule || condition == NULL ||
				!IsA(condition, NullTest))
				continue;
			value = (const Const *) ((const NullTest *) condition)->arg;
			if (IsA(value, Const) && value->consttype == internal_type("manifest") &&
				!value->constisnull)
				found = TextDatumGetCString(value->constvalue);
		}
	}
	table_close(rel, NoLock);
	return found;
}

/* Reads a manifest, and finds and locks the tables that it names. */
Manifest *
manifest_read(const char *text)
{
	DumpTextReader words = dump_text_open(text, "manifest");
	Manifest *manifest = palloc0(sizeof(Manifest));
	Stream *stream = &manifest->stream;
	bool is_whole;
	ListCell *cell;

	stream->id = read_heading(&words);
	while (dump_text_has_more(&words))
	{
		const char *key = dump_text_next(&words);

		if (!read_stream_key(&words, key, manifest) &&
			(stream->sources == NIL || !read_source_key(&words, key, manifest)))
			dump_text_error(&words, psprintf("Key \"%s\" is not known.", key));
	}

	is_whole = stream->query_text != NULL;
	foreach(cell, stream->sources)
		is_whole &= OidIsValid(((StreamSource *) lfirst(cell))->relid);
	if (!is_whole)
		stream->target = InvalidOid;
	stream->name = get_rel_name(stream->target);
	stream->is_distributed =
		stream->sources != NIL && ((StreamSource *) linitial(stream->sources))->log_id == NO_LOG;
	return manifest;
}

/* The number of the stream that a manifest is about. */
int32
manifest_stream_id(const char *text)
{
	DumpTextReader words = dump_text_open(text, "manifest");

	return read_heading(&words);
}

/* Checks a manifest's format, and returns the stream's number. */
static int32
read_heading(DumpTextReader *words)
{
	dump_text_next_number(words, MANIFEST_FORMAT, MANIFEST_FORMAT);
	return (int32) dump_text_next_number(words, 1, PG_INT32_MAX);
}

/* Reads the value of a key about the whole stream; false if it is no such key. */
static bool
read_stream_key(DumpTextReader *words, const char *key, Manifest *manifest)
{
	Stream *stream = &manifest->stream;

	for (int i = 0; i < stream_field_count; i++)
	{
		const StreamField *field = &stream_fields[i];

		if (field->manifest_key != NULL && strcmp(key, field->manifest_key) == 0)
		{
			read_field(words, field, stream);
			return true;
		}
	}

	if (strcmp(key, "locale") == 0)
		manifest->locale = dump_text_next(words);
	else if (strcmp(key, "time_column") == 0)
		manifest->time_column = (AttrNumber) next_column_number(words);
	else if (strcmp(key, "index") == 0)
		manifest->indexes = lappend_oid(manifest->indexes, dump_text_next_relation(words));
	else if (strcmp(key, "filled_part") == 0)
		manifest->filled_parts =
			lappend_oid(manifest->filled_parts, dump_text_next_relation(words));
	else if (strcmp(key, "filled_input") == 0)
		manifest->filled_inputs =
			lappend_oid(manifest->filled_inputs, dump_text_next_relation(words));
	else if (strcmp(key, "source") == 0)
	{
		StreamSource *source = palloc0(sizeof(StreamSource));

		source->stream_id = stream->id;
		source->relid = dump_text_next_relation(words);
		stream->sources = lappend(stream->sources, source);
	}
	else
		return false;
	return true;
}

/* Reads a value into a field of the stream.  A list's key is repeated for each element. */
static void
read_field(DumpTextReader *words, const StreamField *field, Stream *stream)
{
	switch (field->type)
	{
		case FIELD_NUMBER:
			STREAM_FIELD(stream, field, int32) =
				(int32) dump_text_next_number(words, 1, PG_INT32_MAX);
			break;
		case FIELD_RELATION:
			STREAM_FIELD(stream, field, Oid) = dump_text_next_relation(words);
			break;
		case FIELD_BOOLEAN:
			STREAM_FIELD(stream, field, bool) = next_flag(words);
			break;
		case FIELD_TEXT:
			STREAM_FIELD(stream, field, char *) = dump_text_next(words);
			break;
		case FIELD_TEXT_LIST:
			STREAM_FIELD(stream, field, List *) =
				lappend(STREAM_FIELD(stream, field, List *), dump_text_next(words));
			break;
		case FIELD_COLUMN_LIST:
			STREAM_FIELD(stream, field, List *) =
				lappend_int(STREAM_FIELD(stream, field, List *), next_column_number(words));
			break;
		case FIELD_WAL_POSITION:
			STREAM_FIELD(stream, field, XLogRecPtr) =
				next_flag(words) ? BEFORE_ALL_WAL : InvalidXLogRecPtr;
			break;
	}
}

/* Reads the value of a key about the last source read; returns false if it is no such key. */
static bool
read_source_key(DumpTextReader *words, const char *key, Manifest *manifest)
{
	StreamSource *source = llast(manifest->stream.sources);

	if (strcmp(key, "log") == 0)
		source->log_id = (int32) dump_text_next_number(words, 0, PG_INT32_MAX);
	else if (strcmp(key, "needs") == 0)
		source->needs = (int) dump_text_next_number(words, 0, PG_INT32_MAX);
	else if (strcmp(key, "reads") == 0)
	{
		int column = next_column_name(words, source);

		/* State has a source's columns in their order, which inheritance can change. */
		if (manifest->stream.broken == NULL &&
			(bms_next_member(source->read_columns, column) >= 0 || column == NO_COLUMN))
			manifest->stream.broken = "the columns of a source are not as they were";
		if (column != NO_COLUMN)
			source->read_columns = bms_add_member(source->read_columns, column);
	}
	else if (strcmp(key, "key") == 0)
		source->key_columns = lappend_int(source->key_columns, next_column_name(words, source));
	else if (strcmp(key, "key_is_unique") == 0)
		source->key_is_unique = next_flag(words);
	else if (strcmp(key, "has_uncounted_rows") == 0)
		source->has_uncounted_rows = next_flag(words);
	else if (strcmp(key, "relies_on_key") != 0)
		return false;
	else if (next_flag(words))
		manifest->keyed_sources = lappend_oid(manifest->keyed_sources, source->relid);
	return true;
}

/*
 * Reads a column number of the target.  It is valid here too, as a target has no dropped columns.
 */
static int
next_column_number(DumpTextReader *words)
{
	return (int) dump_text_next_number(words, 1, MaxHeapAttributeNumber);
}

/* Reads the name of a source's column, and returns its number in this database, or NO_COLUMN. */
static int
next_column_name(DumpTextReader *words, const StreamSource *source)
{
	char *name = dump_text_next(words);
	AttrNumber column = InvalidAttrNumber;

	if (strlen(name) < NAMEDATALEN)
		column = get_attnum(source->relid, name);
	return column > 0 ? column : NO_COLUMN;
}

/* Reads a boolean, which is written as 0 or 1. */
static bool
next_flag(DumpTextReader *words)
{
	return dump_text_next_number(words, 0, 1) != 0;
}
