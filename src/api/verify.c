/*
 * verify.c
 *	  streamext.verify(): compares a stream with its query.
 *
 * Under one snapshot the target is as of the stream's frontier, while the sources
 * have moved on by the backlog.  So the query runs over each source with its
 * backlog taken out again.  That needs no lock beyond a reader's, and uses none
 * of the stream's stages or state.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/float.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "api/verify_order.h"
#include "capture/capture.h"
#include "catalog/names.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "catalog/version.h"
#include "citus/citus.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reject/rejects.h"
#include "engine/retention/expiry.h"
#include "engine/source.h"
#include "log/frontier.h"
#include "log/progress.h"
#include "plan/column_order.h"
#include "plan/plan.h"
#include "plan/stages/methods.h"
#include "plan/term.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/scan.h"
#include "term/scans.h"
#include "term/term.h"
#include "util/broken.h"

/* How far a plain sum, rounded at every step, may be from the exact one. */
#define FLOAT8_TOLERANCE 1e-9
#define FLOAT4_TOLERANCE 1e-3

/* Passes rows on with their weights negated, or as that many single copies. */
typedef struct Reweigher
{
	RowSink sink;
	Delta *output;
} Reweigher;

/* The rows that only one side has, sorted so that near matches meet. */
typedef struct Leftovers
{
	RowSink sink;
	RowKey *key; /* on the columns that are not floats */
	List *floats;
	TupleTableSlot *slot; /* a row, then the hash of its key */
	Tuplesortstate *sides[2];
} Leftovers;

PG_FUNCTION_INFO_V1(streamext_verify);

static void check_verifiable(const Stream *stream, const StreamPlan *plan);
static Delta *find_differences(const Stream *stream, const StreamPlan *plan, Query *query);
static Delta *rewind_source(const Stream *stream, const StreamPlan *plan, const Source *source,
							const Frontier *frontier);
static void put_negated(RowSink *sink, Row row, int64 weight);
static void put_singly(RowSink *sink, Row row, int64 weight);
static bool has_aggregates(const StreamPlan *plan);
static int64 count_beyond_tolerance(Delta *differences);
static void sort_leftover(RowSink *sink, Row row, int64 weight);
static int compare_leftovers(const Leftovers *leftovers, TupleTableSlot *a, TupleTableSlot *b);
static int compare_floats(Oid type, Datum a, Datum b);

/* streamext.verify(stream): the rows that the stream lacks, plus those it should not have. */
Datum
streamext_verify(PG_FUNCTION_ARGS)
{
	Stream *stream = catalog_require_stream(PG_GETARG_OID(0));
	OwnerContext owner;
	List *relations;
	Query *query;
	StreamPlan *plan;
	List *orders;
	Delta *differences;
	int64 count;
	ListCell *cell;

	stream_check_owner(stream);
	stream_check_format(stream);
	find_all_inheritors(stream->target, AccessShareLock, NULL);
	LockRelationOid(internal_relid(definition_name(stream->id)), AccessShareLock);
	stream = catalog_require_stream(stream->target);

	delta_scan_init();
	owner = engine_become_owner(stream);
	query = engine_definition(stream, &relations);
	plan = engine_compile(stream, query);
	check_verifiable(stream, plan);
	if (stream_is_distributed(stream))
	{
		engine_leave_owner(owner);
		PG_RETURN_INT64(citus_verify(stream));
	}
	foreach(cell, plan_streamed_tables(query))
		find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL);

	orders = plan_column_orders(query);
	capture_push_snapshot(stream);
	differences = expiry_filter_stored(stream, plan, find_differences(stream, plan, query));
	differences = verify_disregard_order(differences, orders);
	count = differences->rows > 0 && has_aggregates(plan) ? count_beyond_tolerance(differences)
														  : differences->magnitude;
	delta_destroy(differences);
	capture_pop_snapshot(stream);
	engine_leave_owner(owner);
	PG_RETURN_INT64(count);
}

/* Raises unless the stream's rows follow from the present rows of its sources. */
static void
check_verifiable(const Stream *stream, const StreamPlan *plan)
{
	const char *reason = NULL;
	ListCell *cell;

	if (plan->lookups != NIL)
		reason = "It reads lookups, which may have changed since.";
	else if (plan->repeatability == REPEATABLE_NEVER)
		reason = "It calls functions that may not give the same result again.";
	else if (stream_outlives_sources(stream))
		reason = "It keeps what it derived from rows that retention has removed.";
	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->mode != SOURCE_ALL)
			reason = "It reads events, which its sources do not keep.";
		else if (source->facts.has_uncounted_rows)
			reason = "It was created WITH NO DATA on a table that had rows.";
	}
	if (reason != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("stream \"%s\" cannot be verified", get_rel_name(stream->target)),
				errdetail_internal("%s", reason),
				errhint("Only a stream that follows from its sources' present rows can be."));
	check_table_columns(stream->target, plan->result->desc);
}

