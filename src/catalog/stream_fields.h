/*
 * stream_fields.h
 *	  Describes the stored fields of a Stream, for the catalog and the manifest alike.
 *
 * To store a new field, add it to Stream, append a line to stream_fields[], and have the
 * update script append a column of the same name to streamext_internal.stream.
 */
#ifndef STREAMEXT_CATALOG_STREAM_FIELDS_H
#define STREAMEXT_CATALOG_STREAM_FIELDS_H

#include "catalog/streams.h"

/* A field is zero, NULL or NIL if its column is null or missing, or if a manifest lacks its key. */
typedef enum StreamFieldType
{
	FIELD_NUMBER,	/* int32, positive */
	FIELD_RELATION, /* Oid; a manifest has the qualified name */
	FIELD_BOOLEAN,
	FIELD_TEXT,		   /* char *, or NULL */
	FIELD_TEXT_LIST,   /* List of char * */
	FIELD_COLUMN_LIST, /* integer List of the target's column numbers */
	FIELD_WAL_POSITION /* XLogRecPtr; a manifest says only whether it is valid */
} StreamFieldType;

typedef struct StreamField
{
	const char *column; /* of streamext_internal.stream */
	size_t offset;		/* in Stream */
	StreamFieldType type;
	const char *manifest_key; /* NULL if a manifest has no key for it */
} StreamField;

/* In the order of the catalog table's columns. */
extern const StreamField stream_fields[];
extern const int stream_field_count;

/* The field of a Stream that a StreamField describes, as an lvalue of the given C type. */
#define STREAM_FIELD(stream, field, c_type) (*(c_type *) ((char *) (stream) + (field)->offset))

extern Datum stream_field_get_datum(const Stream *stream, const StreamField *field, bool *is_null);
extern void stream_field_set_datum(Stream *stream, const StreamField *field, Datum value);

#endif
