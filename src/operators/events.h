/*
 * events.h
 *	  What the operators of the streaming functions share.
 */
#ifndef STREAMEXT_OPERATORS_EVENTS_H
#define STREAMEXT_OPERATORS_EVENTS_H

#include "utils/sortsupport.h"

#include "operators/context.h"
#include "operators/operator.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"

/*
 * asof_hold.c: the left rows that lag_behind() holds back
 */

typedef struct AsofHold AsofHold;

extern AsofHold *asof_hold_begin(OperatorContext *context, const AsofStage *stage,
								 RowSink *released);
extern void asof_hold_pass_time(AsofHold *hold, TimestampTz now);
extern void asof_hold_take_left(AsofHold *hold, Row row);
extern void asof_hold_take_right(AsofHold *hold, Row row);
extern void asof_hold_end(AsofHold *hold);

/* changelog.c */
extern bool is_full_event_error(const ErrorData *error);

/* events.c */
extern Delta *events_sort(const EventStage *stage, Delta *input);
extern Delta *events_in_order(Operator *self);
extern void events_replay(Delta *delta, RowSink *sink);

#endif
