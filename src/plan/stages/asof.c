/*
 * asof.c
 *	  Compiles ASOF JOIN and LATEST JOIN.
 *
 * If both sides stream, one stage takes the rows of both, each with NULLs for the
 * other's columns.  A lookup on the right becomes a LATERAL subquery with LIMIT 1.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/asof.h"
#include "plan/stages/events.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "querytree/querytree.h"

static void join_to_lookup(Query *query);
static List *row_order(Query *query, Node *item);
static void add_sort_key(Query *query, Expr *expr, bool descending);
static Node *refer_to_left(Var *var, void *arg);
static Query *join_streams(Planner *planner, Query *query, const AsofCondition *condition);
static Query *side_rows(Query *query, const AsofSide *side, bool is_right, List *columns);
static void create_tables(Planner *planner, AsofStage *stage, const AsofCondition *condition,
						  List *columns);
static JoinExpr *only_join(const Query *query);
static StageExpiry asof_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static ColumnOrigin asof_trace_column(const Stage *stage, int column, const Bitmapset *filtered);
static void asof_sign(const Stage *stage, StringInfo line);

const StageMethods asof_stage_methods = {
	.name = "asof",
	.cost = "an index probe per row",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = asof_plan_expiry,
	.trace_column = asof_trace_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = asof_sign,
};

/* Replaces one of a query's ASOF and LATEST JOINs by a subquery; false if it has none. */
bool
rewrite_asof_join(Planner *planner, Query *query)
{
	Node **place = find_asof_join((Node **) &query->jointree);
	AsofCondition condition;
	RangeTblEntry *rte;

	if (place == NULL)
		return false;

	/* Its conditions and sides refer to nothing else, so neither does the subquery. */
	read_asof_condition(NULL, query, (JoinExpr *) *place);
	rte = wrap_item(query, place, NIL);
	condition = read_asof_condition(NULL, rte->subquery, only_join(rte->subquery));
	if (condition.right.number == NULL)
		join_to_lookup(rte->subquery);
	else
		rte->subquery = join_streams(planner, rte->subquery, &condition);
	return true;
}

/*
 * In a query over one ASOF or LATEST JOIN to a lookup, makes that yield each left row's best
 * match.
 */
static void
join_to_lookup(Query *query)
{
	List *order = row_order(query, only_join(query)->rarg);
	RangeTblEntry *rte = wrap_item(query, &only_join(query)->rarg, order);
	AsofCondition condition = read_asof_condition(NULL, query, only_join(query));
	int varno = list_length(query->rtable);
	Query *best = query_select_from(rte->subquery);
	List *columns = query_outputs(best);

	/* Until its references are renumbered, they are those of the outer query. */
	query_set_outputs(best, entry_columns(query, varno));
	query_add_condition(best, conjunction(condition.comparisons));
	if (condition.right.value != NULL)
		add_sort_key(best, condition.right.value, condition.strategy < BTEqualStrategyNumber);
	for (int i = 0; i < list_length(order); i++)
		add_sort_key(best, (Expr *) column_like(varno, i + 1, list_nth(columns, i)), true);
	best->limitCount = (Node *) bigint_constant(1);

	rte->subquery = query_replace_vars(best, refer_to_left, &varno);
	rte->lateral = true;
	only_join(query)->quals = NULL;
}

/* What orders the rows of a FROM item that is a table: its primary key, or else their places. */
static List *
row_order(Query *query, Node *item)
{
	int varno = IsA(item, RangeTblRef) ? ((RangeTblRef *) item)->rtindex : 0;
	RangeTblEntry *rte = varno > 0 ? rt_fetch(varno, query->rtable) : NULL;
	List *order = NIL;
	ListCell *cell;

	if (rte == NULL || rte->rtekind != RTE_RELATION)
		return NIL;
	foreach(cell, primary_key_columns(rte->relid))
	{
		Var *var = makeVar(varno, (AttrNumber) lfirst_int(cell), InvalidOid, -1, InvalidOid, 0);

		get_atttypetypmodcoll(rte->relid, var->varattno, &var->vartype, &var->vartypmod,
							  &var->varcollid);
		order = lappend(order, var);
	}
	return order != NIL ? order
						: list_make1(makeVar(varno, SelfItemPointerAttributeNumber, TIDOID, -1,
											 InvalidOid, 0));
}

