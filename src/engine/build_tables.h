/*
 * build_tables.h
 *	  Sets up a stream's target and state tables, and has them filled.
 */
#ifndef STREAMEXT_ENGINE_BUILD_TABLES_H
#define STREAMEXT_ENGINE_BUILD_TABLES_H

#include "catalog/streams.h"
#include "plan/plan.h"
#include "plan/state.h"

/* Why a stream is being built. */
typedef enum BuildKind
{
	BUILD_CREATE,
	BUILD_REPLACE,
	BUILD_REFRESH,
	BUILD_REBUILD /* in place of a batch; see rebuild.c */
} BuildKind;

/* For the number of columns that a stream had before, if none has been appended. */
#define ALL_COLUMNS PG_INT16_MAX

/* build_tables.c */
extern void prepare_target(Stream *stream, const StreamPlan *plan, BuildKind kind);
extern void fill_stream(Stream *stream, const StreamPlan *plan, BuildKind kind, int nformer,
						List *widths);
extern void note_plan(Stream *stream, const StreamPlan *plan);
extern void lock_for_fill(const Stream *stream, List *relations);
extern void drop_state_tables(const Stream *stream);
extern void create_state_table(const Stream *stream, const StateTable *table, bool with_indexes);
extern void index_state_table(const Stream *stream, const StateTable *table);
extern void analyze_joined_state(const Stream *stream, const StreamPlan *plan);

/* target_index.c */
extern void provide_target_index(const Stream *stream, const StreamPlan *plan);
extern void drop_target_hash_index(const Stream *stream);

#endif
