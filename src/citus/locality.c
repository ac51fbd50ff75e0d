/*
 * locality.c
 *	  Checks that a query can be run on each group of shards alone.
 *
 * That holds if no result depends on rows of two groups.  A key is a column whose
 * value, unless NULL, hashes to the group that the row is in.  Distributed tables must
 * be joined on keys, and what gathers rows must do so by a key that is never NULL.
 *
 * A part of a query is pinned if conditions tie all its distributed tables to a key of
 * the row that it is evaluated for.  All that it needs is then at hand, as with a
 * reference table, so it may be any SQL.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "citus/internal.h"
#include "citus/keys.h"
#include "compat/compat.h"

/* The sublinks of one query level, and the keys of the row that they are evaluated for. */
typedef struct SublinkSearch
{
	const Scope *scope;
	Keys keys;
} SublinkSearch;

/* Which columns of a query's result are keys, and which of those are never NULL. */
typedef struct ResultKeys
{
	bool is_spread;
	Bitmapset *keys;
	Bitmapset *firm;
} ResultKeys;

static ResultKeys trace_query(const Scope *outer, Query *query, List *given);
static ResultKeys trace_set_operation(const Scope *scope, Node *node, List *given);
static Keys trace_join(const Scope *scope, Node *item, List *conditions, List *given);
static void flatten_inner_joins(Node *item, List **items, List **conditions);
static Keys trace_item(const Scope *scope, Node *item, List *given);
static Keys trace_outer_join(const Scope *scope, JoinExpr *join, List *given);
static List *columns_from(const Scope *scope, Node *item, List *columns);
static void check_gathering(const Scope *scope, Keys *keys);
static List *firm_among(const Scope *scope, const Keys *keys, List *clauses);
static bool check_sublinks(Node *node, SublinkSearch *search);
static bool compares_keys(const SublinkSearch *search, Node *test, const Bitmapset *firm);
pg_noreturn static void refuse_across(const char *what, const char *hint);

/* Raises unless a prepared query is local, with this column as a key.  It reads the table. */
void
citus_check_locality(Query *prepared, AttrNumber key, Oid table)
{
	const TargetEntry *entry = get_tle_by_resno(prepared->targetList, key);
	AttrNumber column = citus_distribution_of(table).column;
	Scope outermost = {0};
	ResultKeys result;
	Oid type;
	int32 typmod;

	get_atttypetypmodcoll(table, column, &type, &typmod, &outermost.collation);
	outermost.hash_family = lookup_type_cache(type, TYPECACHE_HASH_OPFAMILY)->hash_opf;
	result = trace_query(&outermost, copyObject(prepared), NIL);
	if (!bms_is_member(key, result.firm) || exprType((Node *) entry->expr) != type)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("column \"%s\" named in DISTRIBUTED BY is not the distribution column of "
					   "the query's tables",
					   entry->resname),
				errhint("Select %s.%s as it is, from a table that no outer join nulls, and name it "
						"first in DISTRIBUTED BY.",
						quote_identifier(get_rel_name(table)),
						quote_identifier(get_attname(table, column, false))));
}

