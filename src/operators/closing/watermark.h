/*
 * watermark.h
 *	  A stage's watermark during one batch.
 */
#ifndef STREAMEXT_OPERATORS_CLOSING_WATERMARK_H
#define STREAMEXT_OPERATORS_CLOSING_WATERMARK_H

#include "operators/context.h"
#include "plan/closing/closing.h"
#include "row/delta.h"

typedef struct Watermark
{
	int64 reached; /* windows that end by then have closed; DT_NOBEGIN at first */

	/* private to watermark.c */
	OperatorContext *context;
	const WatermarkStage *stage;
	int64 at_last_event;	 /* where the transaction of the last event leaves it */
	TimestampTz last_commit; /* of that transaction */
	int64 late_events;
	bool has_changed;
	Delta *records; /* for the table of late events */

	/* The transaction whose events are being taken */
	bool is_in_transaction;
	int64 commit_time; /* as an event time */
} Watermark;

extern Watermark watermark_read(OperatorContext *context, const WatermarkStage *stage);
extern int64 watermark_reached(OperatorContext *context, const WatermarkStage *stage);
extern bool watermark_take_event(Watermark *watermark, Row event, int64 *time);
extern void watermark_end_events(Watermark *watermark);
extern void watermark_reject_event(Watermark *watermark, Row event);
extern void watermark_record_event(Watermark *watermark, Row event, const ErrorData *error);
extern void watermark_record_error(Watermark *watermark, Datum data, const ErrorData *error);
extern void watermark_request_batch(const Watermark *watermark, int64 time);
extern void watermark_write(Watermark *watermark);

#endif
