/*
 * run.c
 *	  Sorts rows, and writes them as groups with their index entries.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "mars3/internal.h"

#define MAX_SUMMARY_BYTES ((int) sizeof(SummaryHeader) + 2 * MAX_BOUND_BYTES)
#define HEAP_ROW_OVERHEAD (MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData))

/* So many directory records are written together, and fill a few pages. */
#define DIRECTORY_BATCH 128

/* A directory record that is yet to be written. */
typedef struct Directory
{
	Place place;
	int size;
	char data[FLEXIBLE_ARRAY_MEMBER];
} Directory;

struct SortedRun
{
	MemoryContext context;
	Tier tier;
	TupleDesc desc;
	TableOptions options;
	CommandId cid;
	int insert_options;
	Tuplesortstate *sort; /* NULL without a sort key */
	TupleTableSlot *slot;
	int64 nrows;
	List *summarized; /* attribute numbers, the sort key first */
	BoundOrder *orders;
	SortSupport comparators;
	IndexWriter *indexes;

	/*
	 * Every scan reads all directory records, so a sorted run keeps them on few pages.  A table
	 * with indexes cannot wait for that: an index entry whose group has no such record counts as
	 * dead.
	 */
	List *directories;
	bool batches_directories;

	/* The group that is being filled. */
	MemoryContext group_context;
	SealedGroup group;
	int group_rows;
};

static void prepare_columns(SortedRun *run);
static Tuplesortstate *begin_sort(SortedRun *run, int memory);
static void write_sorted(SortedRun *run, int least_level);
static void add_to_group(SortedRun *run, TupleTableSlot *slot);
static Datum plain_copy(const ColumnValues *column, Datum value);
static void write_group(SortedRun *run);
static void write_body(SortedRun *run);
static void add_directory(SortedRun *run);
static void write_directories(SortedRun *run);

/*
 * Starts a run in a table that has a TOAST relation.  Of the options for inserting,
 * only freezing counts.  The memory for sorting is in kilobytes.
 */
SortedRun *
sorted_run_begin(Relation table, CommandId cid, int options, int memory)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "mars3 run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	SortedRun *run = palloc0(sizeof(SortedRun));

	run->context = context;
	run->group_context = AllocSetContextCreate(context, "mars3 new group", ALLOCSET_DEFAULT_SIZES);
	run->desc = CreateTupleDescCopyConstr(RelationGetDescr(table));
	run->options = mars3_options_of(table);
	run->group_rows = run->options.group_rows;
	run->cid = cid;
	run->insert_options = options & TABLE_INSERT_FROZEN;
	run->slot = MakeSingleTupleTableSlot(run->desc, &TTSOpsVirtual);
	run->indexes = index_writer_open(table);
	tier_open(&run->tier, table, RowExclusiveLock);
	prepare_columns(run);
	if (run->options.sort_key != NIL)
		run->sort = begin_sort(run, memory);
	MemoryContextSwitchTo(previous);
	return run;
}

/* Whether a row is small enough to be sealed. */
bool
sorted_run_accepts(TupleTableSlot *slot)
{
	TupleDesc desc = slot->tts_tupleDescriptor;
	Size size = 0;
	Size in_heap = MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(desc->natts)); /* with all TOASTed */

	slot_getallattrs(slot);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		Size length;

		if (slot->tts_isnull[i] || attr->attisdropped)
			continue;
		length = attr->attlen < 0 ? toast_raw_datum_size(slot->tts_values[i]) : attr->attlen;
		size += length;
		in_heap = attr->attstorage == TYPSTORAGE_PLAIN
					  ? att_align_nominal(in_heap, attr->attalign) + length
					  : in_heap + Min(length, TOAST_POINTER_SIZE);
	}

	/* An update would put the row into the row tier. */
	return in_heap <= MaxHeapTupleSize && size <= MAX_SEALED_ROW_BYTES;
}

/* Adds a row that sorted_run_accepts(). */
void
sorted_run_add(SortedRun *run, TupleTableSlot *slot)
{
	int natts = run->desc->natts;

	/* A stored tuple may lack columns that were added later; its slot has them. */
	slot_getallattrs(slot);
	run->nrows++;
	if (run->sort == NULL)
	{
		add_to_group(run, slot);
		return;
	}
	ExecClearTuple(run->slot);
	memcpy(run->slot->tts_values, slot->tts_values, natts * sizeof(Datum));
	memcpy(run->slot->tts_isnull, slot->tts_isnull, natts * sizeof(bool));
	tuplesort_puttupleslot(run->sort, ExecStoreVirtualTuple(run->slot));
}

