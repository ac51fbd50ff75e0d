/*
 * ties.c
 *	  Tells whether a restore can change the order in which an operator takes its stored rows.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/names.h"
#include "catalog/streams.h"
#include "multiset/multiset.h"
#include "operators/operator.h"
#include "row/delta.h"
#include "row/oid_types.h"
#include "row/row_sorter.h"

/* Whether a packed table has different rows that tie in some first keys, and that can hold OIDs. */
bool
operator_ties_depend_on_oids(const Stream *stream, const StateTable *table, int nkeys)
{
	TupleDesc desc = table->desc;
	RowOrder *order;
	RowSorter *rows;
	MemoryContext scratch;
	Row last = {0};
	bool found = false;
	Run run;

	if (!desc_holds_oids(desc))
		return false;
	order = row_order_create(desc, table->order);
	rows = row_sorter_create(order);
	multiset_scan_table(internal_relid(state_table_name(stream->id, table->number)), desc,
						row_sorter_sink(rows));

	scratch = scratch_create();
	while (!found && row_sorter_read(rows, &run))
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		for (int i = 0; !found && i < run.count; last = run.rows[i++].row)
			found = last.values != NULL &&
					row_order_compare_first(order, nkeys, last, run.rows[i].row) == 0;
		MemoryContextReset(scratch);
		last = row_copy(desc, desc->natts, run.rows[run.count - 1].row);
		MemoryContextSwitchTo(previous);
	}
	MemoryContextDelete(scratch);
	row_sorter_destroy(rows);
	return found;
}
