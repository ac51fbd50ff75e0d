/*
 * signature.c
 *	  Describes the layout of a plan: its stages, what each of its state tables holds, and the
 *	  indexes by which rows are found there and in the target.
 *
 * A stream records these lines when it is built, and its state serves only a plan that
 * gives the same ones.  So they are a stored format.  They have no OID, no name that a
 * user can change and no column number of a source, and so outlast renames and dumps.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/syscache.h"

#include "plan/plan.h"
#include "plan/stages/methods.h"
#include "plan/state.h"
#include "row/row_order.h"

static char *describe_table(const StateTable *table);
static void append_order(StringInfo line, List *order);
static void append_locator(StringInfo line, const Locator *locator);

static const char *const order_key_names[] = {
	[ORDER_BY_VALUE] = "value",
	[ORDER_BY_GROUP] = "group",
	[ORDER_BY_HASH] = "hash_of_first",
};

static const char *const index_key_names[] = {
	[INDEX_KEY_VALUE] = "value",
	[INDEX_KEY_IMAGE_HASH] = "image_hash",
	[INDEX_KEY_EQUAL_HASH] = "key_hash",
};

/*
 * A line for each stage, each state table and the target.  The table of rejected rows is left
 * out, since an option adds and removes it.  So are indexes that only make joins faster.
 */
List *
plan_signature(const StreamPlan *plan)
{
	List *lines = NIL;
	StringInfoData line;
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		initStringInfo(&line);
		appendStringInfoString(&line, stage_methods(stage)->name);
		stage_methods(stage)->sign(stage, &line);
		lines = lappend(lines, line.data);
	}
	foreach(cell, plan->tables)
	{
		if (((const StateTable *) lfirst(cell))->role != STATE_REJECTS)
			lines = lappend(lines, describe_table(lfirst(cell)));
	}

	initStringInfo(&line);
	appendStringInfoString(&line, "target");
	append_locator(&line, &plan->target);
	return lappend(lines, line.data);
}

/* Appends a list of column numbers to a line of a signature, unless it is empty. */
void
signature_append_columns(StringInfo line, const char *label, List *columns)
{
	ListCell *cell;

	if (columns == NIL)
		return;
	appendStringInfo(line, " %s(", label);
	foreach(cell, columns)
		appendStringInfo(line, "%s%d", foreach_current_index(cell) > 0 ? "," : "",
						 lfirst_int(cell));
	appendStringInfoChar(line, ')');
}

/* A state table's purpose, column types and index.  Users can rename their types: no names. */
static char *
describe_table(const StateTable *table)
{
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(&line, "table %d, %s:", table->number, table->purpose);
	for (int i = 0; i < table->desc->natts; i++)
	{
		Oid type = TupleDescAttr(table->desc, i)->atttypid;
		HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for type %u", type);
		appendStringInfo(&line, " %s",
						 type < FirstNormalObjectId
							 ? NameStr(((Form_pg_type) GETSTRUCT(tuple))->typname)
							 : "user_type");
		ReleaseSysCache(tuple);
	}
	if (table->is_packed)
		append_order(&line, table->order);
	else
		append_locator(&line, &table->locator);
	return line.data;
}

/* Appends the keys of a multiset's order. */
static void
append_order(StringInfo line, List *order)
{
	ListCell *cell;

	appendStringInfoString(line, "; packed");
	foreach(cell, order)
	{
		const OrderKey *key = lfirst(cell);

		appendStringInfo(line, " %s(%d)%s%s", order_key_names[key->kind], key->column,
						 key->descending ? " desc" : "", key->nulls_first ? " nulls_first" : "");
	}
}

/* Appends the method and keys of the index by which a table's rows are found, if it has one. */
static void
append_locator(StringInfo line, const Locator *locator)
{
	ListCell *cell;

	if (locator->index == NULL)
		return;
	appendStringInfoString(line, locator->index->use_hash_method ? "; hash" : "; btree");
	foreach(cell, locator->index->keys)
	{
		const IndexKey *key = lfirst(cell);

		if (key->columns == NIL)
			appendStringInfoString(line, " expression");
		signature_append_columns(line, index_key_names[key->kind], key->columns);
		if (key->descending)
			appendStringInfoString(line, " desc");
		if (key->nulls_first)
			appendStringInfoString(line, " nulls_first");
	}
}
