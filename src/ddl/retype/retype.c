/*
 * retype.c
 *	  Lets ALTER TABLE change the type of a column that streams depend on.  See README.md.
 *
 * Before a table's columns change, the streams that depend on them are "detached": their queries
 * are taken out of their views.  Afterwards each is attached again, from the top down.  That may
 * change the columns of its own table, and so detach the streams below.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "build/build.h"
#include "capture/capture.h"
#include "capture/install.h"
#include "capture/logical/claim.h"
#include "catalog/ddl.h"
#include "catalog/graph.h"
#include "catalog/history.h"
#include "catalog/names.h"
#include "catalog/temporary.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "ddl/meaning/meaning.h"
#include "ddl/meaning/omitted_casts.h"
#include "ddl/retype/reanalyze.h"
#include "ddl/retype/retype.h"
#include "ddl/retype/retype_target.h"
#include "ddl/retype/type_change.h"
#include "ddl/retype/widen_state.h"
#include "ddl/retype/written_query.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "util/relation.h"
#include "util/subtransaction.h"
#include "worker/worker.h"

#define WIDENING_HINT                                                                              \
	"It can follow a change to a longer varchar, text, a larger integer or more digits, without "  \
	"USING."

struct Retyping
{
	Oid relid;
	List *added;			 /* the names of the columns that the statement adds */
	List *dropped;			 /* the names of those that it has yet to drop */
	const TypeChange *first; /* of the statement's changes that concern a stream */
	List *detached;			 /* DetachedStreams */
	List *refilled;			 /* those that are attached again, and to be rebuilt */
};

/* A stream whose view lacks its query. */
typedef struct DetachedStream
{
	Retyping *retyping;
	Stream *stream;		 /* its record, as it was */
	List *dependencies;	 /* the ObjectAddresses that its query depended on */
	TypeChangeKind kind; /* of the changes that concern it, the one that keeps least */
	bool is_own;		 /* the user has the privileges of its owner */
	bool is_recomputable;
	bool is_written; /* its text can be analyzed again, in place of "query" */
	char *query;
	Query *former;		 /* as it was stored */
	List *omitted_casts; /* what "query" lacks of the text */
	NarrowStream narrow; /* unless its state has been dropped */
} DetachedStream;

static void detach_dependents(Retyping *retyping, Oid relid, List *changes);
static DetachedStream *find_stream_among(List *streams, int32 stream_id);
static bool falls_with_column(const Retyping *retyping, const Stream *stream, List *tables);
static List *query_dependencies(const Stream *stream);
static bool depends_on_column(const Stream *stream, List *dependencies, Oid relid,
							  const TypeChange *change);
static void follow_change(Retyping *retyping, int32 stream_id, const TypeChange *change);
static bool is_trusted_type(const TypeChange *change, const Stream *stream);
static void end_subscription(Stream *stream, const TypeChange *change);
static void detach(void *arg);
static DetachedStream *take_topmost(Retyping *retyping);
static void attach(void *arg);
static void convert_state(void *arg);
static void check_target_widens(List *changes);
static void rebuild_group(const Retyping *retyping, int32 stream_id);
static void run_for_stream(SubtransactionAction action, DetachedStream *detached);
pg_noreturn static void refuse_for_error(const DetachedStream *detached, const ErrorData *error);
pg_noreturn static void refuse(const DetachedStream *detached, const char *detail,
							   const char *hint);
static List *sources_at_or_below(Oid relid);

/*
 * Prepares for those of an ALTER TABLE's subcommands that change types, or refuses them.  The table
 * is locked.  Returns NULL if they concern no stream.
 */
