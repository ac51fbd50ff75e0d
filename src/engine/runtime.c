/*
 * runtime.c
 *	  Compiles streams, and caches them until anything that they use changes.
 *
 * Compiling also checks that the stream's relations are as its plan expects, so
 * that whatever was done to them behind our back breaks the stream and not the
 * server.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "catalog/target_storage.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/profile.h"
#include "engine/refresh.h"
#include "engine/retention/retention.h"
#include "engine/runtime.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/state.h"
#include "table/scan.h"
#include "table/table.h"
#include "term/scans.h"
#include "term/term.h"
#include "util/broken.h"

/* All runtimes of this process, in CacheMemoryContext. */
static List *runtimes = NIL;
static uint64 cached_generation = 0;

/* A count of invalidations, and a ring of the latest. */
static uint64 invalidations = 0;
static CacheEntry recent_invalidations[1024];

static Runtime *compile_runtime(const Stream *stream, bool is_cached);
pg_noreturn static void report_plan_mismatch(void);
static bool is_current(Runtime *runtime);
static void follow_catalog(void);
static void replace_predecessor(Runtime *runtime);
static Stream *copy_stream(const Stream *stream);
static void find_logs(Runtime *runtime);
static bool reads_primary_key(const Source *source);
static void find_tables(Runtime *runtime);
static bool lock_all(const Oid *relids, int count, LOCKMODE lockmode, bool wait);
static void replay_invalidations(Runtime *runtime, uint64 count);
static void on_invalidation(CacheEntry entry);
static void invalidate(Runtime *runtime, CacheEntry entry);

/*
 * The cached runtime of a locked stream, or NULL if it must be compiled.  A runtime that an
 * earlier call returned may be freed, if it has become stale.
 */
Runtime *
runtime_find(const Stream *stream)
{
	ListCell *cell;

	follow_catalog();
	foreach(cell, runtimes)
	{
		Runtime *runtime = lfirst(cell);

		if (runtime->stream->id == stream->id && is_current(runtime))
			return runtime;
	}
	return NULL;
}

/* Like runtime_find(), but compiles and caches the stream if need be.  Call it as the owner. */
Runtime *
runtime_get(const Stream *stream)
{
	Runtime *runtime = runtime_find(stream);
	MemoryContext previous;

	if (runtime != NULL)
		return runtime;

	/* A worker compiles before it takes the batch's snapshot, and that may call functions. */
	PushActiveSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
	runtime = compile_runtime(stream, true);
	PopActiveSnapshot();
	replace_predecessor(runtime);
	previous = MemoryContextSwitchTo(CacheMemoryContext);
	runtimes = lappend(runtimes, runtime);
	MemoryContextSetParent(runtime->context, CacheMemoryContext);
	MemoryContextSwitchTo(previous);
	return runtime;
}

/* A runtime under the current memory context, for a record that outlives it.  It is not cached. */
Runtime *
runtime_create(const Stream *stream)
{
	return compile_runtime(stream, false);
}

/* Whether an error says that a stream's plan is not the one that its state was built for. */
bool
runtime_is_plan_mismatch(const ErrorData *error)
{
	return error->funcname != NULL && strcmp(error->funcname, "report_plan_mismatch") == 0;
}

/* Takes the locks that a batch needs; false if one is held and we are not to wait. */
bool
runtime_lock(Runtime *runtime, bool wait)
{
	ListCell *cell;

	runtime->locked_at = invalidations;
	if (!lock_all(runtime->tables, list_length(runtime->plan->tables) + 1, RowExclusiveLock, wait))
		return false;

	/* Sealing must not move a row between the snapshot and the row's retraction. */
	if (stream_uses_mars3(runtime->stream) &&
		(!runtime->plan->result->append_only || stream_retention(runtime->stream) != NULL))
	{
		foreach(cell, find_inheritance_children(runtime->stream->target, NoLock))
		{
			if (!lock_all(&lfirst_oid(cell), 1, RowExclusiveLock, wait))
				return false;
		}
	}

	/* Captured changes need not wait for REFRESH MATERIALIZED VIEW. */
	runtime->lacks_polled = false;
	foreach(cell, runtime->dependencies.relations)
	{
		if (lock_all(&lfirst_oid(cell), 1, AccessShareLock, wait))
			continue;
		if (!list_member_oid(runtime->polled_only, lfirst_oid(cell)))
			return false;
		runtime->lacks_polled = true;
	}
	return true;
}

/*
 * Locks the partitions of a stream's sources after the batch's snapshot has been taken, without
 * waiting.  Returns false if a lock is held, or if TRUNCATE, a rewrite or ATTACH may have come
 * between the snapshot and the lock.  Each of those invalidates the table.
 */
