/*
 * detach.c
 *	  Finds the streams that a change of type concerns, and takes their queries out of their views.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "rewrite/rewriteSupport.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "build/build.h"
#include "catalog/ddl.h"
#include "catalog/graph.h"
#include "catalog/history.h"
#include "catalog/names.h"
#include "catalog/temporary.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "ddl/meaning/omitted_casts.h"
#include "ddl/retype/detach.h"
#include "ddl/retype/detached_stream.h"
#include "ddl/retype/reanalyze.h"
#include "ddl/retype/written_query.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "util/relation.h"
#include "worker/worker.h"

#define WIDENING_HINT                                                                              \
	"It can follow a change to a longer varchar, text, a larger integer or more digits, without "  \
	"USING."

static bool falls_with_column(const Retyping *retyping, const Stream *stream, List *tables);
static List *query_dependencies(const Stream *stream);
static bool depends_on_column(const Stream *stream, List *dependencies, Oid relid,
							  const TypeChange *change);
static void follow_change(Retyping *retyping, int32 stream_id, const TypeChange *change);
static bool is_trusted_type(const TypeChange *change, const Stream *stream);
static void end_subscription(Stream *stream, const TypeChange *change);
static void detach(void *arg);

/* Detaches the streams that depend on columns which are to change in a table and its children. */
void
detach_dependents(Retyping *retyping, Oid relid, List *changes)
{
	List *tables = find_all_inheritors(relid, AccessExclusiveLock, NULL);
	ListCell *cell;
	ListCell *change;
	ListCell *table;

	foreach(cell, list_concat(catalog_all_streams(), catalog_distributed_streams()))
	{
		const Stream *stream = lfirst(cell);
		const DetachedStream *detached = detached_stream_find(retyping->detached, stream->id);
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
	DetachedStream *detached = detached_stream_find(retyping->detached, stream_id);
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
		detached_stream_refuse(detached, "It is distributed.", NULL);
	if (!detached->is_own && !is_trusted_type(change, detached->stream))
		detached_stream_refuse(
			detached,
			psprintf("It would run the code of type %s with the privileges of its own owner.",
					 format_type_be(change->type)),
			"A role with those privileges can make this change.");
	if (change->kind == TYPE_REPLACED && !detached->is_recomputable)
		detached_stream_refuse(
			detached,
			psprintf("%s  The change to %s does more than widen it.",
					 stream_holds_history(detached->stream)
						 ? stream_history_detail(detached->stream)
						 : "It reads lookups or calls functions that may not give the same "
						   "result again.",
					 change->description),
			WIDENING_HINT);
	if (is_new)
		detached_stream_run(detach, detached);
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
