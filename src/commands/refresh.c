/*
 * refresh.c
 *	  REFRESH STREAM.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/lookup.h"
#include "build/options.h"
#include "catalog/history.h"
#include "catalog/streams.h"
#include "commands/commands.h"
#include "commands/methods.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/owner/fixed_settings.h"
#include "syntax/syntax.h"
#include "util/relation.h"

/* REFRESH STREAM */
void
refresh_stream(const StreamStmt *stmt)
{
	Stream *stream = lock_stream_to_refill(linitial(stmt->names));

	if (stream_holds_history(stream) && !stmt->force)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("refreshing stream \"%s\" would discard its history", stream->name),
				errdetail_internal("%s", stream_history_detail(stream)),
				errhint("To recompute it all the same, run: REFRESH STREAM %s FORCE;",
						qualified_relation_name(stream->target)));

	command_report_fill(stream, stmt);
	renew_capture(stream);
	settings_record_missing(stream);
	stream->with_data = true;
	statement_methods(stream)->refresh(stream);
	finish_refill(stream);
}

/* StatementMethods.refresh for a local stream. */
void
local_refresh(Stream *stream)
{
	build_stream(stream, BUILD_REFRESH, ALL_COLUMNS);
}
