/*
 * convert_sessions.c
 *	  Gives the rows that version 0.1 stored for session() the state of their sessions.
 *
 * That version followed each row with a serial number and its "origin": the last time, up to its
 * own, before which no session was open.  Retention may have taken a partition's first rows, so the
 * cut starts afresh at each origin.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "functions/session.h"
#include "operators/session.h"
#include "row/row_sorter.h"
#include "table/scan.h"
#include "upgrade/convert_state.h"

/* The serial number and the origin */
#define OLD_EXTRA_COLUMNS 2

/* Adds the rows of a 0.1 table to a delta, in the form in which the stage stores them. */
void
convert_session_rows(Oid relid, const SessionStage *stage, Delta *rows)
{
	TupleDesc desc = desc_with_bigints(rows->desc, OLD_EXTRA_COLUMNS);
	RowOrder *order = row_order_create(desc, stage->ordered.table->order);
	Delta *old = delta_create(desc);
	DeltaCursor cursor = {0};
	Session session = {0};
	Session before_unit = {0};
	Row previous = {0};

	check_table_columns(relid, desc);
	scan_table(relid, bms_add_range(NULL, 1, desc->natts), &old->sink, 1);
	old = delta_in_order(old, order);
	for (delta_rewind(&cursor, old); delta_next(&cursor); previous = cursor.row)
	{
		int nkeys = stage->ordered.nkeys;
		int common =
			previous.values != NULL ? row_order_common_keys(order, previous, cursor.row) : -1;
		int64 time = session_row_time(stage, cursor.row);

		if (common < nkeys || (common == nkeys && row_int64(cursor.row, desc->natts) == time))
			session = (Session){0};
		(void) session_continues(&session, time);
		if (common < list_length(stage->ordered.order))
			before_unit = session;
		(void) session_take(&session, &stage->rule, time,
							row_int64(cursor.row, stage->rank_column));

		session_row_set_state(stage, cursor.row, &before_unit);
		delta_add(rows, cursor.row, 1);
	}
	delta_destroy(old);
}
