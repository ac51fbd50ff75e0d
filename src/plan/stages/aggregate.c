/*
 * aggregate.c
 *	  Builds the stage that folds rows into the accumulators of their groups.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/appended.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "row/row_order.h"

typedef struct Folding
{
	AggregateStage *stage;
	List *keys;		 /* expressions */
	Expr *may_show;	 /* as for fold_groups() */
	List *arguments; /* parallel to stage->arguments: expressions, or Lists with DISTINCT */
	Expr *arrival;	 /* the number by which latest() and earliest() go, or NULL */
	List *outputs;	 /* expressions, parallel to stage->outputs */

	/* Calls share arguments and sets only within their generation. */
	int generation;
	int first_argument;
	List *distinct_sets;
} Folding;

static void add_keys(Folding *folding);
static bool has_order(Node *expr);
static void add_aggregate(Folding *folding, Aggref *call);
static void add_arrival_aggregate(Folding *folding, Aggref *call);
static void add_distinct_aggregate(Folding *folding, Aggref *call, FoldKind kind);
static void add_call(Folding *folding, FoldCall *call);
static FoldOutput *add_output(Folding *folding, Expr *expr, FoldKind kind, int index);
static int add_argument(Folding *folding, Expr *expr, FoldKind kind);
static int enter_argument(Folding *folding, void *identity, Expr *value, FoldKind kind);
static List *input_columns(Folding *folding);
static void create_tables(Planner *planner, Folding *folding, bool append_only);
static Locator groups_locator(TupleDesc desc, int nkeys);
static bool has_percentile(const FoldArgument *argument);
static StateTable *create_values_table(Planner *planner, Expr *value);
static StateTable *create_spellings_table(Planner *planner, const Folding *folding);
static bool aggregate_keeps_appending(const Stage *stage);
static StageExpiry aggregate_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static ColumnOrigin aggregate_trace_column(const Stage *stage, int column,
										   const Bitmapset *filtered);
static List *aggregate_unsearched_by_fill(const Stage *stage);
static void aggregate_sign(const Stage *stage, StringInfo line);

static const char *const fold_names[] = {
	[FOLD_KEY] = "key",
	[FOLD_COUNT_ROWS] = "rows",
	[FOLD_COUNT] = "count",
	[FOLD_SUM] = "sum",
	[FOLD_AVG] = "avg",
	[FOLD_VAR_POP] = "var_pop",
	[FOLD_VAR_SAMP] = "var_samp",
	[FOLD_STDDEV_POP] = "stddev_pop",
	[FOLD_STDDEV_SAMP] = "stddev_samp",
	[FOLD_MIN] = "min",
	[FOLD_MAX] = "max",
	[FOLD_PERCENTILE_CONT] = "percentile_cont",
	[FOLD_PERCENTILE_DISC] = "percentile_disc",
	[FOLD_EARLIEST] = "earliest",
	[FOLD_LATEST] = "latest",
	[FOLD_TRANSITION] = "transition",
};

const StageMethods aggregate_stage_methods = {
	.name = "aggregate",
	.cost = "an index probe per touched group",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = true,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = aggregate_keeps_appending,
	.plan_expiry = aggregate_plan_expiry,
	.trace_column = aggregate_trace_column,
	.unsearched_by_fill = aggregate_unsearched_by_fill,
	.sign = aggregate_sign,
};

/*
 * Adds a stage that groups the rows of a query's FROM and WHERE clauses, and
 * returns the block that reads it: the keys, then the calls.  A call that is no
 * aggregate stands for its own maximum.  The query is consumed.
 * A group shows its keys as in a row for which may_show holds, unless that is NULL.
 */
