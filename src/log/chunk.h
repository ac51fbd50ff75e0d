/*
 * chunk.h
 *	  Writes and reads a chunk: many changes of one transaction to one source.
 */
#ifndef STREAMEXT_LOG_CHUNK_H
#define STREAMEXT_LOG_CHUNK_H

#include "lib/stringinfo.h"

#include "row/row_format.h"

/* These numbers are stored. */
typedef enum ChangeKind
{
	CHANGE_INSERT = 1,
	CHANGE_DELETE = 2,
	CHANGE_UPDATE = 3,	 /* the old row, then the new */
	CHANGE_ATTACHED = 4, /* a row that came with its partition */
	CHANGE_REMOVED = 5	 /* a row that went by TRUNCATE, or with its partition */
} ChangeKind;

typedef struct ChunkWriter
{
	Oid source;
	int ncolumns;
	PackedColumn *columns;
	StringInfoData body;
	CommandId command;	/* of the last change */
	int record_length;	/* of the last change */
	int length_changes; /* how often that has changed; only a guide to compression */
} ChunkWriter;

typedef struct ChunkRow
{
	Datum *values;
	bool *nulls;
} ChunkRow;

typedef struct ChunkReader
{
	Oid source;
	int ncolumns;
	const PackedColumn *columns;
	const char *position;
	const char *end;

	/* the change last read */
	ChangeKind kind;
	CommandId command;
	ChunkRow row;
	ChunkRow new_row; /* CHANGE_UPDATE only */
} ChunkReader;

extern ChunkWriter *chunk_writer_create(Oid source, int ncolumns, const PackedColumn *columns);
extern void chunk_writer_free(ChunkWriter *writer);
extern void chunk_writer_rewind(ChunkWriter *writer, int length);
extern void chunk_writer_add(ChunkWriter *writer, ChangeKind kind, CommandId command,
							 const ChunkRow *row, const ChunkRow *new_row);
extern bytea *chunk_writer_finish(const ChunkWriter *writer);
extern void chunk_reader_open(ChunkReader *reader, Datum chunk);
extern bool chunk_reader_next(ChunkReader *reader);

#endif
