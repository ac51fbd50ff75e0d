/*
 * stream_fields.c
 *	  The stored fields of a Stream, and their conversion to and from catalog columns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"

#include "catalog/arrays.h"
#include "catalog/stream_fields.h"
#include "catalog/streams.h"

#define FIELD(member, field_type, key)                                                             \
	{                                                                                              \
		.column = #member, .offset = offsetof(Stream, member), .type = (field_type),               \
		.manifest_key = (key)                                                                      \
	}

const StreamField stream_fields[] = {
	FIELD(id, FIELD_NUMBER, NULL),
	FIELD(format, FIELD_NUMBER, "state_format"),
	FIELD(target, FIELD_RELATION, "target"),
	FIELD(query_text, FIELD_TEXT, "query"),
	FIELD(with_data, FIELD_BOOLEAN, "with_data"),
	FIELD(options, FIELD_TEXT_LIST, "option"),
	FIELD(settings, FIELD_TEXT_LIST, "setting"),
	FIELD(partitioning, FIELD_TEXT_LIST, "partitioning"),
	FIELD(distributed_by, FIELD_COLUMN_LIST, "distributed_by"),
	FIELD(order_by, FIELD_COLUMN_LIST, "order_by"),
	FIELD(key_columns, FIELD_COLUMN_LIST, "target_key"),
	FIELD(paused, FIELD_BOOLEAN, "paused"),
	FIELD(broken, FIELD_TEXT, "broken"),
	FIELD(decoded_since, FIELD_WAL_POSITION, "logical"),

	/* The catalog of 0.1 ends here. */
	FIELD(choices, FIELD_TEXT_LIST, "choice"),
	FIELD(signature, FIELD_TEXT_LIST, "signature"),
	FIELD(is_repeatable, FIELD_BOOLEAN, "is_repeatable"),
	FIELD(rebuild, FIELD_TEXT, "rebuild"),
	FIELD(awaits_writers, FIELD_BOOLEAN, NULL),
};

const int stream_field_count = lengthof(stream_fields);

/* Returns the value of a stream's field, as its catalog column stores it. */
Datum
stream_field_get_datum(const Stream *stream, const StreamField *field, bool *is_null)
{
	*is_null = false;
	switch (field->type)
	{
		case FIELD_NUMBER:
			return Int32GetDatum(STREAM_FIELD(stream, field, int32));
		case FIELD_RELATION:
			return ObjectIdGetDatum(STREAM_FIELD(stream, field, Oid));
		case FIELD_BOOLEAN:
			return BoolGetDatum(STREAM_FIELD(stream, field, bool));
		case FIELD_TEXT:
			*is_null = STREAM_FIELD(stream, field, char *) == NULL;
			return *is_null ? (Datum) 0 : CStringGetTextDatum(STREAM_FIELD(stream, field, char *));
		case FIELD_TEXT_LIST:
			return array_from_list(STREAM_FIELD(stream, field, List *), TEXTOID);
		case FIELD_COLUMN_LIST:
			return array_from_list(STREAM_FIELD(stream, field, List *), INT2OID);
		case FIELD_WAL_POSITION:
			return LSNGetDatum(STREAM_FIELD(stream, field, XLogRecPtr));
	}
	pg_unreachable();
}

/* Sets a stream's field to a copy of the non-null value of its catalog column. */
void
stream_field_set_datum(Stream *stream, const StreamField *field, Datum value)
{
	switch (field->type)
	{
		case FIELD_NUMBER:
			STREAM_FIELD(stream, field, int32) = DatumGetInt32(value);
			break;
		case FIELD_RELATION:
			STREAM_FIELD(stream, field, Oid) = DatumGetObjectId(value);
			break;
		case FIELD_BOOLEAN:
			STREAM_FIELD(stream, field, bool) = DatumGetBool(value);
			break;
		case FIELD_TEXT:
			STREAM_FIELD(stream, field, char *) = TextDatumGetCString(value);
			break;
		case FIELD_TEXT_LIST:
			STREAM_FIELD(stream, field, List *) = strings_from_array(value);
			break;
		case FIELD_COLUMN_LIST:
			STREAM_FIELD(stream, field, List *) = numbers_from_array(value);
			break;
		case FIELD_WAL_POSITION:
			STREAM_FIELD(stream, field, XLogRecPtr) = DatumGetLSN(value);
			break;
	}
}
