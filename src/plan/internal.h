/*
 * internal.h
 *	  What the files of this folder share.
 *
 * While a plan is made, a block is a plain Query.  Its streaming inputs are
 * range table entries: a table with its mode in "enrname", or a named
 * tuplestore that stands for a stage's output.  In normal form its FROM list is
 * flat, and each item is a reference to one entry, a join of lookups, or a LEFT
 * JoinExpr with no left side, which attaches to all that precedes it.  The right
 * side of that is a lookup or a probe.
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

/* How the rows of a decorrelated subquery are matched with those of its outer query. */
typedef struct Correlation
{
	List *outer;		 /* for each key column of the subquery, an expression of the outer query */
	List *operators;	 /* that compare them; NIL for the types' own, under which NULLs match */
	Bitmapset *not_null; /* the keys, from 0, that have no rows when NULL */
} Correlation;

/* That a query's rows are wanted only while one of its ranking functions is at most so much. */
typedef struct RankLimit
{
	WindowFunc *call; /* NULL if all are wanted */
	int64 count;
} RankLimit;

typedef Node *(*VarReplacer)(Var *var, void *arg);

/* prepare.c */
extern Query *forget_nulling(Query *prepared);
extern bool is_streaming(Node *node);
extern bool is_input(const RangeTblEntry *rte);
extern List *streaming_entries(Query *query);
extern List *lookup_tables(Query *query);
pg_noreturn extern void refuse(const char *construct, const char *hint);
pg_noreturn extern void refuse_at(ParseState *pstate, int location, const char *message,
								  const char *hint);

/* marks.c */
extern Node *resolve_marks(Query *query, Node *item);
extern const char *entry_mode(const RangeTblEntry *rte, const char *inherited);
extern SourceMode source_mode(const RangeTblEntry *rte);
extern bool is_own_function(Oid function, const char *name);
extern FuncExpr *own_call_of(Node *node, const char *name);

/* arrival.c */
extern void resolve_arrival(ParseState *pstate, Query *query, List **inferred);
extern void describe_arrival(Planner *planner, Source *source);

/* ordered.c */
struct OrderedStage;
extern List *compile_streaming_functions(Planner *planner, Query *query);
extern RangeTblEntry *wrap_from_clause(Query *query, List *outputs);
extern List *ordered_begin(Planner *planner, struct OrderedStage *stage, List *blocks,
						   const char *name);
extern bool rows_come_from_join(Planner *planner, List *blocks);
extern StateTable *keyed_state_create(Planner *planner, Stage *stage, const char *purpose,
									  List *columns, int nkeys);
extern Locator order_locator(StateTable *table, int column);
extern Datum constant_value(Node *expr);

/* ordered_window.c */
extern bool rewrite_ordered_window(Planner *planner, Query *query);

/* asof.c, asof_condition.c */
extern bool rewrite_asof_join(Planner *planner, Query *query);
extern void check_asof_joins(ParseState *pstate, Query *query);
extern FuncExpr *condition_call(const JoinExpr *join, const char *name);

/* version.c */
extern List *compile_versions(Planner *planner, Query *query);

/* latest.c */
extern void store_input_of_latest(Planner *planner, Query *query);
extern bool folds_by_arrival(Planner *planner, const Query *query, List *calls, const Aggref *call);
extern bool is_arrival_aggregate(const Aggref *call);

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
extern List *entry_vars(RangeTblEntry *rte);
extern List *entry_columns(Query *query, Index varno);
extern Var *column_like(Index varno, int column, Node *expr);
extern bool is_grouped(const Query *query);
extern TupleDesc desc_of_exprs(List *exprs);
extern int position_in(List **list, void *node);

/* expression.c */
extern Aggref *aggregate_call(Oid function, Oid type, Expr *argument);
extern Expr *binary_call(Oid function, Oid type, void *left, void *right);
extern Expr *sublink_create(SubLinkType type, Query *subquery);
extern Expr *hash_call(const char *name, List *args);
extern Oid own_function(const char *name);
extern Expr *bigint_constant(int64 value);
extern Expr *coalesce(Expr *value, Expr *otherwise);
extern Expr *filtered(Expr *value, Expr *filter);
extern Expr *null_test(Expr *value, NullTestType kind);
extern Expr *null_like(Node *expr);
extern Node *row_of(List *fields, List *names, Oid type);
extern bool belongs_to_level(Node *node, int depth);
extern List *aggregates_in(Node *node);
extern WindowFunc *ranking_call(Oid function, Index winref);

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
extern void collection_set_union_key(Planner *planner, Collection *collection, List *blocks);

/* compile.c */
extern List *compile_query(Planner *planner, Query *query);
extern List *compile_limited(Planner *planner, Query *query, RankLimit limit);
extern Collection *collect_blocks(Planner *planner, List *blocks);

/* subqueries.c */
extern void settle_subqueries(Query *query);

/* select.c */
extern List *compile_select(Planner *planner, Query *query);
extern Query *store_items(Planner *planner, Query *query, Bitmapset *varnos);

/* outer_join.c */
extern void rewrite_outer_joins(Planner *planner, Query *query);
extern bool item_is_streaming(Query *query, Node *item);

/* correlation.c */
extern void decorrelate_entry(Query *query, Index varno);
extern Query *decorrelate(Query *query, Query *subquery, bool may_drop_empty,
						  Correlation *correlation);
extern Node *correlation_condition(const Correlation *correlation, List *keys);
extern Bitmapset *items_needed_for(Query *query, Bitmapset *varnos);

/* sublink.c */
extern Query *compile_sublinks(Planner *planner, Query *block);
extern bool is_probe(const Query *block, Node *item);
extern bool block_has_probes(const Query *block);

/* set_operation.c */
extern List *compile_distinct(Planner *planner, Query *query);
extern List *compile_set_operation(Planner *planner, Query *query);

/* window.c */
extern List *compile_windows(Planner *planner, Query *query, RankLimit limit);

/* neighbors.c */
extern RankLimit rank_limit_on(Query *query, Index varno);
extern bool is_ranking(const Node *call);
extern bool ranks_alike(List *calls, const WindowFunc *ranking);
extern void break_ties_by_hash(Query *query, int ninputs);
extern Query *neighbors_try(Planner *planner, const RecomputeStage *recomputation, List *blocks,
							const RankLimit *limit);

/* distinct_calls.c */
extern bool is_distinct_call(const Node *call);
extern Query *spread_distinct_calls(Planner *planner, Query *query, List *keys, List *calls);

/* recompute.c */
extern RecomputeStage *recompute_begin(Planner *planner, List *inputs);
extern Query *recompute_finish(Planner *planner, RecomputeStage *stage, List *blocks,
							   bool one_row_per_key);

/* fold.c */
extern bool can_fold(const Aggref *call);
extern bool is_extreme(const Aggref *call);
extern Query *fold_groups(Planner *planner, Query *query, List *keys, List *calls, Expr *may_show);

/* aggregate.c */
extern List *compile_aggregate(Planner *planner, Query *query);

/* remember.c */
extern List *settle_blocks(Planner *planner, List *blocks);
extern List *input_conditions(Query *block);
extern List *conditions_within(Query *block, Bitmapset *varnos);

/* storage.c */
extern StateTable *state_table_create(Planner *planner, const char *purpose, TupleDesc desc);
extern void store_collection(Planner *planner, Collection *collection, const char *purpose);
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
