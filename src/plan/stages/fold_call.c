/*
 * fold_call.c
 *	  Recognizes percentiles, and the aggregates whose transition state can be stored.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "rewrite/rewriteManip.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "row/oid_types.h"

#ifdef WORDS_BIGENDIAN
#define BYTE_ORDER_NAME "big_endian"
#else
#define BYTE_ORDER_NAME "little_endian"
#endif

static Const *constant_fraction(Node *expr);
static bool is_fraction(Datum value);
static FormData_pg_aggregate aggregate_form(Oid function);
static bool can_store_serialized(const Aggref *aggref, const FormData_pg_aggregate *form);
static Const *column_for(Oid type, Oid collation);
static void sign_serialization(const Aggref *aggref, StringInfo line);

/* The FoldCall of an aggregate for which one of percentile_call() and its kin has one. */
FoldCall *
fold_call_create(Aggref *aggref)
{
	if (aggref->aggkind != AGGKIND_NORMAL)
		return percentile_call(aggref);
	return aggref->aggorder != NIL ? pick_call(aggref) : transition_call(aggref);
}

/* The FoldCall of a percentile that can be found by rank; NULL for any other aggregate. */
FoldCall *
percentile_call(Aggref *aggref)
{
	FoldCall call = {.aggref = aggref};
	const char *name;
	const TypeCacheEntry *type;
	Oid order;

	if (aggref->aggkind != AGGKIND_ORDERED_SET || aggref->aggfnoid >= FirstNormalObjectId ||
		plan_follows_choice(CHOICE_GENERAL_AGGREGATES))
		return NULL;
	name = get_func_name(aggref->aggfnoid);
	if (strcmp(name, "percentile_cont") == 0)
		call.kind = FOLD_PERCENTILE_CONT;
	else if (strcmp(name, "percentile_disc") == 0)
		call.kind = FOLD_PERCENTILE_DISC;
	else
		return NULL;

	type = lookup_type_cache(exprType((Node *) linitial_node(TargetEntry, aggref->args)->expr),
							 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	order = linitial_node(SortGroupClause, aggref->aggorder)->sortop;
	if (type->typtype == TYPTYPE_PSEUDO || (order != type->lt_opr && order != type->gt_opr))
		return NULL;
	call.descending = order == type->gt_opr;
	call.fraction = constant_fraction(linitial(aggref->aggdirectargs));
	if (call.fraction == NULL)
		return NULL;
	return memcpy(palloc(sizeof(FoldCall)), &call, sizeof(FoldCall));
}

/*
 * The FoldCall of an aggregate that takes rows in any order, and whose transition state can be
 * stored; NULL for any other.  It serves only rows that are never retracted.
 */
FoldCall *
transition_call(Aggref *aggref)
{
	FoldCall call = {.kind = FOLD_TRANSITION, .aggref = aggref};
	FormData_pg_aggregate form = aggregate_form(aggref->aggfnoid);
	Oid types[FUNC_MAX_ARGS];
	int ntypes = get_aggregate_argtypes(aggref, types);

	if (aggref->aggkind != AGGKIND_NORMAL || aggref->aggorder != NIL || aggref->aggdistinct != NIL)
		return NULL;
	for (int i = 0; i < ntypes; i++)
	{
		if (get_typtype(types[i]) == TYPTYPE_PSEUDO)
			return NULL;
	}

	call.state_type =
		resolve_aggregate_transtype(aggref->aggfnoid, form.aggtranstype, types, ntypes);
	if (call.state_type == INTERNALOID ? !can_store_serialized(aggref, &form)
									   : get_typtype(call.state_type) == TYPTYPE_PSEUDO)
		return NULL;
	return memcpy(palloc(sizeof(FoldCall)), &call, sizeof(FoldCall));
}

/* Adds the arguments of a pick or a transition function to its stage's input. */
void
fold_call_add_inputs(FoldCall *call, List **columns)
{
	ListCell *cell;

	if (fold_call_is_pick(call))
		pick_call_add_inputs(call, columns);
	if (call->kind != FOLD_TRANSITION)
		return;
	foreach(cell, call->aggref->args)
		call->columns =
			lappend_int(call->columns, position_in(columns, lfirst_node(TargetEntry, cell)->expr));
}

/* Appends a call's columns to those of a groups table. */
void
fold_call_add_columns(FoldCall *call, List **columns)
{
	Oid state_type = call->state_type == INTERNALOID ? BYTEAOID : call->state_type;

	if (fold_call_is_pick(call))
	{
		pick_call_add_columns(call, columns);
		return;
	}
	*columns = lappend(*columns, column_for(call->aggref->aggtype, call->aggref->aggcollid));
	call->result_column = list_length(*columns);
	if (call->kind != FOLD_TRANSITION)
		return;
	*columns = lappend(*columns, column_for(state_type, get_typcollation(state_type)));
	call->state_column = list_length(*columns);
}

/* Appends to a signature what gives a call's state its meaning. */
void
fold_call_sign(const FoldCall *call, StringInfo line)
{
	signature_append_columns(line, "of", call->columns);
	if (fold_call_is_pick(call))
		pick_call_sign(call, line);
	if (call->state_type == INTERNALOID)
		sign_serialization(call->aggref, line);
}

/*
 * The value of a percentile's direct argument, if that is constant and has only fractions from 0
 * to 1.  Otherwise NULL, so that PostgreSQL evaluates the aggregate and raises its own error.
 */
static Const *
constant_fraction(Node *expr)
{
	Const *constant;
	ArrayIterator elements;
	Datum element;
	bool isnull;

	if (contain_var_clause(expr) || checkExprHasSubLink(expr) || plan_contains_mutable(expr))
		return NULL;
	constant = castNode(
		Const, evaluate_expr(expression_planner((Expr *) expr), exprType(expr), -1, InvalidOid));
	if (constant->constisnull)
		return NULL;
	if (constant->consttype == FLOAT8OID)
		return is_fraction(constant->constvalue) ? constant : NULL;

	elements = array_create_iterator(DatumGetArrayTypeP(constant->constvalue), 0, NULL);
	while (array_iterate(elements, &element, &isnull))
	{
		if (!isnull && !is_fraction(element))
			return NULL;
	}
	return constant;
}

/* Whether a float8 is from 0 to 1, which NaN is not. */
static bool
is_fraction(Datum value)
{
	return DatumGetFloat8(value) >= 0 && DatumGetFloat8(value) <= 1;
}

/* The fixed part of an aggregate's row of pg_aggregate. */
static FormData_pg_aggregate
aggregate_form(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	FormData_pg_aggregate form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	form = *(Form_pg_aggregate) GETSTRUCT(tuple);
	ReleaseSysCache(tuple);
	return form;
}

/*
 * Whether a state of type "internal" can be stored as its serialization.  The built-in ones differ
 * between PostgreSQL's versions.  Others must not have OIDs that a restore changes, as they may if
 * an argument has some, or is of a user's type that the aggregate learns only from its call.
 */
static bool
can_store_serialized(const Aggref *aggref, const FormData_pg_aggregate *form)
{
	Oid *declared;
	int ndeclared;
	ListCell *cell;

	if (!OidIsValid(form->aggcombinefn) || form->aggserialfn < FirstNormalObjectId ||
		form->aggdeserialfn < FirstNormalObjectId)
		return false;
	(void) get_func_signature(aggref->aggfnoid, &declared, &ndeclared);
	foreach(cell, aggref->aggargtypes)
	{
		Oid type = lfirst_oid(cell);

		if (type_holds_oids(type) ||
			(type >= FirstNormalObjectId &&
			 get_typtype(declared[Min(foreach_current_index(cell), ndeclared - 1)]) ==
				 TYPTYPE_PSEUDO))
			return false;
	}
	return true;
}

/* A column for values of a type.  It has the base type, since a domain could forbid the null. */
static Const *
column_for(Oid type, Oid collation)
{
	return makeNullConst(getBaseType(type), -1, collation);
}

/*
 * Appends to a signature all that a serialized state is known to depend on: the code that reads
 * it, the machine, and the encoding of any text.  So no such state is read where one differs.
 */
static void
sign_serialization(const Aggref *aggref, StringInfo line)
{
	Oid function = aggregate_form(aggref->aggfnoid).aggdeserialfn;
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool may_have_text = false;
	bool isnull;
	ListCell *cell;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	appendStringInfo(
		line, " serialized(%s,%s,%d",
		TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull)),
		BYTE_ORDER_NAME, SIZEOF_VOID_P * BITS_PER_BYTE);
	ReleaseSysCache(tuple);

	foreach(cell, aggref->aggargtypes)
	{
		Oid element = get_base_element_type(lfirst_oid(cell));
		Oid type = OidIsValid(element) ? element : lfirst_oid(cell);

		may_have_text |= get_typlen(type) < 0 || type_is_collatable(type);
	}
	if (may_have_text)
		appendStringInfo(line, ",%s", GetDatabaseEncodingName());
	appendStringInfoChar(line, ')');
}
