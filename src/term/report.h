/*
 * report.h
 *	  Shows the queries of batches to people: to EXPLAIN, auto_explain and pg_stat_statements.
 */
#ifndef STREAMEXT_TERM_REPORT_H
#define STREAMEXT_TERM_REPORT_H

#include "nodes/plannodes.h"
#include "utils/queryenvironment.h"

#include "plan/plan.h"
#include "term/context.h"

extern const char *term_query_text(TermCache *cache, const SelectBlock *block);
extern uint64 term_query_id(const char *text);
extern void term_explain(struct ExplainState *output, TermCache *cache, const SelectBlock *block,
						 int changed, int64 rows);
extern void term_print_plan(struct ExplainState *output, PlannedStmt *statement,
							QueryEnvironment *environment);

#endif
