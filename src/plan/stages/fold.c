/*
 * fold.c
 *	  Builds the stage for aggregates that rows can be taken out of again.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/fold.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_key.h"

typedef struct Folding
{
	AggregateStage *stage;
	List *keys;		 /* expressions */
	Expr *may_show;	 /* as for fold_groups() */
	List *arguments; /* expressions, parallel to stage->arguments */
	Expr *arrival;	 /* the number by which latest() and earliest() go, or NULL */
	List *outputs;	 /* expressions, parallel to stage->outputs */
} Folding;

static void add_keys(Folding *folding);
static bool has_order(Node *expr);
static void add_aggregate(Folding *folding, Aggref *call);
static void add_arrival_aggregate(Folding *folding, Aggref *call);
static void add_output(Folding *folding, Expr *expr, FoldKind kind, int index);
static int add_argument(Folding *folding, Expr *expr, FoldKind kind);
static bool find_fold_kind(const Aggref *call, FoldKind *kind);
static bool find_extreme_kind(const Aggref *call, FoldKind *kind);
static List *input_columns(Folding *folding);
static void create_tables(Planner *planner, Folding *folding, bool append_only);
static StateTable *create_values_table(Planner *planner, Expr *value);
static StateTable *create_spellings_table(Planner *planner, const Folding *folding);

/* Whether an aggregate is one of those. */
bool
can_fold(const Aggref *call)
{
	FoldKind kind;
	ListCell *cell;

	foreach(cell, call->aggdistinct)
	{
		if (has_custom_equality(lfirst(cell), call->args))
			return false;
	}
	return find_fold_kind(call, &kind);
}

/* Whether an aggregate is a minimum or maximum, by whatever name. */
bool
is_extreme(const Aggref *call)
{
	FoldKind kind;

	return find_fold_kind(call, &kind) && (kind == FOLD_MIN || kind == FOLD_MAX);
}

/*
 * Adds a stage that groups the rows of a query's FROM and WHERE clauses, and
 * returns the block that reads it: the keys, then the calls.  A call that is no
 * aggregate stands for its own maximum.  DISTINCT is ignored.  The query is consumed.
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
	foreach(cell, folding.arrival != NULL ? stage->arguments : NIL)
		((FoldArgument *) lfirst(cell))->ties_by_value = rows_come_from_join(planner, blocks);
	create_tables(planner, &folding, append_only);
	stage->ignores_repeats = append_only && calls == NIL && stage->arguments == NIL;

	output = collection_create(planner, desc_of_exprs(folding.outputs));
	output->is_folded = calls != NIL;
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
	FoldKind kind = FOLD_COUNT;

	find_fold_kind(call, &kind);
	if (call->aggstar && call->aggfilter == NULL)
		add_output(folding, (Expr *) call, FOLD_COUNT_ROWS, 0);
	else
		add_output(folding, (Expr *) call, kind,
				   add_argument(folding, filtered_expr(value, call->aggfilter), kind));
}

/* The same for latest() or earliest().  A relabeling keeps its argument apart from that of max().
 */
static void
add_arrival_aggregate(Folding *folding, Aggref *call)
{
	Node *value =
		(Node *) filtered_expr(linitial_node(TargetEntry, call->args)->expr, call->aggfilter);
	FoldKind kind = is_own_function(call->aggfnoid, "latest") ? FOLD_MAX : FOLD_MIN;
	int index =
		add_argument(folding,
					 (Expr *) makeRelabelType((Expr *) value, exprType(value), exprTypmod(value),
											  exprCollation(value), COERCE_IMPLICIT_CAST),
					 kind);

	folding->arrival = lsecond_node(TargetEntry, call->args)->expr;
	((FoldArgument *) list_nth(folding->stage->arguments, index))->arrival_column = 1;
	add_output(folding, (Expr *) call, kind, index);
}

/* Adds an output column, of an expression's type. */
static void
add_output(Folding *folding, Expr *expr, FoldKind kind, int index)
{
	FoldOutput *output = palloc(sizeof(FoldOutput));

	*output = (FoldOutput){kind, index};
	folding->stage->outputs = lappend(folding->stage->outputs, output);
	folding->outputs = lappend(folding->outputs, expr);
}

