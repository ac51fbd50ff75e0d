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
#include "catalog/streams.h"

/* A stream with logical capture then relies on a position that every slot is beyond. */
#define BEFORE_ALL_WAL ((XLogRecPtr) 1)

/* For a column that does not exist, such as a dropped one of a key that nothing relied on. */
#define NO_COLUMN PG_INT16_MAX

PG_FUNCTION_INFO_V1(streamext_manifest_in);

static int32 read_heading(WordReader *words);
static bool read_stream_key(WordReader *words, const char *key, Manifest *manifest);
static bool read_source_key(WordReader *words, const char *key, Manifest *manifest);
static int next_column_number(WordReader *words);
static int next_column_name(WordReader *words, const StreamSource *source);
static bool next_flag(WordReader *words);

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

	for (int i = 0; rel->rd_rules != NULL && i < rel->rd_rules->numLocks; i++)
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
	table_close(rel, NoLock);
	return found;
}

/* Reads a manifest, and finds and locks the tables that it names. */
Manifest *
manifest_read(const char *text)
{
	WordReader words = words_open(text, "manifest");
	Manifest *manifest = palloc0(sizeof(Manifest));
	Stream *stream = &manifest->stream;
	bool is_whole;
	ListCell *cell;

	stream->id = read_heading(&words);
	while (words_remain(&words))
	{
		const char *key = words_next(&words);

		if (!read_stream_key(&words, key, manifest) &&
			(stream->sources == NIL || !read_source_key(&words, key, manifest)))
			words_refuse(&words, psprintf("Key \"%s\" is not known.", key));
	}

	is_whole = stream->query_text != NULL && stream->sources != NIL;
	foreach(cell, stream->sources)
		is_whole &= OidIsValid(((StreamSource *) lfirst(cell))->relid);
	if (!is_whole)
		stream->target = InvalidOid;
	stream->name = get_rel_name(stream->target);
	return manifest;
}

/* The number of the stream that a manifest is about. */
int32
manifest_stream_id(const char *text)
{
	WordReader words = words_open(text, "manifest");

	return read_heading(&words);
}

/* Checks the format, and returns the stream's number. */
static int32
read_heading(WordReader *words)
{
	words_next_number(words, MANIFEST_FORMAT, MANIFEST_FORMAT);
	return (int32) words_next_number(words, 1, PG_INT32_MAX);
}

/* Reads the value of a key about the whole stream; false if it is no such key. */
static bool
read_stream_key(WordReader *words, const char *key, Manifest *manifest)
{
	Stream *stream = &manifest->stream;

	if (strcmp(key, "state_format") == 0)
		stream->format = (int32) words_next_number(words, 1, PG_INT32_MAX);
	else if (strcmp(key, "target") == 0)
		stream->target = words_next_relation(words);
	else if (strcmp(key, "query") == 0)
		stream->query_text = words_next(words);
	else if (strcmp(key, "locale") == 0)
		manifest->locale = words_next(words);
	else if (strcmp(key, "with_data") == 0)
		stream->with_data = next_flag(words);
	else if (strcmp(key, "paused") == 0)
		stream->paused = next_flag(words);
	else if (strcmp(key, "logical") == 0)
		stream->decoded_since = next_flag(words) ? BEFORE_ALL_WAL : InvalidXLogRecPtr;
	else if (strcmp(key, "broken") == 0)
		stream->broken = words_next(words);
	else if (strcmp(key, "rebuild") == 0)
		stream->rebuild = words_next(words);
	else if (strcmp(key, "choice") == 0)
		stream->choices = lappend(stream->choices, words_next(words));
	else if (strcmp(key, "signature") == 0)
		stream->signature = lappend(stream->signature, words_next(words));
	else if (strcmp(key, "is_repeatable") == 0)
		stream->is_repeatable = next_flag(words);
	else if (strcmp(key, "option") == 0)
		stream->options = lappend(stream->options, words_next(words));
	else if (strcmp(key, "setting") == 0)
		stream->settings = lappend(stream->settings, words_next(words));
	else if (strcmp(key, "partitioning") == 0)
		stream->partitioning = lappend(stream->partitioning, words_next(words));
	else if (strcmp(key, "distributed_by") == 0)
		stream->distributed_by = lappend_int(stream->distributed_by, next_column_number(words));
	else if (strcmp(key, "order_by") == 0)
		stream->order_by = lappend_int(stream->order_by, next_column_number(words));
	else if (strcmp(key, "target_key") == 0)
		stream->key_columns = lappend_int(stream->key_columns, next_column_number(words));
	else if (strcmp(key, "time_column") == 0)
		manifest->time_column = (AttrNumber) next_column_number(words);
	else if (strcmp(key, "index") == 0)
		manifest->indexes = lappend_oid(manifest->indexes, words_next_relation(words));
	else if (strcmp(key, "filled_part") == 0)
		manifest->filled_parts = lappend_oid(manifest->filled_parts, words_next_relation(words));
	else if (strcmp(key, "filled_input") == 0)
		manifest->filled_inputs = lappend_oid(manifest->filled_inputs, words_next_relation(words));
	else if (strcmp(key, "source") == 0)
	{
		StreamSource *source = palloc0(sizeof(StreamSource));

		source->stream_id = stream->id;
		source->relid = words_next_relation(words);
		stream->sources = lappend(stream->sources, source);
	}
	else
		return false;
	return true;
}

/* The same, for a key about the last source. */
static bool
read_source_key(WordReader *words, const char *key, Manifest *manifest)
{
	StreamSource *source = llast(manifest->stream.sources);

	if (strcmp(key, "log") == 0)
		source->log_id = (int32) words_next_number(words, 0, PG_INT32_MAX);
	else if (strcmp(key, "needs") == 0)
		source->needs = (int) words_next_number(words, 0, PG_INT32_MAX);
	else if (strcmp(key, "reads") == 0)
	{
		int column = next_column_name(words, source);

		/* State has a source's columns in their order, which inheritance can change. */
		if (bms_next_member(source->read_columns, column) >= 0 || column == NO_COLUMN)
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

/* The number of a column of the target, which has no dropped ones. */
static int
next_column_number(WordReader *words)
{
	return (int) words_next_number(words, 1, MaxHeapAttributeNumber);
}

/* The number that a source's column has here. */
static int
next_column_name(WordReader *words, const StreamSource *source)
{
	char *name = words_next(words);
	AttrNumber column = InvalidAttrNumber;

	if (strlen(name) < NAMEDATALEN)
		column = get_attnum(source->relid, name);
	return column > 0 ? column : NO_COLUMN;
}

/* A truth value. */
static bool
next_flag(WordReader *words)
{
	return words_next_number(words, 0, 1) != 0;
}
