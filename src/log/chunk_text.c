/*
 * chunk_text.c
 *	  The text form of a chunk, which a dump carries to another cluster.
 *
 * Its words are: the format; the source; the number of columns, and their names;
 * then for each change its kind, its command ID, and the values of its one or two
 * rows.  It has no OID or column number, and input builds a chunk afresh from
 * values that their own types have read.
 */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/dump_text.h"
#include "log/chunk.h"
#include "row/row_format.h"
#include "row/widening.h"

#define CHUNK_TEXT_FORMAT 1

/* One column of the text. */
typedef struct TextColumn
{
	int position; /* in the chunk */
	FmgrInfo function;
	Oid parameter;
} TextColumn;

PG_FUNCTION_INFO_V1(streamext_chunk_in);
PG_FUNCTION_INFO_V1(streamext_chunk_out);

static ChunkWriter *read_heading(DumpTextReader *words, TextColumn **columns, int *count);
static void read_row(DumpTextReader *words, TextColumn *columns, int count, ChunkRow *row);
static void check_may_read(Oid source);
static int write_heading(ArrayBuildState *words, const ChunkReader *chunk, TextColumn *columns);
static void write_row(ArrayBuildState *words, TextColumn *columns, int count, const ChunkRow *row);

/* The input function of streamext_internal.chunk. */
Datum
streamext_chunk_in(PG_FUNCTION_ARGS)
{
	DumpTextReader words = dump_text_open(PG_GETARG_CSTRING(0), "chunk");
	TextColumn *columns;
	int count;
	ChunkWriter *writer = read_heading(&words, &columns, &count);
	ChunkRow row = {.values = palloc(count * sizeof(Datum)), .nulls = palloc(count * sizeof(bool))};
	ChunkRow new_row = {.values = palloc(count * sizeof(Datum)),
						.nulls = palloc(count * sizeof(bool))};

	while (dump_text_has_more(&words))
	{
		ChangeKind kind = (ChangeKind) dump_text_next_number(&words, CHANGE_INSERT, CHANGE_REMOVED);
		CommandId command = (CommandId) dump_text_next_number(&words, 0, InvalidCommandId - 1);

		CHECK_FOR_INTERRUPTS();
		read_row(&words, columns, count, &row);
		if (kind == CHANGE_UPDATE)
			read_row(&words, columns, count, &new_row);
		chunk_writer_add(writer, kind, command, &row, &new_row);
	}
	PG_RETURN_BYTEA_P(chunk_writer_finish(writer));
}

/* The output function of streamext_internal.chunk.  The user must be allowed to read the source. */
Datum
streamext_chunk_out(PG_FUNCTION_ARGS)
{
	ArrayBuildState *words = dump_text_begin();
	ChunkReader chunk;
	TextColumn *columns;
	int count;

	chunk_reader_open(&chunk, PG_GETARG_DATUM(0));
	check_may_read(chunk.source);
	columns = palloc(chunk.ncolumns * sizeof(TextColumn));
	count = write_heading(words, &chunk, columns);
	while (chunk_reader_next(&chunk))
	{
		CHECK_FOR_INTERRUPTS();
		dump_text_add_number(words, chunk.kind);
		dump_text_add_number(words, chunk.command);
		write_row(words, columns, count, &chunk.row);
		if (chunk.kind == CHANGE_UPDATE)
			write_row(words, columns, count, &chunk.new_row);
	}
	PG_RETURN_CSTRING(dump_text_finish(words));
}

/*
 * Reads up to the first change, and starts a chunk with those columns in the order
 * that the table has here.  A domain is read as its base type, since a deleted row
 * may be older than a constraint.  It may be older than a shorter type modifier too.
 */
