/*
 * refresh.c
 *	  REFRESH STREAM.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parse_collate.h"
#include "parser/parse_relation.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/lookup.h"
#include "build/options.h"
#include "catalog/history.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "commands/commands.h"
#include "commands/methods.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/owner/fixed_settings.h"
#include "engine/rebuild_slice.h"
#include "syntax/syntax.h"
#include "util/relation.h"

static void check_refreshable(const Stream *stream, const StreamStmt *stmt);
static void check_running(const Stream *stream);
static Stream *refresh_concurrently(Stream *stream, const StreamStmt *stmt);
static Node *analyze_condition(ParseState *pstate, const Stream *stream, Node *where);
static bool check_condition(Node *node, ParseState *pstate);
static void check_time_zone(const Stream *stream);

/* REFRESH STREAM */
void
refresh_stream(ParseState *pstate, const StreamStmt *stmt)
{
	Stream *stream = lock_stream_to_refill(linitial(stmt->names));
	Node *condition = stmt->where != NULL ? analyze_condition(pstate, stream, stmt->where) : NULL;

	check_refreshable(stream, stmt);
	command_report_fill(stream, stmt);
	if (condition != NULL)
	{
		check_running(stream);
		rebuild_slice(stream, condition);
	}
	else if (stmt->concurrently)
		stream = refresh_concurrently(stream, stmt);
	else
	{
		renew_capture(stream);
		settings_record_missing(stream);
		stream->with_data = true;
		statement_methods(stream)->refresh(stream);
	}
	finish_refill(stream);
}

/* StatementMethods.refresh for a local stream. */
void
local_refresh(Stream *stream)
{
	build_stream(stream, BUILD_REFRESH, ALL_COLUMNS);
}

/* Refuses a statement that would discard history without FORCE, or that shards cannot follow. */
static void
check_refreshable(const Stream *stream, const StreamStmt *stmt)
{
	if (stream_is_distributed(stream) && (stmt->concurrently || stmt->where != NULL))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s for a distributed stream is not supported",
					   stmt->concurrently ? "CONCURRENTLY" : "WHERE"),
				errhint("Leave it out.  Writers then wait until the whole stream is refreshed."));
	if (!stream_holds_history(stream) || stmt->force)
		return;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("refreshing stream \"%s\" would discard its history", stream->name),
			errdetail_internal("%s", stream_history_detail(stream)),
			stmt->where != NULL
				? errhint("To recompute these rows all the same, put FORCE before WHERE.")
				: errhint("To recompute it all the same, run: REFRESH STREAM %s%s FORCE;",
						  stmt->concurrently ? "CONCURRENTLY " : "",
						  qualified_relation_name(stream->target)));
}

/* Raises unless a stream can apply its backlog, which must precede a refresh of some rows. */
static void
check_running(const Stream *stream)
{
	const char *name = qualified_relation_name(stream->target);

	if (stream->broken != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is broken", stream->name),
				errdetail("Reason: %s.", stream->broken), errhint_broken_stream(stream));
	if (stream->paused)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is paused", stream->name),
				errdetail("Its other rows must catch up before some can be refreshed."),
				errhint("Run: ALTER STREAM %s RESUME;", name));
	if (stream->rebuild != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is being rebuilt", stream->name),
				errhint("That recomputes all its rows.  streamext.sync() waits for it."));
}

/* Recomputes a locked stream while its sources are written.  Returns its record, still locked. */
static Stream *
refresh_concurrently(Stream *stream, const StreamStmt *stmt)
{
	/* The stream is not locked while writers are awaited, and may gain history then. */
	stream = capture_for_refresh(stream);
	stream_check_owner(stream);
	check_refreshable(stream, stmt);

	settings_record_missing(stream);
	stream->with_data = true;
	if (!fill_announced_stream(stream, BUILD_REFRESH, ALL_COLUMNS))
		elog(ERROR, "capture of stream \"%s\" has changed while it was locked", stream->name);
	return stream;
}

/* Analyzes a raw condition on the columns of a stream's table, which is range table entry 1. */
static Node *
analyze_condition(ParseState *pstate, const Stream *stream, Node *where)
{
	Relation rel = table_open(stream->target, AccessShareLock);
	ParseState *own = make_parsestate(NULL);
	Node *condition;

	own->p_sourcetext = pstate->p_sourcetext;
	addNSItemToQuery(own,
					 addRangeTableEntryForRelation(own, rel, AccessShareLock, NULL, false, true),
					 false, true, true);
	condition = transformWhereClause(own, copyObject(where), EXPR_KIND_WHERE, "WHERE");
	assign_expr_collations(own, condition);
	table_close(rel, NoLock);

	(void) check_condition(condition, own);
	if (contain_volatile_functions(condition))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the condition of REFRESH STREAM cannot call a volatile function"),
				errhint("It is evaluated for the stream's rows and for their state, and must agree "
						"on both."));
	if (contain_mutable_functions(condition))
		check_time_zone(stream);
	return condition;
}

/* Refuses the parts of a condition that the stream's state has no counterpart to. */
static bool
check_condition(Node *node, ParseState *pstate)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) || (IsA(node, Var) && ((Var *) node)->varattno <= 0))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the condition of REFRESH STREAM cannot have %s",
					   IsA(node, SubLink) ? "a subquery" : "a system column or a whole row"),
				errhint("Compare the stream's group keys or its time column with values."),
				parser_errposition(pstate, exprLocation(node)));
	return expression_tree_walker(node, check_condition, pstate);
}

/*
 * Raises unless the session has a stream's time zone.  A condition runs with the stream's settings,
 * so it could otherwise choose other rows than it does in the user's SELECT.
 */
static void
check_time_zone(const Stream *stream)
{
	const char *name = stream_option(&(Stream){.options = stream->settings}, "TimeZone");
	pg_tz *zone = name != NULL ? pg_tzset(name) : NULL;
	long offset;
	long session_offset;

	if (zone == NULL || zone == session_timezone ||
		(pg_get_timezone_offset(zone, &offset) &&
		 pg_get_timezone_offset(session_timezone, &session_offset) && offset == session_offset))
		return;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stream \"%s\" has another time zone than this session", stream->name),
			errdetail("The condition may depend on that, and choose other rows than it does here."),
			errhint("Compare columns with constants of their own type, or first run: SET TimeZone "
					"= %s;",
					quote_literal_cstr(name)));
}
