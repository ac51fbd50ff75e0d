/*
 * condition.c
 *	  The WHEN condition of the row trigger, which logs each row as it is written.
 *
 * PostgreSQL queues an event for each row that an AFTER trigger is to see, and fetches the row
 * again when the statement ends.  But it evaluates the trigger's WHEN condition at once, and
 * queues nothing if that is false.  So the row trigger has
 *
 *		WHEN (streamext.not_yet_captured())
 *
 * which logs the change and returns false.  Anywhere but in that trigger it does nothing and
 * returns true.
 *
 * The condition names no column, so it has no dependency on one, and need not change when streams
 * come to read more.  It takes the old and the new row from the ExprContext.  A function is not
 * given that, but a subscripting step is, so the function's planner support replaces the call with
 * a SubscriptingRef.  Its type, streamext_internal.chunk, serves only to name the handler.
 *
 * No role can forge a change.  The step takes no argument, and acts only if its ExprState is the
 * very one that the executor has compiled for a capture trigger of a table that it is writing.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "executor/execExpr.h"
#include "nodes/makefuncs.h"
#include "nodes/subscripting.h"
#include "nodes/supportnodes.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "capture/condition.h"
#include "capture/spec.h"
#include "capture/trigger.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"

/* What one compiled condition knows.  It lasts for a statement, and is for one leaf. */
typedef struct Condition
{
	bool is_resolved; /* whether "leaf" has been looked for */
	Relation leaf;	  /* NULL unless this is the condition of a capture trigger */
	int32 log_id;
	const CaptureSpec *spec;
	CommandId command; /* that writes the rows, if the EState does not say; or invalid */
} Condition;

/* The objects that every writing statement needs, as of a catalog_generation() */
typedef struct CaptureObjects
{
	uint64 generation;
	Oid chunk_type;
	Oid trigger_function;
} CaptureObjects;

PG_FUNCTION_INFO_V1(streamext_not_yet_captured);
PG_FUNCTION_INFO_V1(streamext_capture_support);
PG_FUNCTION_INFO_V1(streamext_capture_subscript);

static const CaptureObjects *capture_objects(void);
static void refuse_subscript(SubscriptingRef *ref, List *indirection, ParseState *pstate,
							 bool is_slice, bool is_assignment);
static void compile_step(const SubscriptingRef *ref, SubscriptingRefState *state,
						 SubscriptExecSteps *steps);
static void run_step(ExprState *state, ExprEvalStep *step, ExprContext *context);
static void resolve_condition(Condition *condition, const ExprState *state, const EState *estate);
static bool find_trigger(Condition *condition, const ExprState *state, List *result_relations);
static CommandId writing_command(Condition *condition, const EState *estate, TupleTableSlot *new);
static CommandId command_that_inserted(Relation leaf, TupleTableSlot *new);

/*
 * Gives a leaf's row trigger its condition, unless it has one.  The leaf must be locked against
 * other DDL.  Its writers can go on, since a statement keeps the trigger as it first found it, and
 * the trigger captures with or without the condition.
 */
void
capture_add_condition(Oid leaf, Oid trigger)
{
	ObjectAddress owner = {.classId = TriggerRelationId, .objectId = trigger};
	ObjectAddress function = {.classId = ProcedureRelationId,
							  .objectId = public_function("not_yet_captured", InvalidOid)};
	int column = Anum_pg_trigger_tgqual;
	bool isnull = false;
	Relation triggers;
	HeapTuple tuple;

	/* The function is missing until the extension is updated, which then adds the condition. */
	if (!OidIsValid(function.objectId))
		return;

	triggers = table_open(TriggerRelationId, RowExclusiveLock);
	tuple = get_catalog_object_by_oid(triggers, Anum_pg_trigger_oid, trigger);
	if (tuple == NULL)
		elog(ERROR, "could not find tuple for trigger %u", trigger);
	if (heap_attisnull(tuple, column, RelationGetDescr(triggers)))
	{
		FuncExpr *call = makeFuncExpr(function.objectId, BOOLOID, NIL, InvalidOid, InvalidOid,
									  COERCE_EXPLICIT_CALL);
		Datum qual = CStringGetTextDatum(nodeToString(call));

		tuple = heap_modify_tuple_by_cols(tuple, RelationGetDescr(triggers), 1, &column, &qual,
										  &isnull);
		CatalogTupleUpdate(triggers, &tuple->t_self, tuple);
		recordDependencyOn(&owner, &function, DEPENDENCY_NORMAL);
		CacheInvalidateRelcacheByRelid(leaf);
		CommandCounterIncrement();
	}
	table_close(triggers, RowExclusiveLock);
}

/* streamext.not_yet_captured(), where a query calls it. */
Datum
streamext_not_yet_captured(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

/*
 * The planner support function of not_yet_captured().  It replaces a call that is outside any
 * query, as a trigger's condition is.
 */
Datum
streamext_capture_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);
	SubscriptingRef *ref;

	if (!IsA(request, SupportRequestSimplify) || ((SupportRequestSimplify *) request)->root != NULL)
		PG_RETURN_POINTER(NULL);

	ref = makeNode(SubscriptingRef);
	ref->refcontainertype = capture_objects()->chunk_type;
	ref->refelemtype = ref->refrestype = BOOLOID;
	ref->reftypmod = -1;
	ref->refexpr =
		(Expr *) makeConst(ref->refcontainertype, -1, InvalidOid, -1, (Datum) 0, true, false);
	PG_RETURN_POINTER(ref);
}

