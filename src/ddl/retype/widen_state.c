/*
 * widen_state.c
 *	  Converts the state of a stream that cannot be refilled, after a column has widened.
 *
 * Converted rows and state are right if the query gives the same values for wider types as it gave
 * for the former ones.  Most do, but sum(v) / count(*) stops rounding down when v becomes a bigint,
 * since the sum is then a numeric.  So wherever the query now calls another function, that must be
 * one that is known to agree with the former.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/regproc.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/state_transfer.h"
#include "catalog/arrays.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "ddl/retype/widen_state.h"
#include "engine/engine.h"
#include "functions/own.h"
#include "multiset/multiset.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/bounded_window.h"
#include "plan/stages/methods.h"
#include "row/widening.h"

/* A call of a function or an operator. */
typedef struct Call
{
	Oid function;
	const char *name; /* of the operator, if it is one */
	Oid type;
	List *argument_types;
} Call;

/* The built-in functions and operators whose variants for all integers and numeric agree. */
static const char *const agreeing_names[] = {
	"=",	   "<>",	   "<",		 "<=",		   ">",			  ">=",		 "+",
	"-",	   "*",		   "%",		 "@",		   "&",			  "|",		 "#",
	"~",	   ">>",	   "abs",	 "mod",		   "gcd",		  "lcm",	 "min",
	"max",	   "sum",	   "avg",	 "bit_and",	   "bit_or",	  "bit_xor", "variance",
	"var_pop", "var_samp", "stddev", "stddev_pop", "stddev_samp", "to_char", "generate_series"};

/* The built-in functions that accept many types, and whose results show which one they got. */
static const char *const revealing_names[] = {
	"array_send",			"hash_array",	  "hash_array_extended", "hash_record",
	"hash_record_extended", "pg_column_size", "pg_typeof",			 "record_send"};

static List *calls_of_stream(const Stream *stream);
static bool collect_calls(Node *node, List **calls);
static List *argument_types(List *arguments);
static bool calls_agree(const Call *former, const Call *call);
static bool is_among(const char *name, const char *const *names, size_t count);
static void check_sources(const StreamPlan *former, const StreamPlan *plan);
static void check_stages(const StreamPlan *former, const StreamPlan *plan);
static void check_serialized_states(const Stage *former, const Stage *stage);
static void check_columns_widen(TupleDesc former, TupleDesc desc);
static void check_hashes_unused(const Stream *stream, const StreamPlan *plan, List *rehashed);
static bool calls_image_hash(Node *node, void *context);
static bool has_ties(const Stream *stream, const StateTable *table, int nkeys);
pg_noreturn static void report_other_plan(void);

/* Notes what a stream computes, before any type that it depends on changes. */
NarrowStream
widen_state_begin(const Stream *stream)
{
	NarrowStream narrow = {.plan = engine_plan_unchecked(stream), .calls = calls_of_stream(stream)};

	if (!engine_plan_fits_state(stream, narrow.plan))
		report_other_plan();
	return narrow;
}

/* Checks that the query which a stream's view has now gives the values that the former gave. */
void
widen_state_check_query(const NarrowStream *narrow, const Stream *stream)
{
	List *calls = calls_of_stream(stream);
	ListCell *before;
	ListCell *now;

	forboth(before, narrow->calls, now, calls)
	{
		const Call *former = lfirst(before);
		const Call *call = lfirst(now);

		if (calls_agree(former, call))
			continue;
		if (call->function == former->function)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("its query would call %s for another type, which can give other results",
						   format_procedure(call->function)));
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("its query would call %s in place of %s, which can give other results",
					   format_procedure(call->function), format_procedure(former->function)));
	}
	if (list_length(calls) != list_length(narrow->calls))
		report_other_plan();
}

/* Converts the state of a locked stream whose view and table have the new types, and records it. */
void
widen_state(const NarrowStream *narrow, Stream *stream)
{
	StreamPlan *plan = replan_over_state(stream);

	if (plan == NULL)
		report_other_plan();
	check_sources(narrow->plan, plan);
	check_stages(narrow->plan, plan);
	check_hashes_unused(stream, plan, state_transfer(stream, narrow->plan, plan));
}

/* The Calls in a stream's query and in the functions that it expands, leaving out casts. */
static List *
calls_of_stream(const Stream *stream)
{
	List *calls = NIL;

	(void) collect_calls((Node *) engine_stored_query(stream), &calls);
	(void) collect_calls((Node *) engine_expanded_bodies(stream), &calls);
	return calls;
}

