/*
 * session_cut.h
 *	  Cuts the held events of one partition into sessions, as far as a watermark.
 */
#ifndef STREAMEXT_OPERATORS_CLOSING_SESSION_CUT_H
#define STREAMEXT_OPERATORS_CLOSING_SESSION_CUT_H

#include "functions/session.h"
#include "multiset/multiset.h"
#include "plan/closing/closing.h"
#include "row/delta.h"

/* The events that a stage holds, during one batch */
typedef struct HeldEvents
{
	const ClosedSessionStage *stage;
	Multiset *set;
	MultisetCursor *cursor;
	Delta *output; /* gets the members of closed sessions */

	/* Whether the set may have unflushed changes to the partition that is cut next */
	bool needs_flush;
} HeldEvents;

/* How far a partition's events have been cut */
typedef struct Partition
{
	Row key;			/* its first columns are the keys */
	int64 due;			/* nothing happens to it until the watermark gets here */
	int64 closed_until; /* earlier events would be in a closed session; or DT_NOBEGIN */
	int64 taken_until;	/* the time of the last event that "session" has taken, or DT_NOBEGIN */
	Session session;	/* of which only is_open, opened, end and limit are kept */
} Partition;

extern void partition_advance(HeldEvents *held, Partition *partition, int64 watermark);
extern bool partition_look_ahead(HeldEvents *held, Partition *partition, int64 watermark);
extern bool partition_admit(HeldEvents *held, Partition *partition, Row event, int64 watermark);
extern int64 held_event_time(const ClosedSessionStage *stage, Row event);

#endif
