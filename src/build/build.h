/*
 * build.h
 *	  Builds a stream from its definition, and lets go of it.
 */
#ifndef STREAMEXT_BUILD_BUILD_H
#define STREAMEXT_BUILD_BUILD_H

#include "catalog/streams.h"
#include "engine/build_tables.h"

/* build.c */
extern void build_stream(Stream *stream, BuildKind kind, int nformer);
extern void announce_stream(Stream *stream, BuildKind kind);
extern bool fill_announced_stream(Stream *stream, BuildKind kind, int nformer);
extern bool extend_capture(Stream *stream, bool is_first);
extern void schedule_rebuild(Stream *stream, const char *reason);
extern StreamPlan *replan_over_state(Stream *stream);
extern void plan_distributed_stream(Stream *stream, Query *definition, BuildKind kind);
extern void finish_refill(const Stream *stream);

/* concurrent.c */
extern void build_concurrently(Stream *stream, BuildKind kind, int nformer);
extern Stream *capture_for_refresh(Stream *stream);
extern void next_transaction(void);

/* parts.c */
extern void pass_on_ownership(const Stream *stream);
extern void alter_storage_options(const Stream *stream, AlterTableType type, List *options);

/* release.c */
extern void forget_dropped_stream(Stream *stream);
extern void release_sources(List *sources);

#endif
