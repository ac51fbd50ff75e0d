/*
 * plan.h
 *	  Turns a stream's query into stages.  Nothing here has side effects.
 *
 * A Collection is a multiset of rows that changes from batch to batch: a
 * source, or the output of a Stage.  A Stage sends the union of its blocks
 * through one operator.  A SelectBlock is a select-project-join query over
 * Collections, which PostgreSQL plans and runs.  README.md has the whole picture.
 */
#ifndef STREAMEXT_PLAN_PLAN_H
#define STREAMEXT_PLAN_PLAN_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "compat/compat.h"
#include "plan/refresh.h"
#include "plan/state.h"

#define MAX_STREAMING_REFERENCES 256
#define MAX_COPIED_REFERENCES 50000

/*
 * Collections
 */

typedef enum SourceMode
{
	SOURCE_ALL,
	SOURCE_INSERTS,
	SOURCE_UPDATES,
	SOURCE_DELETES,
	SOURCE_LEDGER /* the changes of SOURCE_ALL, as events */
} SourceMode;

/* What was true of a table when the stream was built, and shapes its state. */
typedef struct SourceFacts
{
	Oid relid;
	List *key; /* the columns that tell rows apart, or NIL */
	bool key_is_unique;
	bool has_uncounted_rows;
} SourceFacts;

/* A table, read in one mode. */
typedef struct Source
{
	SourceFacts facts;
	SourceMode mode;
	bool relies_on_key;
	bool table_is_joined;
	bool needs_order;			/* deleting a row and inserting its like must not cancel out */
	bool arrives_first;			/* its rows at creation come before those of other sources */
	struct Collection *changes; /* as the log has them */
	struct Collection *rows;	/* what blocks read: the same, or a stage's stored copy */
} Source;

/* A time column that retention treats as a key, since it follows from a time in the key. */
typedef struct TimeAlias
{
	int column;	  /* 0 if there is none */
	int key;	  /* the column with that other time */
	double slack; /* the most microseconds by which it is later */
} TimeAlias;

typedef struct Collection
{
	int id; /* from 0 */
	TupleDesc desc;
	Bitmapset *attnums; /* what blocks call those columns; a source keeps its table's numbers */
	bool append_only;
	bool is_folded; /* its rows are groups, with results that change */
	bool is_probe;	/* blocks left-join it on its key, which is its last columns */
	bool is_demand; /* it has the outer values for which a subquery that can fail is evaluated */

	/* The attnums that tell rows apart, if known.  Only if unique may results depend on them. */
	bool keyed;
	bool unique;
	List *key;
	int leading_column; /* of a union: one that is in the key of some of its blocks, or 0 */
	TimeAlias time_alias;

	Source *source;	   /* if it comes from a log */
	StateTable *table; /* if joins need its rows, and no source table has them */
} Collection;

/*
 * Blocks
 */

typedef struct BlockInput
{
	Index varno;
	Collection *collection;
} BlockInput;

typedef struct SelectBlock
{
	int id; /* from 0 */
	Query *query;
	List *inputs;
	bool is_unweighted; /* it may be any query over one input, of which it sees no weights */

	/*
	 * A join's terms pair rows that never coexisted, which may raise errors.
	 * Here is the same block in two steps: a join that cannot, whose rows are
	 * consolidated into "joined", and the rest.
	 */
	struct SelectBlock *safe_join;
	Collection *joined;
	struct SelectBlock *rest;

	struct ProbeSplit *probe_split; /* NULL unless it has many probes */
	List *open_ends;				/* of a join; see open_end.h */
} SelectBlock;

/* A block with more probes than this has a ProbeSplit. */
#define MAX_PROBE_TERMS 3

/* A block in two steps: the join of its other inputs, and then its probes. */
typedef struct ProbeSplit
{
	SelectBlock *outer;	 /* the other inputs, under the conditions that concern only them */
	Collection *rows;	 /* some rows of that */
	SelectBlock *probed; /* left-joins the probes to those, and gives the block's result */

	/* For each probe of "probed", in order: "outer" joined to that, which is its last input. */
	List *finders;
} ProbeSplit;

/*
 * Stages
 */

