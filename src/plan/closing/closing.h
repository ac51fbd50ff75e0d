/*
 * closing.h
 *	  The stages of EMIT AFTER WINDOW CLOSE.  operators/closing/README.md explains them.
 *
 * Watermarks and event times are microseconds, as in functions/period.h.
 */
#ifndef STREAMEXT_PLAN_CLOSING_CLOSING_H
#define STREAMEXT_PLAN_CLOSING_CLOSING_H

#include "functions/period.h"
#include "functions/session.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/event_window.h"
#include "plan/stages/events.h"
#include "plan/state.h"

/* The columns of the one row that holds a watermark, from 1 */
enum WatermarkColumn
{
	WATERMARK_SHOWN = 1, /* as a timestamptz, or NULL before the first event */
	WATERMARK_LATE_EVENTS,
	WATERMARK_REACHED,
	WATERMARK_AT_LAST_EVENT,
	WATERMARK_LAST_COMMIT,
	WATERMARK_COLUMNS = WATERMARK_LAST_COMMIT
};

/*
 * The names of the first columns of that table and of the table of late events, by which the SQL
 * functions know them.  A late event is a jsonb object, which the RejectColumns follow.
 */
#define WATERMARK_MARKER_COLUMN "watermark"
#define LATE_EVENT_MARKER_COLUMN "late_event"

/* A stage that keeps a watermark, and passes on only the events that have an open window. */
typedef struct WatermarkStage
{
	EventStage ordered;
	Oid type; /* of the time */
	int time_column;
	int commit_column; /* the time of arrival */
	int64 delay;
	int64 timeout; /* or 0 */

	/* The columns that the record of a late event shows, and their names as Strings */
	List *shown_columns;
	List *shown_names;

	StateTable *progress;
	StateTable *late;
} WatermarkStage;

/* For tumble() and hop().  Each event leaves with the watermark that it was judged by. */
typedef struct FixedWindowStage
{
	WatermarkStage watermark;
	bool is_hop;
	Period step;
	Period size;
	int result_column;
} FixedWindowStage;

/* The columns of a table of session partitions, after the keys */
enum PartitionColumn
{
	PARTITION_DUE = 1,
	PARTITION_CLOSED_UNTIL,
	PARTITION_TAKEN_UNTIL,
	PARTITION_OPENED, /* these two are NULL unless a session is open */
	PARTITION_END,
	PARTITION_COLUMNS = PARTITION_END
};

/* For session().  It holds events in ordered.table until their session has closed. */
typedef struct ClosedSessionStage
{
	WatermarkStage watermark;
	SessionRule rule;
	bool has_closers;
	int64 longest; /* no session lasts longer */
	int rank_column;
	int start_column;
	int end_column;
	StateTable *partitions;
	Locator by_due;
} ClosedSessionStage;

/* Holds the groups of an aggregate, in the order of their window's end, until that is reached. */
typedef struct CloseStage
{
	Stage stage;
	const WatermarkStage *watermark;
	List *key_names; /* Strings, for the first columns */
	int end_column;
	StateTable *held;
} CloseStage;

/* close.c */
extern Query *close_windows(Planner *planner, Query *groups, List *key_names, Node **having);

/* closed_session.c */
extern void closed_session_stage_build(EventWindowBuilder *builder);

/* watermark.c */
extern void fixed_window_stage_build(EventWindowBuilder *builder);
extern void watermark_stage_begin(EventWindowBuilder *builder, WatermarkStage *stage);
extern void watermark_stage_add(EventWindowBuilder *builder, WatermarkStage *stage, StageKind kind,
								List *blocks);
extern void watermark_stage_sign(const Stage *stage, StringInfo line);

#endif
