/*
 * session.h
 *	  The form in which the session operator stores a row.
 */
#ifndef STREAMEXT_OPERATORS_SESSION_H
#define STREAMEXT_OPERATORS_SESSION_H

#include "functions/session.h"
#include "plan/stages/events.h"
#include "row/row_key.h"

extern int64 session_row_time(const SessionStage *stage, Row row);
extern void session_row_set_state(const SessionStage *stage, Row row, const Session *session);

#endif