Retyping *
retype_begin(Oid relid, List *commands)
{
	List *changes = type_changes_of_commands(relid, commands);
	Retyping *retyping;
	ListCell *cell;

	if (changes == NIL)
		return NULL;
	retyping = palloc0(sizeof(Retyping));
	retyping->relid = relid;
	retyping->added = commands_column_names(commands, AT_AddColumn);
	retyping->dropped = commands_column_names(commands, AT_DropColumn);
	PushActiveSnapshot(GetLatestSnapshot());
	detach_dependents(retyping, relid, changes);

	/* Under logical capture, a rewrite would hide what this transaction has changed so far. */
	if (retyping->first != NULL)
	{
		foreach(cell, sources_at_or_below(relid))
			capture_claim(((StreamSource *) lfirst(cell))->relid,
						  ((StreamSource *) lfirst(cell))->log_id);
	}
	PopActiveSnapshot();
	return retyping->first != NULL ? retyping : NULL;
}

/* Has the streams follow an ALTER TABLE that has run, or raises. */
void
retype_finish(Retyping *retyping)
{
	ListCell *cell;
	ListCell *leaf;

	retyping->dropped = NIL;
	foreach(cell, sources_at_or_below(retyping->relid))
	{
		const StreamSource *source = lfirst(cell);

		foreach(leaf, capture_leaves(source->relid, NoLock))
			capture_cut(lfirst_oid(leaf), source->log_id);
	}

	PushActiveSnapshot(GetLatestSnapshot());
	while (retyping->detached != NIL)
		run_for_stream(attach, take_topmost(retyping));
	foreach(cell, retyping->refilled)
	{
		const DetachedStream *refilled = lfirst(cell);

		if (refilled->is_own && catalog_stream_by_id(refilled->stream->id)->rebuild != NULL)
			rebuild_group(retyping, refilled->stream->id);
	}
	PopActiveSnapshot();
	workers_wake_at_commit();
}

/* Detaches the streams that depend on columns which are to change in a table and its children. */
static void
detach_dependents(Retyping *retyping, Oid relid, List *changes)
{
	List *tables = find_all_inheritors(relid, AccessExclusiveLock, NULL);
	ListCell *cell;
	ListCell *change;
	ListCell *table;

	foreach(cell, list_concat(catalog_all_streams(), catalog_distributed_streams()))
	{
		const Stream *stream = lfirst(cell);
		const DetachedStream *detached = find_stream_among(retyping->detached, stream->id);
		List *dependencies = detached != NULL ? detached->dependencies : query_dependencies(stream);

		foreach(change, changes)
		{
			bool depends = false;

			foreach(table, tables)
				depends |=
					depends_on_column(stream, dependencies, lfirst_oid(table), lfirst(change));
			if (depends && !falls_with_column(retyping, stream, tables))
				follow_change(retyping, stream->id, lfirst(change));
		}
	}
}

/*
 * Whether a stream, or one above it, names a column that the statement drops from these tables.  It
 * must keep its query, so that PostgreSQL drops it or asks for CASCADE before any type changes.
 */
static bool
falls_with_column(const Retyping *retyping, const Stream *stream, List *tables)
{
	ListCell *name;
	ListCell *above;
	ListCell *cell;

	foreach(name, retyping->dropped)
	{
		foreach(above, catalog_with_streams_above(stream))
		{
			foreach(cell, query_dependencies(lfirst(above)))
			{
				const ObjectAddress *object = lfirst(cell);

				if (object->classId == RelationRelationId && object->objectSubId > 0 &&
					list_member_oid(tables, object->objectId) &&
					(object->objectId == retyping->relid ||
					 get_rel_relispartition(object->objectId)) &&
					object->objectSubId == get_attnum(object->objectId, strVal(lfirst(name))))
					return true;
			}
		}
	}
	return false;
}

/* The one of some DetachedStreams that has an ID, or NULL. */
static DetachedStream *
find_stream_among(List *streams, int32 stream_id)
{
	ListCell *cell;

	foreach(cell, streams)
	{
		if (((DetachedStream *) lfirst(cell))->stream->id == stream_id)
			return lfirst(cell);
	}
	return NULL;
}

