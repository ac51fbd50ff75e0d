/*
 * reaction.c
 *	  Decides what becomes of the streams that rely on something which a statement has changed.
 *
 * The first that fits applies:
 *
 *	- The change cannot affect the stream's results: nothing.
 *	- The stream is recomputable: it is rebuilt in the background.
 *	- What has changed is never applied to a retraction: the stream goes on.
 *	- The stream has history: the statement is refused.
 *	- The stream is broken.
 *
 * A collation has changed before the statement that records its new version, so that
 * statement is never refused.  A stream with history is broken instead.
 *
 * The statement holds the stream's lock until it commits, so no batch sees the change
 * without the reaction to it.
 *
 * Citus repeats the statement on its nodes, where the shards of a distributed stream react for
 * themselves.  Only a replaced view has to be passed on, since the shards have it expanded.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/regproc.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/cluster.h"
#include "catalog/history.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "ddl/meaning/change.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "engine/reliance/reliance.h"
#include "log/progress.h"
#include "plan/choices.h"
#include "util/relation.h"
#include "util/subtransaction.h"
#include "worker/worker.h"

/* What is known so far of how a statement affects one stream. */
typedef struct Reaction
{
	Stream *stream;
	List *changes;		/* those that it relies on, except changes of volatility only */
	const char *reason; /* the description of one of them */
	ChangeEffect effect;
	bool replaces_view;
	bool changes_source_columns;
	Oid collation; /* whose version the statement has refreshed, if any */
} Reaction;

static List *changes_among(const RelianceSet *reliances, List *changes);
static bool has_operands_for(const RelianceSet *reliances, const Change *change);
static void discard_cached_plans(void);
static void react(int32 stream_id, List *changes);
static Oid changed_collation(List *changes);
static bool can_follow_collation(const Stream *stream);
static bool changes_stored_fields(const Stream *stream, List *changes);
static bool has_state_to_keep(const Stream *stream);
static bool keep_volatility(Stream *stream, const Change *change);
static void find_effect(void *arg);
static void ask_for_rebuild(void *arg);
static void go_on(const Reaction *reaction);
static void pass_on_definition(void *arg);
static void refuse_or_break(const Reaction *reaction, const ErrorData *cause);
static const char *public_message(const ErrorData *error);

/* Reacts to a statement's Changes, or raises. */
void
react_to_changes(List *changes)
{
	bool was_creating_extension = creating_extension;
	List *stream_ids = NIL;
	List *relied_on = NIL;
	ListCell *cell;
	ListCell *id;

	foreach(cell, changes)
		reliance_lock_for_change(&((Change *) lfirst(cell))->aspect);

	foreach(cell, reliances_of_all_streams())
	{
		const RelianceSet *reliances = lfirst(cell);
		List *own = changes_among(reliances, changes);

		if (own == NIL)
			continue;
		stream_ids = lappend_int(stream_ids, reliances->stream->id);
		relied_on = lappend(relied_on, own);
	}

	if (stream_ids == NIL)
		return;
	reliances_forget_all();
	discard_cached_plans();

	/* A log that a stream comes to need is no part of the extension whose script is running. */
	creating_extension = false;
	PG_TRY();
	{
		forboth(id, stream_ids, cell, relied_on)
			react(lfirst_int(id), lfirst(cell));
	}
	PG_FINALLY();
	{
		creating_extension = was_creating_extension;
	}
	PG_END_TRY();
}

/* The Changes that are among a stream's reliances. */
static List *
changes_among(const RelianceSet *reliances, List *changes)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, changes)
	{
		Change *change = lfirst(cell);

		if (reliances_include(reliances, &change->aspect) && has_operands_for(reliances, change))
			found = lappend(found, change);
	}
	return found;
}

/* Whether a stream has the types for an operator.  Every extension brings an "=" of its own. */
static bool
has_operands_for(const RelianceSet *reliances, const Change *change)
{
	ListCell *cell;

	foreach(cell, change->operand_types)
	{
		if (!list_member_oid(reliances->value_types, lfirst_oid(cell)) &&
			!reliances_include(
				reliances, &(Reliance){.kind = RELIES_ON_TYPE_INPUT, .object = lfirst_oid(cell)}))
			return false;
	}
	return true;
}

