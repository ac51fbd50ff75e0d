/*
 * aggregate.c
 *	  Compiles GROUP BY and aggregates.
 *
 * The stage takes the keys and the aggregates' arguments, and yields one column
 * for each key and aggregate.  HAVING and the select list become a block on top.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "functions/row_key.h"
#include "plan/internal.h"

typedef struct Grouping
{
	const Query *query;
	AggregateStage *stage;
	List *keys;		 /* expressions */
	List *arguments; /* expressions, parallel to stage->arguments */
	List *outputs;	 /* expressions, parallel to stage->outputs */
	List *key_outputs;
	int depth;
} Grouping;

static Node *refer_to_stage(Node *node, Grouping *grouping);
static int add_key(Grouping *grouping, Expr *key);
static int add_dependent(Grouping *grouping, Var *column);
static int add_aggregate(Grouping *grouping, Aggref *call);
static int add_output(Grouping *grouping, Expr *expr, FoldKind kind, int index);
static int add_argument(Grouping *grouping, Expr *expr, FoldKind kind);
static FoldKind fold_kind(const Aggref *call);
static Expr *filtered(Expr *value, Expr *filter);
static List *input_columns(Grouping *grouping);
static void create_tables(Planner *planner, Grouping *grouping, bool append_only);
static StateTable *create_values_table(Planner *planner, Expr *value);

/* The blocks of a grouped query.  The query is consumed. */
List *
compile_aggregate(Planner *planner, Query *query)
{
	AggregateStage *stage = palloc0(sizeof(AggregateStage));
	Grouping grouping = {.query = query, .stage = stage};
	bool append_only = true;
	Collection *output;
	List *blocks;
	List *outputs;
	Node *having;
	Query *result;
	ListCell *cell;

	if (query->groupingSets != NIL)
		refuse("GROUPING SETS, ROLLUP or CUBE", "Use UNION ALL of one query for each grouping.");

	foreach(cell, query->groupClause)
		add_key(&grouping, (Expr *) get_sortgroupclause_expr(lfirst(cell), query->targetList));
	outputs = (List *) refer_to_stage((Node *) query_outputs(query), &grouping);
	having = refer_to_stage(query->havingQual, &grouping);

	stage->nkeys = list_length(grouping.keys);
	query_set_outputs(query, input_columns(&grouping));
	stage->stage.input_desc = desc_of_exprs(query_outputs(query));
	blocks = settle_blocks(planner, compile_select(planner, query));
	foreach(cell, blocks)
		append_only &= block_is_append_only(planner, lfirst(cell)) &&
					   bms_num_members(block_inputs(lfirst(cell))) <= 1;
	create_tables(planner, &grouping, append_only);

	output = collection_create(planner, desc_of_exprs(grouping.outputs));
	collection_set_key(output,
					   (BlockKey){.known = true, .unique = true, .columns = grouping.key_outputs});
	stage_add(planner, &stage->stage, STAGE_AGGREGATE, blocks, output);

	result = block_over(output, 0);
	query_set_outputs(result, outputs);
	query_add_condition(result, having);
	return compile_select(planner, result);
}

/* A mutator that replaces keys and aggregates by columns of the stage's output. */
static Node *
refer_to_stage(Node *node, Grouping *grouping)
{
	bool is_own_var =
		node != NULL && IsA(node, Var) && ((Var *) node)->varlevelsup == grouping->depth;
	bool is_own_call =
		node != NULL && IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == grouping->depth;

	if (node == NULL)
		return NULL;
	if (IsA(node, GroupingFunc))
		refuse("GROUPING()", "It is only of use with grouping sets.");

	if (is_own_var || is_own_call ||
		(grouping->depth == 0 && !IsA(node, Const) && list_member(grouping->keys, node)))
	{
		Node *expr = copyObject(node);
		int column;

		IncrementVarSublevelsUp(expr, -grouping->depth, grouping->depth);
		if (is_own_call)
			column = add_aggregate(grouping, (Aggref *) expr);
		else if (list_member(grouping->keys, expr))
			column = add_key(grouping, (Expr *) expr);
		else
			column = add_dependent(grouping, (Var *) expr);
		return (Node *) makeVar(1, (AttrNumber) column, exprType(expr), exprTypmod(expr),
								exprCollation(expr), grouping->depth);
	}

	if (IsA(node, Query))
	{
		grouping->depth++;
		node = (Node *) query_tree_mutator((Query *) node, refer_to_stage, grouping, 0);
		grouping->depth--;
		return node;
	}
	return expression_tree_mutator(node, refer_to_stage, grouping);
}