/* Adds an expression to a query's ORDER BY. */
static void
add_sort_key(Query *query, Expr *expr, bool descending)
{
	SortGroupClause *clause = grouping_clause(query, expr);

	if (descending)
		compat_sort_descending(clause, get_commutator(clause->sortop));
	query->sortClause = lappend(query->sortClause, clause);
}

/* A VarReplacer that makes the given entry the first, and all others the outer query's. */
static Node *
refer_to_left(Var *var, void *arg)
{
	if (var->varno == *(int *) arg)
		return (Node *) column_like(1, var->varattno, (Node *) var);
	var->varlevelsup = 1;
	return (Node *) var;
}

/* Adds the stage for a query of plain columns of one ASOF or LATEST JOIN, and returns its block. */
static Query *
join_streams(Planner *planner, Query *query, const AsofCondition *condition)
{
	AsofStage *stage = palloc0(sizeof(AsofStage));
	EventStage *ordered = &stage->ordered;
	Bitmapset *left_varnos = item_varnos(only_join(query)->larg);
	List *left = NIL;
	List *right = NIL;
	List *columns;
	List *outputs = NIL;
	Query *right_rows;
	List *blocks;
	Collection *output;
	Query *result;
	ListCell *cell;

	foreach(cell, query_outputs(query))
	{
		if (bms_is_member(lfirst_node(Var, cell)->varno, left_varnos))
			left = lappend(left, lfirst(cell));
		else
			right = lappend(right, lfirst(cell));
	}
	columns = list_concat_copy(left, right);
	ordered->nkeys = list_length(condition->left.keys);
	ordered->order = list_make2_int(ordered->nkeys + ASOF_NUMBER, ordered->nkeys + ASOF_IS_RIGHT);
	stage->keeps_unmatched = only_join(query)->jointype == JOIN_LEFT;
	stage->first_right_column = ordered->nkeys + ASOF_COLUMNS + list_length(left) + 1;
	stage->strategy = condition->strategy;
	if (list_member(left, condition->left.value))
		stage->left_value_column =
			ordered->nkeys + ASOF_COLUMNS + position_in(&left, condition->left.value);

	right_rows = side_rows(query, &condition->right, true, columns);
	foreach(cell, streaming_entries(right_rows))
		input_collection(planner, lfirst(cell))->source->arrives_first = true;
	blocks = compile_query(planner, side_rows(query, &condition->left, false, columns));
	blocks = list_concat(blocks, compile_query(planner, right_rows));
	blocks = event_stage_begin(planner, ordered, blocks, "ASOF JOIN or LATEST JOIN");
	create_tables(planner, stage, condition, query_outputs(linitial(blocks)));

	output = collection_create(planner, ordered->stage.input_desc);
	output->append_only = true;
	stage_add(planner, &ordered->stage, STAGE_ASOF, blocks, output);

	result = block_over(output, output->desc->natts);
	foreach(cell, query_outputs(query))
		outputs = lappend(
			outputs,
			column_like(1, ordered->nkeys + ASOF_COLUMNS + position_in(&columns, lfirst(cell)),
						lfirst(cell)));
	query_set_outputs(result, outputs);
	return result;
}