Query *
fold_groups(Planner *planner, Query *query, List *keys, List *calls, Expr *may_show)
{
	AggregateStage *stage = palloc0(sizeof(AggregateStage));
	Folding folding = {.stage = stage, .keys = keys, .may_show = may_show};
	bool append_only = true;
	Collection *output;
	List *blocks;
	ListCell *cell;

	stage->nkeys = list_length(keys);
	add_keys(&folding);
	foreach(cell, calls)
	{
		if (appended_generation(lfirst(cell)) != folding.generation)
		{
			folding.generation = appended_generation(lfirst(cell));
			folding.first_argument = list_length(stage->arguments);
			folding.distinct_sets = NIL;
		}
		if (IsA(lfirst(cell), Aggref) && is_arrival_aggregate(lfirst(cell)))
			add_arrival_aggregate(&folding, lfirst(cell));
		else if (IsA(lfirst(cell), Aggref))
			add_aggregate(&folding, lfirst(cell));
		else
			add_output(&folding, lfirst(cell), FOLD_MAX,
					   add_argument(&folding, lfirst(cell), FOLD_MAX));
	}

	query_set_outputs(query, input_columns(&folding));
	stage->stage.input_desc = desc_of_exprs(query_outputs(query));
	blocks = make_blocks_retractable(planner, compile_select(planner, query));
	foreach(cell, blocks)
		append_only &= block_is_append_only(planner, lfirst(cell)) &&
					   bms_num_members(block_inputs(lfirst(cell))) <= 1;
	if (folding.arrival != NULL)
	{
		foreach(cell, stage->arguments)
			((FoldArgument *) lfirst(cell))->ties_by_value = rows_come_from_join(planner, blocks);
	}
	create_tables(planner, &folding, append_only);
	stage->ignores_repeats = append_only && calls == NIL && stage->arguments == NIL;

	output = collection_create(planner, desc_of_exprs(folding.outputs));
	output->is_folded = calls != NIL;
	output->append_only = stage->ignores_repeats && !plan_follows_choice(CHOICE_GENERAL_AGGREGATES);
	collection_set_key(
		output, (BlockKey){.known = true, .unique = true, .columns = first_columns(stage->nkeys)});
	stage_add(planner, &stage->stage, STAGE_AGGREGATE, blocks, output);
	return block_over(output, output->desc->natts);
}

/*
 * Adds the output columns of the keys.  Where equal keys can look different, as 1.0 and
 * 1.00 do, the group must show them as one present row has them.  For a single such key,
 * min() picks a value; the minima of several might each come from another row.
 */
static void
add_keys(Folding *folding)
{
	List *ambiguous = ambiguous_columns(folding->keys);
	bool shows_minima = plan_follows_choice(CHOICE_ANY_EQUAL_VALUE) ||
						(list_length(ambiguous) == 1 && folding->may_show == NULL &&
						 has_order(list_nth(folding->keys, linitial_int(ambiguous) - 1)));
	ListCell *cell;

	foreach(cell, folding->keys)
	{
		Expr *key = lfirst(cell);
		int index = foreach_current_index(cell);

		if (shows_minima && list_member_int(ambiguous, index + 1) && has_order((Node *) key))
			add_output(folding, key, FOLD_MIN, add_argument(folding, key, FOLD_MIN));
		else
			add_output(folding, key, FOLD_KEY, index);
	}
	if (!shows_minima)
		folding->stage->ambiguous_keys = ambiguous;
}

/* Whether an expression's type can be sorted. */
static bool
has_order(Node *expr)
{
	return OidIsValid(lookup_type_cache(exprType(expr), TYPECACHE_LT_OPR)->lt_opr);
}

/* Adds the output column of an aggregate. */
static void
add_aggregate(Folding *folding, Aggref *call)
{
	Expr *value = call->aggstar ? (Expr *) makeBoolConst(true, false)
								: linitial_node(TargetEntry, call->args)->expr;
	FoldKind kind;

	if (!find_fold_kind(call, &kind))
		add_call(folding, fold_call_create(call));
	else if (is_distinct_call((Node *) call))
		add_distinct_aggregate(folding, call, kind);
	else if (call->aggstar && call->aggfilter == NULL && folding->generation == 0)
		add_output(folding, (Expr *) call, FOLD_COUNT_ROWS, 0);
	else
		add_output(folding, (Expr *) call, kind,
				   add_argument(folding, filtered_expr(value, call->aggfilter), kind));
}

/*
 * Adds the output column of latest() or earliest().  A relabeling keeps its argument apart
 * from that of max().
 */