/*
 * The query's rows less the stream's.  A stream that is stopped or rebuilding
 * is compared with the sources as they are.
 */
static Delta *
find_differences(const Stream *stream, const StreamPlan *plan, Query *query)
{
	QueryEnvironment *environment = create_queryEnv();
	Progress progress = {.stream_id = stream->id};
	Delta *differences = delta_create(plan->result->desc);
	bool rewinds = !stream_is_stopped(stream) && stream->rebuild == NULL &&
				   progress_read(&progress, GetActiveSnapshot());
	List *rewound = NIL;
	PlannedStmt *statement;
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);
		Delta *rows = rewind_source(stream, plan, source, rewinds ? &progress.frontier : NULL);

		if (rows == NULL)
			continue;
		plan_replace_source(query, source, (double) rows->rows);
		term_bind_delta(environment, source->changes->id, rows);
		rewound = lappend(rewound, rows);
	}

	statement = plan_for_snapshot(query, stream->query_text);
	statement->jitFlags = 0;
	term_execute(statement, environment, 0, &differences->sink);
	foreach(cell, rewound)
		delta_destroy(lfirst(cell));

	scan_table(stream->target, plan->result->attnums, &differences->sink, -1);
	return delta_consolidate(differences, NULL);
}

/*
 * The rows that a source had at a frontier, or has if that is NULL, less the rejected
 * ones, each with weight 1.  NULL if the table has just those.
 */
static Delta *
rewind_source(const Stream *stream, const StreamPlan *plan, const Source *source,
			  const Frontier *frontier)
{
	Reweigher reweigher = {{put_negated}, delta_create(source->changes->desc)};
	Delta *rows;

	if (frontier != NULL)
	{
		int32 log_id = stream_source(stream, source->facts.relid)->log_id;
		bool found_chunks = false;
		Delta *backlog = delta_consolidate(
			source_read(source, internal_relid(log_table_name(log_id)), frontier, &found_chunks),
			NULL);

		delta_replay(backlog, &reweigher.sink);
		delta_destroy(backlog);
	}
	rejects_scan(stream, plan, &reweigher.sink, 1);
	if (reweigher.output->rows == 0)
		return NULL;

	scan_table(source->facts.relid, source->changes->attnums, &reweigher.output->sink, 1);
	rows = delta_consolidate(reweigher.output, NULL);
	if (rows->retractions > 0 && frontier != NULL)
		report_broken(psprintf("the change log of \"%s\" adds rows that the table does not have",
							   get_rel_name(source->facts.relid)));

	reweigher = (Reweigher){{put_singly}, delta_create(rows->desc)};
	delta_replay(rows, &reweigher.sink);
	delta_destroy(rows);
	return reweigher.output;
}

/* A RowSink that undoes changes. */
static void
put_negated(RowSink *sink, Row row, int64 weight)
{
	delta_add(((Reweigher *) sink)->output, row, -weight);
}

/* A RowSink that spells out copies. */
static void
put_singly(RowSink *sink, Row row, int64 weight)
{
	for (int64 i = 0; i < weight; i++)
		delta_add(((Reweigher *) sink)->output, row, 1);
}

/* Whether the query groups, so that floats may be rounded otherwise, and equal values be swapped.
 */
static bool
has_aggregates(const StreamPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		if (stage_methods(lfirst(cell))->may_round_differently)
			return true;
	}
	return false;
}

