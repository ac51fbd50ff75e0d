/*
 * context.h
 *	  What the operators of one batch share.
 */
#ifndef STREAMEXT_OPERATORS_CONTEXT_H
#define STREAMEXT_OPERATORS_CONTEXT_H

#include "datatype/timestamp.h"

#include "plan/state.h"
#include "table/table.h"
#include "term/context.h"

/* A number of groups that stands for all. */
#define ALL_GROUPS PG_INT32_MAX

/* Limits the closed groups and sessions that leave their stages; see reject/closed_groups.c. */
typedef struct Rationing
{
	int64 groups;			/* how many more may */
	const ErrorData *error; /* if not NULL, they are rejected for this instead */
	bool has_more;			/* some had to stay */
	bool is_sifting;		/* the next step may bring more events of the same transaction */
} Rationing;

typedef struct OperatorContext
{
	TermContext terms; /* the batch's changes, and whether it is a fill */

	/*
	 * The batch's one reading of the clock.  It precedes the batch's snapshot, which therefore
	 * sees every transaction that had committed by then.
	 */
	TimestampTz now;
	TimestampTz due_at; /* see operator_request_batch(); 0 for never */
	bool refreshes;		/* refresh_interval has passed */
	int64 next_serial;	/* a number that the stream has not used yet */
	int64 arrival_step; /* between the numbers of this batch's events; a power of two */

	struct Profile *profile; /* where the engine counts; NULL in a fill */

	/* For a run that applies only part of a batch */
	bool leaves_backlog;  /* so the time up to "now" is no silence */
	Rationing *rationing; /* or NULL */

	/* Operators reach these only through state.h. */
	const Oid *tables;	   /* the target, then the state tables by number */
	RowHints **hints;	   /* parallel to tables */
	const Locator *target; /* of the rows in the target */
	struct State *open_states;
} OperatorContext;

/* Takes one group or session from a ration.  Returns false if it must wait for a later step. */
static inline bool
rationing_take(Rationing *rationing)
{
	if (rationing->groups-- > 0)
		return true;
	rationing->has_more = true;
	return false;
}

/*
 * Asks for another batch by this time, even if nothing changes.  The request lasts until the
 * next batch, which may come sooner and must then repeat it.
 */
static inline void
operator_request_batch(OperatorContext *context, TimestampTz when)
{
	if (context->due_at == 0 || when < context->due_at)
		context->due_at = when;
}

#endif