static void
add_arrival_aggregate(Folding *folding, Aggref *call)
{
	Node *value =
		(Node *) filtered_expr(linitial_node(TargetEntry, call->args)->expr, call->aggfilter);
	FoldKind kind = is_own_function(call->aggfnoid, OWN_LATEST) ? FOLD_MAX : FOLD_MIN;
	int index =
		add_argument(folding,
					 (Expr *) makeRelabelType((Expr *) value, exprType(value), exprTypmod(value),
											  exprCollation(value), COERCE_IMPLICIT_CAST),
					 kind);

	folding->arrival = lsecond_node(TargetEntry, call->args)->expr;
	((FoldArgument *) list_nth(folding->stage->arguments, index))->arrival_column = 1;
	add_output(folding, (Expr *) call, kind, index);
}

/* Adds the output column of an aggregate with DISTINCT. */
static void
add_distinct_aggregate(Folding *folding, Aggref *call, FoldKind kind)
{
	int filter;
	DistinctSet *set = distinct_set_enter(&folding->distinct_sets, call, &filter);
	int index = enter_argument(folding, list_make2(set->value, list_nth(set->filters, filter)),
							   set->value, kind);
	FoldArgument *argument = list_nth(folding->stage->arguments, index);

	folding->stage->distinct_sets = list_append_unique_ptr(folding->stage->distinct_sets, set);
	argument->set = set;
	argument->filter = filter;
	add_output(folding, (Expr *) call, kind, index);
}

/* Adds the output column of an aggregate that has a state to itself. */
static void
add_call(Folding *folding, FoldCall *call)
{
	Aggref *aggref = call->aggref;
	Expr *value = call->kind == FOLD_TRANSITION ? (Expr *) makeBoolConst(true, false)
												: linitial_node(TargetEntry, aggref->args)->expr;
	int index = add_argument(folding, filtered_expr(value, aggref->aggfilter), call->kind);
	FoldArgument *argument = list_nth(folding->stage->arguments, index);

	argument->calls = lappend(argument->calls, call);
	if (call->kind == FOLD_TRANSITION)
		folding->stage->stage.aggregates = lappend(folding->stage->stage.aggregates, aggref);
	add_output(folding, (Expr *) aggref, call->kind, index)->call = call;
}

/* Adds an output column, of an expression's type. */
static FoldOutput *
add_output(Folding *folding, Expr *expr, FoldKind kind, int index)
{
	FoldOutput *output = palloc(sizeof(FoldOutput));

	*output = (FoldOutput){.kind = kind, .index = index};
	folding->stage->outputs = lappend(folding->stage->outputs, output);
	folding->outputs = lappend(folding->outputs, expr);
	return output;
}

/* The index of an argument, which is added if need be, and made to serve this kind of aggregate. */
static int
add_argument(Folding *folding, Expr *expr, FoldKind kind)
{
	return enter_argument(folding, expr, expr, kind);
}

/* Does add_argument() for a value, where only calls with an equal "identity" share an argument. */
static int
enter_argument(Folding *folding, void *identity, Expr *value, FoldKind kind)
{
	AggregateStage *stage = folding->stage;
	List *shared = list_copy_tail(folding->arguments, folding->first_argument);
	int index = folding->first_argument + position_in(&shared, identity) - 1;
	FoldArgument *argument;

	if (index == list_length(stage->arguments))
	{
		folding->arguments = lappend(folding->arguments, identity);
		stage->arguments = lappend(stage->arguments, palloc0(sizeof(FoldArgument)));
	}
	argument = list_nth(stage->arguments, index);
	argument->generation = folding->generation;
	argument->type = getBaseType(exprType((Node *) value));
	argument->summed |= kind == FOLD_SUM || kind == FOLD_AVG;
	argument->squared |= kind >= FOLD_VAR_POP && kind <= FOLD_STDDEV_SAMP;

	/* create_tables() turns these into column numbers. */
	argument->min_column |= kind == FOLD_MIN;
	argument->max_column |= kind == FOLD_MAX;
	return index;
}

/* Lays out the stage's input.  An argument that is also a key must be evaluated only once. */
static List *
input_columns(Folding *folding)
{
	List *columns = list_copy(folding->keys);
	ListCell *argument;
	ListCell *expr;
	ListCell *cell;

	foreach(cell, folding->stage->distinct_sets)
		distinct_set_add_inputs(lfirst(cell), &columns);
	forboth(argument, folding->stage->arguments, expr, folding->arguments)
	{
		FoldArgument *spec = lfirst(argument);

		spec->column = spec->set != NULL ? spec->set->column : position_in(&columns, lfirst(expr));
		foreach(cell, spec->calls)
			fold_call_add_inputs(lfirst(cell), &columns);
		if (spec->arrival_column != 0)
			spec->arrival_column = position_in(&columns, folding->arrival);
	}
	if (folding->may_show != NULL)
		folding->stage->shown_column = position_in(&columns, folding->may_show);
	return columns;
}