/*
 * Has every process plan its functions' statements anew.  PostgreSQL keeps a plan when another
 * function takes over a name in it, or when a call that it folded to a constant would give
 * another result.  Processes would then disagree on what a row gives.  Any change to
 * pg_namespace discards all plans.
 */
static void
discard_cached_plans(void)
{
	(void) GetCurrentCommandId(true);
	CacheInvalidateCatalog(NamespaceRelationId);
	CommandCounterIncrement();
}

/* Reacts for one stream to the Changes that it relies on. */
static void
react(int32 stream_id, List *changes)
{
	Reaction reaction = {.stream = catalog_stream_by_id(stream_id), .effect = EFFECT_NONE};
	Stream *stream = reaction.stream;
	const ErrorData *error = NULL;
	bool is_weakened = false;
	ListCell *cell;

	if (stream != NULL)
		engine_lock_stream(stream, true);
	stream = reaction.stream = catalog_stream_by_id(stream_id);
	if (stream == NULL || stream->name == NULL)
		return;
	reaction.collation = changed_collation(changes);
	if (OidIsValid(reaction.collation) && !can_follow_collation(stream))
		return;
	exposure_close_stream(stream, changes);
	if (changes_stored_fields(stream, changes))
		drop_target_hash_index(stream);
	if (!has_state_to_keep(stream))
		return;
	stream_check_format(stream);
	reliances_lock(stream);
	settings_record_missing(stream);

	foreach(cell, changes)
	{
		Change *change = lfirst(cell);

		is_weakened |= keep_volatility(stream, change);
		reaction.replaces_view |= change->aspect.kind == RELIES_ON_VIEW;
		reaction.changes_source_columns |=
			change->aspect.kind == RELIES_ON_TYPE_FIELDS &&
			stream_source(stream, get_typ_typrelid(change->aspect.object)) != NULL;
		if (!change->is_volatility_only)
			reaction.changes = lappend(reaction.changes, change);
	}
	reaction.reason =
		((Change *) linitial(reaction.changes != NIL ? reaction.changes : changes))->description;
	if (reaction.changes != NIL && stream->rebuild == NULL)
		error = owner_try_quietly(stream, find_effect, &reaction);

	/* Making a function more volatile may be a correction, which only a new plan can follow. */
	if (stream->rebuild != NULL ||
		(stream_is_recomputable(stream) && (reaction.effect != EFFECT_NONE || is_weakened)))
	{
		error = owner_try_quietly(stream, ask_for_rebuild, &reaction);
		if (error != NULL)
			refuse_or_break(&reaction, error);
	}
	else if (reaction.effect == EFFECT_ON_STATE)
		refuse_or_break(&reaction, error);
	else
		go_on(&reaction);
	workers_wake_at_commit();
}

/* The collation that one of some Changes concerns, or InvalidOid. */
static Oid
changed_collation(List *changes)
{
	ListCell *cell;

	foreach(cell, changes)
	{
		const Change *change = lfirst(cell);

		if (change->aspect.kind == RELIES_ON_COLLATION)
			return change->aspect.object;
	}
	return InvalidOid;
}

/*
 * Whether this server can react for a stream to a collation's new version.  Each node of a cluster
 * has its own libraries, so only shards do.  A record in another format cannot be stored.
 */
static bool
can_follow_collation(const Stream *stream)
{
	if (stream_is_distributed(stream))
		return false;
	if (stream->format == STREAM_FORMAT)
		return true;
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stream \"%s\" depends on a collation that has changed", stream->name),
			errdetail("It was built by another version of streamext, so it is not rebuilt now."),
			errhint("After ALTER EXTENSION streamext UPDATE, run: REFRESH STREAM %s;",
					qualified_relation_name(stream->target)));
	return false;
}

/* Whether some Changes give the values in a stream's table other fields, and so other hashes. */
static bool
changes_stored_fields(const Stream *stream, List *changes)
{
	RelianceSet stored = {.stream = stream};

	reliances_add_columns(&stored, RELIES_ON_TYPE_FIELDS, stream->target);
	return changes_among(&stored, changes) != NIL;
}

/* Whether a stream may yet go on from its present state, as a broken one does by RESUME FORCE. */
static bool
has_state_to_keep(const Stream *stream)
{
	Progress progress = {.stream_id = stream->id};

	return stream->broken == NULL ||
		   (stream_holds_history(stream) && progress_read(&progress, GetActiveSnapshot()));
}