static ChunkWriter *
read_heading(DumpTextReader *words, TextColumn **columns, int *count)
{
	Bitmapset *attnums = NULL;
	PackedColumn *packed;
	AttrNumber *listed;
	Relation rel;
	Oid source;

	dump_text_next_number(words, CHUNK_TEXT_FORMAT, CHUNK_TEXT_FORMAT);
	source = dump_text_next_relation(words);
	if (get_rel_relkind(source) != RELKIND_RELATION &&
		get_rel_relkind(source) != RELKIND_PARTITIONED_TABLE)
		dump_text_error(words, "Its table does not exist.");
	*count = (int) dump_text_next_number(words, 0, MaxHeapAttributeNumber);
	*columns = palloc(*count * sizeof(TextColumn));
	packed = palloc(*count * sizeof(PackedColumn));
	listed = palloc(*count * sizeof(AttrNumber));
	for (int i = 0; i < *count; i++)
	{
		char *name = dump_text_next(words);

		listed[i] = strlen(name) < NAMEDATALEN ? get_attnum(source, name) : InvalidAttrNumber;
		if (listed[i] <= 0 || bms_is_member(listed[i], attnums))
			dump_text_error(words, psprintf("Column \"%s\" does not exist, or is repeated.", name));
		attnums = bms_add_member(attnums, listed[i]);
	}

	rel = relation_open(source, NoLock);
	for (int i = 0; i < *count; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), listed[i] - 1);
		TextColumn *column = &(*columns)[i];
		Oid function;

		column->position = bms_member_index(attnums, listed[i]);
		getTypeInputInfo(getBaseType(attr->atttypid), &function, &column->parameter);
		fmgr_info(function, &column->function);
		packed[column->position] = packed_column(attr);
	}
	relation_close(rel, NoLock);
	return chunk_writer_create(source, *count, packed);
}

/* Reads the values of one row from a chunk's text. */
static void
read_row(DumpTextReader *words, TextColumn *columns, int count, ChunkRow *row)
{
	for (TextColumn *column = columns; column < columns + count; column++)
	{
		char *text = dump_text_next_or_null(words);

		row->nulls[column->position] = text == NULL;
		row->values[column->position] =
			InputFunctionCall(&column->function, text, column->parameter, -1);
	}
}

/* Raises an error unless the user may see every row of a table.  Logical decoding may. */
static void
check_may_read(Oid source)
{
	if (!HistoricSnapshotActive() &&
		(pg_class_aclcheck(source, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
		 check_enable_rls(source, InvalidOid, true) == RLS_ENABLED))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for the change log of table %s", get_rel_name(source)),
				errhint("Reading it needs SELECT on the table, free of row security."));
}

/*
 * Writes up to the first change, and returns the number of columns.  If a column's type has
 * since widened, the wider type reads the same text.  A column that has been dropped or given
 * any other type is left out: no stream reads it.
 */
static int
write_heading(ArrayBuildState *words, const ChunkReader *chunk, TextColumn *columns)
{
	int count = 0;

	for (int i = 0; i < chunk->ncolumns; i++)
	{
		Oid type = get_atttype(chunk->source, chunk->columns[i].attnum);
		Oid function;
		bool is_varlena;

		if (!OidIsValid(type) || !type_widens(chunk->columns[i].type, -1, type, -1))
			continue;
		getTypeOutputInfo(chunk->columns[i].type, &function, &is_varlena);
		fmgr_info(function, &columns[count].function);
		columns[count++].position = i;
	}
	dump_text_add_number(words, CHUNK_TEXT_FORMAT);
	dump_text_add_relation(words, chunk->source);
	dump_text_add_number(words, count);
	for (int i = 0; i < count; i++)
		dump_text_add(
			words, get_attname(chunk->source, chunk->columns[columns[i].position].attnum, false));
	return count;
}

/* Writes the values of one row to a chunk's text. */
static void
write_row(ArrayBuildState *words, TextColumn *columns, int count, const ChunkRow *row)
{
	for (TextColumn *column = columns; column < columns + count; column++)
		dump_text_add(words,
					  row->nulls[column->position]
						  ? NULL
						  : OutputFunctionCall(&column->function, row->values[column->position]));
}
