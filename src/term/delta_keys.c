/*
 * delta_keys.c
 *	  The equalities of a join by which a scan of a delta finds its rows.
 *
 * A row can only match if its hash is that of the outer row's values.  The
 * scans still check the conditions themselves.
 *
 * The delta's side of an equality can be any expression, such as the hash of a key that may be
 * null.  That is evaluated only for rows that pass the scan's own filter, which may guard it.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/executor.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "compat/compat.h"
#include "row/row_key.h"
#include "term/scan_support.h"
#include "term/scans.h"

/* The lists that describe the keys in a plan. */
enum KeyDescription
{
	KEY_OPERATORS, /* each takes the delta's side on its left */
	KEY_COLLATIONS
};

enum KeySide
{
	SIDE_DELTA,
	SIDE_OUTER,
	SIDES
};

typedef struct DeltaKey
{
	Oid collation;
	FmgrInfo hash_functions[SIDES];
	ExprState *values[SIDES];
} DeltaKey;

struct DeltaKeys
{
	ExprContext *context;
	TupleTableSlot *slot; /* of the scan */
	ExprState *filter;
	int count;
	DeltaKey keys[FLEXIBLE_ARRAY_MEMBER];
};

static bool is_column(const Node *side);
static bool is_repeatable(Node *node);
static bool hash_side(DeltaKeys *keys, enum KeySide side, uint32 *hash);

/* A join clause as "the delta's side = something else", if hashing can serve it; or NULL. */
OpExpr *
delta_keys_condition(const RelOptInfo *rel, const RestrictInfo *clause)
{
	OpExpr *condition;

	if (!OidIsValid(clause->hashjoinoperator))
		return NULL;
	condition = term_scan_orient_clause(rel, clause);
	if (condition == NULL || !OidIsValid(condition->opno) || !op_strict(condition->opno))
		return NULL;
	if (is_column(linitial(condition->args)))
		return condition;
	if (rel->lateral_relids != NULL || !is_repeatable(linitial(condition->args)) ||
		!is_repeatable((Node *) extract_actual_clauses(rel->baserestrictinfo, false)))
		return NULL;
	return condition;
}

/*
 * Describes the keys of a path, for its plan, which checks these clauses.  Appends to *exprs the
 * two sides of each key, and then the conditions that a row must pass before it is hashed.
 */
List *
delta_keys_describe(const Path *path, List *clauses, List **exprs)
{
	List *operators = NIL;
	List *collations = NIL;
	bool has_expression = false;
	ListCell *cell;

	foreach(cell, term_scan_join_clauses(path))
	{
		OpExpr *condition = delta_keys_condition(path->parent, lfirst(cell));

		if (condition == NULL)
			continue;
		operators = lappend_oid(operators, condition->opno);
		collations = lappend_oid(collations, condition->inputcollid);
		*exprs = list_concat(*exprs, condition->args);
		has_expression |= !is_column(linitial(condition->args));
	}
	foreach(cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);

		if (has_expression && !clause->pseudoconstant &&
			list_member_ptr(path->parent->baserestrictinfo, clause))
			*exprs = lappend(*exprs, copyObject(clause->clause));
	}
	return list_make2(operators, collations);
}

/*
 * Prepares, for a scan that starts, the keys that delta_keys_describe() listed and the expressions
 * that it appended.  There may be none.
 */
DeltaKeys *
delta_keys_begin(List *description, List *exprs, ScanState *scan)
{
	List *operators = list_nth(description, KEY_OPERATORS);
	DeltaKeys *keys = palloc(offsetof(DeltaKeys, keys) + list_length(operators) * sizeof(DeltaKey));

	keys->context = scan->ps.ps_ExprContext;
	keys->slot = scan->ss_ScanTupleSlot;
	keys->count = list_length(operators);
	keys->filter = ExecInitQual(list_copy_tail(exprs, keys->count * SIDES), &scan->ps);
	for (int i = 0; i < keys->count; i++)
	{
		DeltaKey *key = &keys->keys[i];
		Oid equality = list_nth_oid(operators, i);
		RegProcedure functions[SIDES];

		if (!get_op_hash_functions(equality, &functions[SIDE_DELTA], &functions[SIDE_OUTER]))
			elog(ERROR, "could not find hash functions for operator %u", equality);
		key->collation = list_nth_oid(list_nth(description, KEY_COLLATIONS), i);
		for (int side = 0; side < SIDES; side++)
		{
			fmgr_info(functions[side], &key->hash_functions[side]);
			key->values[side] = ExecInitExpr(list_nth(exprs, i * SIDES + side), &scan->ps);
		}
	}
	return keys;
}

/*
 * Hashes a row of the delta; false if it can match nothing.  This clears the scan's slot, and
 * allocates in its per-tuple memory.
 */
bool
delta_keys_hash_row(DeltaKeys *keys, Row row, int64 weight, uint32 *hash)
{
	TupleTableSlot *slot = ExecClearTuple(keys->slot);
	int ncolumns = slot->tts_tupleDescriptor->natts - 1;
	bool can_match;

	memcpy(slot->tts_values, row.values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, ncolumns * sizeof(bool));
	slot->tts_values[ncolumns] = Int64GetDatum(weight);
	slot->tts_isnull[ncolumns] = false;
	keys->context->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	can_match = ExecQual(keys->filter, keys->context) && hash_side(keys, SIDE_DELTA, hash);
	ExecClearTuple(slot);
	return can_match;
}

/* Hashes the present outer row's values; false if one is null, and so matches nothing. */
bool
delta_keys_hash_outer(DeltaKeys *keys, uint32 *hash)
{
	return hash_side(keys, SIDE_OUTER, hash);
}

/* Whether one side of an equality is a column, perhaps relabelled. */
static bool
is_column(const Node *side)
{
	while (IsA(side, RelabelType))
		side = (const Node *) ((const RelabelType *) side)->arg;
	return IsA(side, Var);
}

/* Whether an expression can be evaluated for a row ahead of time, and give what it would later. */
static bool
is_repeatable(Node *node)
{
	return !contain_volatile_functions(node) && !contain_subplans(node) &&
		   pull_paramids((Expr *) node) == NULL;
}

/* Hashes the values of one side of the keys; false if one is null. */
static bool
hash_side(DeltaKeys *keys, enum KeySide side, uint32 *hash)
{
	MemoryContext previous = MemoryContextSwitchTo(keys->context->ecxt_per_tuple_memory);
	bool isnull = false;

	*hash = 0;
	for (DeltaKey *key = keys->keys; key < keys->keys + keys->count && !isnull; key++)
	{
		Datum value = ExecEvalExpr(key->values[side], keys->context, &isnull);

		if (!isnull)
			*hash = hash_combine(*hash, DatumGetUInt32(FunctionCall1Coll(&key->hash_functions[side],
																		 key->collation, value)));
	}
	MemoryContextSwitchTo(previous);
	return !isnull;
}
