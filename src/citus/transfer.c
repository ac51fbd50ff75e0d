/*
 * transfer.c
 *	  The coordinator's part in keeping streams going when Citus moves or splits a shard.
 *
 * Citus copies a stream's shard as a plain table.  When it has done so, and in the same
 * transaction, each new shard is made a stream again.  That of a recomputable stream is
 * rebuilt later, by a worker.  That of any other is carried along with its state (carry.c),
 * and so are those of the streams that feed it, whose rebuilds it would take for changes.
 * State cannot be divided, so a split is then refused.
 *
 * The rebalancer calls the same SQL functions as a user would, one transaction for each move.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_namespace.h"
#include "fmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "build/sources.h"
#include "catalog/graph.h"
#include "catalog/history.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/version.h"
#include "citus/internal.h"
#include "engine/engine.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "util/relation.h"

/* A function of Citus that puts a group of colocated shards elsewhere. */
typedef struct TransferFunction
{
	const char *name;
	bool splits;
	bool takes_table; /* its first argument is a table, and not a shard's number */
} TransferFunction;

/* One call of such a function. */
typedef struct Transfer
{
	bool splits;
	bool replicates; /* it copies by logical replication, and lets writers go on */
	int colocation;
	char *shard;   /* of a move: the number of one of the shards */
	char *origin;  /* of a move: the group of the node that had them */
	List *carried; /* Streams, each after those that feed it */
	List *rebuilt; /* the other Streams, in the same order */
} Transfer;

static const TransferFunction transfer_functions[] = {
	{.name = "citus_move_shard_placement"},
	{.name = "citus_split_shard_by_split_points", .splits = true},
	{.name = "isolate_tenant_to_new_shard", .splits = true, .takes_table = true},
	{.name = "master_move_shard_placement"},
};

/* The code of the function that run_transfer() is about to be called in place of. */
static PGFunction intercepted = NULL;

static const TransferFunction *find_transfer_function(Oid function);
static Datum run_transfer(PG_FUNCTION_ARGS);
static bool describe_transfer(Transfer *transfer, FunctionCallInfo fcinfo);
static void plan_transfer(Transfer *transfer);
static List *lock_colocated_streams(int colocation);
static bool can_be_rebuilt(const Stream *stream);
static void check_carried(const Transfer *transfer, const Stream *stream);
static void check_replicable(const Transfer *transfer, const Stream *stream);
static void carry_shards(const Transfer *transfer);
static bool is_below_broken(const Stream *stream);

/* Whether a function is one with which Citus moves or splits a shard. */
bool
is_transfer_function(Oid function)
{
	return find_transfer_function(function) != NULL;
}

/*
 * Has the imminent call of a transfer function go through run_transfer().  fmgr_hook itself is not
 * shown the arguments, without which a refusal would have to wait until the shard has been copied.
 */
void
intercept_transfer(FmgrInfo *function)
{
	if (function->fn_addr != run_transfer)
		intercepted = function->fn_addr;
	function->fn_addr = run_transfer;
}

/* Raises the error that refuses to "move" or "split" a shard of a stream's table. */
void
refuse_transfer(const char *verb, Oid table, const char *reason, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot %s a shard of stream \"%s\"", verb, get_rel_name(table)),
			errdetail("Its state would have to be carried along, but %s.", reason),
			errhint("%s", hint));
}

/* The entry of transfer_functions[] for a function, or NULL. */
static const TransferFunction *
find_transfer_function(Oid function)
{
	const char *name =
		get_func_namespace(function) == PG_CATALOG_NAMESPACE ? get_func_name(function) : NULL;

	for (size_t i = 0; name != NULL && i < lengthof(transfer_functions); i++)
	{
		if (strcmp(name, transfer_functions[i].name) == 0)
			return &transfer_functions[i];
	}
	return NULL;
}

