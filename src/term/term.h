/*
 * term.h
 *	  Evaluates a block over a batch's changes, as a sum of terms that PostgreSQL plans and runs.
 */
#ifndef STREAMEXT_TERM_TERM_H
#define STREAMEXT_TERM_TERM_H

#include "nodes/plannodes.h"
#include "utils/queryenvironment.h"

#include "plan/plan.h"
#include "plan/term.h"
#include "row/delta.h"
#include "term/context.h"

/* join.c */
extern DeltaForm term_evaluate_block(TermContext *context, const SelectBlock *block, RowSink *sink);
extern void term_evaluate_safe_join(TermContext *context, const SelectBlock *block, RowSink *sink);
extern void term_evaluate_changes(TermContext *context, const SelectBlock *block, RowSink *sink);

/* open_end.c */
extern void term_run_join(TermContext *context, const SelectBlock *block, const InputForm *forms,
						  int sign, RowSink *sink);

/* plan_cache.c */
extern void term_cache_init(TermCache *cache);
extern void term_check_sizes(TermCache *cache);
extern PlannedStmt *term_cache_find(TermCache *cache, const SelectBlock *block,
									const TermInput *inputs);
extern void term_cache_add(TermCache *cache, const SelectBlock *block, const TermInput *inputs,
						   PlannedStmt *statement);

/* probes.c */
extern bool probes_need_split(TermContext *context, const SelectBlock *block);
extern void probes_evaluate_split(TermContext *context, const SelectBlock *block, RowSink *sink);

/* term.c */
extern void term_run(TermContext *context, const SelectBlock *block, const InputForm *forms,
					 int sign, RowSink *sink);
extern void term_run_over(TermContext *context, const SelectBlock *block, Delta *rows,
						  RowSink *sink);
extern void term_bind_delta(QueryEnvironment *environment, int collection_id, Delta *delta);
extern int64 term_execute(PlannedStmt *statement, const char *text, QueryEnvironment *environment,
						  int sign, RowSink *sink);

/* whole_join.c */
extern bool whole_join_is_cheaper(const TermContext *context, const SelectBlock *block);
extern void whole_join_evaluate(TermContext *context, const SelectBlock *block, RowSink *sink);

#endif
