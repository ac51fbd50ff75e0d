/*
 * shards.c
 *	  A node's part: makes streams of its shards of a table, alters them, and lists them.
 *
 * The owner of any distributed table can give these orders.  They do nothing that the
 * owner of a shard could not do with CREATE STREAM and ALTER STREAM.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/lookup.h"
#include "build/options.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "citus/internal.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "log/progress.h"
#include "syntax/syntax.h"
#include "util/relation.h"
#include "worker/worker.h"

PG_FUNCTION_INFO_V1(streamext_local_shards);

static void make_streams(Oid table, List *arguments, bool adopts);
static void alter_shards(Oid table, StreamStmt stmt);
static List *options_in(const char *packed);
static List *general_settings_among(List *assignments);
static char *split_assignment(char *text, char **name);
static void rebuild_shard(const Stream *template, List *assignments, const char *shard);
static void build_shard(Stream stream, List *options, List *assignments, const char *shard);
static void adopt_shard(Stream stream, List *options, List *assignments, const char *shard);

/* streamext.local_shards(shard, must_run): this node's shards of the table that has that one. */
Datum
streamext_local_shards(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid table = table_with_shard(PG_GETARG_INT64(0));
	ListCell *cell;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, local_shards(table))
	{
		Datum relid = ObjectIdGetDatum(shard_relation(table, lsecond(lfirst(cell))));
		bool is_null = false;

		if (PG_GETARG_BOOL(1))
			require_running(table, DatumGetObjectId(relid));
		tuplestore_putvalues(result->setResult, result->setDesc, &relid, &is_null);
	}
	return (Datum) 0;
}

/* ORDER_BUILD: fills every shard, whether or not it is a stream yet. */
void
build_local_shards(Oid table, List *arguments)
{
	make_streams(table, arguments, false);
}

/* ORDER_ADOPT: makes streams of the shards that a move or split has brought. */
void
adopt_local_shards(Oid table, List *arguments)
{
	make_streams(table, arguments, true);
}

/* Carries out ORDER_BUILD or ORDER_ADOPT. */
static void
make_streams(Oid table, List *arguments, bool adopts)
{
	Stream stream = {.format = STREAM_FORMAT, .query_text = linitial(arguments)};
	List *options = options_in(lsecond(arguments));
	List *assignments = unpack_strings(lthird(arguments));
	int level;
	ListCell *cell;

	workers_require();
	check_may_change_streams("SECURITY LABEL");
	stream.options = options_set(make_parsestate(NULL), NIL, options);
	stream.settings = general_settings_among(assignments);
	stream.with_data = ORDER_FLAG_IS_SET(lfourth(arguments));
	stream.paused = ORDER_FLAG_IS_SET(llast(arguments));

	/* The coordinator has looked for indexes, and given the notices. */
	level = NewGUCNestLevel();
	(void) set_config_option("streamext.join_skip_index_check", "on", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	(void) set_config_option("client_min_messages", "error", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	foreach(cell, local_shards(table))
	{
		const char *shard = linitial(lfirst(cell));
		bool is_stream;

		stream.name = lsecond(lfirst(cell));
		stream.target = shard_relation(table, stream.name);
		stream_check_owner(&stream);
		is_stream = catalog_stream_by_target(stream.target) != NULL;
		if (adopts && !is_stream)
			adopt_shard(stream, options, assignments, shard);
		else if (!is_stream)
			build_shard(stream, options, assignments, shard);
		else if (!adopts)
			rebuild_shard(&stream, assignments, shard);
	}
	AtEOXact_GUC(true, level);
	workers_wake_at_commit();
}

/* ORDER_REDEFINE.  A shard that is no stream, or is broken, waits for REFRESH STREAM. */
void
redefine_local_shards(Oid table, List *arguments)
{
	List *assignments = unpack_strings(lsecond(arguments));
	const char *reason = lthird(arguments);
	ListCell *cell;

	check_may_change_streams("SECURITY LABEL");
	foreach(cell, local_shards(table))
	{
		Oid shard = shard_relation(table, lsecond(lfirst(cell)));
		Stream *stream;

		if (catalog_stream_by_target(shard) == NULL)
			continue;
		stream = lock_stream_to_refill(ddl_relation_name(shard));
		redefine_shard(stream, linitial(arguments), assignments, linitial(lfirst(cell)));
		if (strcmp(reason, NO_REBUILD) != 0 && stream->broken == NULL)
			schedule_rebuild(stream, reason);
	}
	workers_wake_at_commit();
}

/* ORDER_PAUSE */
void
pause_local_shards(Oid table, List *arguments)
{
	alter_shards(table, (StreamStmt){.kind = STREAM_STMT_PAUSE});
}

/* ORDER_RESUME.  A shard that is no stream has no state to go on from. */
void
resume_local_shards(Oid table, List *arguments)
{
	bool force = ORDER_FLAG_IS_SET(linitial(arguments));
	ListCell *cell;

	if (force)
		alter_shards(table, (StreamStmt){.kind = STREAM_STMT_RESUME, .force = true});
	foreach(cell, local_shards(table))
		require_running(table, shard_relation(table, lsecond(lfirst(cell))));
	if (!force)
		alter_shards(table, (StreamStmt){.kind = STREAM_STMT_RESUME});
}

/* ORDER_SET */
void
set_local_options(Oid table, List *arguments)
{
	alter_shards(table, (StreamStmt){.kind = STREAM_STMT_SET_OPTIONS,
									 .options = options_in(linitial(arguments))});
}

/* ORDER_RESET */
void
reset_local_options(Oid table, List *arguments)
{
	alter_shards(table, (StreamStmt){.kind = STREAM_STMT_RESET_OPTIONS,
									 .options = options_in(linitial(arguments))});
}

/* Runs an ALTER STREAM on each shard that is a stream. */
static void
alter_shards(Oid table, StreamStmt stmt)
{
	ListCell *cell;

	foreach(cell, local_shards(table))
	{
		Oid shard = shard_relation(table, lsecond(lfirst(cell)));

		stmt.names = list_make1(ddl_relation_name(shard));
		if (catalog_stream_by_target(shard) != NULL)
			(void) citus_run_statement(make_parsestate(NULL), &stmt);
	}
}

/* The relation that is a table's shard of this name. */
Oid
shard_relation(Oid table, const char *name)
{
	Oid relid = get_relname_relid(name, get_rel_namespace(table));

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("shard \"%s\" does not exist", name),
				errhint("Drop stream %s and create it again.", qualified_relation_name(table)));
	return relid;
}

/* Raises if a shard is broken or is no stream, in terms of its table. */
void
require_running(Oid table, Oid shard)
{
	Stream *stream = catalog_stream_by_target(shard);

	if (stream == NULL || stream->broken != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stream \"%s\" is broken", get_rel_name(table)),
			errdetail("Reason: %s.", stream != NULL ? stream->broken
													: psprintf(MOVED_REASON, get_rel_name(shard))),
			errhint("Run: REFRESH STREAM %s;  If it has history, add FORCE, which discards that.",
					qualified_relation_name(table)));
}