/* Calls the intercepted function, and makes streams of the shards that it has created. */
static Datum
run_transfer(PG_FUNCTION_ARGS)
{
	PGFunction function = intercepted;
	Transfer transfer = {0};
	Datum result;
	ListCell *cell;

	fcinfo->flinfo->fn_addr = function;
	if (!describe_transfer(&transfer, fcinfo))
		return function(fcinfo);
	plan_transfer(&transfer);

	result = function(fcinfo);
	CommandCounterIncrement();
	if (!transfer.splits && strcmp(transfer.origin, group_with_shard(transfer.shard)) == 0)
		return result;

	/* A stream may have been created before Citus took its locks. */
	plan_transfer(&transfer);
	if (transfer.carried != NIL)
		carry_shards(&transfer);
	foreach(cell, transfer.rebuilt)
	{
		if (!is_below_broken(lfirst(cell)))
			order_shards(lfirst(cell), ORDER_ADOPT);
	}
	return result;
}

/* Reads a call's arguments.  Returns false if they name no shard that a stream can lie beside. */
static bool
describe_transfer(Transfer *transfer, FunctionCallInfo fcinfo)
{
	const TransferFunction *function = find_transfer_function(fcinfo->flinfo->fn_oid);
	int mode = PG_NARGS() - 1; /* the position of shard_transfer_mode */
	Distribution distribution;
	Oid table;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(mode) || !citus_is_present())
		return false;
	table = function->takes_table ? PG_GETARG_OID(0) : find_table_with_shard(PG_GETARG_INT64(0));
	distribution = citus_distribution_of(table);
	if (distribution.kind != TABLE_SHARDED)
		return false;

	transfer->splits = function->splits;
	transfer->replicates =
		strcmp(DatumGetCString(DirectFunctionCall1(enum_out, PG_GETARG_DATUM(mode))),
			   "block_writes") != 0;
	transfer->colocation = distribution.colocation;
	if (!transfer->splits)
	{
		transfer->shard = number_text(PG_GETARG_INT64(0));
		transfer->origin = group_with_shard(transfer->shard);
	}
	return true;
}

/* Decides which streams are carried and which rebuilt.  Raises if one can be neither. */
static void
plan_transfer(Transfer *transfer)
{
	List *streams = lock_colocated_streams(transfer->colocation);
	List *carried_ids = NIL;
	ListCell *cell;
	ListCell *above;

	foreach(cell, streams)
	{
		if (can_be_rebuilt(lfirst(cell)))
			continue;
		foreach(above, catalog_with_streams_above(lfirst(cell)))
		{
			check_carried(transfer, lfirst(above));
			carried_ids = lappend_int(carried_ids, ((Stream *) lfirst(above))->id);
		}
	}

	transfer->carried = transfer->rebuilt = NIL;
	foreach(cell, streams)
	{
		Stream *stream = lfirst(cell);

		if (transfer->replicates)
			check_replicable(transfer, stream);
		if (list_member_int(carried_ids, stream->id))
			transfer->carried = lappend(transfer->carried, stream);
		else
			transfer->rebuilt = lappend(transfer->rebuilt, stream);
	}
}

/*
 * Returns the distributed streams of a colocation group, each after those that feed it.  They are
 * locked against stream statements, but not against the moves of other shards.
 */
static List *
lock_colocated_streams(int colocation)
{
	List *streams = NIL;
	List *ordered = NIL;
	ListCell *cell;

	foreach(cell, catalog_distributed_streams())
	{
		Stream *stream = lfirst(cell);

		if (citus_distribution_of(stream->target).colocation != colocation)
			continue;
		stream_check_owner(stream);
		LockRelationOid(internal_relid(definition_name(stream->id)), ShareLock);
		stream = catalog_stream_by_id(stream->id);
		if (stream == NULL)
			continue;
		stream_check_format(stream);
		streams = lappend(streams, stream);
	}
	foreach(cell, catalog_stream_groups(streams))
		ordered = list_concat(ordered, lfirst(cell));
	return ordered;
}

/*
 * Whether a stream is recomputable, and would still be under the planner's present rules, which a
 * rebuilt shard follows.  Those rules, or its options, may have changed since
 * it was planned.
 */
