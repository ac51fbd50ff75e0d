/*
 * refresh.c
 *	  REFRESH STREAM, and what CREATE OR REPLACE STREAM has in common with it.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "citus/citus.h"
#include "commands/internal.h"
#include "engine/engine.h"
#include "engine/fill_progress.h"
#include "engine/fixed_settings.h"
#include "worker/worker.h"

/* REFRESH STREAM */
void
refresh_stream(const StreamStmt *stmt)
{
	Stream *stream = lock_stream_to_refill(linitial(stmt->names));

	if (stream_holds_history(stream) && !stmt->force)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("refreshing stream \"%s\" would discard its history", stream->name),
				errdetail_internal("%s", history_detail(stream)),
				errhint("To recompute it all the same, run: REFRESH STREAM %s FORCE;",
						qualified_relation_name(stream->target)));

	begin_reporting(stream, stmt);
	renew_capture(stream);
	settings_record_missing(stream);
	stream->with_data = true;
	if (stream_is_distributed(stream))
		citus_refresh(stream);
	else
		build_stream(stream, BUILD_REFRESH, ALL_COLUMNS);
	finish_refill(stream);
}

/* The user's own stream with this name, locked with all that are connected to it. */
Stream *
lock_stream_to_refill(const RangeVar *name)
{
	Stream *stream = find_stream(name, false);

	stream_check_owner(stream);
	stream_check_format(stream);
	refuse_temporary(stream);
	engine_lock_group(stream->id);
	return find_own_stream(name, false);
}

/* Has the streams below one that was filled again take in the difference, before it commits. */
void
finish_refill(const Stream *stream)
{
	status_clear_error(stream->target);
	if (catalog_readers_of(stream->target) == NIL)
		return;
	fill_progress_phase(FILL_CATCHING_UP_BELOW);
	engine_catch_up(engine_lock_group(stream->id), InvalidOid);
	PopActiveSnapshot();
}
