/*
 * chunk.c
 *	  The format of a chunk.
 *
 * A chunk is a header, the PackedColumns of the source's columns that it holds,
 * and a body, which is compressed if it would not fit a page.  The body is a
 * run of records, each a kind byte and one packed row, or two for an update.
 * A RECORD_COMMAND gives the command ID of the changes that follow it: nested
 * triggers can report a row's update before its insert, and the command IDs
 * tell the true order.
 */
#include "postgres.h"

#include <zstd.h>

#include "fmgr.h"
#include "utils/memutils.h"

#include "catalog/version.h"
#include "compat/compat.h"
#include "log/chunk.h"
#include "row/row_format.h"
#include "util/assertions.h"

#define CHUNK_FORMAT 1
#define RECORD_COMMAND 0
#define COMPRESS_ABOVE (BLCKSZ - 512)
#define COMPRESSION_LEVEL 1

typedef struct ChunkHeader
{
	uint8 format;
	bool compressed;
	uint16 ncolumns;
	uint32 body_length; /* before compression */
	Oid source;
} ChunkHeader;

static size_t compress_body(const StringInfoData *body, char *output, size_t capacity);
static void decompress_body(const char *input, size_t size, char *body, size_t length);
static void report_damage(void) pg_attribute_cold;

/* Starts an empty chunk, in the current memory context. */
ChunkWriter *
chunk_writer_create(Oid source, int ncolumns, const PackedColumn *columns)
{
	ChunkWriter *writer = palloc(sizeof(ChunkWriter) + ncolumns * sizeof(PackedColumn));

	/* Readers match a chunk's columns to the source's by ascending attribute number. */
	for (int i = 1; i < ncolumns; i++)
		StreamAssert(columns[i - 1].attnum < columns[i].attnum);

	writer->source = source;
	writer->ncolumns = ncolumns;
	writer->columns = (PackedColumn *) (writer + 1);
	memcpy(writer->columns, columns, ncolumns * sizeof(PackedColumn));
	initStringInfo(&writer->body);
	writer->command = InvalidCommandId;
	return writer;
}

/* Frees a writer. */
void
chunk_writer_free(ChunkWriter *writer)
{
	pfree(writer->body.data);
	pfree(writer);
}

/* Discards the changes added since the body had this length. */
void
chunk_writer_rewind(ChunkWriter *writer, int length)
{
	StreamAssert(length >= 0 && length <= writer->body.len);
	writer->body.len = length;
	writer->command = InvalidCommandId;
}

/* Appends a change to a chunk.  new_row is used only for CHANGE_UPDATE. */
void
chunk_writer_add(ChunkWriter *writer, ChangeKind kind, CommandId command, const ChunkRow *row,
				 const ChunkRow *new_row)
{
	StringInfo body = &writer->body;

	StreamAssert(kind >= CHANGE_INSERT && kind <= CHANGE_REMOVED);
	StreamAssert(kind != CHANGE_UPDATE || new_row != NULL);
	StreamAssert(command != InvalidCommandId);
	if (command != writer->command)
	{
		appendStringInfoCharMacro(body, RECORD_COMMAND);
		appendBinaryStringInfoNT(body, (char *) &command, sizeof(command));
		writer->command = command;
	}
	appendStringInfoCharMacro(body, (char) kind);
	row_pack(body, writer->ncolumns, writer->columns, row->values, row->nulls);
	if (kind == CHANGE_UPDATE)
		row_pack(body, writer->ncolumns, writer->columns, new_row->values, new_row->nulls);
}

/* The chunk of the changes added so far. */
bytea *
chunk_writer_finish(const ChunkWriter *writer)
{
	size_t columns_size = writer->ncolumns * sizeof(PackedColumn);
	size_t prefix = VARHDRSZ + sizeof(ChunkHeader) + columns_size;
	size_t size = writer->body.len;
	ChunkHeader header = {.format = CHUNK_FORMAT,
						  .compressed = false,
						  .ncolumns = writer->ncolumns,
						  .body_length = writer->body.len,
						  .source = writer->source};
	bytea *chunk = palloc(prefix + size);
	char *body = (char *) chunk + prefix;
	size_t compressed = size > COMPRESS_ABOVE ? compress_body(&writer->body, body, size) : 0;

	header.compressed = compressed > 0;
	if (header.compressed)
		size = compressed;
	else
		memcpy(body, writer->body.data, size);
	memcpy(VARDATA(chunk), &header, sizeof(header));
	memcpy(VARDATA(chunk) + sizeof(header), writer->columns, columns_size);
	SET_VARSIZE(chunk, prefix + size);
	return chunk;
}

