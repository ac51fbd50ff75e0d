/*
 * expansion.c
 *	  Spells out the order of the rows that set-returning functions in a select list make.
 *
 * PostgreSQL sorts first, and then yields each row's elements together, in the order in
 * which the functions return them.  So
 *
 *		SELECT id, unnest(tags) FROM t ORDER BY id LIMIT 3
 *
 * becomes the following, where "copy" keeps the elements of identical rows apart:
 *
 *		SELECT id, tag
 *		FROM (SELECT id, tags, hash, row_number() OVER (PARTITION BY hash) AS copy FROM t) r,
 *			LATERAL (SELECT *, row_number() OVER () AS place FROM (SELECT unnest(tags) tag) s) e
 *		ORDER BY id, hash, copy, place LIMIT 3
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/prepare/order.h"
#include "plan/prepare/prepare.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

/* The range table entries of the new query */
#define ROWS_VARNO 1
#define ELEMENTS_VARNO 2

typedef struct Expansion
{
	List *grouped; /* the query's GROUP BY expressions */
	List *inputs;  /* the columns of the rows before they are expanded */
	int depth;
} Expansion;

static Node *refer_to_rows(Node *node, Expansion *expansion);
static Query *number_copies(Query *query, List *inputs);
static Expr *hash_of_row(List *columns);
static List *add_elements(Query *query, List *outputs);

/* Whether a query has set-returning functions, none of which it sorts or groups by. */
bool
expands_after_sorting(const Query *query)
{
	bool expands = false;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!expression_returns_set((Node *) entry->expr))
			continue;
		if (entry->ressortgroupref != 0)
			return false;
		expands = true;
	}
	return expands && query->distinctClause == NIL;
}

/* A query with the same result as one that expands after sorting, which is consumed. */
Query *
sort_by_expansion(Query *query)
{
	Expansion expansion = {.grouped =
							   get_sortgrouplist_exprs(query->groupClause, query->targetList)};
	Query *rows = copyObject(query);
	List *outputs = (List *) refer_to_rows((Node *) query_outputs(query), &expansion);
	List *keys = NIL;
	Query *result;
	ListCell *key;
	ListCell *cell;

	foreach(cell, get_sortgrouplist_exprs(query->sortClause, query->targetList))
		keys = lappend(keys, column_like(ROWS_VARNO, position_in(&expansion.inputs, lfirst(cell)),
										 lfirst(cell)));
	result = number_copies(rows, expansion.inputs);
	keys = list_concat(keys, list_copy_tail(query_outputs(result), list_length(expansion.inputs)));
	query_set_outputs(result, add_elements(result, outputs));
	keys = lappend(keys, llast(entry_columns(result, ELEMENTS_VARNO)));

	forboth(cell, query->sortClause, key, keys)
		lfirst_node(SortGroupClause, cell)->tleSortGroupRef =
			add_junk_column(&result->targetList, lfirst(key));
	result->sortClause = list_copy(query->sortClause);
	for_each_from(key, keys, list_length(query->sortClause))
		result->sortClause = lappend(result->sortClause, grouping_clause(result, lfirst(key)));

	result->limitCount = query->limitCount;
	result->limitOffset = query->limitOffset;
	query_set_shared_id(result, query_shared_id(query));
	return result;
}

/* A mutator that replaces all that is computed before the expansion by columns. */
static Node *
refer_to_rows(Node *node, Expansion *expansion)
{
	bool is_input_column;

	if (node == NULL)
		return NULL;
	is_input_column = belongs_to_level(node, expansion->depth);
	if (expansion->depth == 0)
		is_input_column |=
			IsA(node, WindowFunc) || list_member(expansion->grouped, node) ||
			(IsA(node, SubLink) && is_streaming(node) && !expression_returns_set(node));
	if (is_input_column)
	{
		Var *column;

		node = copyObject(node);
		IncrementVarSublevelsUp(node, -expansion->depth, expansion->depth);
		column = column_like(ROWS_VARNO, position_in(&expansion->inputs, node), node);
		column->varlevelsup = expansion->depth;
		return (Node *) column;
	}
	if (IsA(node, Query))
	{
		expansion->depth++;
		node = (Node *) query_tree_mutator((Query *) node, refer_to_rows, expansion, 0);
		expansion->depth--;
		return node;
	}
	return expression_tree_mutator(node, refer_to_rows, expansion);
}

/*
 * Selects these expressions of a query's unexpanded rows, their hash, and the number of the
 * copy.
 */
static Query *
number_copies(Query *query, List *inputs)
{
	List *original = query->targetList;
	Expr *hash;
	ListCell *cell;

	query->targetList = NIL;
	foreach(cell, inputs)
		query_add_output(query, copyObject((Expr *) lfirst(cell)));
	foreach(cell, original)
	{
		TargetEntry *entry = lfirst(cell);

		if (entry->ressortgroupref == 0)
			continue;
		entry->resjunk = true;
		entry->resno = (AttrNumber) (list_length(query->targetList) + 1);
		query->targetList = lappend(query->targetList, entry);
	}
	query->hasTargetSRFs = false;
	query->sortClause = NIL;
	query->limitCount = query->limitOffset = NULL;
	query_set_shared_id(query, 0);

	query = query_select_from(query);
	hash = hash_of_row(query_outputs(query));
	query_add_output(query, hash);
	return number_rows(query, list_make1(grouping_clause(query, copyObject(hash))), NIL,
					   F_ROW_NUMBER);
}

/* A hash of the images of any number of columns. */
static Expr *
hash_of_row(List *columns)
{
	Expr *hash = bigint_constant(0);

	for (; columns != NIL; columns = list_copy_tail(columns, FUNC_MAX_ARGS - 1))
		hash = hash_call(OWN_IMAGE_HASH,
						 lcons(hash, list_truncate(list_copy(columns), FUNC_MAX_ARGS - 1)));
	return hash;
}

/*
 * Joins a query to a LATERAL subquery of those outputs that return sets, which numbers
 * its rows in a last column.  Returns the outputs as they are to be written above that.
 */
static List *
add_elements(Query *query, List *outputs)
{
	Query *elements = query_create();
	List *sets = NIL;
	RangeTblEntry *rte;
	ListCell *cell;

	foreach(cell, outputs)
	{
		if (!expression_returns_set(lfirst(cell)))
			continue;
		sets = lappend(sets, lfirst(cell));
		lfirst(cell) = column_like(ELEMENTS_VARNO, list_length(sets), lfirst(cell));
	}
	IncrementVarSublevelsUp((Node *) sets, 1, 0);
	query_set_outputs(elements, sets);

	rte = subquery_entry(number_rows(query_select_from(elements), NIL, NIL, F_ROW_NUMBER),
						 "elements");
	rte->lateral = true;
	query->jointree->fromlist =
		lappend(query->jointree->fromlist, table_reference(query_add_entry(query, rte)));
	return outputs;
}