/* The index of an argument, which is added if need be, and made to serve this kind of aggregate. */
static int
add_argument(Folding *folding, Expr *expr, FoldKind kind)
{
	AggregateStage *stage = folding->stage;
	int index = position_in(&folding->arguments, expr) - 1;
	FoldArgument *argument;

	if (index == list_length(stage->arguments))
		stage->arguments = lappend(stage->arguments, palloc0(sizeof(FoldArgument)));
	argument = list_nth(stage->arguments, index);
	argument->type = getBaseType(exprType((Node *) expr));
	argument->summed |= kind == FOLD_SUM || kind == FOLD_AVG;
	argument->squared |= kind >= FOLD_VAR_POP && kind <= FOLD_STDDEV_SAMP;

	/* create_tables() turns these into column numbers. */
	argument->min_column |= kind == FOLD_MIN;
	argument->max_column |= kind == FOLD_MAX;
	return index;
}

/* Finds how an aggregate is folded; false if it is not. */
static bool
find_fold_kind(const Aggref *call, FoldKind *kind)
{
	static const struct
	{
		const char *name;
		FoldKind kind;
	} kinds[] = {{"count", FOLD_COUNT},
				 {"sum", FOLD_SUM},
				 {"avg", FOLD_AVG},
				 {"var_pop", FOLD_VAR_POP},
				 {"var_samp", FOLD_VAR_SAMP},
				 {"variance", FOLD_VAR_SAMP},
				 {"stddev_pop", FOLD_STDDEV_POP},
				 {"stddev_samp", FOLD_STDDEV_SAMP},
				 {"stddev", FOLD_STDDEV_SAMP},
				 {"min", FOLD_MIN},
				 {"bool_and", FOLD_MIN},
				 {"every", FOLD_MIN},
				 {"max", FOLD_MAX},
				 {"bool_or", FOLD_MAX}};

	for (size_t i = 0; i < lengthof(kinds) && call->aggfnoid < FirstNormalObjectId; i++)
	{
		if (strcmp(get_func_name(call->aggfnoid), kinds[i].name) != 0)
			continue;
		*kind = kinds[i].kind;
		return true;
	}
	return call->aggfnoid >= FirstNormalObjectId && find_extreme_kind(call, kind);
}

/* The same for an aggregate that declares itself a minimum or maximum, as those of citext do. */
static bool
find_extreme_kind(const Aggref *call, FoldKind *kind)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	TypeCacheEntry *type = lookup_type_cache(call->aggtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid order;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	order = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);

	*kind = order == type->lt_opr ? FOLD_MIN : FOLD_MAX;
	return OidIsValid(order) && (order == type->lt_opr || order == type->gt_opr) &&
		   linitial_oid(call->aggargtypes) == call->aggtype;
}

/* Lays out the stage's input.  An argument that is also a key must be evaluated only once. */
static List *
input_columns(Folding *folding)
{
	List *columns = list_copy(folding->keys);
	ListCell *argument;
	ListCell *expr;

	forboth(argument, folding->stage->arguments, expr, folding->arguments)
	{
		FoldArgument *spec = lfirst(argument);

		spec->column = position_in(&columns, lfirst(expr));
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
		if ((argument->min_column != 0 || argument->max_column != 0) && !append_only)
		{
			argument->values = create_values_table(planner, expr);
			stage->stage.tables = lappend(stage->stage.tables, argument->values);
		}
	}

	if (stage->ambiguous_keys != NIL && (!append_only || folding->may_show != NULL))
	{
		stage->spellings = create_spellings_table(planner, folding);
		stage->stage.tables = lappend(stage->stage.tables, stage->spellings);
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

/* The table that counts the spellings of each group's ambiguous keys. */
static StateTable *
create_spellings_table(Planner *planner, const Folding *folding)
{
	Const *number = makeNullConst(INT8OID, -1, InvalidOid);
	List *columns = list_make2(number, number);
	IndexSpec *index = palloc0(sizeof(IndexSpec));
	StateTable *table;
	List *keys;
	ListCell *cell;

	foreach(cell, folding->stage->ambiguous_keys)
		columns = lappend(columns, list_nth(folding->keys, lfirst_int(cell) - 1));
	keys = list_copy_tail(first_columns(list_length(columns)), SPELLINGS_KEYS - 1);

	table = state_table_create(planner, "spellings of keys", desc_of_exprs(columns));
	table->locator.columns = lcons_int(VALUES_GROUP, list_copy(keys));
	table->locator.index = index;
	index->keys = list_make2(index_key(INDEX_KEY_VALUE, list_make1_int(VALUES_GROUP)),
							 index_key(INDEX_KEY_IMAGE_HASH, list_truncate(keys, FUNC_MAX_ARGS)));
	return table;
}