/* The ObjectAddresses of what a stream's query depends on.  A subscriber has no query. */
static List *
query_dependencies(const Stream *stream)
{
	Oid view = internal_relid(definition_name(stream->id));

	if (!OidIsValid(view))
		return NIL;
	return ddl_dependencies(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, true));
}

/*
 * Whether a stream names a column, relies on it as part of a key, or has it in a whole row.  For a
 * recomputable stream, the last is a change of meaning, which ddl/meaning/ follows.  But that sees
 * only types, and USING can rewrite a column in the type that it has.
 */
static bool
depends_on_column(const Stream *stream, List *dependencies, Oid relid, const TypeChange *change)
{
	AttrNumber attnum = get_attnum(relid, change->column);
	const StreamSource *source = stream_source(stream, relid);
	Oid constraint;
	bool is_in_key = bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber,
								   get_primary_key_attnos(relid, false, &constraint));
	ListCell *cell;

	foreach(cell, dependencies)
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId == RelationRelationId && object->objectId == relid &&
			object->objectSubId == attnum)
			return true;
		if (object->classId == ConstraintRelationId && is_in_key && object->objectId == constraint)
			return true;
	}
	return source != NULL && bms_is_member(attnum, source->read_columns) &&
		   (stream_is_temporary(stream) || !stream_is_recomputable(stream) ||
			(change->kind == TYPE_REPLACED && change->type == change->former_type));
}

/* Detaches a stream, unless it is already, for a change that concerns it.  Raises if it cannot. */
static void
follow_change(Retyping *retyping, int32 stream_id, const TypeChange *change)
{
	DetachedStream *detached = find_stream_among(retyping->detached, stream_id);
	bool is_new = detached == NULL;

	if (is_new)
	{
		Stream *stream;

		(void) engine_lock_group(stream_id);
		stream = catalog_stream_by_id(stream_id);
		if (stream == NULL || stream->name == NULL)
			return;
		if (stream_is_temporary(stream))
		{
			end_subscription(stream, change);
			return;
		}
		stream_check_format(stream);

		detached = palloc(sizeof(DetachedStream));
		*detached = (DetachedStream){
			.retyping = retyping,
			.stream = stream,
			.dependencies = query_dependencies(stream),
			.is_own = pg_class_ownercheck(stream->target, GetUserId()),
			.is_recomputable = stream_is_recomputable(stream) ||
							   (stream->rebuild != NULL && !stream_holds_history(stream))};
		retyping->detached = lappend(retyping->detached, detached);
		if (retyping->first == NULL)
			retyping->first = change;
	}
	detached->kind = Max(detached->kind, change->kind);

	if (stream_is_distributed(detached->stream))
		refuse(detached, "It is distributed.", NULL);
	if (!detached->is_own && !is_trusted_type(change, detached->stream))
		refuse(detached,
			   psprintf("It would run the code of type %s with the privileges of its own owner.",
						format_type_be(change->type)),
			   "A role with those privileges can make this change.");
	if (change->kind == TYPE_REPLACED && !detached->is_recomputable)
		refuse(detached,
			   psprintf("%s  The change to %s does more than widen it.",
						stream_holds_history(detached->stream)
							? stream_history_detail(detached->stream)
							: "It reads lookups or calls functions that may not give the same "
							  "result again.",
						change->description),
			   WIDENING_HINT);
	if (is_new)
		run_for_stream(detach, detached);
}

/*
 * Whether a change brings no type whose owner could gain a stream's privileges by it, as through a
 * domain's constraint or a cast.
 */
static bool
is_trusted_type(const TypeChange *change, const Stream *stream)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(change->type));
	Oid type_owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", change->type);
	type_owner = ((Form_pg_type) GETSTRUCT(tuple))->typowner;
	ReleaseSysCache(tuple);
	return change->type == change->former_type ||
		   has_privs_of_role(type_owner, relation_owner(stream->target));
}

