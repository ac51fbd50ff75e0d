/*
 * call_result.c
 *	  Keeps the result of a FoldCall in a column of the groups table.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "operators/aggregate/aggregate.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "util/assertions.h"

/* Puts a call's result into its column of a stored group. */
void
call_result_save(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	const CallResult *result = state;

	if (!result->isnull)
		row_set(stored->row, aggregate->call->result_column, result->value);
}

/* Reads what call_result_save() wrote. */
void
call_result_load(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	CallResult *result = state;
	int column = aggregate->call->result_column;

	*result = (CallResult){.isnull = stored->row.nulls[column - 1], .is_current = true};
	if (!result->isnull)
		result->value = stored_group_value(aggregate, stored, column);
}

/* The result of a call, for a group that has been loaded or resolved. */
Datum
call_result_get(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	const CallResult *result = state;

	StreamAssert(result->is_current);
	*isnull = result->isnull;
	return result->value;
}

/* A copy, in the memory of the groups, of a stored group's column that is not NULL. */
Datum
stored_group_value(const Aggregate *aggregate, const StoredGroup *stored, int column)
{
	Form_pg_attribute attr = TupleDescAttr(stored->desc, column - 1);
	MemoryContext previous = MemoryContextSwitchTo(aggregate->position->memory);
	Datum copy = value_copy(stored->row.values[column - 1], attr->attbyval, attr->attlen);

	MemoryContextSwitchTo(previous);
	return copy;
}
