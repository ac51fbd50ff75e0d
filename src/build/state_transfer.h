/*
 * state_transfer.h
 *	  Carries a stream's state over from one plan to another that is much like it.
 */
#ifndef STREAMEXT_BUILD_STATE_TRANSFER_H
#define STREAMEXT_BUILD_STATE_TRANSFER_H

#include "catalog/streams.h"
#include "plan/plan.h"

extern List *stages_with_state(const StreamPlan *plan);
extern List *stage_all_tables(const Stage *stage);
extern const StateTable *state_counterpart(const StreamPlan *plan, const StateTable *table,
										   const StreamPlan *other);
extern bool state_table_is_cache(const StreamPlan *plan, const StateTable *table);
extern List *state_transfer(Stream *stream, const StreamPlan *former, const StreamPlan *plan);

#endif