/* Ends a SUBSCRIBE that cannot go on after a change, so that it does not hold up the statement. */
static void
end_subscription(Stream *stream, const TypeChange *change)
{
	bool has_query = OidIsValid(internal_relid(definition_name(stream->id)));

	if (!has_query && change->kind == TYPE_LENGTHENED)
		return;
	if (has_query)
	{
		OwnerContext owner = engine_become_owner(stream);

		(void) definition_take_out(stream);
		engine_leave_owner(owner);
	}
	stream->broken = psprintf("the type of %s was changed", change->description);
	catalog_store_stream(stream);
	workers_wake_at_commit();
}

/* The SubtransactionAction that detaches a DetachedStream.  It runs no batch until attached. */
static void
detach(void *arg)
{
	DetachedStream *detached = arg;
	Stream stopped = *detached->stream;
	OwnerContext owner = engine_become_owner(&stopped);

	detached->is_written =
		written_query_is_current(&stopped) &&
		written_query_ignores_columns(
			&stopped, list_concat_copy(detached->retyping->added, detached->retyping->dropped));
	if (!detached->is_written)
	{
		detached->former = copyObject(engine_stored_query(&stopped));
		detached->omitted_casts = omitted_casts_find(&stopped);
	}

	/* A column that only gets longer needs no rewrite, and should cost no refill either. */
	if (!detached->is_recomputable ||
		(detached->kind == TYPE_LENGTHENED && stopped.broken == NULL && stopped.rebuild == NULL))
		detached->narrow = widen_state_begin(&stopped);
	else
		drop_state_tables(&stopped);
	detached->query = definition_take_out(&stopped);
	engine_leave_owner(owner);

	stopped.broken = "the type of a column is being changed";
	catalog_store_stream(&stopped);
}

/* Removes from the DetachedStreams one that is below none of the others, and returns it. */
static DetachedStream *
take_topmost(Retyping *retyping)
{
	DetachedStream *topmost = NULL;
	int fewest = INT_MAX;
	ListCell *cell;

	/* A stream has more streams above it than any of those has. */
	foreach(cell, retyping->detached)
	{
		DetachedStream *detached = lfirst(cell);
		int above = list_length(catalog_with_streams_above(detached->stream));

		if (above < fewest)
		{
			topmost = detached;
			fewest = above;
		}
	}
	retyping->detached = list_delete_ptr(retyping->detached, topmost);
	return topmost;
}

/*
 * The SubtransactionAction that gives a DetachedStream its query again, and converts or refills it.
 */
static void
attach(void *arg)
{
	DetachedStream *detached = arg;
	Retyping *retyping = detached->retyping;
	Stream *stream = detached->stream;
	OwnerContext owner = engine_become_owner(stream);
	Query *query = detached->is_written ? written_query_analyze(stream)
										: definition_reanalyze(detached->query);
	List *changes = type_changes_to_query(stream->target, query);
	bool is_converted = !detached->is_recomputable;

	definition_put_back(stream, query);
	if (!detached->is_written)
	{
		omitted_casts_check(detached->omitted_casts, detached->former, engine_stored_query(stream));
		stream->query_text =
			omitted_casts_append(meaning_deparse_definition(stream), detached->omitted_casts);
	}
	if (!detached->is_recomputable)
	{
		widen_state_check_query(&detached->narrow, stream);
		check_target_widens(changes);
	}
	engine_leave_owner(owner);

	if (changes != NIL)
		detach_dependents(retyping, stream->target, changes);

	owner = engine_become_owner(stream);
	if (changes != NIL)
		retype_target(stream, changes);
	if (!detached->is_recomputable)
		convert_state(detached);
	else if (detached->narrow.plan != NULL && detached->kind == TYPE_LENGTHENED &&
			 type_changes_kind(changes) != TYPE_REPLACED)
		is_converted = subtransaction_try(convert_state, detached) == NULL;
	engine_leave_owner(owner);

	if (is_converted)
		return;
	schedule_rebuild(stream, psprintf("the type of %s was changed", retyping->first->description));
	retyping->refilled = lappend(retyping->refilled, detached);
}