/* Each kind has its StageMethods; see stages/methods.h. */
typedef enum StageKind
{
	STAGE_SELECT,		  /* passes rows on */
	STAGE_ADMIT,		  /* passes on all but retractions of rows that it never saw */
	STAGE_REMEMBER,		  /* evaluates what cannot be evaluated again, and keeps the result */
	STAGE_REFRESH,		  /* evaluates something for all its rows every refresh_interval */
	STAGE_AGGREGATE,	  /* GROUP BY */
	STAGE_CLOCK,		  /* evaluates a subquery of the clock, and passes on what has changed */
	STAGE_SUBQUERY,		  /* stores a subquery's result, for blocks to left-join */
	STAGE_NEAREST,		  /* finds the values of a subquery that are nearest to outer ones */
	STAGE_THRESHOLD,	  /* compares rows with an uncorrelated subquery or the clock */
	STAGE_RECOMPUTE,	  /* evaluates touched groups or partitions afresh */
	STAGE_BOUNDED_WINDOW, /* evaluates a window near the changes, or on its first rows */
	STAGE_SESSION,		  /* session() */
	STAGE_DEDUP,		  /* dedup() */
	STAGE_LAG,			  /* lag() and lags() in order of arrival */
	STAGE_CHANGELOG,	  /* changelog() with a key */
	STAGE_ASOF,			  /* ASOF JOIN and LATEST JOIN */
	STAGE_VERSION,		  /* emit_version() */
	STAGE_WATERMARK,	  /* drops the events whose windows have closed */
	STAGE_CLOSED_SESSION, /* session(), for sessions that close */
	STAGE_CLOSE,		  /* holds groups until their window has closed */
	STAGE_RECURSION,	  /* WITH RECURSIVE */
	STAGE_KINDS
} StageKind;

typedef struct Stage
{
	StageKind kind;
	List *blocks; /* Queries until the plan is finished, then SelectBlocks */
	TupleDesc input_desc;
	Collection *output;
	List *tables;	   /* the StateTables of its operator */
	List *aggregates;  /* the Aggrefs whose transition states those hold */
	bool is_timed;	   /* it may have work when nothing has changed */
	bool is_refreshed; /* it has work at each refresh */
	const char *cost;  /* for EXPLAIN, in place of its kind's; or NULL */

	/* The recursion that runs this stage in each of its rounds; NULL if the batch runs it. */
	const struct Stage *loop;
} Stage;

/*
 * The whole
 */

/* How far a query's result can be had again later. */
typedef enum Repeatability
{
	REPEATABLE_ALWAYS,
	REPEATABLE_UNLESS_DDL, /* as an enum's label is */
	REPEATABLE_NEVER	   /* lookups, stamps, volatile functions */
} Repeatability;

/* The clocks that a plan can have as inputs. */
typedef enum ClockKind
{
	CLOCK_FOLLOWED,	 /* moves with each batch */
	CLOCK_REFRESHED, /* moves once in each refresh_interval */
	CLOCK_KINDS
} ClockKind;

/* Expressions of a source table that a join looks rows up by; an index on any one will do. */
typedef struct JoinNeed
{
	Oid relid;
	List *exprs;		/* over range table entry 1 */
	bool is_optional;	/* it serves a subquery, so its lack is no reason to refuse */
	bool serves_demand; /* it finds a subquery's rows for a new outer value */
} JoinNeed;

typedef struct StreamPlan
{
	List *sources;
	List *collections;
	List *stages; /* each after those that it reads */
	List *tables;
	int nblocks;
	Collection *result;
	Locator target;	   /* of the result's rows in the stream's table */
	bool reads_target; /* a stage finds its earlier output there */

	StateTable *arrival_clock; /* the latest time of arrival, if a source needs those */
	StateTable *rejects;	   /* the source rows that raised an error; see rejects.h */
	bool is_timed;			   /* some stage may have work when nothing has changed */

	List *lookups; /* OIDs of the tables that are read without STREAMING */
	List *join_needs;
	List *closes; /* the CloseStages */
	RefreshSummary refresh;
	Repeatability repeatability;
	Collection *clocks[CLOCK_KINDS]; /* inputs of one row, if it reads them; see clock.h */
	List *refreshed_uses;			 /* the names of the calls that read CLOCK_REFRESHED */
	bool stamps_condition;			 /* a condition reads the clock only once for each row */
	List *recomputations; /* the stages that cost a whole group or partition; see recompute.h */
} StreamPlan;

/* fallback.c */
extern Query *plan_prepare(Query *rewritten, RefreshRules *rules);

/* prepare.c */
extern List *plan_streamed_tables(Query *prepared);
pg_noreturn extern void refuse_row_security(Oid relid);

/* compile.c */
extern StreamPlan *plan_compile(Query *prepared, List *facts, bool partitioned_target);

/* indexes.c */
extern Oid join_need_index(const JoinNeed *need);
extern IndexSpec *join_index_spec(List *exprs);
extern char *join_need_columns(const JoinNeed *need);

/* signature.c */
extern List *plan_signature(const StreamPlan *plan);

#endif
