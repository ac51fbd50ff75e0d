/*
 * streamext.c
 *	  Loads the extension: the list of modules that have settings or hooks.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "build/join_indexes.h"
#include "build/options.h"
#include "catalog/inputs.h"
#include "citus/citus.h"
#include "commands/commands.h"
#include "ddl/hook.h"
#include "engine/clock.h"
#include "engine/recursion.h"
#include "functions/ordered_pick.h"
#include "mars3/mars3.h"
#include "syntax/syntax.h"
#include "worker/lock_waiters.h"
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

	/* Settings that need no hook */
	join_indexes_define();	   /* join_skip_index_check */
	recursion_limits_define(); /* max_recursion, max_recursion_rows */
	capture_option_define();   /* default_capture, keep_slot */
	clock_define();			   /* test_clock */

	/*
	 * Each of these defines its module's settings and installs its hooks.  The order matters:
	 * a hook that is installed later sees a statement earlier.  What runs for every statement is
	 * marked pg_attribute_hot, so that the linker puts it on a few pages.
	 */
	workers_init();			  /* shared memory, the launcher, and waking workers at commit */
	mars3_init();			  /* sealing, scans and DDL of mars3 tables */
	citus_init(command_run);  /* conversions of tables, and orders from the coordinator */
	ordered_pick_init();	  /* ties in earliest() and latest() with ORDER BY */
	ddl_hook_init();		  /* DDL that concerns streams, and access to their parts */
	lock_waiters_init();	  /* DDL that interrupts a batch */
	syntax_init(command_run); /* stream statements, and the streaming functions */
	input_stream_hook = is_input_stream;

	MarkGUCPrefixReserved("streamext");
}

/* Called by the extension's script, which fails if the library is not preloaded. */
Datum
streamext_require_preload(PG_FUNCTION_ARGS)
{
	workers_require();
	PG_RETURN_VOID();
}
