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
 *
 * Where nearly all records have one length, the body is transposed before it is compressed: the
 * first byte of every record, then the second, and so on.  Most of those runs are constant or
 * periodic, so zstd takes a third of the time, and its output is smaller.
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

/* A chunk has the earliest format that can hold it. */
#define PLAIN_FORMAT 1
#define TRANSPOSED_FORMAT 2
#define LATEST_FORMAT TRANSPOSED_FORMAT

#define RECORD_COMMAND 0
#define COMPRESS_ABOVE (BLCKSZ - 512)

/* A negative level skips entropy coding, which gains little on a transposed body. */
#define PLAIN_LEVEL 1
#define TRANSPOSED_LEVEL (-1)

/* Transposing pays if the records change their length at most once in this many. */
#define SHORTEST_RUN 64

typedef struct ChunkHeader
{
	uint8 format;
	uint8 stride; /* 0 if not compressed; else the record length by which it is transposed, or 1 */
	uint16 ncolumns;
	uint32 body_length; /* before compression */
	Oid source;
} ChunkHeader;

static int choose_stride(const ChunkWriter *writer);
static size_t compress_body(const StringInfoData *body, int stride, char *output);
static void decompress_body(const char *input, size_t size, int stride, char *body, size_t length);
static void transpose(const char *body, char *output, size_t length, size_t stride);
static void untranspose(const char *input, char *body, size_t length, size_t stride);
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
	writer->record_length = writer->length_changes = 0;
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
	if (length == 0)
		writer->length_changes = 0;
	writer->command = InvalidCommandId;
}

/* Appends a change to a chunk.  new_row is used only for CHANGE_UPDATE. */
void
chunk_writer_add(ChunkWriter *writer, ChangeKind kind, CommandId command, const ChunkRow *row,
				 const ChunkRow *new_row)
{
	StringInfo body = &writer->body;
	int start = body->len;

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

	writer->length_changes += body->len - start != writer->record_length;
	writer->record_length = body->len - start;
}

/* The chunk of the changes added so far. */
bytea *
chunk_writer_finish(const ChunkWriter *writer)
{
	size_t columns_size = writer->ncolumns * sizeof(PackedColumn);
	size_t prefix = VARHDRSZ + sizeof(ChunkHeader) + columns_size;
	size_t size = writer->body.len;
	ChunkHeader header = {.format = PLAIN_FORMAT,
						  .ncolumns = writer->ncolumns,
						  .body_length = writer->body.len,
						  .source = writer->source};
	bytea *chunk = palloc(prefix + size);
	char *body = (char *) chunk + prefix;
	int stride = choose_stride(writer);
	size_t compressed = stride > 0 ? compress_body(&writer->body, stride, body) : 0;

	if (compressed > 0)
	{
		header.format = stride > 1 ? TRANSPOSED_FORMAT : PLAIN_FORMAT;
		header.stride = (uint8) stride;
		size = compressed;
	}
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
	if (header.format > LATEST_FORMAT)
		ereport(ERROR, errcode(ERRCODE_STREAM_FORMAT_MISMATCH),
				errmsg("change log holds a chunk from a later version of streamext"),
				errhint("Install that later version, and restart the server."));
	columns_size = header.ncolumns * sizeof(PackedColumn);
	if (header.format != (header.stride > 1 ? TRANSPOSED_FORMAT : PLAIN_FORMAT) ||
		size < sizeof(header) + columns_size)
		report_damage();
	data += sizeof(header);
	size -= sizeof(header) + columns_size;

	body = palloc(header.body_length);
	if (header.stride > 0)
		decompress_body(data + columns_size, size, header.stride, body, header.body_length);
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

/*
 * Returns the stride of a ChunkHeader.  Values of variable length are never transposed, even if
 * their lengths agree, since what repeats in them is strings of bytes.
 */
static int
choose_stride(const ChunkWriter *writer)
{
	if (writer->body.len <= COMPRESS_ABOVE)
		return 0;
	if (writer->record_length > PG_UINT8_MAX ||
		(int64) writer->length_changes * SHORTEST_RUN * writer->record_length > writer->body.len)
		return 1;
	for (int i = 0; i < writer->ncolumns; i++)
	{
		if (writer->columns[i].length < 0)
			return 1;
	}
	return writer->record_length;
}

/* Compresses a chunk's body.  Returns the new size, or 0 if it would exceed the old. */
static size_t
compress_body(const StringInfoData *body, int stride, char *output)
{
	static ZSTD_CCtx *context = NULL;
	size_t length = body->len;
	size_t size;

	if (context == NULL)
		context = ZSTD_createCCtx();
	if (context == NULL)
		return 0;
	if (stride > 1)
	{
		char *transposed = palloc(length);

		transpose(body->data, transposed, length, stride);
		size = ZSTD_compressCCtx(context, output, length, transposed, length, TRANSPOSED_LEVEL);
		pfree(transposed);
	}
	else
		size = ZSTD_compressCCtx(context, output, length, body->data, length, PLAIN_LEVEL);
	return ZSTD_isError(size) ? 0 : size;
}

/* Expands a compressed body, which must give exactly this length. */
static void
decompress_body(const char *input, size_t size, int stride, char *body, size_t length)
{
	static ZSTD_DCtx *context = NULL;
	char *expanded = stride > 1 ? palloc(length) : body;

	if (context == NULL)
		context = ZSTD_createDCtx();
	if (context == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	if (ZSTD_decompressDCtx(context, expanded, length, input, size) != length)
		report_damage();
	if (stride > 1)
	{
		untranspose(expanded, body, length, stride);
		pfree(expanded);
	}
}

/* Copies a body, and gathers the bytes at each offset of its records.  A partial record stays. */
static void
transpose(const char *body, char *output, size_t length, size_t stride)
{
	size_t records = length / stride;

	for (size_t offset = 0; offset < stride; offset++)
	{
		for (size_t record = 0; record < records; record++)
			*output++ = body[record * stride + offset];
	}
	memcpy(output, body + records * stride, length % stride);
}

/* The inverse of transpose(). */
static void
untranspose(const char *input, char *body, size_t length, size_t stride)
{
	size_t records = length / stride;

	for (size_t offset = 0; offset < stride; offset++)
	{
		for (size_t record = 0; record < records; record++)
			body[record * stride + offset] = *input++;
	}
	memcpy(body + records * stride, input, length % stride);
}

/* Raises the error for a chunk that cannot be read. */
static void
report_damage(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("change log holds a damaged chunk"));
}