/* Checks one query level and those below.  "given" are the keys of the levels above. */
static ResultKeys
trace_query(const Scope *outer, Query *query, List *given)
{
	Scope scope = {.outer = outer,
				   .query = query,
				   .depth = outer->depth + 1,
				   .hash_family = outer->hash_family,
				   .collation = outer->collation};
	SublinkSearch search = {.scope = &scope};
	ResultKeys result = {0};
	ListCell *cell;

	check_stack_depth();
	compat_flatten_group_references(query);
	foreach(cell, query->cteList)
	{
		Node *body = lfirst_node(CommonTableExpr, cell)->ctequery;

		if (trace_query(&scope, castNode(Query, body), given).is_spread)
			refuse_across("a recursion over a distributed table",
						  "Recurse over a reference table, or in a subquery that ties each "
						  "distributed table to the outer query's distribution column.");
	}
	if (query->setOperations != NULL)
		result = trace_set_operation(&scope, query->setOperations, given);
	else
	{
		search.keys = trace_join(&scope, (Node *) query->jointree, NIL, given);
		result.is_spread = search.keys.is_spread;
		check_gathering(&scope, &search.keys);
	}
	if (result.is_spread && (query->limitCount != NULL || query->limitOffset != NULL))
		refuse_across("LIMIT or OFFSET",
					  "Keep the first rows for each value of the distribution column, with "
					  "row_number(), and put a view on top.");

	if (search.keys.is_spread)
	{
		foreach(cell, query->targetList)
		{
			const TargetEntry *entry = lfirst(cell);

			if (is_key(&scope, search.keys.columns, (Node *) entry->expr))
				result.keys = bms_add_member(result.keys, entry->resno);
			if (is_firm_key(&scope, &search.keys, (Node *) entry->expr))
				result.firm = bms_add_member(result.firm, entry->resno);
		}
	}
	search.keys.columns = list_union(search.keys.columns, given);
	query_tree_walker(query, check_sublinks, &search,
					  QTW_IGNORE_RT_SUBQUERIES | QTW_IGNORE_JOINALIASES);
	return result;
}

/* Checks a set operation, or one of its sides, and returns the keys of its result. */
static ResultKeys
trace_set_operation(const Scope *scope, Node *node, List *given)
{
	ResultKeys left;
	ResultKeys right;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		SetOperationStmt *top = castNode(SetOperationStmt, scope->query->setOperations);
		Query *side = rt_fetch(((RangeTblRef *) node)->rtindex, scope->query->rtable)->subquery;

		/* A value that is cast to the common type may hash otherwise. */
		left = trace_query(scope, side, given);
		for (int i = 0; i < list_length(top->colTypes); i++)
		{
			if (exprType((Node *) list_nth_node(TargetEntry, side->targetList, i)->expr) !=
				list_nth_oid(top->colTypes, i))
				left.keys = bms_del_member(left.keys, i + 1);
		}
		left.firm = bms_int_members(left.firm, left.keys);
		return left;
	}

	left = trace_set_operation(scope, castNode(SetOperationStmt, node)->larg, given);
	right = trace_set_operation(scope, ((SetOperationStmt *) node)->rarg, given);
	left.keys = bms_int_members(left.keys, right.keys);
	left.firm = bms_int_members(left.firm, right.firm);
	if (left.is_spread != right.is_spread)
		refuse_across("a set operation with only one distributed side",
					  "Every shard would have the other side's rows.  Combine them in a view.");
	if (left.is_spread && bms_is_empty(left.firm) &&
		(((SetOperationStmt *) node)->op != SETOP_UNION || !((SetOperationStmt *) node)->all))
		refuse_across("a set operation without the distribution column",
					  "Select that column in the same place on both sides.");
	return left;
}

/* The keys of a FROM item's rows, as far as they meet these further conditions. */
static Keys
trace_join(const Scope *scope, Node *item, List *conditions, List *given)
{
	Keys pinned = {.columns = list_copy(given)};
	Keys at_hand = {0};
	List *visible = given;
	List *items = NIL;
	List *spread = NIL;
	ListCell *cell;

	check_stack_depth();
	conditions = list_copy(conditions);
	flatten_inner_joins(item, &items, &conditions);
	foreach(cell, items)
	{
		Keys *keys = palloc(sizeof(Keys));

		/* A lateral item can be pinned to those before it. */
		*keys = trace_item(scope, lfirst(cell), visible);
		visible = list_union(visible, keys->columns);
		if (keys->is_spread)
			spread = lappend(spread, keys);
		else
			keys_add(&at_hand, keys);
	}

	keys_extend(scope, &pinned, conditions, &spread);
	if (spread != NIL)
	{
		Keys joined = *(Keys *) linitial(spread);

		spread = list_delete_first(spread);
		keys_extend(scope, &joined, conditions, &spread);
		if (spread != NIL)
			refuse_across("a join on other than the distribution columns",
						  "Add an equality of those columns, or make one table a reference table.");
		return joined;
	}
	keys_add(&at_hand, &pinned);
	return at_hand;
}

