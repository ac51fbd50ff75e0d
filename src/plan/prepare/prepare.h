/*
 * prepare.h
 *	  Checks a stream's query, and brings it into the form that the planner takes.
 */
#ifndef STREAMEXT_PLAN_PREPARE_PREPARE_H
#define STREAMEXT_PLAN_PREPARE_PREPARE_H

#include "parser/parse_node.h"

#include "plan/plan.h"
#include "plan/planner.h"

/* arrival.c */
extern void resolve_arrival(ParseState *pstate, Query *query, List **inferred);
extern void source_add_arrival_columns(Planner *planner, Source *source);

/* marks.c */
extern Node *resolve_marks(Query *query, Node *item);
extern const char *rte_effective_mode_word(const RangeTblEntry *rte, const char *inherited);
extern SourceMode rte_source_mode(const RangeTblEntry *rte);

/* prepare.c */
extern List *streaming_entries(Query *query);
extern List *lookup_tables(Query *query);
extern void query_flatten_references(Query *query);
extern Query *forget_nulling(Query *prepared);
extern void query_inline_ctes(Query *query, int *copied);
extern bool is_streaming(Node *node);
extern bool is_input(const RangeTblEntry *rte);

/* repeatability.c */
extern Repeatability repeatability(Node *node);

/* subquery_from.c */
extern void simplify_subqueries(Query *query);

/* references.c */
extern void check_reference_limits(Query *query);

#endif
