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

/* term.c */
extern void term_cache_init(TermCache *cache);
extern void term_check_sizes(TermCache *cache);
extern void term_run(TermContext *context, const SelectBlock *block, const InputForm *forms,
					 int sign, RowSink *sink);
extern void term_run_over(TermContext *context, const SelectBlock *block, Delta *rows,
						  RowSink *sink);
extern void term_bind_delta(QueryEnvironment *environment, int collection_id, Delta *delta);
extern void term_execute(PlannedStmt *statement, QueryEnvironment *environment, int sign,
						 RowSink *sink);

#endif