/* Lays out the stage's state. */
static void
create_tables(Planner *planner, Folding *folding, bool append_only)
{
	AggregateStage *stage = folding->stage;
	List *columns = list_copy(folding->keys);
	ListCell *cell;
	ListCell *call;

	columns = lappend(columns, makeNullConst(INT8OID, -1, InvalidOid));
	columns = lappend(columns, makeNullConst(BYTEAOID, -1, InvalidOid));
	foreach(cell, stage->arguments)
	{
		FoldArgument *argument = lfirst(cell);
		Expr *expr = list_nth(folding->arguments, foreach_current_index(cell));

		if (argument->min_column != 0)
			argument->min_column = list_length(columns = lappend(columns, expr));
		if (argument->max_column != 0)
			argument->max_column = list_length(columns = lappend(columns, expr));
		foreach(call, argument->calls)
		{
			fold_call_add_columns(lfirst(call), &columns);
			if (fold_call_is_pick(lfirst(call)) && !append_only)
				pick_call_keep_candidates(planner, &stage->stage, argument, lfirst(call));
		}
		if (has_percentile(argument) ||
			((argument->min_column != 0 || argument->max_column != 0) && !append_only))
		{
			argument->values = create_values_table(planner, expr);
			stage->stage.tables = lappend(stage->stage.tables, argument->values);
		}
	}

	foreach(cell, stage->distinct_sets)
	{
		DistinctSet *set = lfirst(cell);

		distinct_set_create_table(planner, set, append_only);
		stage->stage.tables = lappend(stage->stage.tables, set->table);
	}
	if (stage->ambiguous_keys != NIL && (!append_only || folding->may_show != NULL))
	{
		stage->spellings = create_spellings_table(planner, folding);
		stage->stage.tables = lappend(stage->stage.tables, stage->spellings);
	}

	stage->groups = state_table_create(planner, "groups", desc_of_exprs(columns));
	stage->groups->locator = groups_locator(stage->groups->desc, stage->nkeys);
	stage->groups->is_updated = stage->groups->is_folded = true;
	stage->stage.tables = lcons(stage->groups, stage->stage.tables);
}

/*
 * The way to find a group.  New groups tend to have a later time or a higher ID than the others.
 * So the index starts with the times and goes on with the other narrow keys, which puts such groups
 * at its end.  A hash stands for the remaining keys.
 */
static Locator
groups_locator(TupleDesc desc, int nkeys)
{
	Locator locator = locator_create(desc, first_columns(nkeys), true);
	List *times = NIL;
	List *narrow = NIL;
	List *hashed = NIL;
	ListCell *cell;

	if (nkeys < 2 || nkeys >= INDEX_MAX_KEYS / 4 || plan_follows_choice(CHOICE_GENERAL_AGGREGATES))
		return locator;
	for (int column = 1; column <= nkeys; column++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, column - 1);
		Oid type = getBaseType(attr->atttypid);

		if (type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)
			times = lappend_int(times, column);
		else if (attr->attlen > 0 && fits_btree(attr->atttypid, attr->atttypmod))
			narrow = lappend_int(narrow, column);
		else
			hashed = lappend_int(hashed, column);
	}

	locator.index->keys = NIL;
	foreach(cell, list_concat(times, narrow))
		locator.index->keys = lappend(locator.index->keys,
									  index_key(INDEX_KEY_VALUE, list_make1_int(lfirst_int(cell))));
	if (hashed != NIL)
		locator.index->keys = lappend(locator.index->keys, index_key(INDEX_KEY_EQUAL_HASH, hashed));
	return locator;
}

/* Whether a percentile is asked of an argument. */
static bool
has_percentile(const FoldArgument *argument)
{
	ListCell *cell;

	foreach(cell, argument->calls)
	{
		if (((const FoldCall *) lfirst(cell))->fraction != NULL)
			return true;
	}
	return false;
}

