/*
 * sources.h
 *	  Locks the tables that a stream reads with STREAMING, and records what it needs of them.
 */
#ifndef STREAMEXT_BUILD_SOURCES_H
#define STREAMEXT_BUILD_SOURCES_H

#include "storage/lockdefs.h"

#include "catalog/streams.h"
#include "plan/plan.h"

extern void source_lock(Oid relid, LOCKMODE lockmode);
extern StreamSource *source_describe(Oid relid, bool has_uncounted_rows);
extern void sources_protect_expanded(const Stream *stream);
extern void sources_renew_dependencies(const Stream *stream);
extern void sources_note_needs(Stream *stream, const StreamPlan *plan);
extern void sources_add_needs(Stream *stream, const Stream *other);
extern void sources_remove_damaged_triggers(const Stream *stream);
extern bool sources_need_more_logged(const Stream *stream, const Stream *former);
extern void resume_after_gap(Stream *stream);

#endif