/* The query for the rows of one side, as the stage takes them.  "columns" are those of both. */
static Query *
side_rows(Query *query, const AsofSide *side, bool is_right, List *columns)
{
	Node *item = is_right ? only_join(query)->rarg : only_join(query)->larg;
	Expr *unused = (Expr *) makeNullConst(TIMESTAMPTZOID, -1, InvalidOid);
	List *outputs =
		list_concat_copy(side->keys, list_make5(side->number, makeBoolConst(is_right, false),
												side->value != NULL ? side->value : unused,
												side->time != NULL ? side->arrived : unused,
												side->time != NULL ? side->time : unused));
	ListCell *cell;

	foreach(cell, columns)
		outputs = lappend(outputs, bms_is_member(lfirst_node(Var, cell)->varno, item_varnos(item))
									   ? lfirst(cell)
									   : null_like(lfirst(cell)));
	return subquery_over_item(query, item, NULL, outputs);
}

/* Lays out the stage's state, given its input columns. */
static void
create_tables(Planner *planner, AsofStage *stage, const AsofCondition *condition, List *columns)
{
	EventStage *ordered = &stage->ordered;
	int nkeys = ordered->nkeys;
	Locator *locator;
	IndexKey *number;

	ordered->table = keyed_state_create(planner, &ordered->stage, "right rows", columns, nkeys);
	ordered->table->is_updated = ordered->table->is_folded = stage->strategy == InvalidStrategy;
	locator = &ordered->table->locator;
	if (stage->strategy != InvalidStrategy)
	{
		/* Whichever way a search goes, it meets the last of equal values first. */
		number = index_key(INDEX_KEY_VALUE, list_make1_int(nkeys + ASOF_NUMBER));
		number->descending = stage->strategy > BTEqualStrategyNumber;
		if (locator->index == NULL)
			locator->index = palloc0(sizeof(IndexSpec));
		locator->index->keys = list_concat(
			locator->index->keys,
			list_make2(index_key(INDEX_KEY_VALUE, list_make1_int(nkeys + ASOF_VALUE)), number));
	}
	if (condition->left.time == NULL)
		return;

	stage->offset = condition->offset;
	stage->silence = condition->silence;
	stage->held = state_table_create(planner, "left rows that wait", desc_of_exprs(columns));
	stage->held->locator =
		locator_create(stage->held->desc, list_make1_int(nkeys + ASOF_NUMBER), true);
	stage->held_by_time = state_table_add_order(stage->held, nkeys + ASOF_TIME);
	ordered->stage.tables = lappend(ordered->stage.tables, stage->held);
	stage->right_progress =
		keyed_state_create(planner, &ordered->stage, "how far the right side has got",
						   list_make2(condition->right.time, condition->right.arrived), 0);
	planner->plan->is_timed = ordered->stage.is_timed = true;
}

/* The join of a query that wrap_item() has made of one. */
static JoinExpr *
only_join(const Query *query)
{
	return linitial_node(JoinExpr, query->jointree->fromlist);
}

/*
 * Lets right rows expire if the time is the left value.  A right row that is older than all left
 * rows that count cannot follow one, and can be the nearest before one only if it is its key's
 * last.
 */
static StageExpiry
asof_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const AsofStage *asof = (const AsofStage *) stage;
	TimeColumn value = {.column = asof->ordered.nkeys + ASOF_VALUE, .slack = output.slack};

	if (output.column != asof->left_value_column)
		return (StageExpiry){.output = output};
	expiry_add_table(expiry, asof->ordered.table, value)->keeps_last =
		asof->strategy < BTEqualStrategyNumber;
	return (StageExpiry){
		.output = output, .stored_flag = asof->ordered.nkeys + ASOF_IS_RIGHT, .stored = value};
}

/* Traces a column no further: the stage's input is events, which never change. */
static ColumnOrigin
asof_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	return (ColumnOrigin){0};
}

/* Appends to the signature the join's keys, and the btree strategy of its inequality. */
static void
asof_sign(const Stage *stage, StringInfo line)
{
	const AsofStage *asof = (const AsofStage *) stage;

	event_stage_sign(&asof->ordered, line);
	appendStringInfo(line, " strategy(%d)", asof->strategy);
}