/*
 * If a Change alters a function's volatility, has the stream's record keep the one that its plan
 * was made for.  Returns whether the function is now more volatile than that.
 */
static bool
keep_volatility(Stream *stream, const Change *change)
{
	const char *identity;
	char planned;
	char label;

	if (change->former_volatility == '\0')
		return false;
	identity = format_procedure_qualified(change->aspect.object);
	planned = choices_volatility(stream->choices, identity);
	if (planned == '\0')
		planned = change->former_volatility;
	label = func_volatile(change->aspect.object);

	stream->choices = choices_set_volatility(stream->choices, identity, '\0');
	if (label != planned)
		stream->choices = choices_set_volatility(stream->choices, identity, planned);
	return label != planned && (planned == PROVOLATILE_IMMUTABLE || label == PROVOLATILE_VOLATILE);
}

/* The SubtransactionAction that sets a Reaction's effect.  An error leaves EFFECT_ON_STATE. */
static void
find_effect(void *arg)
{
	Reaction *reaction = arg;
	OwnerContext owner;

	reaction->effect = EFFECT_ON_STATE;
	owner = engine_become_owner(reaction->stream);
	reaction->effect = effect_of_changes(reaction->stream, reaction->changes);
	engine_leave_owner(owner);
}

/* The SubtransactionAction that has the stream of a Reaction rebuilt. */
static void
ask_for_rebuild(void *arg)
{
	const Reaction *reaction = arg;
	Stream *stream = catalog_stream_by_id(reaction->stream->id);

	if (OidIsValid(reaction->collation))
	{
		OwnerContext owner = engine_become_owner(stream);

		reindex_by_collation(stream, reaction->collation);
		engine_leave_owner(owner);
	}
	if (stream_is_distributed(stream))
		cluster_methods()->follow_change(stream, reaction->reason, reaction->replaces_view);
	else
		schedule_rebuild(stream, reaction->reason);
}

/* Lets a stream whose state is still good go on from it. */
static void
go_on(const Reaction *reaction)
{
	Stream *stream = reaction->stream;
	const ErrorData *error = NULL;

	if (reaction->changes_source_columns)
	{
		OwnerContext owner = engine_become_owner(stream);

		follow_source_columns(stream);
		engine_leave_owner(owner);
	}
	catalog_store_stream(stream);
	if (reaction->effect == EFFECT_NONE)
		return;
	if (stream_is_distributed(stream) && reaction->replaces_view)
		error = subtransaction_try(pass_on_definition, stream);
	if (error != NULL)
		refuse_or_break(reaction, error);
	else
		ereport(NOTICE,
				errmsg("stream \"%s\" keeps its past results, though %s", stream->name,
					   reaction->reason),
				errdetail("The change applies to the rows that it processes from now on."));
}

/* The SubtransactionAction that sends the query of a distributed Stream to its shards. */
static void
pass_on_definition(void *arg)
{
	cluster_methods()->follow_change(arg, NULL, true);
}

/* Deals with a stream that cannot follow a change, perhaps because of an error in planning it. */
static void
refuse_or_break(const Reaction *reaction, const ErrorData *cause)
{
	const Stream *stream = reaction->stream;

	if (stream_holds_history(stream) && !stream_is_temporary(stream) &&
		!OidIsValid(reaction->collation))
	{
		Oid table = cluster_methods()->table_of_shard(stream->target);

		ereport(
			ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("stream \"%s\" could not go on if %s", get_rel_name(table), reaction->reason),
			errdetail_internal("%s", stream_history_detail(stream)),
			errhint("Make the change under a new name, or first run: DROP STREAM %s;",
					qualified_relation_name(table)));
	}

	catalog_mark_broken(stream->id,
						cause != NULL ? psprintf("%s: %s", reaction->reason, public_message(cause))
									  : reaction->reason);
}

/* What any role may learn of an error in planning.  Only a refusal of the query quotes no data. */
static const char *
public_message(const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED ||
		error->sqlerrcode == ERRCODE_INVALID_OBJECT_DEFINITION ||
		error->sqlerrcode == ERRCODE_INVALID_RECURSION)
		return error->message;
	return psprintf("planning its query raised SQLSTATE %s", unpack_sql_state(error->sqlerrcode));
}