/* DefElems for packed strings of the form "[namespace.]name[=value]". */
static List *
options_in(const char *packed)
{
	List *options = NIL;
	ListCell *cell;

	foreach(cell, unpack_strings(packed))
	{
		char *name;
		char *value = split_assignment(lfirst(cell), &name);
		char *dot = strchr(name, '.');

		options =
			lappend(options, makeDefElemExtended(dot != NULL ? pnstrdup(name, dot - name) : NULL,
												 dot != NULL ? dot + 1 : name,
												 value != NULL ? (Node *) makeString(value) : NULL,
												 DEFELEM_UNSPEC, -1));
	}
	return options;
}

/* The settings that affect any query, as they would be after the user had set some "name=value". */
static List *
general_settings_among(List *assignments)
{
	int level = NewGUCNestLevel();
	List *settings;
	ListCell *cell;

	foreach(cell, assignments)
	{
		char *name;
		char *value = split_assignment(lfirst(cell), &name);

		if (strchr(name, '.') == NULL)
			(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
									 0, false);
	}
	settings = engine_current_settings();
	AtEOXact_GUC(true, level);
	return settings;
}

/* What follows the first "=", or NULL.  *name is what precedes it. */
static char *
split_assignment(char *text, char **name)
{
	size_t length = strcspn(text, "=");

	*name = pnstrdup(text, length);
	return text[length] == '=' ? text + length + 1 : NULL;
}

/* Refreshes a shard that is a stream.  Its query is another if a view has been replaced. */
static void
rebuild_shard(const Stream *template, List *assignments, const char *shard)
{
	StreamStmt refresh = {.kind = STREAM_STMT_REFRESH,
						  .names = list_make1(ddl_relation_name(template->target)),
						  .force = true};
	Stream *stream = lock_stream_to_refill(linitial(refresh.names));

	redefine_shard(stream, template->query_text, assignments, shard);
	(void) citus_run_statement(make_parsestate(NULL), &refresh);
}

/* Makes a stream of a shard that is none, and fills it. */
static void
build_shard(Stream stream, List *options, List *assignments, const char *shard)
{
	define_shard(&stream, assignments, shard);
	configure_retention(make_parsestate(NULL), &stream, options);
	build_stream(&stream, relation_has_rows(stream.target, 1) ? BUILD_REPLACE : BUILD_CREATE,
				 ALL_COLUMNS);
	finish_refill(&stream);
}

/* Makes a stream of a shard that Citus has copied.  Its rows stay until a worker rebuilds it. */
static void
adopt_shard(Stream stream, List *options, List *assignments, const char *shard)
{
	Progress progress = {0};
	OwnerContext owner;
	List *relations;
	const StreamPlan *plan;

	define_shard(&stream, assignments, shard);
	configure_retention(make_parsestate(NULL), &stream, options);
	schedule_rebuild(&stream, "its shard was moved or split");

	/* The streams below are planned before the rebuild, and go by this one's key. */
	owner = engine_become_owner(&stream);
	plan = engine_compile(&stream, engine_definition(&stream, &relations));
	prepare_target(&stream, plan, BUILD_REPLACE);
	engine_leave_owner(owner);
	stream.key_columns = plan->result->keyed ? plan->result->key : NIL;
	catalog_store_stream(&stream);

	/* A frontier keeps the logs from being trimmed while the rebuild runs. */
	progress.stream_id = stream.id;
	progress.frontier = frontier_from_snapshot(GetLatestSnapshot());
	progress_store(&progress);
	CommandCounterIncrement();
}