bool
runtime_lock_source_partitions(const Runtime *runtime)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, runtime->plan->sources)
	{
		Oid relid = ((Source *) lfirst(cell))->facts.relid;

		if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
			tables = list_concat(tables, find_all_inheritors(relid, NoLock, NULL));
	}
	if (tables == NIL)
		return true;
	foreach(cell, tables)
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			return false;
	}

	if (invalidations - runtime->locked_at > lengthof(recent_invalidations))
		return false;
	for (uint64 count = runtime->locked_at; count < invalidations; count++)
	{
		CacheEntry entry = recent_invalidations[count % lengthof(recent_invalidations)];

		if (entry.cache == RELATION_CACHE &&
			(!OidIsValid(entry.hash) || list_member_oid(tables, entry.hash)))
			return false;
	}
	return true;
}

/* A new runtime under the current memory context.  One that is to be cached has its own record. */
static Runtime *
compile_runtime(const Stream *stream, bool is_cached)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "streamext runtime", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Runtime *runtime = palloc0(sizeof(Runtime));
	uint64 seen = invalidations;
	Query *definition;

	delta_scan_init();
	runtime->context = context;
	runtime->stream = is_cached ? copy_stream(stream) : unconstify(Stream *, stream);
	definition = engine_definition(stream, &runtime->dependencies.relations);
	if (is_cached)
		runtime->watch = catalog_watch_create(stream, definition, runtime->dependencies.relations);
	runtime->plan = engine_compile(runtime->stream, definition);
	if (!engine_plan_fits_state(runtime->stream, runtime->plan))
		report_plan_mismatch();
	runtime->plan_id = profile_plan_id(runtime->stream);
	runtime->terms.tables_read = engine_tables_read(runtime->plan);
	runtime->dependencies.relations =
		list_concat(runtime->dependencies.relations, runtime->terms.tables_read);
	runtime->polled_only = refresh_only_tables(runtime->plan);
	find_logs(runtime);
	find_tables(runtime);
	runtime->expiry = expiry_compile(stream, runtime->plan);

	runtime->terms.plan = runtime->plan;
	runtime->terms.tables = runtime->tables;
	runtime->terms.dependencies = &runtime->dependencies;
	term_cache_init(&runtime->terms);
	if (is_cached)
		replay_invalidations(runtime, seen);
	MemoryContextSwitchTo(previous);
	return runtime;
}

/* Whether nothing has changed that a cached runtime depends on. */
static bool
is_current(Runtime *runtime)
{
	if (runtime->has_unchecked_roles && !runtime->dependencies.stale)
	{
		uint64 seen = invalidations;

		if (catalog_watch_roles_have_changed(runtime->watch))
			runtime->dependencies.stale = true;
		runtime->has_unchecked_roles = false;
		replay_invalidations(runtime, seen);
	}
	return !runtime->dependencies.stale;
}

/*
 * Frees the stale runtimes if the stream catalog has changed, as those of dropped streams are.  A
 * change to a stream's record invalidates its view, and so its runtime.
 */
static void
follow_catalog(void)
{
	uint64 generation = catalog_generation();
	ListCell *cell;

	if (cached_generation == 0)
		catalog_watch_register(on_invalidation);
	if (generation == cached_generation)
		return;
	foreach(cell, runtimes)
	{
		Runtime *runtime = lfirst(cell);

		if (!runtime->dependencies.stale)
			continue;
		runtimes = foreach_delete_current(runtimes, cell);
		MemoryContextDelete(runtime->context);
	}
	cached_generation = generation;
}

/*
 * Frees the stream's stale runtime, but keeps its hints.  Every vacuum makes a runtime
 * stale, and under an old snapshot it is slow to find each row anew.
 */
static void
replace_predecessor(Runtime *runtime)
{
	ListCell *cell;

	foreach(cell, runtimes)
	{
		Runtime *old = lfirst(cell);
		int ntables = Min(list_length(old->plan->tables), list_length(runtime->plan->tables)) + 1;

		if (old->stream->id != runtime->stream->id)
			continue;
		for (int i = 0; i < ntables; i++)
		{
			if (old->tables[i] == runtime->tables[i] && old->hints[i] != NULL &&
				runtime->hints[i] != NULL)
				row_hints_copy(runtime->hints[i], old->hints[i]);
		}
		runtimes = foreach_delete_current(runtimes, cell);
		MemoryContextDelete(old->context);
	}
}

/* The stream's record, in the current memory context. */
static Stream *
copy_stream(const Stream *stream)
{
	Stream *copy = catalog_stream_by_id(stream->id);

	if (copy == NULL)
		elog(ERROR, "stream %d was dropped while it was locked", stream->id);
	return copy;
}

