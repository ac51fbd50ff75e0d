/*
 * event_window.c
 *	  Builds the stages of session(), dedup(), changelog(), lag() and lags().
 *
 * A definition has each of them as a window function, whose PARTITION BY is the key.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/mark.h"
#include "functions/period.h"
#include "functions/session.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/events.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

/* One stage in the making */
typedef struct Building
{
	Planner *planner;
	Query *query;
	List *calls; /* the window functions that it computes */
	List *order; /* the expressions of their ORDER BY */
	int nkeys;
	List *inputs; /* expressions, starting with the keys */

	/* What the query is to read from the stage instead, and from which columns */
	List *replaced;
	List *replacements;
	RangeTblEntry *entry;
} Building;

static bool collect_calls(Node *node, List **calls);
static StageKind kind_of(const WindowFunc *call);
static bool share_stage(const WindowFunc *a, const WindowFunc *b);
static void build_session(Building *building);
static void build_dedup(Building *building);
static void build_changelog(Building *building);
static void build_lag(Building *building);
static int add_input(Building *building, void *expr);
static int add_result(Building *building, WindowFunc *call);
static int read_from_stage(Building *building, void *expr, int column);
static List *take_input(Building *building, EventStage *stage);
static List *take_events(Building *building, EventStage *stage, const char *name);
static Node *replace_results(Node *node, Building *building);
static Collection *finish_stage(Building *building, EventStage *stage, List *blocks);
pg_noreturn static void refuse_call(const WindowFunc *call);

/* Replaces some of a query's calls of these functions by a stage; false if it has none. */
bool
rewrite_ordered_window(Planner *planner, Query *query)
{
	Building building = {planner, query};
	List *calls = NIL;
	WindowFunc *first = NULL;
	ListCell *cell;

	collect_calls((Node *) query_outputs(query), &calls);
	foreach(cell, calls)
	{
		if (first == NULL && kind_of(lfirst(cell)) != STAGE_KINDS)
			first = lfirst(cell);
		if (first != NULL && share_stage(first, lfirst(cell)))
			building.calls = list_append_unique(building.calls, lfirst(cell));
	}
	if (first == NULL)
		return false;

	foreach(cell, query->windowClause)
	{
		WindowClause *window = lfirst(cell);

		if (window->winref != first->winref)
			continue;
		building.inputs = get_sortgrouplist_exprs(window->partitionClause, query->targetList);
		building.order = get_sortgrouplist_exprs(window->orderClause, query->targetList);
	}
	building.nkeys = list_length(building.inputs);
	if (is_grouped(query) || building.order == NIL || exprType(llast(building.order)) != INT8OID)
		refuse_call(first);

	if (kind_of(first) == STAGE_SESSION)
		build_session(&building);
	else if (kind_of(first) == STAGE_DEDUP)
		build_dedup(&building);
	else if (kind_of(first) == STAGE_CHANGELOG)
		build_changelog(&building);
	else
		build_lag(&building);
	return true;
}

/* Collects the window functions in an expression. */
static bool
collect_calls(Node *node, List **calls)
{
	if (node == NULL)
		return false;
	if (IsA(node, WindowFunc))
		*calls = lappend(*calls, node);
	return expression_tree_walker(node, collect_calls, calls);
}

/* The kind of stage that computes a window function; STAGE_KINDS if it is none of these. */
static StageKind
kind_of(const WindowFunc *call)
{
	static const struct
	{
		const char *name;
		StageKind kind;
	} kinds[] = {{"session_start", STAGE_SESSION},
				 {"session_end", STAGE_SESSION},
				 {"dedup", STAGE_DEDUP},
				 {"changelog", STAGE_CHANGELOG},
				 {"lag", STAGE_LAG},
				 {"lags", STAGE_LAG}};

	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (is_own_function(call->winfnoid, kinds[i].name))
			return kinds[i].kind;
	}
	return STAGE_KINDS;
}

/* Whether one stage can compute both calls. */
static bool
share_stage(const WindowFunc *a, const WindowFunc *b)
{
	return a->winref == b->winref && kind_of(a) == kind_of(b) &&
		   (kind_of(a) == STAGE_LAG || equal(a->args, b->args));
}

