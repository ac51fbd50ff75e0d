/*
 * convert_state.h
 *	  Gives the state tables of version 0.1 their present form.
 */
#ifndef STREAMEXT_UPGRADE_CONVERT_STATE_H
#define STREAMEXT_UPGRADE_CONVERT_STATE_H

#include "catalog/streams.h"
#include "plan/plan.h"
#include "plan/stages/events.h"
#include "row/delta.h"

extern void convert_state_tables(const Stream *stream, const StreamPlan *plan);

/* convert_sessions.c */
extern void convert_session_rows(Oid relid, const SessionStage *stage, Delta *rows);

#endif