/* Counts the differences that remain if values need only be equal, and floats only close. */
static int64
count_beyond_tolerance(Delta *differences)
{
	TupleDesc desc = differences->desc;
	TupleDesc wider = desc_with_bigints(desc, 1);
	Leftovers leftovers = {{sort_leftover}};
	AttrNumber *keys = palloc(wider->natts * sizeof(AttrNumber));
	Oid *operators = palloc(wider->natts * sizeof(Oid));
	List *others = NIL;
	TupleTableSlot *slots[2];
	bool more[2];
	int64 count = differences->magnitude;

	keys[0] = (AttrNumber) wider->natts;
	operators[0] = Int8LessOperator;
	for (int column = 1; column <= desc->natts; column++)
	{
		Oid type = getBaseType(TupleDescAttr(desc, column - 1)->atttypid);

		if (type != FLOAT4OID && type != FLOAT8OID)
		{
			others = lappend_int(others, column);
			continue;
		}
		leftovers.floats = lappend_int(leftovers.floats, column);
		keys[list_length(leftovers.floats)] = (AttrNumber) column;
		operators[list_length(leftovers.floats)] =
			lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
	}

	leftovers.key = row_key_create(desc, others, MATCH_EQUALITY);
	leftovers.slot = MakeSingleTupleTableSlot(wider, &TTSOpsVirtual);
	for (int side = 0; side < 2; side++)
		leftovers.sides[side] =
			tuplesort_begin_heap(wider, list_length(leftovers.floats) + 1, keys, operators,
								 palloc0(wider->natts * sizeof(Oid)), palloc0(wider->natts),
								 work_mem, NULL, TUPLESORT_NONE);
	delta_replay(differences, &leftovers.sink);

	for (int side = 0; side < 2; side++)
	{
		tuplesort_performsort(leftovers.sides[side]);
		slots[side] = MakeSingleTupleTableSlot(wider, &TTSOpsMinimalTuple);
		more[side] = tuplesort_gettupleslot(leftovers.sides[side], true, false, slots[side], NULL);
	}
	while (more[0] && more[1])
	{
		int order = compare_leftovers(&leftovers, slots[0], slots[1]);

		count -= order == 0 ? 2 : 0;
		if (order <= 0)
			more[0] = tuplesort_gettupleslot(leftovers.sides[0], true, false, slots[0], NULL);
		if (order >= 0)
			more[1] = tuplesort_gettupleslot(leftovers.sides[1], true, false, slots[1], NULL);
	}
	tuplesort_end(leftovers.sides[0]);
	tuplesort_end(leftovers.sides[1]);
	return count;
}

/* A RowSink that sorts a differing row with those of its side. */
static void
sort_leftover(RowSink *sink, Row row, int64 weight)
{
	Leftovers *leftovers = (Leftovers *) sink;
	TupleTableSlot *slot = ExecClearTuple(leftovers->slot);
	int ncolumns = slot->tts_tupleDescriptor->natts - 1;

	memcpy(slot->tts_values, row.values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, ncolumns * sizeof(bool));
	slot->tts_values[ncolumns] = Int64GetDatum((int64) row_key_hash(leftovers->key, row));
	slot->tts_isnull[ncolumns] = false;
	ExecStoreVirtualTuple(slot);
	for (int64 i = 0; i < (weight < 0 ? -weight : weight); i++)
		tuplesort_puttupleslot(leftovers->sides[weight < 0], slot);
}

/* Orders two differing rows as they were sorted, with 0 for a near match. */
static int
compare_leftovers(const Leftovers *leftovers, TupleTableSlot *a, TupleTableSlot *b)
{
	TupleDesc desc = a->tts_tupleDescriptor;
	int64 hashes[2];
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	slot_getallattrs(a);
	slot_getallattrs(b);
	hashes[0] = DatumGetInt64(a->tts_values[desc->natts - 1]);
	hashes[1] = DatumGetInt64(b->tts_values[desc->natts - 1]);
	if (hashes[0] != hashes[1])
		return hashes[0] < hashes[1] ? -1 : 1;

	foreach(cell, leftovers->floats)
	{
		int i = lfirst_int(cell) - 1;
		int order = a->tts_isnull[i] - b->tts_isnull[i];

		if (!a->tts_isnull[i] && !b->tts_isnull[i])
			order = compare_floats(getBaseType(TupleDescAttr(desc, i)->atttypid), a->tts_values[i],
								   b->tts_values[i]);
		if (order != 0)
			return order;
	}
	return row_key_equal(leftovers->key, (Row){a->tts_values, a->tts_isnull},
						 (Row){b->tts_values, b->tts_isnull})
			   ? 0
			   : -1;
}

/* Orders two floats, with 0 if they are close. */
static int
compare_floats(Oid type, Datum a, Datum b)
{
	double first = type == FLOAT4OID ? DatumGetFloat4(a) : DatumGetFloat8(a);
	double second = type == FLOAT4OID ? DatumGetFloat4(b) : DatumGetFloat8(b);
	double tolerance = type == FLOAT4OID ? FLOAT4_TOLERANCE : FLOAT8_TOLERANCE;

	if (isfinite(first) && isfinite(second) &&
		fabs(first - second) <= tolerance * Max(Max(fabs(first), fabs(second)), 1.0))
		return 0;
	return float8_cmp_internal(first, second);
}