/* The SubtransactionAction that converts the state of a DetachedStream, and records the stream. */
static void
convert_state(void *arg)
{
	const DetachedStream *detached = arg;
	Stream stream = *detached->stream;

	widen_state(&detached->narrow, &stream);
}

/* Raises unless the rows of a stream's table keep their values under these TypeChanges. */
static void
check_target_widens(List *changes)
{
	ListCell *cell;

	foreach(cell, changes)
	{
		const TypeChange *change = lfirst(cell);

		if (change->kind == TYPE_REPLACED)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("its column \"%s\" would change from %s to %s", change->column,
						   format_type_with_typemod(change->former_type, change->former_typmod),
						   format_type_with_typemod(change->type, change->typmod)));
	}
}

/*
 * Carries out the rebuilds that have been scheduled in the group of a stream, even of paused
 * streams.  Another role's are left to a worker, away from this session's settings.
 */
static void
rebuild_group(const Retyping *retyping, int32 stream_id)
{
	List *group = engine_lock_group(stream_id);
	BatchResult *results;
	ListCell *cell;

	foreach(cell, group)
	{
		Stream *stream = lfirst(cell);

		if (find_stream_among(retyping->refilled, stream->id) != NULL)
			stream->paused = false;
	}
	results = engine_catch_up(group, InvalidOid);
	PopActiveSnapshot();

	foreach(cell, group)
	{
		const DetachedStream *refilled =
			find_stream_among(retyping->refilled, ((Stream *) lfirst(cell))->id);

		if (refilled != NULL && results[foreach_current_index(cell)].outcome == BATCH_FAILED)
			refuse_for_error(refilled, results[foreach_current_index(cell)].error);
	}
}

/* Runs an action on a DetachedStream, and refuses the statement if that fails. */
static void
run_for_stream(SubtransactionAction action, DetachedStream *detached)
{
	ErrorData *error = owner_try_quietly(detached->stream, action, detached);

	if (error == NULL)
		return;

	/* A refusal already names a stream, which is further down. */
	if (error->funcname != NULL && strcmp(error->funcname, "refuse") == 0)
		ReThrowError(error);
	refuse_for_error(detached, error);
}

/* Refuses the statement for a stream's error.  Another role sees only one that quotes no data. */
static void
refuse_for_error(const DetachedStream *detached, const ErrorData *error)
{
	if (!detached->is_own && error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED &&
		error->sqlerrcode != ERRCODE_UNDEFINED_FUNCTION)
		refuse(detached, psprintf("Reason: SQLSTATE %s.", unpack_sql_state(error->sqlerrcode)),
			   NULL);
	refuse(detached,
		   psprintf("Reason: %s.%s%s", error->message, error->detail != NULL ? "\n" : "",
					error->detail != NULL ? error->detail : ""),
		   error->funcname != NULL && strcmp(error->funcname, "omitted_casts_check") == 0
			   ? error->hint
			   : NULL);
}

/* Refuses the statement because of a stream.  The hint, if any, comes before the usual one. */
static void
refuse(const DetachedStream *detached, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot alter type of %s because stream \"%s\" could not follow",
				   detached->retyping->first->description, detached->stream->name),
			errdetail_internal("%s", detail),
			errhint("%s%sAdd a column of the new type instead, or first run: DROP STREAM %s;",
					hint != NULL ? hint : "", hint != NULL ? "  " : "",
					qualified_relation_name(detached->stream->target)));
}

/* One StreamSource for a locked table, and for each of its partitions, that some stream reads. */
static List *
sources_at_or_below(Oid relid)
{
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
		sources = list_concat(sources, list_truncate(catalog_readers_of(lfirst_oid(cell)), 1));
	return sources;
}
