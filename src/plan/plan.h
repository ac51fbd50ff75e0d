/*
 * plan.h
 *	  Turns a stream's query into stages.  Nothing here has side effects.
 *
 * A Collection is a multiset of rows that changes from batch to batch: a
 * source, or the output of a Stage.  A Stage sends the union of its blocks
 * through one operator.  A SelectBlock is a select-project-join query over
 * Collections, which PostgreSQL plans and runs.
 */
#ifndef STREAMEXT_PLAN_PLAN_H
#define STREAMEXT_PLAN_PLAN_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "compat.h"

#define MAX_STREAMING_REFERENCES 32
#define MAX_COPIED_REFERENCES 50000

/*
 * Storage
 */

typedef enum IndexKeyKind
{
	INDEX_KEY_VALUE,	  /* one column or expression */
	INDEX_KEY_IMAGE_HASH, /* streamext.image_hash() of columns */
	INDEX_KEY_EQUAL_HASH  /* streamext.key_hash() of columns */
} IndexKeyKind;

typedef struct IndexKey
{
	IndexKeyKind kind;
	List *columns;
	Expr *expr; /* over range table entry 1, if columns is NIL */
	bool descending;
	bool nulls_first;
} IndexKey;

typedef struct IndexSpec
{
	List *keys;
	bool use_hash_method; /* rather than btree */
} IndexSpec;

/* How the engine finds rows in a table that it writes. */
typedef struct Locator
{
	List *columns;	  /* what a search gives values for */
	bool by_equality; /* as GROUP BY matches, rather than by image */
	IndexSpec *index; /* on those columns, perhaps followed by others; NULL to scan */
} Locator;

typedef struct StateTable
{
	int number; /* from 1 */
	const char *purpose;
	TupleDesc desc;
	Locator locator;
	List *join_indexes; /* IndexSpecs */
	bool is_joined;		/* blocks read it */
	bool is_updated;	/* rows change in place */
	bool is_folded;		/* and most batches change many of them */
} StateTable;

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

typedef struct Collection
{
	int id; /* from 0 */
	TupleDesc desc;
	Bitmapset *attnums; /* what blocks call those columns; a source keeps its table's numbers */
	bool append_only;
	bool is_folded; /* its rows are groups, with results that change */
	bool is_probe;	/* blocks left-join it on its key, which is its last columns */

	/* The attnums that tell rows apart, if known.  Only if unique may results depend on them. */
	bool keyed;
	bool unique;
	List *key;
	int leading_column; /* of a union: one that is in the key of some of its blocks, or 0 */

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
} SelectBlock;

/*
 * Stages
 */

typedef enum StageKind
{
	STAGE_COLLECT,	 /* passes rows on */
	STAGE_ADMIT,	 /* passes on all but retractions of rows that it never saw */
	STAGE_REMEMBER,	 /* evaluates what cannot be evaluated again, and keeps the result */
	STAGE_AGGREGATE, /* GROUP BY */
	STAGE_PROBE,	 /* stores a subquery's result, for blocks to left-join */
	STAGE_RECOMPUTE, /* evaluates touched groups or partitions afresh */
	STAGE_NEIGHBORS, /* evaluates a window near the changes, or on its first rows */
	STAGE_SESSION,	 /* this and those below are in streaming.h */
	STAGE_DEDUP,
	STAGE_LAG,
	STAGE_CHANGELOG,
	STAGE_ASOF,
	STAGE_VERSION,
	STAGE_KINDS
} StageKind;

typedef struct Stage
{
	StageKind kind;
	List *blocks; /* Queries until the plan is finished, then SelectBlocks */
	TupleDesc input_desc;
	Collection *output;
	List *tables;  /* the StateTables of its operator */
	bool is_timed; /* it may have work when nothing has changed */
} Stage;

typedef struct RememberStage
{
	Stage stage;

	/* Input rows with one more column, their serial number. */
	Collection *numbered;

	/* Yields the rows of "memory" from those, in its layout. */
	Query *query;
	SelectBlock *block;

	/*
	 * The input columns that identify a row, its serial number, whether it
	 * produced anything, and the output columns.  NULL if the target shows what
	 * each input produced.
	 */
	StateTable *memory;
	List *identity;	   /* those input columns */
	List *target_key;  /* where the output has the same values, or NIL */
	bool input_unique; /* no two input rows share them */
} RememberStage;

typedef struct RecomputeStage
{
	Stage stage;
	Collection *rows; /* the input, which is stored; "query" reads that of the touched keys */
	Query *query;
	SelectBlock *block;
	List *input_key; /* the columns of a group or partition */
	List *output_key;
	Locator input_locator; /* on those */
	Locator output_locator;
} RecomputeStage;

/* How a limit treats rows that the window's order does not tell apart. */
typedef enum TieRule
{
	TIES_BROKEN,	 /* row_number() */
	TIES_COUNT_EACH, /* rank() */
	TIES_COUNT_ONCE	 /* dense_rank() */
} TieRule;

typedef struct NeighborStage
{
	Stage stage;
	Collection *rows; /* some of the input, over which "query" evaluates the window */
	Query *query;
	SelectBlock *block;
	List *partition; /* input columns */
	List *order;

	/* Either rows are wanted only while an output column is within a limit, */
	int limit_column;
	int64 limit;
	TieRule ties;
	bool keeps_output_only; /* because no other row can move up */

	/* or this is how far the window looks back, plus how far it looks ahead. */
	int reach;

	/*
	 * The input; then the sort columns of variable width again, or NULLs if they are too
	 * wide; then, if there are any, whether they are.  The index has the partition and
	 * that flag, which are the unordered keys, then the order and a hash of the input.
	 */
	StateTable *table;
	List *copied;
	int unordered_keys;
} NeighborStage;

