/*
 * tags.h
 *	  What the planner notes on PostgreSQL's own nodes.
 */
#ifndef STREAMEXT_PLAN_TAGS_H
#define STREAMEXT_PLAN_TAGS_H

#include "nodes/parsenodes.h"

/* What the planner does with a call of a user's function; see prepare/calls.c. */
typedef enum CallKind
{
	CALL_PLAIN, /* nothing is noted */
	CALL_LOOKUP,
	CALL_REFRESHED
} CallKind;

extern Oid called_function(const Node *node);
extern CallKind call_kind(const Node *node);
extern void call_set_kind(Node *call, CallKind kind);
extern const char *rte_polled_part(const RangeTblEntry *rte);
extern void rte_set_polled_part(RangeTblEntry *rte, const char *part);
extern List *query_expanded_functions(const Query *query);
extern void query_set_expanded_functions(Query *query, List *functions);
extern const char *rte_mode_word(const RangeTblEntry *rte);
extern void rte_set_mode_word(RangeTblEntry *rte, const char *word);
extern int rte_collection_id(const RangeTblEntry *rte);
extern void rte_set_collection_id(RangeTblEntry *rte, int id);
extern bool rte_is_old_form(const RangeTblEntry *rte);
extern void rte_set_old_form(RangeTblEntry *rte);
extern bool rte_is_recursion(const RangeTblEntry *rte);
extern void rte_set_recursion(RangeTblEntry *rte);
extern bool rte_is_working_table(const RangeTblEntry *rte);
extern void rte_set_working_table(RangeTblEntry *rte);
extern bool rte_is_probe_key(const RangeTblEntry *rte, AttrNumber attnum);
extern void rte_set_probe_key(RangeTblEntry *rte, AttrNumber first_key_column);
extern bool rte_is_clock(const RangeTblEntry *rte);
extern void rte_set_clock(RangeTblEntry *rte);
extern bool rte_is_domain(const RangeTblEntry *rte);
extern void rte_set_domain(RangeTblEntry *rte);
extern int64 query_shared_id(const Query *query);
extern void query_set_shared_id(Query *query, int64 id);
extern bool rte_is_cte_copy(const RangeTblEntry *rte);
extern void rte_set_cte_copy(RangeTblEntry *rte);
extern bool sublink_repeats_join(const SubLink *sublink);
extern void sublink_set_repeats_join(SubLink *sublink);

#endif