/*
 * The output column of a key, which is added if need be.  Where equal keys can
 * look different, as 1.0 and 1.00 do, the group must show one that a present
 * row has; min() picks such a one.
 */
static int
add_key(Grouping *grouping, Expr *key)
{
	int index = position_in(&grouping->keys, key) - 1;
	Oid type = exprType((Node *) key);
	int column;

	if (index < list_length(grouping->key_outputs))
		return list_nth_int(grouping->key_outputs, index);

	if (equality_is_image(type, exprTypmod((Node *) key), exprCollation((Node *) key)) ||
		!OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr))
		column = add_output(grouping, key, FOLD_KEY, index);
	else
		column = add_output(grouping, key, FOLD_MIN, add_argument(grouping, key, FOLD_MIN));
	grouping->key_outputs = lappend_int(grouping->key_outputs, column);
	return column;
}

/*
 * The output column for a column that is not grouped by, as its table's primary
 * key is.  If the stream holds that table's present rows, it can be a key too.
 * Otherwise a group may have seen several values, and shows the greatest.
 */
static int
add_dependent(Grouping *grouping, Var *column)
{
	RangeTblEntry *rte = rt_fetch(column->varno, grouping->query->rtable);

	if (rte->rtekind == RTE_RELATION && is_input(rte) && source_mode(rte) == SOURCE_ALL)
		return add_key(grouping, (Expr *) column);
	if (!OidIsValid(lookup_type_cache(column->vartype, TYPECACHE_LT_OPR)->lt_opr))
		refuse(psprintf("selecting ungrouped column \"%s\" of a lookup or an event",
						get_rte_attribute_name(rte, column->varattno)),
			   "Join to its table when you select from the stream.");
	return add_output(grouping, (Expr *) column, FOLD_MAX,
					  add_argument(grouping, (Expr *) column, FOLD_MAX));
}

/* The output column of an aggregate, which is added if need be. */
static int
add_aggregate(Grouping *grouping, Aggref *call)
{
	FoldKind kind = fold_kind(call);
	Expr *value;

	if (call->aggstar && call->aggfilter == NULL)
		return add_output(grouping, (Expr *) call, FOLD_COUNT_ROWS, 0);
	value = call->aggstar ? (Expr *) makeBoolConst(true, false)
						  : linitial_node(TargetEntry, call->args)->expr;
	return add_output(grouping, (Expr *) call, kind,
					  add_argument(grouping, filtered(value, call->aggfilter), kind));
}

/* The output column for an expression, which is added if need be. */
static int
add_output(Grouping *grouping, Expr *expr, FoldKind kind, int index)
{
	int column = position_in(&grouping->outputs, expr);

	if (column > list_length(grouping->stage->outputs))
	{
		FoldOutput *output = palloc(sizeof(FoldOutput));

		*output = (FoldOutput){kind, index};
		grouping->stage->outputs = lappend(grouping->stage->outputs, output);
	}
	return column;
}

/* The index of an argument, which is added if need be, and made to serve this kind of aggregate. */
static int
add_argument(Grouping *grouping, Expr *expr, FoldKind kind)
{
	AggregateStage *stage = grouping->stage;
	int index = position_in(&grouping->arguments, expr) - 1;
	FoldArgument *argument;

	if (index == list_length(stage->arguments))
		stage->arguments = lappend(stage->arguments, palloc0(sizeof(FoldArgument)));
	argument = list_nth(stage->arguments, index);
	argument->type = getBaseType(exprType((Node *) expr));
	argument->summed |= kind == FOLD_SUM || kind == FOLD_AVG;

	/* create_tables() turns these into column numbers. */
	argument->min_column |= kind == FOLD_MIN;
	argument->max_column |= kind == FOLD_MAX;
	return index;
}

