/*
 * restore.c
 *	  Makes streams again of the tables and views that a restore has brought.
 *
 * Until then the catalog knows nothing of them, so nothing is captured and nothing
 * is refused.  A stream resumes from its frontier if all the rows that it needs have
 * come.  If none has, as from a schema-only dump, it is built anew.  Otherwise it is
 * broken.  pg_upgrade carries the catalog's files, so it lacks only dependencies.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/portability.h"
#include "build/row_security.h"
#include "build/sources.h"
#include "catalog/ddl.h"
#include "catalog/dump_snapshot.h"
#include "catalog/graph.h"
#include "catalog/history.h"
#include "catalog/locale.h"
#include "catalog/manifest.h"
#include "catalog/names.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "catalog/unpublished.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/changes/keeping.h"
#include "engine/engine.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "log/frontier.h"
#include "log/log.h"
#include "log/progress.h"
#include "restore/restore.h"
#include "upgrade/upgrade.h"
#include "util/subtransaction.h"
#include "worker/worker.h"

/* What is known of one restored stream while it is adopted. */
typedef struct Adoption
{
	Oid view;
	bool is_alone;		/* the database had no streams, whose numbers the dump's could clash with */
	Manifest *manifest; /* NULL if it stays a plain table */
	const char *trouble; /* why it cannot resume */
	bool is_rebuilt;
	bool was_upgraded; /* from an earlier release */
	Oid written;	   /* one of its tables that another session wrote during the restore */
} Adoption;

static void adopt(void *arg);
static void record_dependencies(const Manifest *manifest, Oid view);
static void protect_expanded(void *arg);
static void adopt_log(const Adoption *adoption, StreamSource *source);
static void check_restored_rows(Adoption *adoption);
static bool all_have_rows(List *tables, Snapshot snapshot);
static bool has_any_rows(const Stream *stream, Snapshot snapshot);
static void resume_restored_stream(void *arg);
static void report_broken_stream(const Adoption *adoption);

/* Adopts every definition that the catalog does not know. */
void
restore_adopt_streams(void)
{
	bool is_alone = catalog_all_streams() == NIL;
	List *adoptions = NIL;
	ListCell *group;
	ListCell *member;
	ListCell *cell;

	foreach(cell, restore_loose_relations(RELKIND_VIEW))
	{
		Adoption *adoption = palloc(sizeof(Adoption));
		const ErrorData *error;

		*adoption = (Adoption){.view = lfirst_oid(cell), .is_alone = is_alone};
		error = subtransaction_try(adopt, adoption);
		if (error != NULL)
			ereport(IsBinaryUpgrade ? ERROR : WARNING, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("could not restore the stream of \"%s\": %s",
						   get_rel_name(adoption->view), error->message),
					errhint("Its table is now a plain one."));
		else if (adoption->manifest != NULL)
			adoptions = lappend(adoptions, adoption);
	}
	unpublish_internal_tables();
	if (IsBinaryUpgrade)
		return;
	restore_drop_leftovers();

	foreach(group, catalog_stream_groups(catalog_all_streams()))
	{
		foreach(member, (List *) lfirst(group))
		{
			foreach(cell, adoptions)
			{
				Adoption *adoption = lfirst(cell);
				const ErrorData *error;

				if (adoption->manifest->stream.id != ((Stream *) lfirst(member))->id)
					continue;
				error = subtransaction_try(resume_restored_stream, adoption);
				if (error != NULL)
					adoption->trouble = psprintf("its restore failed: %s", error->message);
				if (adoption->trouble != NULL)
					report_broken_stream(adoption);
			}
		}
	}
	workers_wake_at_commit();
}

/* Records a stream, as broken for now, unless it lacks its table or a source. */
static void
adopt(void *arg)
{
	Adoption *adoption = arg;
	const char *text = manifest_text(adoption->view);
	Manifest *manifest = text != NULL ? manifest_read(text) : NULL;
	Stream *stream = manifest != NULL ? &manifest->stream : NULL;
	ListCell *cell;

	if (stream == NULL || stream->name == NULL ||
		adoption->view != internal_relid(definition_name(stream->id)) ||
		catalog_stream_by_target(stream->target) != NULL ||
		(stream_is_temporary(stream) && !IsBinaryUpgrade))
		return;
	if (stream_is_distributed(stream) && !IsBinaryUpgrade)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("\"%s\" was distributed, and a dump does not carry its shards' state",
					   stream->name));
	record_dependencies(manifest, adoption->view);
	if (!stream_is_distributed(stream))
	{
		foreach(cell, stream->sources)
			adopt_log(adoption, lfirst(cell));
	}
	if (IsBinaryUpgrade)
	{
		keeping_adopt(stream, true);
		(void) subtransaction_try(protect_expanded, stream);
		return;
	}

	adoption->manifest = manifest;
	adoption->written = restore_written_table(stream);
	check_restored_rows(adoption);
	if (manifest->time_column != 0 && retention_state_read(stream->id, NULL) == NULL)
		retention_state_create(stream->id, manifest->time_column);
	pass_on_ownership(stream);
	pass_on_row_security(stream);
	stream->broken = "its restore has not finished";
	catalog_store_stream(stream);
	adoption->was_upgraded = upgrade_record(stream);
	(void) subtransaction_try(protect_expanded, stream);
}

/* Protects what a Stream's expanded functions read.  If that fails, its first batch says why. */
static void
protect_expanded(void *arg)
{
	const Stream *stream = arg;
	OwnerContext owner;

	if (stream->format != STREAM_FORMAT)
		return;
	owner = engine_become_owner(stream);
	sources_protect_expanded(stream);
	engine_leave_owner(owner);
}