/* A value that aggregates take as argument. */
typedef struct FoldArgument
{
	int column; /* of the input */
	Oid type;
	bool summed;
	bool squared;	/* for a variance */
	int min_column; /* of the groups table, or 0 */
	int max_column;
	int arrival_column; /* of the input, if those two go by arrival rather than by value */
	bool ties_by_value; /* since the rows of one event come in an order that the batch decides */
	StateTable *values; /* for min and max, unless rows are never retracted */
} FoldArgument;

typedef enum FoldKind
{
	FOLD_KEY,
	FOLD_COUNT_ROWS,
	FOLD_COUNT,
	FOLD_SUM,
	FOLD_AVG,
	FOLD_VAR_POP,
	FOLD_VAR_SAMP,
	FOLD_STDDEV_POP,
	FOLD_STDDEV_SAMP,
	FOLD_MIN,
	FOLD_MAX
} FoldKind;

typedef struct FoldOutput
{
	FoldKind kind;
	int index; /* of the key or argument, from 0 */
} FoldOutput;

/* The columns of a groups table, after the keys and before the minima and maxima. */
#define GROUP_SERIAL 1
#define GROUP_ACCUMULATORS 2

/* The columns of a values table.  A value too wide for a btree goes to VALUES_WIDE. */
#define VALUES_GROUP 1
#define VALUES_COUNT 2
#define VALUES_NARROW 3
#define VALUES_WIDE 4

/* A spellings table starts like a values table, and has the ambiguous keys from this column. */
#define SPELLINGS_KEYS 3

typedef struct AggregateStage
{
	Stage stage;
	int nkeys; /* the first columns of the input; with none, there is always one row */
	List *arguments;
	List *outputs;
	StateTable *groups;
	bool ignores_repeats; /* it has only keys, and no row is ever retracted */

	/* Keys whose equal values can look different, and which a group shows as one row has them. */
	List *ambiguous_keys;
	int shown_column;	   /* of the input: whether a row's keys may be shown; 0 if all may */
	StateTable *spellings; /* counts each group's spellings, unless its first always stays */
} AggregateStage;

/*
 * The whole
 */

/* How far a query's result can be had again later. */
typedef enum Steadiness
{
	STEADY_ALWAYS,
	STEADY_BARRING_DDL, /* as an enum's label is */
	STEADY_NEVER		/* lookups, clocks, volatile functions */
} Steadiness;

/* Expressions of a source table that a join looks rows up by; an index on any one will do. */
typedef struct JoinNeed
{
	Oid relid;
	List *exprs;	  /* over range table entry 1 */
	bool is_optional; /* it serves a subquery, so its lack is no reason to refuse */
} JoinNeed;

typedef struct StreamPlan
{
	List *sources;
	List *collections;
	List *stages; /* each after those that it reads */
	List *tables;
	int nblocks;
	Collection *result;
	Locator target; /* of the result's rows in the stream's table */

	StateTable *arrival_clock; /* the latest time of arrival, if a source needs those */
	StateTable *rejects;	   /* the source rows that raised an error; see rejects.h */
	bool is_timed;			   /* some stage is */

	List *lookups; /* OIDs */
	List *join_needs;
	Steadiness steadiness;
	bool filters_on_clock;
	bool recomputes_all; /* some stage has one group or partition, which it recomputes */
} StreamPlan;

/* prepare.c */
extern Query *plan_prepare(Query *rewritten);
extern List *plan_streamed_tables(Query *prepared);
pg_noreturn extern void plan_refuse_system_column(const char *name);
pg_noreturn extern void refuse_row_security(Oid relid);

/* compile.c */
extern StreamPlan *plan_compile(Query *prepared, List *facts, bool partitioned_target);

/* term.c */
typedef enum InputForm
{
	FORM_NEW,	   /* the rows as they are after this batch */
	FORM_DELTA,	   /* the batch's changes */
	FORM_OLD,	   /* the rows as they were before */
	FORM_UNCHANGED /* the same for a source whose changes only add keys: its rows without those */
} InputForm;

typedef struct TermInput
{
	InputForm form;
	Oid table; /* that holds the rows, unless FORM_DELTA */
	double delta_rows;
	int withheld; /* if not 0, FORM_OLD takes out the rows bound under minus this, not the changes
				   */
} TermInput;

extern Query *plan_term(const SelectBlock *block, const TermInput *inputs);

extern void plan_replace_source(Query *prepared, const Source *source, double rows);
extern char *delta_scan_name(int collection_id);
extern bool is_delta_scan(const RangeTblEntry *rte);
extern const RangeTblEntry *table_under_old_form(const RangeTblEntry *rte, AttrNumber *attnum);

/* indexes.c */
extern Oid join_need_index(const JoinNeed *need);
extern IndexSpec *join_index_spec(List *exprs);
extern char *join_need_columns(const JoinNeed *need);

/* signature.c */
extern List *plan_signature(const StreamPlan *plan);

/* explain.c */
extern List *plan_explain(const StreamPlan *plan, const char *table_prefix);

#endif
