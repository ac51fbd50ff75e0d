/*
 * querytree.h
 *	  Builds and takes apart query trees.  Nothing here knows of streams.
 */
#ifndef STREAMEXT_QUERYTREE_QUERYTREE_H
#define STREAMEXT_QUERYTREE_QUERYTREE_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "functions/own.h"

typedef Node *(*VarReplacer)(Var *var, void *arg);

/* expression.c */
extern Aggref *aggregate_call(Oid function, Oid type, Expr *argument);
extern WindowFunc *ranking_call(Oid function, Index winref);
extern Expr *binary_call(Oid function, Oid type, void *left, void *right);
extern Expr *bigint_constant(int64 value);
extern Expr *coalesce_expr(Expr *value, Expr *otherwise);
extern Expr *null_test(Expr *value, NullTestType kind);
extern Expr *null_like(Node *expr);
extern Node *row_of(List *fields, List *names, Oid type);
extern Expr *filtered_expr(Expr *value, Expr *filter);
extern Expr *convert_by_text(void *value, Oid type);
extern Expr *sublink_create(SubLinkType type, Query *subquery);
extern Expr *hash_call(OwnFunction function, List *args);
extern bool belongs_to_level(Node *node, int depth);
extern List *aggregates_in(Node *node);
extern bool has_parameter(Node *node);

/* reshape.c */
extern Query *subquery_over_item(const Query *query, Node *item, Node *condition, List *outputs);
extern RangeTblEntry *wrap_item(Query *query, Node **place, List *outputs);
extern Query *query_union_all(Query *left, Query *right);
extern void set_operation_add_column(Node *node, Node *expr);
extern Index add_junk_column(List **target_list, Expr *expr);
extern SortGroupClause *grouping_clause(Query *query, Expr *expr);
extern void query_group_by(Query *query, List *exprs);
extern Query *lower_row_limits(Query *query);
extern Query *expose_sort_keys(Query *query, List *clauses);
extern Query *number_rows(Query *query, List *partition, List *order, Oid function);

/* tree.c */
extern Query *query_create(void);
extern Query *query_select_from(Query *subquery);
extern Index query_add_entry(Query *query, RangeTblEntry *rte);
extern RangeTblEntry *subquery_entry(Query *subquery, const char *name);
extern RangeTblRef *table_reference(Index varno);
extern void query_add_output(Query *query, Expr *expr);
extern List *query_outputs(const Query *query);
extern void query_set_outputs(Query *query, List *exprs);
extern void query_add_condition(Query *query, Node *condition);
extern Query *query_replace_vars(Query *query, VarReplacer replacer, void *arg);
extern Node *expression_replace_vars(Node *node, VarReplacer replacer, void *arg);
extern Query *query_substitute(Query *query, Index varno, List *exprs);
extern void query_clear_unused_entries(Query *query);
extern void query_mark_nulled_vars(Query *query);
extern void clear_entry(RangeTblEntry *rte);
extern List *conjuncts(Node *condition);
extern Node *conjunction(List *conditions);
extern Bitmapset *referenced_varnos(Node *node);
extern Bitmapset *item_varnos(Node *item);
extern Bitmapset *inner_joined_varnos(Node *item);
extern Bitmapset *item_references(Query *query, Node *item);
extern List *entry_vars(RangeTblEntry *rte);
extern List *entry_columns(Query *query, Index varno);
extern Var *column_like(Index varno, int column, Node *expr);
extern bool is_grouped(const Query *query);
extern bool is_plain(const Query *query);
extern TupleDesc desc_of_exprs(List *exprs);
extern int position_in(List **list, void *node);

#endif
