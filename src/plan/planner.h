/*
 * planner.h
 *	  The state of the planner, and the blocks and stages that it builds.
 *
 * While a plan is made, a block is a plain Query.  Its streaming inputs are
 * range table entries: a table that is marked with a mode, or a named
 * tuplestore that stands for a stage's output (see tags.c).  In normal form its FROM list is
 * flat, and each item is a reference to one entry, a join of lookups, or a LEFT
 * JoinExpr with no left side, which attaches to all that precedes it.  The right
 * side of that is a lookup or a probe.
 */
#ifndef STREAMEXT_PLAN_PLANNER_H
#define STREAMEXT_PLAN_PLANNER_H

#include "plan/plan.h"
#include "plan/state.h"

typedef struct Planner
{
	StreamPlan *plan;
	List *facts; /* SourceFacts */
	bool partitioned_target;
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

/* A bound on one of a query's ranking functions, beyond which the query's rows are not wanted. */
typedef struct RankLimit
{
	WindowFunc *call; /* NULL if all are wanted */
	int64 count;
} RankLimit;

/* block.c */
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

/* compile.c */
extern List *compile_query(Planner *planner, Query *query);
extern List *compile_limited(Planner *planner, Query *query, RankLimit limit);
extern Collection *collect_blocks(Planner *planner, List *blocks);

/* from_clause.c */
extern List *compile_select(Planner *planner, Query *query);
extern Query *block_store_items(Planner *planner, Query *query, Bitmapset *varnos);

/* grouping.c */
extern List *compile_aggregate(Planner *planner, Query *query);

/* indexes.c */
extern void plan_join_indexes(StreamPlan *plan, const SelectBlock *block);
extern bool fits_btree(Oid type, int32 typmod);

/* invariants.c */
extern void plan_assert_invariants(const StreamPlan *plan);

/* keys.c */
extern BlockKey block_key(Planner *planner, Query *block);
extern List *input_key_vars(Planner *planner, Query *block, Bitmapset *varnos);
extern void collection_set_key(Collection *collection, BlockKey key);
extern void collection_set_union_key(Planner *planner, Collection *collection, List *blocks);

/* probe_split.c */
extern void block_split_probes(Planner *planner, SelectBlock *block);

/* safe_join.c */
extern Query *split_off_safe_join(Query **block);
extern bool is_join_condition(Node *condition, Expr **left, Expr **right, bool *is_equality);

/* set_operation.c */
extern List *compile_distinct(Planner *planner, Query *query);
extern List *compile_set_operation(Planner *planner, Query *query);
extern Query *set_operation_operand(Query *query, Node *node, const SetOperationStmt *parent);

/* storage.c */
extern StateTable *state_table_create(Planner *planner, const char *purpose, TupleDesc desc);
extern void store_collection(Planner *planner, Collection *collection, const char *purpose);
extern StateTable *packed_table_create(Planner *planner, const char *purpose, TupleDesc desc,
									   List *order);
extern Locator locator_create(TupleDesc desc, List *columns, bool by_equality);
extern IndexKey *index_key(IndexKeyKind kind, List *columns);
extern SelectBlock *block_finish(Planner *planner, Query *query);
extern SelectBlock *block_finish_unweighted(Planner *planner, Query *query);
extern void plan_finish(Planner *planner);

/* window.c */
extern List *compile_windows(Planner *planner, Query *query, RankLimit limit);

#endif
