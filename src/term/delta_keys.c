/*
 * delta_keys.c
 *	  The equalities of a join by which a scan of a delta finds its rows.
 *
 * A row can only match if its hash is that of the outer row's values.  The
 * scans still check the conditions themselves.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"

#include "compat/compat.h"
#include "row/row_key.h"
#include "term/scan_support.h"
#include "term/scans.h"

/* The lists that describe the keys in a plan. */
enum KeyDescription
{
	KEY_COLUMNS,
	KEY_OPERATORS, /* each takes the column on its left */
	KEY_COLLATIONS
};

typedef struct DeltaKey
{
	int position;
	Oid collation;
	FmgrInfo hash_column;
	FmgrInfo hash_value;
	ExprState *value;
} DeltaKey;

struct DeltaKeys
{
	ExprContext *context;
	int count;
	DeltaKey keys[FLEXIBLE_ARRAY_MEMBER];
};

/* A join clause as "column of the delta = something else", if hashing can serve it; or NULL. */
OpExpr *
delta_keys_condition(const RelOptInfo *rel, const RestrictInfo *clause)
{
	OpExpr *condition;
	Node *column;

	if (!OidIsValid(clause->hashjoinoperator))
		return NULL;
	condition = term_scan_orient_clause(rel, clause);
	if (condition == NULL)
		return NULL;

	for (column = linitial(condition->args); IsA(column, RelabelType);)
		column = (Node *) ((RelabelType *) column)->arg;
	linitial(condition->args) = column;
	return IsA(column, Var) && OidIsValid(condition->opno) && op_strict(condition->opno) ? condition
																						 : NULL;
}

/* Describes the keys of a path, for its plan, and appends the outer values to *exprs. */
List *
delta_keys_describe(const Path *path, List **exprs)
{
	List *columns = NIL;
	List *operators = NIL;
	List *collations = NIL;
	ListCell *cell;

	foreach(cell, term_scan_join_clauses(path))
	{
		OpExpr *condition = delta_keys_condition(path->parent, lfirst(cell));

		if (condition == NULL)
			continue;
		columns = lappend_int(columns, linitial_node(Var, condition->args)->varattno);
		operators = lappend_oid(operators, condition->opno);
		collations = lappend_oid(collations, condition->inputcollid);
		*exprs = lappend(*exprs, lsecond(condition->args));
	}
	return list_make3(columns, operators, collations);
}

/*
 * Prepares, for a scan that starts, the keys that delta_keys_describe() listed.  There may be
 * none.  "exprs" are their outer values.
 */
DeltaKeys *
delta_keys_begin(List *description, List *exprs, PlanState *scan)
{
	DeltaKeys *keys = palloc(offsetof(DeltaKeys, keys) + list_length(exprs) * sizeof(DeltaKey));

	keys->context = scan->ps_ExprContext;
	keys->count = list_length(exprs);
	for (int i = 0; i < keys->count; i++)
	{
		DeltaKey *key = &keys->keys[i];
		Oid equality = list_nth_oid(list_nth(description, KEY_OPERATORS), i);
		RegProcedure left;
		RegProcedure right;

		if (!get_op_hash_functions(equality, &left, &right))
			elog(ERROR, "could not find hash functions for operator %u", equality);
		fmgr_info(left, &key->hash_column);
		fmgr_info(right, &key->hash_value);
		key->position = list_nth_int(list_nth(description, KEY_COLUMNS), i) - 1;
		key->collation = list_nth_oid(list_nth(description, KEY_COLLATIONS), i);
		key->value = ExecInitExpr(list_nth(exprs, i), scan);
	}
	return keys;
}

/* Hashes a row of the delta; false if it has a NULL key, and so matches nothing. */
bool
delta_keys_hash_row(DeltaKeys *keys, Row row, uint32 *hash)
{
	*hash = 0;
	for (DeltaKey *key = keys->keys; key < keys->keys + keys->count; key++)
	{
		if (row.nulls[key->position])
			return false;
		*hash =
			hash_combine(*hash, DatumGetUInt32(FunctionCall1Coll(&key->hash_column, key->collation,
																 row.values[key->position])));
	}
	return true;
}

/* Hashes the present outer row's values; false if one is null, and so matches nothing. */
bool
delta_keys_hash_outer(DeltaKeys *keys, uint32 *hash)
{
	MemoryContext previous = MemoryContextSwitchTo(keys->context->ecxt_per_tuple_memory);
	bool isnull = false;

	*hash = 0;
	for (DeltaKey *key = keys->keys; key < keys->keys + keys->count && !isnull; key++)
	{
		Datum value = ExecEvalExpr(key->value, keys->context, &isnull);

		if (!isnull)
			*hash = hash_combine(
				*hash, DatumGetUInt32(FunctionCall1Coll(&key->hash_value, key->collation, value)));
	}
	MemoryContextSwitchTo(previous);
	return !isnull;
}
