/*
 * block_text.c
 *	  The text form of a block, which a dump carries to another cluster.
 *
 * Its words are: the format; the number of columns, and their types; then each row's weight and
 * values.  The rows of all blocks add up to the multiset, so children are left out.  Another
 * cluster may order the rows differently, as its OIDs, encoding or collations differ.  Input
 * therefore marks a block as loose, and the multiset is sorted again when it is first used.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/dump_text.h"
#include "multiset/block.h"
#include "row/delta.h"
#include "row/row_sorter.h"

#define BLOCK_TEXT_FORMAT 1

/* Keeps sums of weights far from overflow. */
#define MAX_WEIGHT (PG_INT64_MAX / 1024)

PG_FUNCTION_INFO_V1(streamext_block_in);
PG_FUNCTION_INFO_V1(streamext_block_out);

static BlockLayout read_layout(DumpTextReader *words);
static void check_types(const BlockLayout *layout);

/* The input function of streamext_internal.block. */
Datum
streamext_block_in(PG_FUNCTION_ARGS)
{
	DumpTextReader words = dump_text_open(PG_GETARG_CSTRING(0), "block");
	BlockLayout layout = read_layout(&words);
	FmgrInfo *functions = palloc(layout.ncolumns * sizeof(FmgrInfo));
	Oid *parameters = palloc(layout.ncolumns * sizeof(Oid));
	TreeBlock block = {.is_loose = true};

	for (int i = 0; i < layout.ncolumns; i++)
	{
		Oid function;

		getTypeInputInfo(layout.columns[i].type, &function, &parameters[i]);
		fmgr_info(function, &functions[i]);
	}

	block.rows.rows = palloc((words.count / (layout.ncolumns + 1) + 1) * sizeof(WeightedRow));
	while (dump_text_has_more(&words))
	{
		WeightedRow *next = &block.rows.rows[block.rows.count++];

		CHECK_FOR_INTERRUPTS();
		next->weight = dump_text_next_number(&words, -MAX_WEIGHT, MAX_WEIGHT);
		next->row = row_create(layout.ncolumns);
		for (int i = 0; i < layout.ncolumns; i++)
		{
			char *text = dump_text_next_or_null(&words);
			Datum value = InputFunctionCall(&functions[i], text, parameters[i], -1);

			next->row.nulls[i] = text == NULL;
			if (text != NULL)
				next->row.values[i] = layout.columns[i].length == -1
										  ? PointerGetDatum(PG_DETOAST_DATUM(value))
										  : value;
		}
	}
	PG_RETURN_BYTEA_P(block_encode(&layout, &block));
}

/* The output function of streamext_internal.block. */
Datum
streamext_block_out(PG_FUNCTION_ARGS)
{
	ArrayBuildState *words = dump_text_begin();
	BlockLayout layout;
	TreeBlock block = block_decode(PG_GETARG_DATUM(0), &layout);
	FmgrInfo *functions = palloc(layout.ncolumns * sizeof(FmgrInfo));

	check_types(&layout);
	dump_text_add_number(words, BLOCK_TEXT_FORMAT);
	dump_text_add_number(words, layout.ncolumns);
	for (int i = 0; i < layout.ncolumns; i++)
	{
		Oid function;
		bool is_varlena;

		dump_text_add(words, format_type_be_qualified(layout.columns[i].type));
		getTypeOutputInfo(layout.columns[i].type, &function, &is_varlena);
		fmgr_info(function, &functions[i]);
	}

	for (const WeightedRow *next = block.rows.rows; next != block.rows.rows + block.rows.count;
		 next++)
	{
		CHECK_FOR_INTERRUPTS();
		dump_text_add_number(words, next->weight);
		for (int i = 0; i < layout.ncolumns; i++)
			dump_text_add(words, next->row.nulls[i]
									 ? NULL
									 : OutputFunctionCall(&functions[i], next->row.values[i]));
	}
	PG_RETURN_CSTRING(dump_text_finish(words));
}

/* Reads up to the first row. */
static BlockLayout
read_layout(DumpTextReader *words)
{
	int ncolumns;
	Oid *types;

	(void) dump_text_next_number(words, BLOCK_TEXT_FORMAT, BLOCK_TEXT_FORMAT);
	ncolumns = (int) dump_text_next_number(words, 0, MaxHeapAttributeNumber);
	types = palloc(ncolumns * sizeof(Oid));
	for (int i = 0; i < ncolumns; i++)
	{
		char *name = dump_text_next(words);
		char kind;

		types[i] = DatumGetObjectId(DirectFunctionCall1(regtypein, CStringGetDatum(name)));
		kind = get_typtype(types[i]);
		if (kind == '\0' || kind == TYPTYPE_PSEUDO)
			dump_text_error(words, psprintf("Values of type %s cannot be stored.", name));
	}
	return block_layout(ncolumns, types);
}

/* Raises an error unless a block's types exist, which nothing ensures outside a state table. */
static void
check_types(const BlockLayout *layout)
{
	for (int i = 0; i < layout->ncolumns; i++)
	{
		if (get_typlen(layout->columns[i].type) != layout->columns[i].length)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("a block has values of a type that has been dropped"),
					errhint("Values of this type belong only in the state of a stream."));
	}
}