/* session_start() and session_end(time, rank, idle, max_length, brackets) */
static void
build_session(Building *building)
{
	SessionStage *stage = palloc0(sizeof(SessionStage));
	EventStage *ordered = &stage->ordered;
	WindowFunc *call = linitial(building->calls);
	Node *time = list_nth(call->args, SESSION_TIME);
	Const *number = makeNullConst(INT8OID, -1, InvalidOid);
	List *blocks;
	List *columns;
	Locator *locator;
	ListCell *cell;

	if (!equal(building->order, list_make2(time, list_nth(call->args, SESSION_RANK))))
		refuse_call(call);
	foreach(cell, building->inputs)
	{
		if (!OidIsValid(lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_LT_OPR)->lt_opr))
			refuse_construct("PARTITION BY on a type that has no order",
							 "Cast the column in a subquery.");
	}

	stage->rule = session_rule(exprType(time), constant_value(list_nth(call->args, SESSION_IDLE)),
							   constant_value(list_nth(call->args, SESSION_MAX_LENGTH)),
							   constant_value(list_nth(call->args, SESSION_BRACKETS)));
	stage->time_column = add_input(building, time);
	stage->rank_column = add_input(building, list_nth(call->args, SESSION_RANK));
	stage->start_column = add_input(building, null_like(time));
	stage->end_column = add_input(building, null_like(time));
	foreach(cell, building->calls)
		read_from_stage(building, lfirst(cell),
						is_own_function(lfirst_node(WindowFunc, cell)->winfnoid, "session_start")
							? stage->start_column
							: stage->end_column);

	blocks = make_blocks_retractable(building->planner, take_input(building, ordered));
	ordered->order = list_concat(first_columns(ordered->nkeys),
								 list_make2_int(stage->time_column, stage->rank_column));
	columns = list_concat(query_outputs(linitial(blocks)), list_make2(number, number));
	ordered->table = keyed_state_create(building->planner, &ordered->stage, "input rows", columns,
										ordered->nkeys);
	ordered->table->is_updated = false;

	locator = &ordered->table->locator;
	if (locator->index == NULL)
		locator->index = palloc0(sizeof(IndexSpec));
	foreach(cell, list_make3_int(stage->time_column, stage->rank_column,
								 list_length(columns) - SESSION_ORIGIN + SESSION_SERIAL))
		locator->index->keys = lappend(
			locator->index->keys, index_key(INDEX_KEY_VALUE, list_make1_int(lfirst_int(cell))));
	finish_stage(building, ordered, blocks)->append_only = false;
}

/* dedup(ttl, limit), to which arrival.c has added the time of arrival */
static void
build_dedup(Building *building)
{
	DedupStage *stage = palloc0(sizeof(DedupStage));
	EventStage *ordered = &stage->ordered;
	WindowFunc *call = linitial(building->calls);
	List *columns = list_copy(building->inputs);
	List *blocks;

	stage->ttl = interval_microseconds(DatumGetIntervalP(constant_value(linitial(call->args))),
									   "the ttl of dedup()");
	stage->limit = DatumGetInt64(constant_value(lsecond(call->args)));
	if (stage->limit < 0)
		refuse_call(call);
	if (stage->ttl > 0)
		stage->time_column = add_input(building, llast(call->args));
	stage->result_column = add_result(building, call);
	blocks = take_events(building, ordered, "dedup()");

	columns = list_concat(columns, list_make2(bigint_constant(0), llast(call->args)));
	ordered->table = keyed_state_create(building->planner, &ordered->stage, "keys seen", columns,
										ordered->nkeys);
	if (stage->ttl > 0 || stage->limit > 0)
		stage->by_age = order_locator(ordered->table, ordered->nkeys + DEDUP_NUMBER);
	finish_stage(building, ordered, blocks);
}

/* changelog(is_ledger, version), likewise.  In a ledger, the old row arrives with the new one. */
static void
build_changelog(Building *building)
{
	ChangelogStage *stage = palloc0(sizeof(ChangelogStage));
	EventStage *ordered = &stage->ordered;
	WindowFunc *call = linitial(building->calls);
	Node *version = lsecond(call->args);
	Collection *output;
	List *blocks;

	stage->is_ledger = DatumGetBool(constant_value(linitial(call->args)));
	if (!IsA(version, Const))
	{
		if (!OidIsValid(lookup_type_cache(exprType(version), TYPECACHE_LT_OPR)->lt_opr))
			refuse_construct("a version in changelog() whose type has no order",
							 "Use a number or a time.");
		stage->version_column = add_input(building, version);
	}
	if (stage->is_ledger)
		stage->time_column =
			read_from_stage(building, llast(call->args), add_input(building, llast(call->args)));
	stage->sign_column = add_result(building, call);
	blocks = take_events(building, ordered, "changelog()");
	stage->number_column = linitial_int(ordered->order);

	ordered->table = keyed_state_create(building->planner, &ordered->stage, "last row of each key",
										query_outputs(linitial(blocks)), ordered->nkeys);
	ordered->table->is_folded = true;
	output = finish_stage(building, ordered, blocks);
	output->append_only = stage->is_ledger;
	if (!stage->is_ledger)
		collection_set_key(
			output,
			(BlockKey){.known = true, .unique = true, .columns = first_columns(ordered->nkeys)});
}

