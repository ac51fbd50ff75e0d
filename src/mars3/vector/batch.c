/*
 * batch.c
 *	  Makes vectors, and narrows selections.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "mars3/simd.h"
#include "mars3/vector/batch.h"

#define VECTOR_BLOCK_BYTES ((Size) 1024 * 1024)

static Selection keep_flagged(Selection selection, const bool *flags);

/* Sets all items to one value. */
SIMD_FUNCTION(void, fill_datums, (Datum * items, Datum value, int count), (items, value, count))
{
	for (int i = 0; i < count; i++)
		items[i] = value;
}

/* Sets a flag for each value that is not 0. */
SIMD_FUNCTION(void, flag_true, (bool *restrict flags, const Datum *restrict values, int count),
			  (flags, values, count))
{
	for (int i = 0; i < count; i++)
		flags[i] = values[i] != 0;
}

/* A vector that has one value throughout. */
Vector
vector_repeat(Datum value, bool is_null, int count)
{
	Datum *values = palloc(count * sizeof(Datum));

	fill_datums(values, is_null ? 0 : value, count);
	return (Vector){.values = values, .nulls = is_null ? memset(palloc(count), true, count) : NULL};
}

/* A vector's values in the selected rows. */
Vector
vector_gather(Vector vector, Selection selection)
{
	Datum *values;
	bool *nulls = NULL;

	if (selection.rows == NULL)
		return vector;
	values = palloc(selection.count * sizeof(Datum));
	for (int i = 0; i < selection.count; i++)
		values[i] = vector.values[selection.rows[i]];
	if (vector.nulls != NULL)
	{
		nulls = palloc(selection.count);
		for (int i = 0; i < selection.count; i++)
			nulls[i] = vector.nulls[selection.rows[i]];
	}
	return (Vector){.values = values, .nulls = nulls};
}

/* Makes a vector of a function's results, which are null where either argument is. */
Vector
vector_of_strict_results(Datum *values, Vector left, Vector right, int count)
{
	bool *nulls;

	if (left.nulls == NULL && right.nulls == NULL)
		return (Vector){.values = values, .nulls = NULL};
	nulls = palloc(count);
	for (int i = 0; i < count; i++)
	{
		nulls[i] = (int) vector_is_null(left, i) | (int) vector_is_null(right, i);
		values[i] &= (Datum) nulls[i] - 1;
	}
	return (Vector){.values = values, .nulls = nulls};
}

/* So many rows of a selection, from a position on. */
Selection
selection_slice(Selection selection, int first, int count)
{
	uint16 *rows;

	if (count == selection.count)
		return selection;
	rows = palloc(count * sizeof(uint16));
	for (int i = 0; i < count; i++)
		rows[i] = selection_row(selection, first + i);
	return (Selection){.count = count, .rows = rows};
}

/* Narrows a selection by a condition that has a value for each selected row. */
Selection
selection_where_true(Selection selection, Vector condition)
{
	bool *flags = palloc(selection.count);

	flag_true(flags, condition.values, selection.count);
	return keep_flagged(selection, flags);
}

/* Narrows a selection by a vector that has a value for each selected row. */
Selection
selection_where_not_null(Selection selection, Vector vector)
{
	bool *flags;

	if (vector.nulls == NULL)
		return selection;
	flags = palloc(selection.count);
	for (int i = 0; i < selection.count; i++)
		flags[i] = !vector.nulls[i];
	return keep_flagged(selection, flags);
}

/*
 * A memory context that is to be reset for each batch.  It cuts vectors from a block that it keeps.
 * An AllocSet would malloc() each, and the page faults would cost a third of a scan.
 */
MemoryContext
vector_context_create(MemoryContext parent)
{
	return GenerationContextCreate(parent, "mars3 vectors", VECTOR_BLOCK_BYTES, VECTOR_BLOCK_BYTES,
								   VECTOR_BLOCK_BYTES);
}

/* Whether a type's default order is that of its Datums as signed integers. */
bool
type_compares_as_int64(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == DATEOID ||
		   type == TIMEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* The part of a selection whose positions are flagged.  The loops have no branch to mispredict. */
static Selection
keep_flagged(Selection selection, const bool *flags)
{
	uint16 *rows;
	int count = 0;

	if (memchr(flags, false, selection.count) == NULL)
		return selection;
	rows = palloc(selection.count * sizeof(uint16));
	if (memchr(flags, true, selection.count) == NULL)
		return (Selection){.count = 0, .rows = rows};

	if (selection.rows == NULL)
	{
		for (int i = 0; i < selection.count; i++)
		{
			rows[count] = i;
			count += flags[i];
		}
	}
	else
	{
		for (int i = 0; i < selection.count; i++)
		{
			rows[count] = selection.rows[i];
			count += flags[i];
		}
	}
	return (Selection){.count = count, .rows = rows};
}
