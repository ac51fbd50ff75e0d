/*
 * event_sources.h
 *	  Checks that what a new stream reads as events are events.
 */
#ifndef STREAMEXT_BUILD_EVENT_SOURCES_H
#define STREAMEXT_BUILD_EVENT_SOURCES_H

#include "catalog/streams.h"
#include "plan/event_sources.h"

extern void check_event_sources(ParseState *pstate, CheckedQuery query, const Stream *replaced);

extern void notice_purged_windows(const Stream *stream, Query *prepared);

extern void check_closing(ParseState *pstate, Query *prepared, int location);

#endif
