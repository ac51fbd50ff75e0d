/*
 * refresh.h
 *	  How a stream treats what can change with no captured change to tell of it.
 *
 * A call of a user's function is expanded, refreshed or a lookup (prepare/calls.c).  A table that
 * cannot be captured, or a query that cannot be maintained, is polled (prepare/polling.c).  What
 * is refreshed or polled gets a stage that evaluates it again every refresh_interval.
 */
#ifndef STREAMEXT_PLAN_REFRESH_H
#define STREAMEXT_PLAN_REFRESH_H

#include "nodes/parsenodes.h"

#include "compat/compat.h"

/* A recorded choice: every function is a lookup, also under STREAMING, and nothing is polled. */
#define CHOICE_LOOKUP_FUNCTIONS "lookup_functions"

/* A recorded choice: a table that is not a source stays polled, even once it could be captured. */
#define CHOICE_FIXED_SOURCES "fixed_sources"

/* Recorded choices: the plan is that of this RefreshOption, though the option is now 'off'. */
#define CHOICE_REFRESH_ABSENT "refresh_interval_absent"
#define CHOICE_REFRESH_GIVEN "refresh_interval_given"

/* What a stream's statement has said of refresh_interval. */
typedef enum RefreshOption
{
	REFRESH_OPTION_ABSENT,
	REFRESH_OPTION_GIVEN,
	REFRESH_OPTION_OFF
} RefreshOption;

typedef struct RefreshRules
{
	/* set by the caller */
	RefreshOption option;
	bool with_data;
	List *sources; /* the OIDs of the tables that are being captured for the stream */

	bool expands_tables; /* functions that read tables may be expanded */
	List *bodies;		 /* the rewritten queries of the functions that have been expanded */
	List *expanded;		 /* the OIDs of those functions */
} RefreshRules;

/* What a plan has to say of all this. */
typedef struct RefreshSummary
{
	List *parts;			/* Strings that name what its stages evaluate at each refresh */
	List *polled_tables;	/* OIDs */
	List *lookup_functions; /* OIDs */
	List *expanded;			/* the OIDs of the functions whose bodies have replaced their calls */
	bool polls;
} RefreshSummary;

/* prepare/calls.c */
extern void resolve_calls(Query *query, bool is_followed, RefreshRules *rules);
extern bool contains_refreshed_call(Node *node);
extern bool contains_placeholder(Node *node);
extern List *refreshed_functions(Node *node);
extern List *lookup_functions(Node *node);

/* prepare/fallback.c */
extern bool can_poll_whole(Query *prepared);

/* prepare/polling.c */
extern void poll_where_needed(Query *prepared, const RefreshRules *rules);
extern void poll_whole_query(Query *prepared);
extern bool can_be_followed(Query *body, const RefreshRules *rules);
extern List *polled_entries(Query *query);

#endif
