/*
 * stages.h
 *	  Builds the stage of each operator.
 */
#ifndef STREAMEXT_PLAN_STAGES_STAGES_H
#define STREAMEXT_PLAN_STAGES_STAGES_H

#include "lib/stringinfo.h"

#include "functions/own.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/events.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/recompute.h"
#include "plan/state.h"

/* aggregate.c */
extern Query *fold_groups(Planner *planner, Query *query, List *keys, List *calls, Expr *may_show);

/* asof.c */
extern bool rewrite_asof_join(Planner *planner, Query *query);

/* asof_condition.c */
extern void check_asof_joins(ParseState *pstate, Query *query);
extern FuncExpr *join_condition_call(const JoinExpr *join, OwnFunction function);

/* bounded_window.c */
extern Query *bounded_window_try(Planner *planner, const RecomputeStage *recomputation,
								 List *blocks, const RankLimit *limit);

/* distinct_sets.c */
extern DistinctSet *distinct_set_enter(List **sets, const Aggref *call, int *filter);
extern void distinct_set_add_inputs(DistinctSet *set, List **columns);
extern void distinct_set_create_table(Planner *planner, DistinctSet *set, bool append_only);

/* event_stage.c */
extern List *compile_streaming_functions(Planner *planner, Query *query);
extern RangeTblEntry *wrap_from_clause(Query *query, List *outputs);
extern List *event_stage_begin(Planner *planner, EventStage *stage, List *blocks, const char *name);
extern void event_stage_sign(const EventStage *stage, StringInfo line);
extern bool rows_come_from_join(Planner *planner, List *blocks);
extern StateTable *keyed_state_create(Planner *planner, Stage *stage, const char *purpose,
									  List *columns, int nkeys);
extern Locator state_table_add_order(StateTable *table, int column);
extern Datum streaming_argument_value(Node *expr);

/* event_window.c */
extern bool rewrite_event_window(Planner *planner, Query *query);

/* fold_call.c */
extern FoldCall *fold_call_create(Aggref *aggref);
extern FoldCall *percentile_call(Aggref *aggref);
extern FoldCall *transition_call(Aggref *aggref);
extern void fold_call_add_inputs(FoldCall *call, List **columns);
extern void fold_call_add_columns(FoldCall *call, List **columns);
extern void fold_call_sign(const FoldCall *call, StringInfo line);

/* fold_kind.c */
extern bool aggregate_can_fold(const Aggref *call);
extern bool aggregate_is_extreme(const Aggref *call);
extern bool find_fold_kind(const Aggref *call, FoldKind *kind);

/* latest.c */
extern bool is_arrival_aggregate(const Aggref *call);
extern void store_input_of_latest(Planner *planner, Query *query);
extern bool folds_by_arrival(Planner *planner, const Query *query, List *calls, const Aggref *call);

/* pick_call.c */
extern FoldCall *pick_call(Aggref *aggref);
extern void pick_call_add_inputs(FoldCall *call, List **columns);
extern void pick_call_add_columns(FoldCall *call, List **columns);
extern void pick_call_keep_candidates(Planner *planner, Stage *stage, const FoldArgument *argument,
									  FoldCall *call);
extern void pick_call_sign(const FoldCall *call, StringInfo line);

/* ranking.c */
extern RankLimit rank_limit_on(Query *query, Index varno);
extern bool is_ranking_call(const Node *call);
extern bool ranks_alike(List *calls, const WindowFunc *ranking);
extern bool is_cut_by_rank(Query *query, const Bitmapset *filtered);
extern bool constant_integer(Node *expr, int64 *value);
extern void align_row_numbers(StreamPlan *plan);

/* recompute.c */
extern RecomputeStage *recompute_begin(Planner *planner, List *inputs);
extern Query *recompute_add(Planner *planner, RecomputeStage *stage, List *blocks,
							bool one_row_per_key);

/* remember.c */
extern List *make_blocks_retractable(Planner *planner, List *blocks);
extern List *block_input_conditions(Query *block);
extern List *block_conditions_within(Query *block, Bitmapset *varnos);

/* session.c */
extern void session_check_partition(List *keys);
extern List *session_row_order(int nkeys, int time_column, int rank_column);
extern void session_rule_sign(const SessionRule *rule, StringInfo line);
extern SessionRule session_call_rule(const WindowFunc *call);
extern bool session_call_has_closers(const WindowFunc *call);
extern void session_call_mark_last_only(WindowFunc *call);

/* version.c */
extern List *compile_versions(Planner *planner, Query *query);

#endif