/* The multiset that has each group's values in order. */
static StateTable *
create_values_table(Planner *planner, Expr *value)
{
	List *columns = list_make2(makeNullConst(INT8OID, -1, InvalidOid), value);

	return packed_table_create(planner, "values in order", desc_of_exprs(columns),
							   list_make2(order_key(ORDER_BY_VALUE, VALUES_GROUP),
										  order_key(ORDER_BY_VALUE, VALUES_VALUE)));
}

/* The multiset that counts the spellings of each group's ambiguous keys. */
static StateTable *
create_spellings_table(Planner *planner, const Folding *folding)
{
	List *columns = list_make1(makeNullConst(INT8OID, -1, InvalidOid));
	ListCell *cell;

	foreach(cell, folding->stage->ambiguous_keys)
		columns = lappend(columns, list_nth(folding->keys, lfirst_int(cell) - 1));
	return packed_table_create(planner, "spellings of keys", desc_of_exprs(columns),
							   list_make1(order_key(ORDER_BY_VALUE, VALUES_GROUP)));
}

/* Whether groups are only ever added when rows are, which holds for a plain DISTINCT. */
static bool
aggregate_keeps_appending(const Stage *stage)
{
	return !stage->output->is_folded;
}

/* Plans expiry.  Groups expire if the time is one of their keys; otherwise all input counts. */
static StageExpiry
aggregate_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const AggregateStage *aggregate = (const AggregateStage *) stage;
	const FoldOutput *fold = list_nth(aggregate->outputs, output.column - 1);
	TimeColumn key = {.column = fold->index + 1, .slack = output.slack};
	ExpiringTable *groups;

	if (fold->kind != FOLD_KEY)
		return (StageExpiry){.output = output};
	groups = expiry_add_table(expiry, aggregate->groups, key);
	groups->serial_column = aggregate->nkeys + GROUP_SERIAL;
	groups->value_tables = list_copy_tail(stage->tables, 1);
	expiry->kept_tables = list_difference_ptr(expiry->kept_tables, groups->value_tables);
	return (StageExpiry){.input = key};
}

/* Traces a key to its input column.  Any other output column changes under the key. */
static ColumnOrigin
aggregate_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	const FoldOutput *fold = list_nth(((const AggregateStage *) stage)->outputs, column - 1);

	if (fold->kind != FOLD_KEY)
		return (ColumnOrigin){.changes_under_key = true};
	return (ColumnOrigin){.inputs = bms_make_singleton(fold->index + 1)};
}

/* Returns the groups table, to which a fill only appends. */
static List *
aggregate_unsearched_by_fill(const Stage *stage)
{
	return list_make1(((const AggregateStage *) stage)->groups);
}

/* Appends to the signature the keys, each argument's accumulators, and the results. */
static void
aggregate_sign(const Stage *stage, StringInfo line)
{
	const AggregateStage *aggregate = (const AggregateStage *) stage;
	ListCell *cell;

	appendStringInfo(line, " keys(%d)", aggregate->nkeys);
	signature_append_columns(line, "spelled", aggregate->ambiguous_keys);
	if (aggregate->shown_column != 0)
		appendStringInfo(line, " shown(%d)", aggregate->shown_column);
	if (aggregate->ignores_repeats)
		appendStringInfoString(line, " uncounted");
	foreach(cell, aggregate->arguments)
	{
		const FoldArgument *argument = lfirst(cell);

		appendStringInfo(line, " argument(%d%s%s%s%s%s)", argument->column,
						 argument->summed ? ",sum" : "", argument->squared ? ",squares" : "",
						 argument->min_column != 0 ? ",min" : "",
						 argument->max_column != 0 ? ",max" : "",
						 argument->arrival_column != 0 ? ",arrival" : "");
		if (argument->generation != 0)
			appendStringInfo(line, " appended(%d)", argument->generation);
		if (argument->set != NULL)
			appendStringInfo(line, " distinct(%d,%d)%s", argument->set->table->number,
							 argument->filter, argument->set->only_grows ? " uncounted" : "");
	}
	foreach(cell, aggregate->outputs)
	{
		const FoldOutput *output = lfirst(cell);

		appendStringInfo(line, " %s(%d)", fold_names[output->kind], output->index);
		if (output->call != NULL)
			fold_call_sign(output->call, line);
	}
}