/* Collects the items that are joined by inner joins, and all their conditions. */
static void
flatten_inner_joins(Node *item, List **items, List **conditions)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, FromExpr))
	{
		foreach(cell, ((FromExpr *) item)->fromlist)
			flatten_inner_joins(lfirst(cell), items, conditions);
		*conditions = list_concat(*conditions, conjuncts_of(((FromExpr *) item)->quals));
	}
	else if (IsA(item, JoinExpr) && ((JoinExpr *) item)->jointype == JOIN_INNER)
	{
		flatten_inner_joins(((JoinExpr *) item)->larg, items, conditions);
		flatten_inner_joins(((JoinExpr *) item)->rarg, items, conditions);
		*conditions = list_concat(*conditions, conjuncts_of(((JoinExpr *) item)->quals));
	}
	else
		*items = lappend(*items, item);
}

/* The keys of a table, subquery, function or outer join. */
static Keys
trace_item(const Scope *scope, Node *item, List *given)
{
	ResultKeys result = {0};
	Keys keys = {0};
	const RangeTblEntry *rte;
	int column = -1;

	if (IsA(item, JoinExpr))
		return trace_outer_join(scope, (JoinExpr *) item, given);

	rte = rt_fetch(castNode(RangeTblRef, item)->rtindex, scope->query->rtable);
	if (rte->rtekind == RTE_SUBQUERY)
		result = trace_query(scope, rte->subquery, given);
	else if (rte->rtekind == RTE_RELATION)
	{
		Distribution distribution = citus_distribution_of(rte->relid);

		result.is_spread = distribution.kind == TABLE_SHARDED;
		if (result.is_spread)
			result.keys = result.firm = bms_make_singleton(distribution.column);
	}

	keys.is_spread = result.is_spread;
	while ((column = bms_next_member(result.keys, column)) >= 0)
		keys_add_column(&keys, column_of(scope, ((RangeTblRef *) item)->rtindex, column),
						bms_is_member(column, result.firm));
	return keys;
}

/*
 * Checks an outer join, and returns its keys.  The side that it nulls must be pinned to the
 * other, unless it nulls both.
 */
static Keys
trace_outer_join(const Scope *scope, JoinExpr *join, List *given)
{
	Node *kept_side = join->jointype == JOIN_RIGHT ? join->rarg : join->larg;
	Node *nulled_side = join->jointype == JOIN_RIGHT ? join->larg : join->rarg;
	List *conditions = conjuncts_of(join->quals);
	Keys kept = trace_join(scope, kept_side, NIL, given);
	Keys nulled;
	bool is_local;

	if (join->jointype == JOIN_FULL)
	{
		nulled = trace_join(scope, nulled_side, NIL, given);
		is_local = kept.is_spread == nulled.is_spread &&
				   (!kept.is_spread || keys_are_equated(scope, &kept, &nulled, conditions));
		kept.columns = columns_from(scope, kept_side, kept.columns);
		kept.covers = covers_of_either(kept.covers, nulled.covers);
	}
	else
	{
		nulled = trace_join(scope, nulled_side, conditions, list_union(given, kept.columns));
		is_local = !nulled.is_spread;

		/* What is tied only to a given key says nothing of where a kept row lies. */
		if (kept.is_spread && given != NIL)
		{
			List *no_others = NIL;

			nulled = (Keys){.columns = list_copy(kept.columns)};
			keys_extend(scope, &nulled, conditions, &no_others);
		}
	}
	if (!is_local)
		refuse_across("an outer join on other than the distribution columns",
					  "A side whose rows are kept must be distributed, and joined on that column.");

	/* A row without a match has met no condition, and only that side's columns are NULL in it. */
	kept.columns = list_union(kept.columns, columns_from(scope, nulled_side, nulled.columns));
	return kept;
}