static bool
can_be_rebuilt(const Stream *stream)
{
	Stream renewed = *stream;
	OwnerContext owner;
	List *relations;
	const StreamPlan *plan;

	if (!stream_is_recomputable(stream) || stream->broken != NULL)
		return stream_is_recomputable(stream);
	renewed.choices = NIL;
	owner = engine_become_owner(&renewed);
	plan = engine_compile(&renewed, engine_definition(&renewed, &relations));
	engine_leave_owner(owner);
	return plan->repeatability != REPEATABLE_NEVER;
}

/* Raises if the coordinator can tell that a stream's state cannot be carried along. */
static void
check_carried(const Transfer *transfer, const Stream *stream)
{
	if (transfer->splits)
		refuse_transfer("split", stream->target, "state cannot be divided",
						psprintf("Move the shard whole instead.  %s", HINT_GIVE_UP_HISTORY));
	if (IsolationUsesXactSnapshot())
		refuse_transfer("move", stream->target, "the transaction's snapshot may miss changes",
						"Move the shard under READ COMMITTED.");
	if (stream->broken != NULL)
		refuse_transfer("move", stream->target, "it is broken", "Refresh or drop it first.");
	if (stream->paused)
		refuse_transfer("move", stream->target, "it is paused, and a backlog cannot be",
						psprintf("First run: ALTER STREAM %s RESUME;",
								 qualified_relation_name(stream->target)));
}

/*
 * Raises if Citus's logical replication could fail to apply a batch to a stream's new shard, which
 * it would retry for ever.  Without a key, it must compare whole rows.  And in a split, it may
 * decode changes from before it has given a new shard that replica identity.
 */
static void
check_replicable(const Transfer *transfer, const Stream *stream)
{
	Relation rel = table_open(stream->target, AccessShareLock);
	bool has_key = OidIsValid(RelationGetReplicaIndex(rel));
	const char *obstacle = transfer->splits ? "Its table has no replica identity index." : NULL;

	for (int i = 0; obstacle == NULL && i < RelationGetNumberOfAttributes(rel); i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(rel), i);

		if (!OidIsValid(lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR)->eq_opr))
			obstacle = psprintf("The type of column \"%s\" has no equality operator.",
								NameStr(column->attname));
	}
	table_close(rel, NoLock);
	if (obstacle != NULL && !has_key)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s a shard of stream \"%s\" by logical replication",
					   transfer->splits ? "split" : "move", stream->name),
				errdetail_internal("%s", obstacle),
				errhint("Pass shard_transfer_mode => 'block_writes'."));
}

/* Has the old node export the moved shards of the carried streams, and the new one import them. */
static void
carry_shards(const Transfer *transfer)
{
	List *shards = NIL;
	ListCell *cell;
	ListCell *other;

	foreach(cell, transfer->carried)
	{
		const Stream *stream = lfirst(cell);

		shards = lappend(shards, number_of_shard_beside(stream->target, transfer->shard));

		/* A writer that waits here cannot hold one node's copy while it waits for the other's. */
		foreach(other, stream->sources)
		{
			Oid relid = ((StreamSource *) lfirst(other))->relid;

			if (citus_distribution_of(relid).kind == TABLE_REFERENCE)
				source_lock(relid, ShareRowExclusiveLock);
		}
	}

	citus_give_order(linitial(transfer->carried), ORDER_EXPORT,
					 list_make2(pack_strings(shards), transfer->origin));
	forboth(cell, transfer->carried, other, shards)
	{
		const Stream *stream = lfirst(cell);

		citus_give_order(stream, ORDER_IMPORT,
						 list_make4(query_for_nodes(stream),
									pack_strings(settings_as_assignments(stream)), lfirst(other),
									transfer->origin));
	}
}

/* Whether a stream or one that feeds it is broken.  Its new shards then wait for REFRESH STREAM. */
static bool
is_below_broken(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, catalog_with_streams_above(stream))
	{
		if (((Stream *) lfirst(cell))->broken != NULL)
			return true;
	}
	return false;
}