/* Prepares to read a chunk, allocating in the current memory context. */
void
chunk_reader_open(ChunkReader *reader, Datum chunk)
{
	bytea *plain = DatumGetByteaPP(chunk);
	const char *data = VARDATA_ANY(plain);
	size_t size = VARSIZE_ANY_EXHDR(plain);
	ChunkHeader header;
	size_t columns_size;
	char *body;

	if (size < sizeof(header))
		report_damage();
	memcpy(&header, data, sizeof(header));
	if (header.format > CHUNK_FORMAT)
		ereport(ERROR, errcode(ERRCODE_STREAM_FORMAT_MISMATCH),
				errmsg("change log holds a chunk from a later version of streamext"),
				errhint("Install that later version, and restart the server."));
	columns_size = header.ncolumns * sizeof(PackedColumn);
	if (header.format != CHUNK_FORMAT || size < sizeof(header) + columns_size)
		report_damage();
	data += sizeof(header);
	size -= sizeof(header) + columns_size;

	body = palloc(header.body_length);
	if (header.compressed)
		decompress_body(data + columns_size, size, body, header.body_length);
	else if (size == header.body_length)
		memcpy(body, data + columns_size, size);
	else
		report_damage();

	reader->source = header.source;
	reader->ncolumns = header.ncolumns;
	reader->columns = memcpy(palloc(columns_size), data, columns_size);
	reader->position = body;
	reader->end = body + header.body_length;
	reader->command = FirstCommandId;
	reader->row.values = palloc(sizeof(Datum) * 2 * header.ncolumns);
	reader->row.nulls = palloc(sizeof(bool) * 2 * header.ncolumns);
	reader->new_row.values = reader->row.values + header.ncolumns;
	reader->new_row.nulls = reader->row.nulls + header.ncolumns;
}

/* Reads the next change into the reader; false at the end. */
bool
chunk_reader_next(ChunkReader *reader)
{
	const char *position = reader->position;

	if (position >= reader->end)
		return false;
	if (*position == RECORD_COMMAND)
	{
		memcpy(&reader->command, position + 1, sizeof(CommandId));
		position += 1 + sizeof(CommandId);
	}
	if (position >= reader->end || *position < CHANGE_INSERT || *position > CHANGE_REMOVED)
		report_damage();

	reader->kind = (ChangeKind) *position++;
	position = row_unpack(position, reader->ncolumns, reader->columns, reader->row.values,
						  reader->row.nulls);
	if (reader->kind == CHANGE_UPDATE)
		position = row_unpack(position, reader->ncolumns, reader->columns, reader->new_row.values,
							  reader->new_row.nulls);
	if (position > reader->end)
		report_damage();
	reader->position = position;
	return true;
}

/* Compresses a chunk's body.  Returns the new size, or 0 if it would exceed the capacity. */
static size_t
compress_body(const StringInfoData *body, char *output, size_t capacity)
{
	static ZSTD_CCtx *context = NULL;
	size_t size;

	if (context == NULL)
		context = ZSTD_createCCtx();
	if (context == NULL)
		return 0;
	size = ZSTD_compressCCtx(context, output, capacity, body->data, body->len, COMPRESSION_LEVEL);
	return ZSTD_isError(size) ? 0 : size;
}

/* Expands a compressed body, which must give exactly this length. */
static void
decompress_body(const char *input, size_t size, char *body, size_t length)
{
	static ZSTD_DCtx *context = NULL;

	if (context == NULL)
		context = ZSTD_createDCtx();
	if (context == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	if (ZSTD_decompressDCtx(context, body, length, input, size) != length)
		report_damage();
}

/* Raises the error for a chunk that cannot be read. */
static void
report_damage(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("change log holds a damaged chunk"));
}
