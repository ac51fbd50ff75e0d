/*
 * halves.c
 *	  Divides a source's changes, for a search among them, without parting the halves of an update.
 */
#include "postgres.h"

#include "engine/reject/halves.h"

/* A RowSink that gives each row a further column, which tells retractions from additions */
typedef struct Signer
{
	RowSink sink;
	Delta *output;
	Row row; /* in the output's layout */
} Signer;

static void put_with_sign(RowSink *sink, Row row, int64 weight);

/* The key that the two halves of an update to a source share; NULL if the stream reads none. */
RowKey *
changes_update_key(const Source *source)
{
	const Collection *changes = source->changes;
	List *key = NIL;
	ListCell *cell;

	if (!changes->keyed)
		return NULL;
	foreach(cell, changes->key)
		key = lappend_int(key, bms_member_index(changes->attnums, lfirst_int(cell)) + 1);
	if (key == NIL || list_member_int(key, 0))
		return NULL;
	return row_key_create(changes->desc, key, MATCH_IMAGE);
}

/*
 * Replaces a delta by one in which each row is retracted in one place, and the halves of an
 * update are side by side.  A retraction and an addition of one row do not cancel out.
 */
Delta *
changes_pair_updates(Delta *changes, const RowKey *key)
{
	TupleDesc desc = changes->desc;
	Signer signer = {.sink.put = put_with_sign};
	Delta *arranged;

	if (changes->retractions == 0)
		return changes;
	signer.output = delta_create(desc_with_bigints(desc, 1));
	signer.row = row_create(desc->natts + 1);
	delta_replay(changes, &signer.sink);
	delta_destroy(changes);

	signer.output = delta_consolidate(signer.output, key);
	arranged = delta_copy(signer.output, desc);
	delta_destroy(signer.output);
	return arranged;
}

/* Copies paired changes into two halves; false if they are just one row, or one update. */
bool
changes_halve(Delta *changes, const RowKey *key, Delta *halves[2])
{
	DeltaCursor cursor = {0};
	Row previous = {0};
	int64 previous_weight = 0;
	int side = 0;

	halves[0] = delta_create(changes->desc);
	halves[1] = delta_create(changes->desc);
	delta_rewind(&cursor, changes);
	while (delta_next(&cursor))
	{
		int64 weight = cursor.weight;

		if (changes->rows == 1 && weight / 2 != 0)
		{
			delta_add(halves[1], cursor.row, weight / 2);
			weight -= weight / 2;
		}
		else if (side == 0 && halves[0]->rows >= Max(changes->rows / 2, 1) &&
				 !(previous_weight == -1 && weight == 1 && key != NULL &&
				   row_key_equal(key, previous, cursor.row)))
			side = 1;
		delta_add(halves[side], cursor.row, weight);
		previous = cursor.row;
		previous_weight = weight;
	}
	if (halves[1]->rows > 0)
		return true;
	delta_destroy(halves[0]);
	delta_destroy(halves[1]);
	return false;
}

/* The RowSink of a Signer. */
static void
put_with_sign(RowSink *sink, Row row, int64 weight)
{
	Signer *signer = (Signer *) sink;
	int ncolumns = signer->output->desc->natts - 1;

	memcpy(signer->row.values, row.values, ncolumns * sizeof(Datum));
	memcpy(signer->row.nulls, row.nulls, ncolumns * sizeof(bool));
	row_set(signer->row, ncolumns + 1, Int64GetDatum(weight < 0));
	delta_add(signer->output, signer->row, weight);
}
