/*
 * choices.h
 *	  What a stream has recorded about how it is to be compiled.
 *
 * A choice is a string.  It is either the name of a rule that the planner follows in
 * place of its default, or the volatility that a function had when the stream was built.
 */
#ifndef STREAMEXT_PLAN_CHOICES_H
#define STREAMEXT_PLAN_CHOICES_H

#include "nodes/pg_list.h"

/* XML and SQL/JSON expressions are evaluated again for a retraction, whatever they convert. */
#define CHOICE_REEVALUATED_CONVERSIONS "reevaluated_conversions"

/*
 * Each subquery is computed by itself and for all its keys, and each expression where it is
 * written, even if they can fail.
 */
#define CHOICE_EAGER_EVALUATION "eager_evaluation"

/* Groups go by their types' default equality, and may show or filter on any of equal keys. */
#define CHOICE_ANY_EQUAL_VALUE "any_equal_value"

/*
 * Percentiles and aggregates over events are recomputed, an aggregate's DISTINCT has an inner
 * grouping, distinct events are stored as if retractable, and groups are indexed by keys in order.
 */
#define CHOICE_GENERAL_AGGREGATES "general_aggregates"

/* Each window, LIMIT and DISTINCT ON breaks ties by itself, whatever order the others gave. */
#define CHOICE_INDEPENDENT_TIES "independent_ties"

/* Only limited ranks, and ROWS frames, lag and lead within 1,000 rows, avoid recomputing. */
#define CHOICE_RECOMPUTED_WINDOWS "recomputed_windows"

/* Each member of a session carries its end, even if the query does not show that. */
#define CHOICE_SESSION_END_IN_EACH_ROW "session_end_in_each_row"

/* A subquery that compares by an inequality is joined to each outer value, whatever it selects. */
#define CHOICE_JOINED_INEQUALITIES "joined_inequalities"

/* A comparison with an uncorrelated subquery is a join, and has no threshold stage. */
#define CHOICE_JOINED_COMPARISONS "joined_comparisons"

/* An outer join stays one, even if a condition above it removes all its unmatched rows. */
#define CHOICE_UNREDUCED_OUTER_JOINS "unreduced_outer_joins"

/* The first fill may have seen other values in current_setting() than a rebuild would. */
#define CHOICE_UNFIXED_SETTINGS "unfixed_settings"

/* Every use of the clock is a stamp. */
#define CHOICE_STAMPED_CLOCK "stamped_clock"

extern List *plan_set_choices(List *choices);
extern bool plan_follows_choice(const char *name);
extern char plan_volatility(Oid function);
extern bool plan_contains_volatile(Node *node);
extern bool plan_contains_mutable(Node *node);

extern char choices_volatility(List *choices, const char *identity);
extern List *choices_set_volatility(List *choices, const char *identity, char volatility);

#endif
