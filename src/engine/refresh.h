/*
 * refresh.h
 *	  What refresh_interval means for a stream's plan and its batches.
 */
#ifndef STREAMEXT_ENGINE_REFRESH_H
#define STREAMEXT_ENGINE_REFRESH_H

#include "catalog/streams.h"
#include "plan/plan.h"
#include "plan/refresh.h"

extern RefreshRules refresh_rules(const Stream *stream);
extern void refresh_note_plan(Stream *stream, const StreamPlan *plan);
extern List *refresh_choices_for(List *choices, RefreshOption option);
extern bool refresh_is_needed(const StreamPlan *plan);
extern List *refresh_only_tables(const StreamPlan *plan);
extern char *refresh_parts_text(const StreamPlan *plan);
extern const char *refresh_interval_text(const Stream *stream);

#endif