/* lag(value, offset, default) and lags(value, from, to, default) */
static void
build_lag(Building *building)
{
	LagStage *stage = palloc0(sizeof(LagStage));
	EventStage *ordered = &stage->ordered;
	List *columns =
		list_concat_copy(building->inputs, list_make2(bigint_constant(0), bigint_constant(0)));
	List *blocks;
	ListCell *cell;

	stage->depth = 1;
	foreach(cell, building->calls)
	{
		WindowFunc *call = lfirst(cell);
		LagCall *lag = palloc(sizeof(LagCall));

		lag->is_array = is_own_function(call->winfnoid, "lags");
		lag->nearest = DatumGetInt32(constant_value(lsecond(call->args)));
		lag->furthest =
			lag->is_array ? DatumGetInt32(constant_value(lthird(call->args))) : lag->nearest;
		if (lag->nearest < 0 || lag->furthest < lag->nearest ||
			lag->furthest - lag->nearest >= MAX_LAGS)
			refuse_call(call);
		lag->value_column = add_input(building, linitial(call->args));
		lag->default_column = add_input(building, llast(call->args));
		lag->result_column = add_result(building, call);

		stage->calls = lappend(stage->calls, lag);
		stage->depth = Max(stage->depth, lag->furthest);
		columns = lappend(columns, linitial(call->args));
	}

	blocks = take_events(building, ordered, "lag() without ORDER BY");
	ordered->table = keyed_state_create(building->planner, &ordered->stage, "recent values",
										columns, ordered->nkeys + LAG_SLOT);
	ordered->table->is_folded = true;
	finish_stage(building, ordered, blocks);
}

/* Adds an input column, and returns its number. */
static int
add_input(Building *building, void *expr)
{
	building->inputs = lappend(building->inputs, expr);
	return list_length(building->inputs);
}

/* Adds the column that gets a call's result, and returns its number. */
static int
add_result(Building *building, WindowFunc *call)
{
	return read_from_stage(building, call, add_input(building, null_like((Node *) call)));
}

/* Has the query take an expression from a column of the stage, whose number is returned. */
static int
read_from_stage(Building *building, void *expr, int column)
{
	building->replaced = lappend(building->replaced, expr);
	building->replacements =
		lappend(building->replacements,
				column_like(list_length(building->query->rtable) + 1, column, expr));
	return column;
}

/* Moves the query's FROM and WHERE clauses under the stage, and returns their blocks. */
static List *
take_input(Building *building, EventStage *stage)
{
	Query *query = building->query;
	List *others = NIL;

	query->targetList = (List *) replace_results((Node *) query->targetList, building);
	collect_calls((Node *) query_outputs(query), &others);
	if (others == NIL)
		query_set_outputs(query, query_outputs(query));

	stage->nkeys = building->nkeys;
	building->entry = wrap_from_clause(query, building->inputs);
	return compile_query(building->planner, building->entry->subquery);
}

/* The same for a stage that goes by arrival.  The blocks are settled. */
static List *
take_events(Building *building, EventStage *stage, const char *name)
{
	Expr *number = llast(building->order);

	stage->order = list_make1_int(add_input(building, number));
	if (!IsA(number, Const))
		read_from_stage(building, number, linitial_int(stage->order));
	return event_stage_begin(building->planner, stage, take_input(building, stage), name);
}

/* A mutator that carries out read_from_stage(). */
static Node *
replace_results(Node *node, Building *building)
{
	ListCell *replaced;
	ListCell *replacement;

	if (node == NULL)
		return NULL;
	forboth(replaced, building->replaced, replacement, building->replacements)
	{
		if (equal(node, lfirst(replaced)))
			return copyObject(lfirst(replacement));
	}
	return expression_tree_mutator(node, replace_results, building);
}

/* Adds the stage to the plan, has the query read it, and returns its output. */
static Collection *
finish_stage(Building *building, EventStage *stage, List *blocks)
{
	Collection *output =
		collection_create(building->planner, desc_of_exprs(query_outputs(linitial(blocks))));

	output->append_only = true;
	stage_add(building->planner, &stage->stage, kind_of(linitial(building->calls)), blocks, output);
	building->entry->subquery = block_over(output, output->desc->natts);
	return output;
}

/* Refuses a call that no streaming function is lowered to. */
static void
refuse_call(const WindowFunc *call)
{
	refuse_construct(psprintf("this use of streamext.%s()", get_func_name(call->winfnoid)),
					 "Call the streaming function without its schema.");
}