/* Those of these columns that come from within a FROM item. */
static List *
columns_from(const Scope *scope, Node *item, List *columns)
{
	List *own = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, JoinExpr))
		return list_concat(columns_from(scope, ((JoinExpr *) item)->larg, columns),
						   columns_from(scope, ((JoinExpr *) item)->rarg, columns));
	foreach(cell, columns)
	{
		Var *column = lfirst(cell);

		if (equal(column, column_of(scope, castNode(RangeTblRef, item)->rtindex, column->varattno)))
			own = lappend(own, column);
	}
	return own;
}

/* Checks a level's grouping, windows and DISTINCT, and notes which keys grouping sets null. */
static void
check_gathering(const Scope *scope, Keys *keys)
{
	const Query *query = scope->query;
	List *always_grouped = query->groupClause;
	ListCell *cell;
	ListCell *clause;

	foreach(cell, expand_grouping_sets(query->groupingSets, false, -1))
	{
		List *in_set = NIL;

		foreach(clause, always_grouped)
		{
			if (list_member_int(lfirst(cell),
								lfirst_node(SortGroupClause, clause)->tleSortGroupRef))
				in_set = lappend(in_set, lfirst(clause));
		}
		always_grouped = in_set;
	}
	if (query->groupingSets != NIL)
		keys->covers = firm_among(scope, keys, always_grouped);
	if (!keys->is_spread)
		return;

	if ((query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		 query->havingQual != NULL) &&
		firm_among(scope, keys, always_grouped) == NIL)
		refuse_across("grouping without the distribution column",
					  "Group by that column as well, and put a view with the totals on top.");
	foreach(cell, query->windowClause)
	{
		if (firm_among(scope, keys, lfirst_node(WindowClause, cell)->partitionClause) == NIL)
			refuse_across("a window without the distribution column",
						  "Add that column to PARTITION BY, or to the function's keys.");
	}
	if (query->distinctClause != NIL && firm_among(scope, keys, query->distinctClause) == NIL)
		refuse_across("DISTINCT without the distribution column",
					  "Add that column, and put a view with DISTINCT on top.");
}

/* For each of these SortGroupClauses that is a firm key, the list of its columns. */
static List *
firm_among(const Scope *scope, const Keys *keys, List *clauses)
{
	List *covers = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		Node *expr = get_sortgroupclause_expr(lfirst(cell), scope->query->targetList);

		if (is_firm_key(scope, keys, expr))
			covers = lappend(covers, columns_in(scope, expr));
	}
	return covers;
}

/* Checks the subqueries in an expression.  Each must be pinned, or be searched for a key by IN. */
static bool
check_sublinks(Node *node, SublinkSearch *search)
{
	const SubLink *link = (SubLink *) node;
	ResultKeys result;

	if (node == NULL)
		return false;
	if (!IsA(node, SubLink))
		return expression_tree_walker(node, check_sublinks, search);

	result = trace_query(search->scope, castNode(Query, link->subselect), search->keys.columns);
	if (result.is_spread &&
		(link->subLinkType != ANY_SUBLINK || !compares_keys(search, link->testexpr, result.firm)))
		refuse_across("a subquery that is not tied to the distribution column",
					  "Compare its table's distribution column with the outer query's.");
	return check_sublinks(link->testexpr, search);
}

/* Whether the test of an IN has a firm key on both sides of an equality. */
static bool
compares_keys(const SublinkSearch *search, Node *test, const Bitmapset *firm)
{
	ListCell *cell;

	foreach(cell, conjuncts_of(test))
	{
		Node *left;
		Node *right;

		if (is_key_equality(search->scope, lfirst(cell), &left, &right) && IsA(right, Param) &&
			bms_is_member(((Param *) right)->paramid, firm) &&
			is_firm_key(search->scope, &search->keys, left))
			return true;
	}
	return false;
}

/* Refuses something that would need the rows of several shards. */
static void
refuse_across(const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s is not supported in a distributed stream", what),
			errdetail("Each shard is maintained from the rows that lie with it."),
			errhint("%s", hint));
}