/* Finds the log of each source, and checks that it gets what the plan reads. */
static void
find_logs(Runtime *runtime)
{
	ListCell *cell;

	runtime->logs = palloc0(list_length(runtime->plan->sources) * sizeof(Oid));
	foreach(cell, runtime->plan->sources)
	{
		const Source *source = lfirst(cell);
		const StreamSource *entry = stream_source(runtime->stream, source->facts.relid);
		Oid *log = &runtime->logs[foreach_current_index(cell)];

		if (!engine_source_is_logged(runtime->stream, source) ||
			!capture_is_intact(entry->relid, entry->log_id))
			report_broken(psprintf("changes to \"%s\" are not being captured",
								   get_rel_name(source->facts.relid)));
		*log = internal_relid(log_table_name(entry->log_id));
		runtime->dependencies.relations = lappend_oid(runtime->dependencies.relations, *log);
		if (reads_primary_key(source))
			runtime->terms.keyed_sources =
				bms_add_member(runtime->terms.keyed_sources, source->changes->id);
	}
}

/*
 * Whether a source's key is read, and is still its table's primary key.  That of a
 * partitioned table does not count, as it can exist before it is enforced.
 */
static bool
reads_primary_key(const Source *source)
{
	const Collection *changes = source->changes;
	Bitmapset *key = NULL;
	Oid constraint;
	ListCell *cell;

	if (!changes->unique || get_rel_relkind(source->facts.relid) != RELKIND_RELATION)
		return false;
	foreach(cell, changes->key)
	{
		if (!bms_is_member(lfirst_int(cell), changes->attnums))
			return false;
		key = bms_add_member(key, lfirst_int(cell) - FirstLowInvalidHeapAttributeNumber);
	}
	return bms_equal(key, get_primary_key_attnos(source->facts.relid, false, &constraint));
}

/* Finds the target and the state tables. */
static void
find_tables(Runtime *runtime)
{
	const StreamPlan *plan = runtime->plan;
	int count = list_length(plan->tables) + 1;
	bool has_groups = false;
	ListCell *cell;

	foreach(cell, plan->tables)
		has_groups |= ((StateTable *) lfirst(cell))->is_folded;

	runtime->tables = palloc(count * sizeof(Oid));
	runtime->hints = palloc0(count * sizeof(RowHints *));
	for (int number = 0; number < count; number++)
	{
		const StateTable *table = number > 0 ? list_nth(plan->tables, number - 1) : NULL;
		Oid relid = table != NULL ? internal_relid(state_table_name(runtime->stream->id, number))
								  : runtime->stream->target;

		if (!OidIsValid(relid))
			report_broken("a state table is gone");
		check_table_columns(relid, table != NULL ? state_table_columns(table) : plan->result->desc);
		runtime->tables[number] = relid;
		runtime->dependencies.relations = lappend_oid(runtime->dependencies.relations, relid);
		if (table == NULL || table->is_updated)
			runtime->hints[number] =
				row_hints_create(has_groups && (table == NULL || !table->is_packed));
		if (table != NULL && table->is_joined)
			runtime->terms.tables_read = lappend_oid(runtime->terms.tables_read, relid);
	}
}

/* Locks some relations; false if one is held and we are not to wait. */
static bool
lock_all(const Oid *relids, int count, LOCKMODE lockmode, bool wait)
{
	for (int i = 0; i < count; i++)
	{
		if (wait)
			LockRelationOid(relids[i], lockmode);
		else if (!ConditionalLockRelationOid(relids[i], lockmode))
			return false;
	}
	return true;
}

/*
 * Applies the invalidations since some count to a runtime whose privileges were being checked
 * meanwhile.  Locks do not keep out a REVOKE, and it is not known which checks have seen it.
 */
static void
replay_invalidations(Runtime *runtime, uint64 count)
{
	if (invalidations - count > lengthof(recent_invalidations))
		runtime->dependencies.stale = true;
	for (; count < invalidations && !runtime->dependencies.stale; count++)
		invalidate(runtime, recent_invalidations[count % lengthof(recent_invalidations)]);
	runtime->dependencies.stale |= runtime->has_unchecked_roles;
}

/* The callback for all invalidations, which marks the runtimes that they concern. */
static void
on_invalidation(CacheEntry entry)
{
	ListCell *cell;

	recent_invalidations[invalidations++ % lengthof(recent_invalidations)] = entry;
	foreach(cell, runtimes)
		invalidate(lfirst(cell), entry);
}

/* Marks a runtime if an invalidation concerns it, or may. */
static void
invalidate(Runtime *runtime, CacheEntry entry)
{
	if (entry.cache == RELATION_CACHE)
		runtime->dependencies.stale |=
			!OidIsValid(entry.hash) || list_member_oid(runtime->dependencies.relations, entry.hash);
	else if (catalog_watch_is_role_entry(entry))
		runtime->has_unchecked_roles = true;
	else
		runtime->dependencies.stale |= catalog_watch_includes(runtime->watch, entry);
}

/* Raises the error for a stream whose plan is not the one that its state was built for. */
static void
report_plan_mismatch(void)
{
	ereport(ERROR, errcode(ERRCODE_STREAM_FORMAT_MISMATCH),
			errmsg("the stream's state was built for another plan"),
			errhint("Install the version of streamext that built it, or run REFRESH STREAM."));
}
