/*
 * block_table.c
 *	  The table of a multiset, which has a tuple for each block and a btree on the blocks' IDs.
 *
 * After the ID and the block come columns like those of the multiset's rows, which are always
 * null.  They make the table depend on the types and collations of the values inside the blocks,
 * so DROP TYPE, ALTER TYPE and pg_upgrade treat it as they would a table of such rows.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/names.h"
#include "multiset/block.h"
#include "multiset/multiset.h"
#include "multiset/tree.h"
#include "row/delta.h"
#include "row/sort.h"
#include "table/scan.h"
#include "table/table.h"
#include "util/broken.h"

enum BlockColumn
{
	COLUMN_ID = 1,
	COLUMN_BLOCK
};

/* A RowSink that takes the blocks of a table, and passes on their rows. */
typedef struct Unpacker
{
	RowSink sink;
	BlockLayout layout;
	RowSink *output;
} Unpacker;

static KeyedTable *open_table(Multiset *set);
static TreeBlock decode_checked(const BlockLayout *expected, Row tuple, int column);
static void unpack_block(RowSink *sink, Row row, int64 weight);
static void send_rows(Run run, RowSink *sink);

/* The columns of the table that stores a multiset of such rows. */
TupleDesc
multiset_table_columns(TupleDesc rows)
{
	TupleDesc desc = CreateTemplateTupleDesc(COLUMN_BLOCK + rows->natts);

	TupleDescInitEntry(desc, COLUMN_ID, "id", INT8OID, -1, 0);
	TupleDescInitEntry(desc, COLUMN_BLOCK, "block", internal_type("block"), -1, 0);
	for (int i = 0; i < rows->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(rows, i);
		AttrNumber attnum = (AttrNumber) (COLUMN_BLOCK + i + 1);

		/* A domain could forbid the null. */
		TupleDescInitEntry(desc, attnum, psprintf("type%d", i + 1), getBaseType(attr->atttypid), -1,
						   0);
		if (OidIsValid(TupleDescAttr(desc, attnum - 1)->attcollation))
			TupleDescInitEntryCollation(desc, attnum, attr->attcollation);
	}
	return desc;
}

/* The storage options of a multiset's table, by which a block that fits a page is not toasted. */
List *
multiset_table_options(void)
{
	return list_make1(
		makeDefElem("toast_tuple_target", (Node *) makeInteger(TOAST_TUPLE_TARGET_MAIN), -1));
}

/*
 * Has a multiset sorted again when it is next used, as it must be if a collation has changed.
 * This does nothing to a state table that is not packed.
 */
void
multiset_table_distrust_order(Oid relid)
{
	Locator by_scanning = {.columns = first_columns(COLUMN_ID)};
	KeyedTable *table;

	if (get_atttype(relid, COLUMN_BLOCK) != internal_type("block"))
		return;
	table = keyed_open(relid, &by_scanning, NULL, NULL);
	keyed_search_all(table);
	while (keyed_next(table))
	{
		Row tuple = table->found;
		BlockLayout layout;
		TreeBlock root;

		if (row_int64(tuple, COLUMN_ID) != ROOT_ID || tuple.nulls[COLUMN_BLOCK - 1])
			continue;
		root = block_decode(tuple.values[COLUMN_BLOCK - 1], &layout);
		root.is_loose = true;
		tuple = row_alias(tuple, table->rel->rd_att->natts, table->rel->rd_att->natts);
		row_set(tuple, COLUMN_BLOCK, PointerGetDatum(block_encode(&layout, &root)));
		keyed_update(table, &table->found_tid, tuple);
		break;
	}
	keyed_close(table);
}

/*
 * Sends the changes that add up to a multiset to a sink, in no order, as the active snapshot sees
 * its table.  Unlike a cursor, this never writes.
 */
void
multiset_scan_table(Oid relid, TupleDesc rows, RowSink *sink)
{
	Unpacker unpacker = {
		.sink.put = unpack_block, .layout = block_table_layout(rows), .output = sink};

	check_table_columns(relid, multiset_table_columns(rows));
	scan_table(relid, bms_make_singleton(COLUMN_BLOCK), &unpacker.sink, 1);
}

/* The layout of blocks that have such rows. */
BlockLayout
block_table_layout(TupleDesc rows)
{
	Oid *types = palloc(rows->natts * sizeof(Oid));

	for (int i = 0; i < rows->natts; i++)
		types[i] = TupleDescAttr(rows, i)->atttypid;
	return block_layout(rows->natts, types);
}

