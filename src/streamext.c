/*
 * streamext.c
 *	  Loads the extension.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "build/join_indexes.h"
#include "build/options.h"
#include "citus/citus.h"
#include "commands/commands.h"
#include "ddl/hook.h"
#include "mars3/mars3.h"
#include "syntax/syntax.h"
#include "worker/worker.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(streamext_require_preload);

PGDLLEXPORT void _PG_init(void); /* NOLINT(bugprone-reserved-identifier) */

/* Without the preload, only the triggers work: changes are logged and wait, and DDL is watched. */
void
_PG_init(void)
{
	/* An upgrade without our hooks would leave streams in pieces.  This makes its check fail. */
	if (!process_shared_preload_libraries_in_progress && IsBinaryUpgrade)
		workers_require();
	if (!process_shared_preload_libraries_in_progress)
		return;

	DefineCustomBoolVariable("streamext.join_skip_index_check",
							 "Allows a join of STREAMING tables that have no index for it.", NULL,
							 &join_skip_index_check, false, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("mxstream.domino_join_skip_index_check",
							 "Another name for streamext.join_skip_index_check.", NULL,
							 &domino_skip_index_check, false, PGC_USERSET, 0, NULL, NULL, NULL);
	capture_option_define();
	workers_init();
	mars3_init();
	citus_init(command_run);
	ddl_hook_init();
	syntax_init(command_run);
	MarkGUCPrefixReserved("streamext");
}

/* Called by the extension's script, which fails if the library is not preloaded. */
Datum
streamext_require_preload(PG_FUNCTION_ARGS)
{
	workers_require();
	PG_RETURN_VOID();
}
