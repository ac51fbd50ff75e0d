/*
 * term_inputs.h
 *	  What the files share that make the query for a term.
 */
#ifndef STREAMEXT_PLAN_TERM_INPUTS_H
#define STREAMEXT_PLAN_TERM_INPUTS_H

#include "plan/plan.h"
#include "plan/term.h"

/* term.c */
extern RangeTblEntry *term_delta_entry(const Collection *collection, double rows);
extern RangeTblEntry *term_table_entry(Query *query, Oid relid);
extern Var *term_weight_column(Index varno, const Collection *collection);

/* term_probes.c */
extern Expr *term_bind_probe(Query *query, const BlockInput *input, const TermInput *term);
extern Expr *term_skip_unaffected_rows(Query *query, const SelectBlock *block,
									   const BlockInput *input, Expr *weight);

/* term_unchanged.c */
extern void term_exclude_added_keys(Query *query, const SelectBlock *block,
									const TermInput *inputs);

#endif