/* Reads a block into the current memory context.  An empty multiset's root has no tuple. */
StoredBlock
block_table_read(Multiset *set, int64 id)
{
	KeyedTable *table = open_table(set);
	Datum value = Int64GetDatum(id);
	bool isnull = false;
	StoredBlock stored = {.id = id, .block.next_id = ROOT_ID + 1};
	ListCell *cell;

	if (!keyed_find(table, (Row){.values = &value, .nulls = &isnull}, table->key))
	{
		if (id != ROOT_ID)
			report_broken("a block is missing from the stream's state");
		return stored;
	}
	stored.tid = table->found_tid;
	stored.block = decode_checked(&set->layout, table->found, COLUMN_BLOCK);
	foreach(cell, stored.block.children)
	{
		if (((BlockChild *) lfirst(cell))->fence_keys > row_order_length(set->order))
			report_broken("a block of the stream's state is in another order");
	}
	return stored;
}

/* Writes a block, in place of its tuple if it has one.  Reads see that once the table is closed. */
void
block_table_write(Multiset *set, StoredBlock *stored)
{
	int ncolumns = COLUMN_BLOCK + set->layout.ncolumns;
	Row tuple = row_create(ncolumns);
	bytea *bytes = block_encode(&set->layout, &stored->block);

	memset(tuple.nulls, true, ncolumns * sizeof(bool));
	row_set(tuple, COLUMN_ID, Int64GetDatum(stored->id));
	row_set(tuple, COLUMN_BLOCK, PointerGetDatum(bytes));
	if (ItemPointerIsValid(&stored->tid))
		keyed_update(open_table(set), &stored->tid, tuple);
	else
		keyed_insert(open_table(set), tuple);
	pfree(bytes);
	pfree(tuple.values);
}

/* Deletes a block's tuple, if it has one. */
void
block_table_delete(Multiset *set, StoredBlock *stored)
{
	if (ItemPointerIsValid(&stored->tid))
		keyed_delete(open_table(set), &stored->tid);
}

/* Sends the rows of all blocks to a sink, and deletes the blocks. */
void
block_table_drain(Multiset *set, RowSink *sink)
{
	KeyedTable *table = open_table(set);
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	keyed_search_all(table);
	while (keyed_next(table))
	{
		send_rows(decode_checked(&set->layout, table->found, COLUMN_BLOCK).rows, sink);
		keyed_delete(table, &table->found_tid);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	block_table_close(set);
}

/* Finishes the writes to a multiset's table.  The next read opens it again, and sees them. */
void
block_table_close(Multiset *set)
{
	if (set->table != NULL)
		keyed_close(set->table);
	set->table = NULL;
	set->version++;
}

/* A multiset's table, which is opened if need be. */
static KeyedTable *
open_table(Multiset *set)
{
	if (set->table == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(set->memory);

		set->table = keyed_open(set->relid, &set->spec->locator, set->hints, NULL);
		MemoryContextSwitchTo(previous);
	}
	return set->table;
}

/* Decodes the block in a column of a tuple, whose rows must have the expected types. */
static TreeBlock
decode_checked(const BlockLayout *expected, Row tuple, int column)
{
	BlockLayout layout;
	TreeBlock block;
	bool matches;

	if (tuple.nulls[column - 1])
		report_broken("a block is missing from the stream's state");
	block = block_decode(tuple.values[column - 1], &layout);
	matches = layout.ncolumns == expected->ncolumns;
	for (int i = 0; matches && i < layout.ncolumns; i++)
	{
		const PackedColumn *found = &layout.columns[i];
		const PackedColumn *wanted = &expected->columns[i];

		/* ALTER TYPE can allow short headers, but never forbid them. */
		matches = found->type == wanted->type && found->length == wanted->length &&
				  (found->storage == wanted->storage || found->storage == STORED_VARLENA_LONG);
	}
	if (!matches)
		report_broken("a block of the stream's state does not match its query");
	return block;
}

/* The RowSink of an Unpacker. */
static void
unpack_block(RowSink *sink, Row row, int64 weight)
{
	Unpacker *unpacker = (Unpacker *) sink;

	send_rows(decode_checked(&unpacker->layout, row, 1).rows, unpacker->output);
}

/* Sends the rows of a run to a sink. */
static void
send_rows(Run run, RowSink *sink)
{
	for (int i = 0; i < run.count; i++)
		sink->put(sink, run.rows[i].row, run.rows[i].weight);
}