/* The subscripting handler of the type streamext_internal.chunk. */
Datum
streamext_capture_subscript(PG_FUNCTION_ARGS)
{
	static const SubscriptRoutines routines = {.transform = refuse_subscript,
											   .exec_setup = compile_step};

	PG_RETURN_POINTER(&routines);
}

/* The OIDs of the objects that a condition involves.  Finding them costs more than a row does. */
static const CaptureObjects *
capture_objects(void)
{
	static CaptureObjects objects;
	uint64 generation = catalog_generation();

	if (objects.generation != generation)
		objects = (CaptureObjects){.generation = generation,
								   .chunk_type = internal_type("chunk"),
								   .trigger_function = public_function("capture", InvalidOid)};
	return &objects;
}

/* Refuses a subscript that is written in SQL. */
static void
refuse_subscript(SubscriptingRef *ref, List *indirection, ParseState *pstate, bool is_slice,
				 bool is_assignment)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("cannot subscript a chunk of a change log"), errhint("Cast it to text."));
}

/* Sets up the step that stands for a call of not_yet_captured(). */
static void
compile_step(const SubscriptingRef *ref, SubscriptingRefState *state, SubscriptExecSteps *steps)
{
	Condition *condition = palloc(sizeof(Condition));

	*condition = (Condition){.command = InvalidCommandId};
	state->workspace = condition;
	steps->sbs_fetch = run_step;
}

/* Logs the change for which a capture trigger's condition is being evaluated, and gives false. */
static void
run_step(ExprState *state, ExprEvalStep *step, ExprContext *context)
{
	Condition *condition = step->d.sbsref.state->workspace;
	TupleTableSlot *old = context->ecxt_innertuple;
	TupleTableSlot *new = context->ecxt_outertuple;
	CommandId command;

	if (unlikely(!condition->is_resolved))
		resolve_condition(condition, state, context->ecxt_estate);
	*step->resnull = false;
	*step->resvalue = BoolGetDatum(condition->leaf == NULL);
	if (condition->leaf == NULL)
		return;

	if (unlikely(condition->spec == NULL || !capture_spec_is_current(condition->spec)))
		condition->spec = capture_spec(condition->leaf, condition->log_id);
	command = writing_command(condition, context->ecxt_estate, new);
	if (old == NULL)
		capture_change(condition->spec, CHANGE_INSERT, command, new, NULL);
	else
		capture_change(condition->spec, new == NULL ? CHANGE_DELETE : CHANGE_UPDATE, command, old,
					   new);
}

/*
 * Finds out which capture trigger an expression is the condition of, if any.  Another extension's
 * executor may write a table without listing it in the EState.  The trigger then fires as usual.
 */
static void
resolve_condition(Condition *condition, const ExprState *state, const EState *estate)
{
	if (estate != NULL &&
		!find_trigger(condition, state, estate->es_tuple_routing_result_relations))
		(void) find_trigger(condition, state, estate->es_opened_result_relations);
	condition->is_resolved = true;
}

/*
 * Returns whether an expression is the condition of a trigger of one of these ResultRelInfos, and
 * fills in the Condition if that is a capture trigger.  The table that was opened last is the
 * likeliest.
 */
static bool
find_trigger(Condition *condition, const ExprState *state, List *result_relations)
{
	for (int position = list_length(result_relations) - 1; position >= 0; position--)
	{
		const ResultRelInfo *info = list_nth(result_relations, position);
		int ntriggers = info->ri_TrigDesc != NULL ? info->ri_TrigDesc->numtriggers : 0;

		for (int i = 0; i < ntriggers; i++)
		{
			const Trigger *trigger = &info->ri_TrigDesc->triggers[i];

			if (info->ri_TrigWhenExprs[i] != state)
				continue;

			/* Only a superuser can make a trigger of this function. */
			if (trigger->tgfoid == capture_objects()->trigger_function &&
				TRIGGER_FOR_ROW(trigger->tgtype) && TRIGGER_FOR_AFTER(trigger->tgtype) &&
				trigger->tgnargs == 1)
			{
				condition->log_id = pg_strtoint32(trigger->tgargs[0]);
				condition->leaf = info->ri_RelationDesc;
			}
			return true;
		}
	}
	return false;
}

/*
 * Returns the command that has made the present change.  The current command may be a later one,
 * once a trigger or function has run SQL.  COPY alone leaves es_output_cid zero, but all of its
 * rows have the command of the first.
 */
static CommandId
writing_command(Condition *condition, const EState *estate, TupleTableSlot *new)
{
	if (estate->es_output_cid != FirstCommandId || estate->es_plannedstmt != NULL || new == NULL)
		return estate->es_output_cid;
	if (condition->command == InvalidCommandId)
		condition->command = command_that_inserted(condition->leaf, new);
	return condition->command;
}

/* Returns the command that has just stored a row.  The slot may have no tuple header to tell. */
static CommandId
command_that_inserted(Relation leaf, TupleTableSlot *new)
{
	TupleTableSlot *stored;
	CommandId command;

	if (GetCurrentCommandId(false) == FirstCommandId)
		return FirstCommandId;

	stored = table_slot_create(leaf, NULL);
	if (!table_tuple_fetch_row_version(leaf, &new->tts_tid, SnapshotAny, stored))
		elog(ERROR, "failed to fetch a new row of \"%s\"", RelationGetRelationName(leaf));
	command = capture_command_that_wrote(ExecFetchSlotHeapTuple(stored, false, NULL));
	ExecDropSingleTupleTableSlot(stored);
	return command;
}
