/*
 * wait_point.c
 *	  Stops processes at a named point, so that tests can repeat races and crashes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "utils/guc.h"

#include "worker/wait_point.h"

static char *wait_point = NULL;

/* Defines streamext.wait_point. */
void
wait_point_define(void)
{
	DefineCustomStringVariable(
		"streamext.wait_point", "For tests: the point at which a process stops.",
		"A batch has after_snapshot and before_commit; a decoder has before_decoding and "
		"before_store, and at no_confirm goes on without confirming its slot. A client that has "
		"written to a source has writer_committed, before it releases its locks.",
		&wait_point, "", PGC_SIGHUP, GUC_NOT_IN_SAMPLE | GUC_SUPERUSER_ONLY, NULL, NULL, NULL);
}

/* Whether streamext.wait_point names this point. */
bool
wait_point_is(const char *name)
{
	return strcmp(wait_point, name) == 0;
}

/* Waits for as long as streamext.wait_point names this point. */
void
wait_point_reached(const char *name)
{
	if (likely(!wait_point_is(name)))
		return;

	pgstat_report_activity(STATE_RUNNING, psprintf("waiting at %s", name));
	while (wait_point_is(name))
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
	}
	pgstat_report_activity(STATE_RUNNING, psprintf("past %s", name));

	/* The latch may have been set for the main loop. */
	SetLatch(MyLatch);
}