/* The tree walker of calls_of_stream(). */
static bool
collect_calls(Node *node, List **calls)
{
	Call call = {0};

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_calls, calls, QTW_IGNORE_JOINALIASES);

	if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		call = (Call){.function = get_opcode(((OpExpr *) node)->opno),
					  .name = get_opname(((OpExpr *) node)->opno),
					  .argument_types = argument_types(((OpExpr *) node)->args)};
	else if (IsA(node, ScalarArrayOpExpr))
		call = (Call){.function = get_opcode(((ScalarArrayOpExpr *) node)->opno),
					  .name = get_opname(((ScalarArrayOpExpr *) node)->opno),
					  .argument_types = argument_types(((ScalarArrayOpExpr *) node)->args)};
	else if (IsA(node, Aggref))
		call = (Call){.function = ((Aggref *) node)->aggfnoid,
					  .argument_types = ((Aggref *) node)->aggargtypes};
	else if (IsA(node, WindowFunc))
		call = (Call){.function = ((WindowFunc *) node)->winfnoid,
					  .argument_types = argument_types(((WindowFunc *) node)->args)};
	else if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcformat != COERCE_EXPLICIT_CAST &&
			 ((FuncExpr *) node)->funcformat != COERCE_IMPLICIT_CAST)
		call = (Call){.function = ((FuncExpr *) node)->funcid,
					  .argument_types = argument_types(((FuncExpr *) node)->args)};

	if (OidIsValid(call.function))
	{
		call.type = exprType(node);
		if (call.name == NULL)
			call.name = get_func_name(call.function);
		*calls = lappend(*calls, memcpy(palloc(sizeof(Call)), &call, sizeof(Call)));
	}
	return expression_tree_walker(node, collect_calls, calls);
}

/* The types of some expressions, as a list of OIDs. */
static List *
argument_types(List *arguments)
{
	List *types = NIL;
	ListCell *cell;

	foreach(cell, arguments)
		types = lappend_oid(types, exprType(lfirst(cell)));
	return types;
}

/* Whether a call gives what a former one did, for the arguments that the former could take. */
static bool
calls_agree(const Call *former, const Call *call)
{
	ListCell *before;
	ListCell *now;

	/* A user's polymorphic function may do anything with the type, such as divide in it. */
	if (call->function == former->function)
		return equal(call->argument_types, former->argument_types) ||
			   is_extension_function(call->function) ||
			   (get_func_namespace(call->function) == PG_CATALOG_NAMESPACE &&
				!is_among(call->name, revealing_names, lengthof(revealing_names)));

	/*
	 * Beside a char(n), a varchar is compared as one, without its trailing spaces.
	 * A text is not.
	 */
	forboth(before, former->argument_types, now, call->argument_types)
	{
		if (!type_widens(lfirst_oid(before), -1, lfirst_oid(now), -1))
			return false;
	}
	if (call->function >= FirstNormalObjectId || former->function >= FirstNormalObjectId ||
		strcmp(call->name, former->name) != 0 || !type_widens(former->type, -1, call->type, -1))
		return false;

	/* A division of integers rounds toward zero. */
	if (strcmp(call->name, "/") == 0)
		return call->type != NUMERICOID;
	return is_among(call->name, agreeing_names, lengthof(agreeing_names));
}

/* Whether a name is in an array of them. */
static bool
is_among(const char *name, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
	{
		if (strcmp(name, names[i]) == 0)
			return true;
	}
	return false;
}

/* Checks that a plan can read the backlog of a former one, and has the keys that it relies on. */
static void
check_sources(const StreamPlan *former, const StreamPlan *plan)
{
	ListCell *before;
	ListCell *now;
	ListCell *cell;

	if (list_length(plan->sources) != list_length(former->sources))
		report_other_plan();
	forboth(before, former->sources, now, plan->sources)
	{
		const Source *former_source = lfirst(before);
		const Source *source = lfirst(now);
		Bitmapset *key = NULL;
		Oid constraint;

		if (!bms_equal(source->changes->attnums, former_source->changes->attnums))
			report_other_plan();
		check_columns_widen(former_source->changes->desc, source->changes->desc);

		foreach(cell, source->facts.key)
			key = bms_add_member(key, lfirst_int(cell) - FirstLowInvalidHeapAttributeNumber);
		if (source->relies_on_key && source->facts.key_is_unique &&
			!bms_equal(key, get_primary_key_attnos(source->facts.relid, false, &constraint)))
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("it relies on the primary key of table \"%s\"",
						   get_rel_name(source->facts.relid)));
	}
}