/* Records what CREATE STREAM did, and no statement of a dump can. */
static void
record_dependencies(const Manifest *manifest, Oid view)
{
	const Stream *stream = &manifest->stream;
	ObjectAddress rule = {.classId = RewriteRelationId,
						  .objectId = get_rewrite_oid(view, ViewSelectRuleName, false)};
	ListCell *cell;

	foreach(cell, lcons_oid(view, stream_state_tables(stream->id)))
		ddl_depend(RelationRelationId, lfirst_oid(cell), stream->target, DEPENDENCY_INTERNAL);
	foreach(cell, manifest->indexes)
	{
		if (OidIsValid(lfirst_oid(cell)))
			ddl_depend(RelationRelationId, lfirst_oid(cell), view, DEPENDENCY_AUTO);
	}
	foreach(cell, manifest->keyed_sources)
	{
		ObjectAddress key = {.classId = ConstraintRelationId};

		if (get_primary_key_attnos(lfirst_oid(cell), false, &key.objectId) != NULL)
			recordDependencyOn(&rule, &key, DEPENDENCY_NORMAL);
	}
}

/* Ties a log to its source, once.  A stream whose own log cannot serve is given another. */
static void
adopt_log(const Adoption *adoption, StreamSource *source)
{
	List *readers = catalog_readers_of(source->relid);
	Oid log = internal_relid(log_table_name(source->log_id));

	if (readers != NIL)
		source->log_id = ((StreamSource *) linitial(readers))->log_id;
	else if (!adoption->is_alone || !OidIsValid(log))
	{
		source->log_id = catalog_next_id();
		log_create(source->log_id, source->relid);
	}
	else
	{
		log_adopt(log, source->relid);
		if (!IsBinaryUpgrade)
			log_mark_restored(log);
	}
}

/* Decides by the rows that have come whether a stream resumes, and moves its frontier. */
static void
check_restored_rows(Adoption *adoption)
{
	const Manifest *manifest = adoption->manifest;
	const Stream *stream = &manifest->stream;
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Progress progress = {.stream_id = stream->id};
	bool has_own_rows =
		progress_read(&progress, snapshot) && all_have_rows(manifest->filled_parts, snapshot) &&
		(manifest->time_column == 0 || retention_state_read(stream->id, snapshot) != NULL);

	adoption->is_rebuilt = !ItemPointerIsValid(&progress.tid) && !stream_is_logical(stream) &&
						   !has_any_rows(stream, snapshot);
	if (stream->broken != NULL)
		adoption->trouble = stream->broken;
	else if (stream_is_logical(stream))
		adoption->trouble = "a dump does not carry its replication slot";
	else if (!adoption->is_alone)
		adoption->trouble = "it was restored into a database that had streams";
	else if (!has_own_rows || !all_have_rows(manifest->filled_inputs, snapshot))
		adoption->trouble = "some of the rows that it needs were not restored";

	keeping_adopt(stream, has_own_rows && !OidIsValid(adoption->written));

	/* Without a frontier, not even RESUME FORCE will trust its state. */
	if (has_own_rows)
	{
		frontier_mark_restored(&progress.frontier);
		progress_store(&progress);
	}
	else
		progress_delete(stream->id);
	UnregisterSnapshot(snapshot);
}

/* Whether each of these locked leaves exists and has a row. */
static bool
all_have_rows(List *tables, Snapshot snapshot)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		if (!OidIsValid(lfirst_oid(cell)) ||
			!dump_snapshot_may_have_rows(lfirst_oid(cell), snapshot))
			return false;
	}
	return true;
}

/* Whether a stream has a row in its table, its state or its logs. */
static bool
has_any_rows(const Stream *stream, Snapshot snapshot)
{
	List *tables = list_concat(dump_snapshot_leaves(stream->target, snapshot),
							   stream_state_tables(stream->id));
	ListCell *cell;

	foreach(cell, stream->sources)
		tables = lappend_oid(
			tables, internal_relid(log_table_name(((StreamSource *) lfirst(cell))->log_id)));
	foreach(cell, tables)
	{
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
		if (dump_snapshot_may_have_rows(lfirst_oid(cell), snapshot))
			return true;
	}
	return false;
}

/* Lets a recorded stream resume, or builds it, if it can.  Those above it have had their turn. */
static void
resume_restored_stream(void *arg)
{
	Adoption *adoption = arg;
	Stream *stream = &adoption->manifest->stream;
	const char *locale = adoption->manifest->locale;
	bool is_usable = stream->format == STREAM_FORMAT;

	if (adoption->trouble == NULL)
	{
		if (OidIsValid(adoption->written))
			adoption->trouble =
				psprintf("\"%s\" was written during its restore", get_rel_name(adoption->written));
		else if (is_usable && stream->rebuild == NULL)
			adoption->trouble = why_state_is_not_portable(
				stream, locale == NULL || strcmp(locale, database_locale()) != 0);
		adoption->is_rebuilt |= adoption->trouble != NULL && stream_is_recomputable(stream);
	}

	if (adoption->is_rebuilt && is_usable)
	{
		engine_lock_group(stream->id);
		settings_record_missing(stream);
		build_stream(stream, BUILD_REFRESH, ALL_COLUMNS);
		adoption->trouble = NULL;
		return;
	}
	if (adoption->trouble == NULL)
	{
		stream->broken = NULL;
		catalog_store_stream(stream);
	}
	if (adoption->was_upgraded)
		upgrade_contents(stream->id);
}

/* Records why a stream is broken, and warns of it. */
static void
report_broken_stream(const Adoption *adoption)
{
	Stream *stream = catalog_stream_by_id(adoption->manifest->stream.id);

	stream->broken = NULL;
	catalog_store_stream(stream);
	catalog_mark_broken(stream->id, adoption->trouble);
}
