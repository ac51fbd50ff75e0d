/*
 * keys.c
 *	  Tells which expressions are keys, and follows keys through equalities.
 *
 * An expression can be a key if it is a column, or a COALESCE of columns as a FULL JOIN
 * makes.  A key is firm if it is never NULL.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "citus/keys.h"

static bool hashes_alike(const Scope *scope, Node *expr);
static Node *without_relabeling(const Scope *scope, Node *expr);
static bool add_equal_column(const Scope *scope, Keys *keys, Node *known, Node *other);

/* A column of one entry of a level's range table. */
Var *
column_of(const Scope *scope, int rtindex, int attnum)
{
	return makeVar(rtindex, (AttrNumber) attnum, InvalidOid, -1, InvalidOid, scope->depth);
}

/* The columns of which an expression is the first that is not NULL; NIL if it is anything else. */
List *
columns_in(const Scope *scope, Node *expr)
{
	List *columns = NIL;
	const RangeTblEntry *rte;
	const Var *var;
	ListCell *cell;

	check_stack_depth();
	expr = without_relabeling(scope, expr);
	if (!hashes_alike(scope, expr))
		return NIL;
	if (IsA(expr, CoalesceExpr))
	{
		foreach(cell, ((CoalesceExpr *) expr)->args)
		{
			List *more = columns_in(scope, lfirst(cell));

			if (more == NIL)
				return NIL;
			columns = list_union(columns, more);
		}
		return columns;
	}
	if (!IsA(expr, Var) || ((Var *) expr)->varattno <= 0)
		return NIL;

	var = (Var *) expr;
	for (Index i = 0; i < var->varlevelsup; i++)
		scope = scope->outer;
	rte = rt_fetch(var->varno, scope->query->rtable);
	if (rte->rtekind == RTE_JOIN && rte->joinaliasvars != NIL)
		return columns_in(scope, list_nth(rte->joinaliasvars, var->varattno - 1));
	return list_make1(column_of(scope, var->varno, var->varattno));
}

/* Whether an expression is a key, if these columns are. */
bool
is_key(const Scope *scope, List *columns, Node *expr)
{
	List *own = columns_in(scope, expr);

	return own != NIL && list_difference(own, columns) == NIL;
}

/* Whether an expression is a key that is never null. */
bool
is_firm_key(const Scope *scope, const Keys *keys, Node *expr)
{
	ListCell *cell;

	if (!is_key(scope, keys->columns, expr))
		return false;
	foreach(cell, keys->covers)
	{
		if (list_difference(lfirst(cell), columns_in(scope, expr)) == NIL)
			return true;
	}
	return false;
}

/* The parts of a condition, which may be NULL, that must all hold. */
List *
conjuncts_of(Node *condition)
{
	List *parts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(condition))
		return condition != NULL ? list_make1(condition) : NIL;
	foreach(cell, ((BoolExpr *) condition)->args)
		parts = list_concat(parts, conjuncts_of(lfirst(cell)));
	return parts;
}

/* Whether a condition holds only for two values that hash to the same shard. */
bool
is_key_equality(const Scope *scope, Node *condition, Node **left, Node **right)
{
	const OpExpr *comparison = (OpExpr *) condition;

	if (!is_opclause(condition) || !op_in_opfamily(comparison->opno, scope->hash_family) ||
		comparison->inputcollid != scope->collation)
		return false;
	*left = without_relabeling(scope, linitial(comparison->args));
	*right = without_relabeling(scope, lsecond(comparison->args));
	return true;
}

/* Records one more key. */
void
keys_add_column(Keys *keys, Var *column, bool is_firm)
{
	keys->columns = list_union(keys->columns, list_make1(column));
	if (is_firm)
		keys->covers = list_union(keys->covers, list_make1(list_make1(column)));
}

/* Adds to the keys of one side of an inner join those of the other side. */
void
keys_add(Keys *keys, const Keys *more)
{
	keys->columns = list_union(keys->columns, more->columns);
	keys->covers = list_union(keys->covers, more->covers);
}

/* Adds all that the conditions tie to some keys: columns, and Keys, which leave their list. */
void
keys_extend(const Scope *scope, Keys *keys, List *conditions, List **others)
{
	for (bool has_grown = true; has_grown;)
	{
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		has_grown = false;
		foreach(cell, conditions)
		{
			Node *left;
			Node *right;

			if (is_key_equality(scope, lfirst(cell), &left, &right))
				has_grown |= add_equal_column(scope, keys, left, right) ||
							 add_equal_column(scope, keys, right, left);
		}
		foreach(cell, *others)
		{
			if (!keys_are_equated(scope, keys, lfirst(cell), conditions))
				continue;
			keys_add(keys, lfirst(cell));
			*others = foreach_delete_current(*others, cell);
			has_grown = true;
		}
	}
}

/* Whether one of the conditions equates a key of "a" with a key of "b". */
bool
keys_are_equated(const Scope *scope, const Keys *a, const Keys *b, List *conditions)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		Node *left;
		Node *right;

		if (is_key_equality(scope, lfirst(cell), &left, &right) &&
			((is_key(scope, a->columns, left) && is_key(scope, b->columns, right)) ||
			 (is_key(scope, a->columns, right) && is_key(scope, b->columns, left))))
			return true;
	}
	return false;
}

/* The covers of rows that are sure to have only one of two sides. */
List *
covers_of_either(List *a, List *b)
{
	List *covers = NIL;
	ListCell *first;
	ListCell *second;

	foreach(first, a)
	{
		CHECK_FOR_INTERRUPTS();
		foreach(second, b)
			covers = lappend(covers, list_union(lfirst(first), lfirst(second)));
	}
	return covers;
}

/* Whether values that are equal in an expression's type and collation hash to the same shard. */
static bool
hashes_alike(const Scope *scope, Node *expr)
{
	return exprCollation(expr) == scope->collation &&
		   lookup_type_cache(exprType(expr), TYPECACHE_HASH_OPFAMILY)->hash_opf ==
			   scope->hash_family;
}

/* An expression without the casts that change neither its value nor its hash. */
static Node *
without_relabeling(const Scope *scope, Node *expr)
{
	while (IsA(expr, RelabelType) && hashes_alike(scope, expr))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}

/* Makes a column that equals a key a firm key.  Returns false if nothing has changed. */
static bool
add_equal_column(const Scope *scope, Keys *keys, Node *known, Node *other)
{
	List *columns = columns_in(scope, other);

	if (list_length(columns) != 1 || !is_key(scope, keys->columns, known) ||
		is_firm_key(scope, keys, other))
		return false;
	keys_add_column(keys, linitial(columns), true);
	return true;
}
