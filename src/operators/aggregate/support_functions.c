/*
 * support_functions.c
 *	  Calls the functions that an aggregate is made of, outside an Agg node.
 *
 * They get an AggState that has just what AggCheckCallContext() and its siblings read.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "compat/compat.h"
#include "operators/aggregate/support_functions.h"

/* What all functions of one aggregate are prepared with. */
typedef struct Preparation
{
	AggState *node;
	Oid owner; /* of the aggregate */
	Oid collation;
} Preparation;

static SupportFunctions prepare_functions(Aggref *aggref, Oid state_type, bool moves);
static AggState *create_node(Aggref *aggref);
static HeapTuple catalog_row(int cache, Oid function);
static NullableDatum initial_state(HeapTuple aggregate, AttrNumber column, Oid state_type);
static FunctionCallInfo prepare_call(const Preparation *preparation, Expr *expr);
static void check_execute(Oid function, Oid role, ObjectType kind);

/*
 * Prepares an aggregate's functions in the current memory context, and checks privileges on them.
 */
SupportFunctions
support_functions_prepare(Aggref *aggref, Oid state_type)
{
	return prepare_functions(aggref, state_type, false);
}

/* Like support_functions_prepare(), for the functions that an aggregate has for moving frames. */
SupportFunctions
support_functions_prepare_moving(Aggref *aggref, Oid state_type)
{
	return prepare_functions(aggref, state_type, true);
}

/*
 * Calls a function with this first argument and its present others.  A strict one may be skipped.
 */
NullableDatum
support_function_call(FunctionCallInfo call, NullableDatum first)
{
	Datum result;

	call->args[0] = first;
	for (int i = 0; i < call->nargs && call->flinfo->fn_strict; i++)
	{
		if (call->args[i].isnull)
			return (NullableDatum){.isnull = true};
	}
	call->isnull = false;
	result = FunctionCallInvoke(call);
	return (NullableDatum){.value = result, .isnull = call->isnull};
}

/* Prepares an aggregate's usual functions, or those for moving frames. */
static SupportFunctions
prepare_functions(Aggref *aggref, Oid state_type, bool moves)
{
	HeapTuple tuple = catalog_row(AGGFNOID, aggref->aggfnoid);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Form_pg_proc procedure = (Form_pg_proc) GETSTRUCT(catalog_row(PROCOID, aggref->aggfnoid));
	SupportFunctions functions = {.node = create_node(aggref)};
	Preparation preparation = {
		.node = functions.node, .owner = procedure->proowner, .collation = aggref->inputcollid};
	Oid final = moves ? form->aggmfinalfn : form->aggfinalfn;
	bool final_has_arguments = moves ? form->aggmfinalextra : form->aggfinalextra;
	Oid types[FUNC_MAX_ARGS];
	int ntypes = get_aggregate_argtypes(aggref, types);
	Expr *expr;
	Expr *inverse;

	check_execute(aggref->aggfnoid, GetUserId(), OBJECT_AGGREGATE);
	functions.initial = initial_state(
		tuple, moves ? Anum_pg_aggregate_aggminitval : Anum_pg_aggregate_agginitval, state_type);
	build_aggregate_transfn_expr(types, ntypes, 0, aggref->aggvariadic, state_type,
								 aggref->inputcollid, moves ? form->aggmtransfn : form->aggtransfn,
								 moves ? form->aggminvtransfn : InvalidOid, &expr, &inverse);
	functions.transition = prepare_call(&preparation, expr);
	if (moves)
		functions.inverse = prepare_call(&preparation, inverse);
	if (OidIsValid(final))
	{
		build_aggregate_finalfn_expr(types, final_has_arguments ? ntypes + 1 : 1, state_type,
									 aggref->aggtype, aggref->inputcollid, final, &expr);
		functions.final = prepare_call(&preparation, expr);
	}
	if (moves || !OidIsValid(form->aggserialfn) || !OidIsValid(form->aggcombinefn))
		return functions;

	build_aggregate_transfn_expr(&state_type, 1, 0, aggref->aggvariadic, state_type,
								 aggref->inputcollid, form->aggcombinefn, InvalidOid, &expr, NULL);
	functions.combine = prepare_call(&preparation, expr);
	preparation.collation = InvalidOid;
	build_aggregate_serialfn_expr(form->aggserialfn, &expr);
	functions.serialize = prepare_call(&preparation, expr);
	build_aggregate_deserialfn_expr(form->aggdeserialfn, &expr);
	functions.deserialize = prepare_call(&preparation, expr);
	functions.deserialize->args[1].isnull = false; /* a dummy, which must not make it skip */
	return functions;
}

/* An AggState that is at work on one aggregate. */
static AggState *
create_node(Aggref *aggref)
{
	AggState *node = makeNode(AggState);

	node->tmpcontext = CreateStandaloneExprContext();
	node->curpertrans = palloc0(sizeof(AggStatePerTransData));
	node->curpertrans->aggref = aggref;
	return node;
}

/* A copy of a function's row of pg_proc or pg_aggregate. */
static HeapTuple
catalog_row(int cache, Oid function)
{
	HeapTuple tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	return tuple;
}

/* An initial condition in a row of pg_aggregate. */
static NullableDatum
initial_state(HeapTuple aggregate, AttrNumber column, Oid state_type)
{
	NullableDatum state = {0};
	Datum literal = SysCacheGetAttr(AGGFNOID, aggregate, column, &state.isnull);
	Oid input;
	Oid parameter;

	if (state.isnull)
		return state;
	getTypeInputInfo(state_type, &input, &parameter);
	state.value = OidInputFunctionCall(input, TextDatumGetCString(literal), parameter, -1);
	return state;
}

/* A call of the function in a FuncExpr, whose arguments start as NULL. */
static FunctionCallInfo
prepare_call(const Preparation *preparation, Expr *expr)
{
	const FuncExpr *function = castNode(FuncExpr, expr);
	int nargs = list_length(function->args);
	FmgrInfo *info = palloc(sizeof(FmgrInfo));
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(nargs));

	check_execute(function->funcid, preparation->owner, OBJECT_FUNCTION);
	fmgr_info(function->funcid, info);
	fmgr_info_set_expr((Node *) expr, info);
	InitFunctionCallInfoData(*call, info, (short) nargs, preparation->collation,
							 (Node *) preparation->node, NULL);
	for (int i = 0; i < nargs; i++)
		call->args[i].isnull = true;
	return call;
}

/* Raises an error unless a role may execute a function. */
static void
check_execute(Oid function, Oid role, ObjectType kind)
{
	AclResult result = pg_proc_aclcheck(function, role, ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, kind, get_func_name(function));
	InvokeFunctionExecuteHook(function);
}