/* Writes what is left, and frees the run. */
void
sorted_run_finish(SortedRun *run, int least_level)
{
	MemoryContext previous = MemoryContextSwitchTo(run->context);
	Relation table = run->tier.table;

	if (run->sort != NULL)
		write_sorted(run, least_level);
	write_group(run);
	write_directories(run);
	if (run->nrows > 0)
	{
		mars3_ensure_first_page(table);
		CheckForSerializableConflictIn(table, NULL, InvalidBlockNumber);
	}

	if (run->indexes != NULL)
		index_writer_close(run->indexes);
	tier_close(&run->tier);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(run->context);
}

/* Makes room for a group's columns, and finds out how each is summarized. */
static void
prepare_columns(SortedRun *run)
{
	int natts = run->desc->natts;

	run->group.header.ncolumns = natts;
	run->group.columns = palloc0(natts * sizeof(ColumnValues));
	run->orders = palloc0(natts * sizeof(BoundOrder));
	run->comparators = palloc0(natts * sizeof(SortSupportData));
	run->summarized = list_copy(run->options.sort_key);
	for (int i = 0; i < natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(run->desc, i);

		run->group.columns[i] = (ColumnValues){.width = attr->attlen,
											   .by_value = attr->attbyval,
											   .values = palloc(run->group_rows * sizeof(Datum)),
											   .nulls = palloc(run->group_rows * sizeof(bool))};
		if (attr->attisdropped)
			continue;
		run->summarized = list_append_unique_int(run->summarized, i + 1);
		run->orders[i] = bound_order_of(attr->atttypid);
		if (OidIsValid(run->orders[i].type))
			bound_order_prepare(&run->orders[i], &run->comparators[i]);
	}
}

/* Starts sorting by the sort key; strings bytewise, as their bounds are. */
static Tuplesortstate *
begin_sort(SortedRun *run, int memory)
{
	int nkeys = list_length(run->options.sort_key);
	AttrNumber *attnums = palloc(nkeys * sizeof(AttrNumber));
	Oid *operators = palloc(nkeys * sizeof(Oid));
	Oid *collations = palloc(nkeys * sizeof(Oid));

	for (int i = 0; i < nkeys; i++)
	{
		attnums[i] = (AttrNumber) list_nth_int(run->options.sort_key, i);
		operators[i] =
			lookup_type_cache(TupleDescAttr(run->desc, attnums[i] - 1)->atttypid, TYPECACHE_LT_OPR)
				->lt_opr;
		collations[i] = C_COLLATION_OID;
	}
	return tuplesort_begin_heap(run->desc, nkeys, attnums, operators, collations,
								palloc0(nkeys * sizeof(bool)), memory, NULL, TUPLESORT_NONE);
}

/* Takes the rows out of the sort, into groups of equal size. */
static void
write_sorted(SortedRun *run, int least_level)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(run->desc, &TTSOpsMinimalTuple);
	int64 ngroups = Max(1, (run->nrows + run->group_rows - 1) / run->group_rows);
	int level = 0;

	for (int64 rest = ngroups; rest >= LEVEL_FACTOR; rest /= LEVEL_FACTOR)
		level++;
	run->group.header.level = Min(Max(level, least_level), TOP_LEVEL);
	run->group_rows = (int) ((run->nrows + ngroups - 1) / ngroups);

	run->batches_directories = run->indexes == NULL;
	tuplesort_performsort(run->sort);
	while (tuplesort_gettupleslot(run->sort, true, false, slot, NULL))
	{
		slot_getallattrs(slot);
		add_to_group(run, slot);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplesort_end(run->sort);
}

/* Copies a row into the group, and writes that if it is full. */
static void
add_to_group(SortedRun *run, TupleTableSlot *slot)
{
	MemoryContext previous = MemoryContextSwitchTo(run->group_context);
	GroupHeader *header = &run->group.header;
	int row = header->nrows++;
	Size size = 0;

	for (int i = 0; i < header->ncolumns; i++)
	{
		ColumnValues *column = &run->group.columns[i];
		Form_pg_attribute attr = TupleDescAttr(run->desc, i);
		Size length;

		column->nulls[row] = slot->tts_isnull[i] || attr->attisdropped;
		if (column->nulls[row])
			continue;
		column->values[row] = plain_copy(column, slot->tts_values[i]);
		length = column->width > 0
					 ? (Size) column->width
					 : VARSIZE_ANY_EXHDR(DatumGetPointer(column->values[row])) + VARHDRSZ_SHORT;
		size = (column->width > 0 ? att_align_nominal(size, attr->attalign) : size) + length;
	}
	header->heap_bytes += HEAP_ROW_OVERHEAD + MAXALIGN(size);
	MemoryContextSwitchTo(previous);

	if (header->nrows >= run->group_rows || header->heap_bytes >= FULL_GROUP_BYTES)
		write_group(run);
}