/* How an aggregate is maintained; an error if it is not. */
static FoldKind
fold_kind(const Aggref *call)
{
	const char *name = get_func_name(call->aggfnoid);

	if (call->aggfnoid < FirstNormalObjectId)
	{
		if (strcmp(name, "min") == 0 || strcmp(name, "bool_and") == 0 || strcmp(name, "every") == 0)
			return FOLD_MIN;
		if (strcmp(name, "max") == 0 || strcmp(name, "bool_or") == 0)
			return FOLD_MAX;
		if (call->aggdistinct != NIL)
			refuse("DISTINCT in an aggregate", "Aggregate over a subquery with SELECT DISTINCT.");
		if (strcmp(name, "count") == 0)
			return FOLD_COUNT;
		if (strcmp(name, "sum") == 0)
			return FOLD_SUM;
		if (strcmp(name, "avg") == 0)
			return FOLD_AVG;
	}
	refuse(
		psprintf("aggregate %s", format_procedure(call->aggfnoid)),
		"The aggregates that are maintained are count, sum, avg, min, max, bool_and and bool_or.");
}

/* The value where the filter holds, and otherwise NULL, which these aggregates skip. */
static Expr *
filtered(Expr *value, Expr *filter)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	if (filter == NULL)
		return value;
	when->expr = filter;
	when->result = value;
	when->location = choice->location = -1;
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, -1, choice->casecollid);
	return (Expr *) choice;
}

/* Lays out the stage's input.  An argument that is also a key must be evaluated only once. */
static List *
input_columns(Grouping *grouping)
{
	List *columns = list_copy(grouping->keys);
	ListCell *argument;
	ListCell *expr;

	forboth(argument, grouping->stage->arguments, expr, grouping->arguments)
		((FoldArgument *) lfirst(argument))->column = position_in(&columns, lfirst(expr));
	return columns;
}

/* Lays out the stage's state. */
static void
create_tables(Planner *planner, Grouping *grouping, bool append_only)
{
	AggregateStage *stage = grouping->stage;
	List *columns = list_copy(grouping->keys);
	ListCell *cell;

	columns = lappend(columns, makeNullConst(INT8OID, -1, InvalidOid));
	columns = lappend(columns, makeNullConst(BYTEAOID, -1, InvalidOid));
	foreach(cell, stage->arguments)
	{
		FoldArgument *argument = lfirst(cell);
		Expr *expr = list_nth(grouping->arguments, foreach_current_index(cell));

		if (argument->min_column != 0)
			argument->min_column = list_length(columns = lappend(columns, expr));
		if (argument->max_column != 0)
			argument->max_column = list_length(columns = lappend(columns, expr));
		if ((argument->min_column != 0 || argument->max_column != 0) && !append_only)
		{
			argument->values = create_values_table(planner, expr);
			stage->stage.tables = lappend(stage->stage.tables, argument->values);
		}
	}

	stage->groups = state_table_create(planner, "groups", desc_of_exprs(columns));
	stage->groups->locator = locator_create(stage->groups->desc, first_columns(stage->nkeys), true);
	stage->groups->is_updated = stage->groups->is_folded = true;
	stage->stage.tables = lcons(stage->groups, stage->stage.tables);
}

/* The table that counts each group's values, and has them in order. */
static StateTable *
create_values_table(Planner *planner, Expr *value)
{
	Const *number = makeNullConst(INT8OID, -1, InvalidOid);
	bool can_be_wide = get_typlen(exprType((Node *) value)) < 0;
	List *columns = list_make3(number, number, value);
	IndexSpec *index = palloc0(sizeof(IndexSpec));
	StateTable *table;

	table = state_table_create(planner, "values in order",
							   desc_of_exprs(can_be_wide ? lappend(columns, value) : columns));
	table->locator.columns = list_make2_int(VALUES_GROUP, VALUES_NARROW);
	table->locator.index = index;
	index->keys = list_make2(index_key(INDEX_KEY_VALUE, list_make1_int(VALUES_GROUP)),
							 index_key(INDEX_KEY_VALUE, list_make1_int(VALUES_NARROW)));
	if (can_be_wide)
	{
		table->locator.columns = lappend_int(table->locator.columns, VALUES_WIDE);
		index->keys =
			lappend(index->keys, index_key(INDEX_KEY_IMAGE_HASH, list_make1_int(VALUES_WIDE)));
	}
	return table;
}
