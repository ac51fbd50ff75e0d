/*
 * indexes.c
 *	  The indexes that joins look rows up in.
 *
 * A change to any input of a join is looked up in its neighbours, so each input
 * needs an index toward each other input that a condition links it to.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/bounds.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/rewrite/rewrite.h"
#include "plan/state.h"
#include "querytree/querytree.h"

/* Characters that fit a btree entry in any encoding, with room for a few such columns. */
#define NARROW_TEXT_LENGTH 128

static List *bounds_on(List *implied, const BlockInput *input);
static List *linking_exprs(List *conditions, const BlockInput *input, const BlockInput *other);
static Node *bounded_column(List *conditions, const BlockInput *input, bool must_be_shifted);
static bool all_fit_btree(List *exprs);
static bool is_keyed_probe(const BlockInput *input);
static List *probe_conditions(const Query *block);
static Node *as_index_expr(Expr *expr, const BlockInput *input);
static void add_state_index(StateTable *table, List *exprs);
static Oid own_index(Oid relid, Oid parent, List *exprs);
static bool index_leads_with(Relation index, Node *expr);

/* Adds the indexes that a join needs to state tables, and notes those it needs on sources. */
void
plan_join_indexes(StreamPlan *plan, const SelectBlock *block)
{
	List *implied = implied_conditions(block->query);
	List *of_probes = probe_conditions(block->query);
	ListCell *cell;
	ListCell *other;

	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);
		List *in_where =
			list_concat(bounds_on(implied, input), conjuncts(block->query->jointree->quals));

		foreach(other, block->inputs)
		{
			bool is_probed = is_keyed_probe(input) || is_keyed_probe(lfirst(other));
			List *exprs = linking_exprs(is_probed ? of_probes : in_where, input, lfirst(other));
			const Collection *searcher = ((BlockInput *) lfirst(other))->collection;
			JoinNeed *need;

			if (exprs == NIL)
				continue;
			if (input->collection->table != NULL)
			{
				add_state_index(input->collection->table, exprs);
				continue;
			}
			need = palloc(sizeof(JoinNeed));
			*need = (JoinNeed){.relid = input->collection->source->facts.relid,
							   .exprs = exprs,
							   .is_optional = searcher->is_probe || searcher->is_demand,
							   .serves_demand = searcher->is_demand};
			plan->join_needs = lappend(plan->join_needs, need);
		}
	}
}

/* An index that meets the need, or InvalidOid.  Of a partitioned table, each leaf must have one. */
Oid
join_need_index(const JoinNeed *need)
{
	Oid index = own_index(need->relid, need->relid, need->exprs);
	ListCell *cell;

	if (OidIsValid(index) || get_rel_relkind(need->relid) != RELKIND_PARTITIONED_TABLE)
		return index;
	foreach(cell, find_all_inheritors(need->relid, AccessShareLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			continue;
		index = own_index(lfirst_oid(cell), need->relid, need->exprs);
		if (!OidIsValid(index))
			break;
	}
	return index;
}

/*
 * An index for looking rows up by these expressions that takes values of any
 * width, or NULL if there is none.
 */
IndexSpec *
join_index_spec(List *exprs)
{
	IndexSpec *btree = palloc0(sizeof(IndexSpec));
	IndexSpec *hash = NULL;
	ListCell *cell;

	foreach(cell, exprs)
	{
		Node *expr = lfirst(cell);
		IndexKey *key = index_key(INDEX_KEY_VALUE, NIL);

		if (IsA(expr, Var))
			key->columns = list_make1_int(((Var *) expr)->varattno);
		else
			key->expr = (Expr *) expr;

		if (fits_btree(exprType(expr), exprTypmod(expr)))
			btree->keys = list_truncate(lappend(btree->keys, key), 4);
		else if (hash == NULL &&
				 OidIsValid(lookup_type_cache(exprType(expr), TYPECACHE_HASH_PROC)->hash_proc))
		{
			hash = palloc0(sizeof(IndexSpec));
			*hash = (IndexSpec){.keys = list_make1(key), .use_hash_method = true};
		}
	}
	return btree->keys != NIL ? btree : hash;
}

/* The column list of a CREATE INDEX that meets the need. */
char *
join_need_columns(const JoinNeed *need)
{
	List *context = deparse_context_for(get_rel_name(need->relid), need->relid);
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, need->exprs)
		appendStringInfo(&text, IsA(lfirst(cell), Var) ? "%s%s" : "%s(%s)",
						 text.len > 0 ? ", " : "",
						 deparse_expression(lfirst(cell), context, false, true));
	return text.data;
}

/* Whether a type has an order, and no value of it is too wide for a btree. */
bool
fits_btree(Oid type, int32 typmod)
{
	type = getBaseTypeAndTypmod(type, &typmod);
	if (type == NUMERICOID)
		return typmod >= 0;
	if (type == VARCHAROID || type == BPCHAROID)
		return typmod >= 0 && typmod <= NARROW_TEXT_LENGTH + VARHDRSZ;
	return get_typlen(type) > 0 && get_typlen(type) <= NAMEDATALEN &&
		   OidIsValid(GetDefaultOpClass(type, BTREE_AM_OID));
}

/* Those of a block's implied conditions that have a column of this input alone on their left. */
static List *
bounds_on(List *implied, const BlockInput *input)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, implied)
	{
		if (bms_is_member((int) input->varno, referenced_varnos(get_leftop(lfirst(cell)))))
			conditions = lappend(conditions, lfirst(cell));
	}
	return conditions;
}