/* A copy of a value as a heap would give it back, but detoasted. */
static Datum
plain_copy(const ColumnValues *column, Datum value)
{
	if (column->by_value)
		return column->width == 1	? CharGetDatum(DatumGetChar(value))
			   : column->width == 2 ? Int16GetDatum(DatumGetInt16(value))
			   : column->width == 4 ? Int32GetDatum(DatumGetInt32(value))
									: value;
	if (column->width < 0 && (VARATT_IS_EXTERNAL(DatumGetPointer(value)) ||
							  VARATT_IS_COMPRESSED(DatumGetPointer(value))))
		return PointerGetDatum(detoast_attr((struct varlena *) DatumGetPointer(value)));
	return datumCopy(value, false, column->width);
}

/* Writes the group, if it has rows, and starts the next. */
static void
write_group(SortedRun *run)
{
	SealedGroup *group = &run->group;
	MemoryContext previous;

	if (group->header.nrows == 0)
		return;
	previous = MemoryContextSwitchTo(run->group_context);
	group->number = tier_new_number(&run->tier);
	write_body(run);
	add_directory(run);
	if (!run->batches_directories || list_length(run->directories) == DIRECTORY_BATCH)
		write_directories(run);
	if (run->indexes != NULL)
	{
		for (int row = 0; row < group->header.nrows; row++)
		{
			sealed_row_values(group, row, run->slot);
			index_writer_add(run->indexes, run->slot);
		}
	}
	MemoryContextSwitchTo(previous);
	MemoryContextReset(run->group_context);
	group->header.nrows = 0;
	group->header.heap_bytes = 0;
}

/* Encodes the columns, and writes them in pieces. */
static void
write_body(SortedRun *run)
{
	SealedGroup *group = &run->group;
	StringInfoData body;

	initStringInfo(&body);
	appendStringInfoSpaces(&body, group->header.ncolumns * (int) sizeof(uint32));
	for (int i = 0; i < group->header.ncolumns; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!frame_encode(&body, &group->columns[i], group->header.nrows, run->options.level))
			ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
					errdetail("zstd could not compress a column."),
					errhint("A lower compresslevel needs less memory."));
		((uint32 *) body.data)[i] = body.len;
	}
	if ((uint32) body.len > MAX_BODY_BYTES)
		elog(ERROR, "mars3 group of %d bytes is too large", body.len);

	group->header.body_bytes = body.len;
	for (int start = 0; start < body.len; start += RECORD_BYTES)
		tier_insert(
			&run->tier, RECORD_PIECE, (Place){.group = group->number, .item = start / RECORD_BYTES},
			body.data + start, Min(body.len - start, RECORD_BYTES), run->cid, run->insert_options);
}

/* Makes the group's directory record, with as many summaries as fit, for write_directories(). */
static void
add_directory(SortedRun *run)
{
	GroupHeader *header = &run->group.header;
	Directory *directory;
	MemoryContext previous;
	StringInfoData record;
	ListCell *cell;

	initStringInfo(&record);
	appendStringInfoSpaces(&record, sizeof(GroupHeader));
	header->identity = pg_prng_uint64(&pg_global_prng_state);
	header->nsummaries = 0;
	foreach(cell, run->summarized)
	{
		int i = lfirst_int(cell) - 1;

		if (record.len + MAX_SUMMARY_BYTES > RECORD_BYTES)
			break;
		summary_append(&record, (AttrNumber) (i + 1), &run->orders[i], &run->comparators[i],
					   &run->group.columns[i], header->nrows);
		header->nsummaries++;
	}
	memcpy(record.data, header, sizeof(GroupHeader));

	previous = MemoryContextSwitchTo(run->context);
	directory = palloc(offsetof(Directory, data) + record.len);
	directory->place = (Place){.group = run->group.number, .item = 0};
	directory->size = record.len;
	memcpy(directory->data, record.data, record.len);
	run->directories = lappend(run->directories, directory);
	MemoryContextSwitchTo(previous);
}

/* Writes the directory records that are waiting, which makes their groups exist. */
static void
write_directories(SortedRun *run)
{
	ListCell *cell;

	foreach(cell, run->directories)
	{
		const Directory *directory = lfirst(cell);

		tier_insert(&run->tier, RECORD_DIRECTORY, directory->place, directory->data,
					directory->size, run->cid, run->insert_options);
	}
	list_free_deep(run->directories);
	run->directories = NIL;
}