/* Checks that a plan has the stages and tables of a former one, with the same or wider types. */
static void
check_stages(const StreamPlan *former, const StreamPlan *plan)
{
	int nstages = list_length(plan->stages);
	ListCell *before;
	ListCell *now;

	if (nstages != list_length(former->stages) ||
		list_length(plan->tables) != list_length(former->tables) ||
		!strings_equal(list_truncate(plan_signature(plan), nstages),
					   list_truncate(plan_signature(former), nstages)))
		report_other_plan();
	forboth(before, former->stages, now, plan->stages)
		check_serialized_states(lfirst(before), lfirst(now));

	forboth(before, former->tables, now, plan->tables)
	{
		if (state_counterpart(plan, lfirst(now), former) != lfirst(before))
			report_other_plan();
		if (!state_table_is_cache(plan, lfirst(now)))
			check_columns_widen(((StateTable *) lfirst(before))->desc,
								((StateTable *) lfirst(now))->desc);
	}
}

/* Checks that no transition state which only its aggregate can read is of arguments that change. */
static void
check_serialized_states(const Stage *former, const Stage *stage)
{
	ListCell *before;
	ListCell *now;

	if (stage->kind != STAGE_AGGREGATE)
		return;
	forboth(before, ((const AggregateStage *) former)->outputs, now,
			((const AggregateStage *) stage)->outputs)
	{
		const FoldCall *former_call = ((FoldOutput *) lfirst(before))->call;
		const FoldCall *call = ((FoldOutput *) lfirst(now))->call;

		if (call != NULL && call->state_type == INTERNALOID &&
			!equal(call->aggref->aggargtypes, former_call->aggref->aggargtypes))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the stored states of aggregate %s cannot be converted",
						   format_procedure(call->aggref->aggfnoid)));
	}
}

/* Checks that rows of a former descriptor can be converted.  Modifiers of state mean nothing. */
static void
check_columns_widen(TupleDesc former, TupleDesc desc)
{
	if (desc->natts != former->natts)
		report_other_plan();
	for (int i = 0; i < desc->natts; i++)
	{
		Oid from = TupleDescAttr(former, i)->atttypid;
		Oid to = TupleDescAttr(desc, i)->atttypid;

		if (!type_widens(from, -1, to, -1))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("its state has values of type %s that would have to become %s",
						   format_type_be(from), format_type_be(to)));
	}
}

/*
 * Checks that no past result rests on the hash of a value in these StateTables, where some now
 * hash differently.  A window breaks ties by that hash.
 */
static void
check_hashes_unused(const Stream *stream, const StreamPlan *plan, List *rehashed)
{
	bool is_used = false;
	ListCell *cell;
	ListCell *block;

	if (rehashed == NIL)
		return;
	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);
		const BoundedWindowStage *window = lfirst(cell);
		const SelectBlock *own = stage_methods(stage)->operator_block(stage);

		foreach(block, stage->blocks)
			is_used |= calls_image_hash((Node *) ((SelectBlock *) lfirst(block))->query, NULL);
		if (stage->kind == STAGE_BOUNDED_WINDOW)
			is_used |= !window->ignores_ties && list_member_ptr(rehashed, window->table) &&
					   has_ties(stream, window->table, window_peer_keys(window));
		else if (own != NULL && list_difference_ptr(stage->tables, rehashed) == NIL)
			is_used |= calls_image_hash((Node *) own->query, NULL);
	}
	if (is_used)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("rows that tie in the order of its query would change places"));
}

/* A tree walker that finds a call of streamext.image_hash(). */
static bool
calls_image_hash(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_image_hash, context, 0);
	return own_call_of(node, OWN_IMAGE_HASH) != NULL ||
		   expression_tree_walker(node, calls_image_hash, context);
}

/* Whether a packed table has different rows that agree in the first keys of its order. */
static bool
has_ties(const Stream *stream, const StateTable *table, int nkeys)
{
	MemoryContext scratch = scratch_create();
	Multiset *set;
	MultisetCursor *cursor;
	Row last = {0};
	bool found = false;

	PushActiveSnapshot(GetLatestSnapshot());
	set = multiset_open(internal_relid(state_table_name(stream->id, table->number)), table, NULL);
	cursor = multiset_cursor(set);
	multiset_seek_before(cursor, last, 0);
	while (!found && multiset_next(cursor))
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		found = last.values != NULL &&
				row_order_compare_first(multiset_order(set), nkeys, last, cursor->row) == 0;
		MemoryContextReset(scratch);
		last = row_copy(table->desc, table->desc->natts, cursor->row);
		MemoryContextSwitchTo(previous);
	}
	multiset_close(set);
	PopActiveSnapshot();
	MemoryContextDelete(scratch);
	return found;
}

/* Raises the error for a stream whose plan would change in more than its types. */
static void
report_other_plan(void)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("its query would need state of another form than it has"));
}
