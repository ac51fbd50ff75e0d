/*
 * internal.h
 *	  What the files of this folder share.
 *
 * While a plan is made, a block is a plain Query.  Its streaming inputs are
 * range table entries: a table with its mode in "enrname", or a named
 * tuplestore that stands for a stage's output.  In normal form its FROM list is
 * flat, and each item is a reference to one entry, a join of lookups, or a LEFT
 * JoinExpr with no left side, which attaches to all that precedes it.
 */
#ifndef STREAMEXT_PLAN_INTERNAL_H
#define STREAMEXT_PLAN_INTERNAL_H

#include "plan/plan.h"

typedef struct Planner
{
	StreamPlan *plan;
	List *facts;
	List *compiled; /* queries already compiled, to share their stages */
} Planner;

/* The output columns that tell a block's rows apart. */
typedef struct BlockKey
{
	bool known;
	bool identifies_inputs; /* they are the unique keys of all inputs, in order */
	bool unique;
	List *columns;
} BlockKey;

typedef Node *(*VarReplacer)(Var *var, void *arg);

/* prepare.c */
extern bool is_streaming(Node *node);
extern bool is_input(const RangeTblEntry *rte);
extern SourceMode source_mode(const RangeTblEntry *rte);
extern List *streaming_entries(Query *query);
extern List *lookup_tables(Query *query);
pg_noreturn extern void refuse(const char *construct, const char *hint);

/* steadiness.c */
extern Steadiness steadiness(Node *node);
extern bool filters_on_clock(Query *query);

/* tree.c: any query */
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
extern Query *query_substitute(Query *query, Index varno, List *exprs);
extern void query_clear_unused_entries(Query *query);
extern void query_mark_nulled_vars(Query *query);
extern void clear_entry(RangeTblEntry *rte);
extern List *conjuncts(Node *condition);
extern Node *conjunction(List *conditions);
extern Bitmapset *referenced_varnos(Node *node);
extern Bitmapset *item_varnos(Node *item);
extern Bitmapset *item_references(Query *query, Node *item);
extern TupleDesc desc_of_exprs(List *exprs);
extern int position_in(List **list, void *node);

/* block.c: queries in normal form */
extern Collection *collection_create(Planner *planner, TupleDesc desc);
extern Collection *input_collection(Planner *planner, const RangeTblEntry *rte);
extern RangeTblEntry *collection_entry(const Collection *collection);
extern Query *block_over(const Collection *collection, int ncolumns);
extern Bitmapset *block_inputs(const Query *block);
extern bool block_is_append_only(Planner *planner, const Query *block);
extern Query *block_extract(Query **block, Bitmapset *varnos, List *conditions, List *outputs);
extern void block_bind_extracted(Query *block, const Collection *collection);
extern void stage_add(Planner *planner, Stage *stage, StageKind kind, List *blocks,
					  Collection *output);

/* keys.c */
extern BlockKey block_key(Planner *planner, Query *block);
extern List *input_key_vars(Planner *planner, Query *block, Bitmapset *varnos);
extern void collection_set_key(Collection *collection, BlockKey key);

/* compile.c */
extern List *compile_query(Planner *planner, Query *query);
extern Collection *collect_blocks(Planner *planner, List *blocks);

/* select.c */
extern List *compile_select(Planner *planner, Query *query);

/* aggregate.c */
extern List *compile_aggregate(Planner *planner, Query *query);

/* remember.c */
extern List *settle_blocks(Planner *planner, List *blocks);
extern List *input_conditions(Query *block);

/* storage.c */
extern StateTable *state_table_create(Planner *planner, const char *purpose, TupleDesc desc);
extern Locator locator_create(TupleDesc desc, List *columns, bool by_equality);
extern IndexKey *index_key(IndexKeyKind kind, List *columns);
extern void plan_finish(Planner *planner, bool partitioned_target);

/* careful.c */
extern Query *split_off_safe_join(Query **block);
extern bool is_join_condition(Node *condition, Expr **left, Expr **right, bool *is_equality);

/* indexes.c */
extern void plan_join_indexes(StreamPlan *plan, const SelectBlock *block);
extern bool fits_btree(Oid type, int32 typmod);

#endif