/* What of one input is compared with the other: for equality, or failing that, for order. */
static List *
linking_exprs(List *conditions, const BlockInput *input, const BlockInput *other)
{
	List *equated = NIL;
	List *ordered = NIL;
	List *inequalities = NIL;
	Node *bounded;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Bitmapset *varnos = referenced_varnos(lfirst(cell));
		Expr *left;
		Expr *right;
		bool is_equality;
		Node *expr;

		if (input == other || !bms_is_member((int) input->varno, varnos) ||
			!bms_is_member((int) other->varno, varnos) ||
			!is_join_condition(lfirst(cell), &left, &right, &is_equality))
			continue;
		expr = as_index_expr(
			bms_is_member((int) input->varno, referenced_varnos((Node *) left)) ? left : right,
			input);

		/* A user's table is searched for a key that may be NULL by the column, not by its hash. */
		if (expr != NULL && input->collection->table == NULL && IsA(expr, FuncExpr) &&
			((FuncExpr *) expr)->funcid == own_function_oid(OWN_KEY_HASH))
			equated = list_concat_unique(equated, ((FuncExpr *) expr)->args);
		else if (expr != NULL && is_equality)
			equated = list_append_unique(equated, expr);
		else if (expr != NULL)
			ordered = list_append_unique(ordered, expr);
		if (!is_equality)
			inequalities = lappend(inequalities, lfirst(cell));
	}

	/*
	 * A key's history in a state table is not worth reading for a range.  If the key cannot be in
	 * the same index, the range must be a narrow one, as around another time.
	 */
	bounded = bounded_column(inequalities, input, !all_fit_btree(equated));
	if (input->collection->table != NULL && bounded != NULL)
		return list_append_unique(equated, bounded);
	return equated != NIL ? equated : ordered;
}

/*
 * A column of an input, as an index would have it, on which two of these inequalities put a bound;
 * or NULL.  With must_be_shifted, the bounds must be computed from another column.
 */
static Node *
bounded_column(List *conditions, const BlockInput *input, bool must_be_shifted)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		List *sides = lfirst_node(OpExpr, cell)->args;
		bool is_left = bms_is_member((int) input->varno, referenced_varnos(linitial(sides)));
		Node *column = as_index_expr(is_left ? linitial(sides) : lsecond(sides), input);
		Node *bound = is_left ? lsecond(sides) : linitial(sides);

		if (column == NULL || !IsA(column, Var) || (must_be_shifted && IsA(bound, Var)))
			continue;
		if (list_member(columns, column))
			return column;
		columns = lappend(columns, column);
	}
	return NULL;
}

/* Whether fits_btree() holds for each of some expressions. */
static bool
all_fit_btree(List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		if (!fits_btree(exprType(lfirst(cell)), exprTypmod(lfirst(cell))))
			return false;
	}
	return true;
}

/* Whether an input is joined to the others by its key, whatever else is said of it. */
static bool
is_keyed_probe(const BlockInput *input)
{
	return input->collection->is_probe && input->collection->key != NIL;
}

/* The conditions that attach a block's probes. */
static List *
probe_conditions(const Query *block)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, block->jointree->fromlist)
	{
		if (is_probe(block, lfirst(cell)))
			conditions = list_concat(conditions, conjuncts(lfirst_node(JoinExpr, cell)->quals));
	}
	return conditions;
}

/* An expression of one input as an index on its table would have it; NULL if none could. */
static Node *
as_index_expr(Expr *expr, const BlockInput *input)
{
	Node *result = eval_const_expressions(NULL, (Node *) copyObject(expr));
	ListCell *cell;

	while (IsA(result, RelabelType))
		result = (Node *) ((RelabelType *) result)->arg;
	if (contain_mutable_functions(result) || checkExprHasSubLink(result) ||
		!contain_var_clause(result))
		return NULL;

	foreach(cell, pull_vars_of_level(result, 0))
	{
		Var *var = lfirst(cell);

		if (input->collection->table != NULL)
			var->varattno =
				(AttrNumber) (bms_member_index(input->collection->attnums, var->varattno) + 1);
		var->varno = (int) (var->varnosyn = 1);
		var->varattnosyn = var->varattno;
	}
	return result;
}

/* Gives a state table an index on these expressions.  Creating it skips a duplicate. */
static void
add_state_index(StateTable *table, List *exprs)
{
	IndexSpec *index = join_index_spec(exprs);

	if (index != NULL)
		table->join_indexes = lappend(table->join_indexes, index);
}

/* An index of a table that leads with one of these expressions over its ancestor, or itself. */
static Oid
own_index(Oid relid, Oid parent, List *exprs)
{
	Relation rel = table_open(relid, NoLock);
	Oid found = InvalidOid;
	ListCell *cell;
	ListCell *expr;

	exprs = copyObject(exprs);
	foreach(cell, pull_vars_of_level((Node *) exprs, 0))
	{
		Var *var = lfirst(cell);

		var->varattno = get_attnum(relid, get_attname(parent, var->varattno, false));
	}

	foreach(cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		foreach(expr, exprs)
		{
			if (!OidIsValid(found) && index_leads_with(index, lfirst(expr)))
				found = lfirst_oid(cell);
		}
		index_close(index, AccessShareLock);
	}
	table_close(rel, NoLock);
	return found;
}

/* Whether an index covers all rows, and can find them by this expression. */
static bool
index_leads_with(Relation index, Node *expr)
{
	AttrNumber column = index->rd_index->indkey.values[0];
	Node *leading;

	if (!index->rd_index->indisvalid || RelationGetIndexPredicate(index) != NIL ||
		index->rd_rel->relam == BRIN_AM_OID)
		return false;
	if (column != InvalidAttrNumber)
		return IsA(expr, Var) && ((Var *) expr)->varattno == column;

	leading = linitial(RelationGetIndexExpressions(index));
	while (IsA(leading, RelabelType))
		leading = (Node *) ((RelabelType *) leading)->arg;
	return equal(leading, expr);
}
