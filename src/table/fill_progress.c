/*
 * fill_progress.c
 *	  The shared memory behind streamext.stat_progress_fill: a slot for each process.
 *
 * PostgreSQL's own progress slot will not do.  The index builds and the ANALYZE of a
 * fill take it over, and so does the abort of any subtransaction.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/streams.h"
#include "compat/compat.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/fill_progress.h"
#include "util/relation.h"

typedef struct FillReport
{
	int pid; /* 0 if the slot is free */
	Oid database;
	Oid target;
	Oid owner;

	/* Until its creation commits, no other session can look a stream's name up. */
	NameData schema;
	NameData name;
	NameData command;
	TimestampTz started_at;
	FillPhase phase;
	int stage;
	int stages;
} FillReport;

typedef struct FillSlot
{
	slock_t lock; /* of the report */
	FillReport report;
	pg_atomic_uint64 rows; /* in this phase or stage */
} FillSlot;

typedef struct Counter
{
	RowSink sink;
	RowSink *output;
} Counter;

enum ProgressColumn
{
	COLUMN_PID,
	COLUMN_STREAM,
	COLUMN_RELID,
	COLUMN_COMMAND,
	COLUMN_PHASE,
	COLUMN_STAGE,
	COLUMN_STAGES,
	COLUMN_ROWS,
	COLUMN_STARTED_AT,
	PROGRESS_COLUMNS
};

static const char *const phase_names[FILL_PHASES] = {
	[FILL_LOCKING] = "locking",
	[FILL_AWAITING_WRITERS] = "waiting for writers",
	[FILL_CATCHING_UP_ABOVE] = "updating streams above",
	[FILL_PREPARING] = "preparing",
	[FILL_COMPUTING] = "computing",
	[FILL_COMPARING] = "comparing",
	[FILL_WRITING] = "writing",
	[FILL_SIFTING] = "finding rows to reject",
	[FILL_INDEXING] = "indexing",
	[FILL_CATCHING_UP_BELOW] = "updating streams below",
};

static FillSlot *slots = NULL;
static FillSlot *own = NULL; /* while this process reports */
static bool is_suspended = false;
static bool has_exit_callback = false;

PG_FUNCTION_INFO_V1(streamext_fills);

static void end_at_exit(int code, Datum arg);
static void enter_phase(FillPhase phase, int stage, int stages);
static void count_row(RowSink *sink, Row row, int64 weight);
static void return_report(ReturnSetInfo *result, const FillReport *report, uint64 rows);

/* The shared memory that fill_progress_shmem_init() takes. */
Size
fill_progress_shmem_size(void)
{
	return mul_size(MaxBackends, sizeof(FillSlot));
}

/* Creates the slots, or finds them. */
void
fill_progress_shmem_init(void)
{
	bool found;

	slots = ShmemInitStruct("streamext fills", fill_progress_shmem_size(), &found);
	if (found)
		return;
	for (int i = 0; i < MaxBackends; i++)
	{
		SpinLockInit(&slots[i].lock);
		slots[i].report.pid = 0;
		pg_atomic_init_u64(&slots[i].rows, 0);
	}
}

/*
 * Starts to report on a stream whose table exists.  The caller must call fill_progress_end(),
 * also after an error.
 */
void
fill_progress_begin(const Stream *stream, const char *command)
{
	FillReport report = {.pid = MyProcPid,
						 .database = MyDatabaseId,
						 .target = stream->target,
						 .owner = relation_owner(stream->target),
						 .started_at = GetCurrentTimestamp(),
						 .phase = FILL_LOCKING};
	const char *schema = get_namespace_name(get_rel_namespace(stream->target));

	if (slots == NULL || schema == NULL)
		return;
	namestrcpy(&report.schema, schema);
	namestrcpy(&report.name, stream->name);
	namestrcpy(&report.command, command);

	/* PG_ENSURE_ERROR_CLEANUP would fail if a library added an exit callback during the fill. */
	if (!has_exit_callback)
		on_shmem_exit(end_at_exit, (Datum) 0);
	has_exit_callback = true;

	own = &slots[MyProc - ProcGlobal->allProcs];
	is_suspended = false;
	pg_atomic_write_u64(&own->rows, 0);
	SpinLockAcquire(&own->lock);
	own->report = report;
	SpinLockRelease(&own->lock);
}

/* Frees this process's slot, if it uses it. */
void
fill_progress_end(void)
{
	if (own == NULL)
		return;
	SpinLockAcquire(&own->lock);
	own->report.pid = 0;
	SpinLockRelease(&own->lock);
	own = NULL;
}

/* Exit callback: frees the slot of a process that is terminated during a fill. */
static void
end_at_exit(int code, Datum arg)
{
	fill_progress_end();
}

/* Whether this process is between fill_progress_begin() and fill_progress_end(). */
bool
fill_progress_is_reporting(void)
{
	return own != NULL;
}

/* Makes the reporting functions do nothing, or makes them work again. */
void
fill_progress_suspend(bool suspend)
{
	is_suspended = suspend;
}

/* Reports a new phase, whose rows count from zero. */
void
fill_progress_phase(FillPhase phase)
{
	enter_phase(phase, 0, 0);
}

/* Reports that a stage, numbered from 1, is being computed. */
void
fill_progress_stage(int stage, int stages)
{
	enter_phase(FILL_COMPUTING, stage, stages);
}

/* Reports further rows. */
void
fill_progress_count(int64 rows)
{
	if (own != NULL && !is_suspended)
		pg_atomic_write_u64(&own->rows, pg_atomic_read_u64(&own->rows) + rows);
}

/* A sink that reports the rows which it passes on to this one. */
RowSink *
fill_progress_counter(RowSink *sink)
{
	Counter *counter = palloc(sizeof(Counter));

	*counter = (Counter){.sink.put = count_row, .output = sink};
	return &counter->sink;
}

/* streamext_internal.fills(): those of this database that the user may know of. */
Datum
streamext_fills(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	if (slots == NULL)
		return (Datum) 0;
	for (int i = 0; i < MaxBackends; i++)
	{
		FillReport report;

		SpinLockAcquire(&slots[i].lock);
		report = slots[i].report;
		SpinLockRelease(&slots[i].lock);

		if (report.pid != 0 && report.database == MyDatabaseId &&
			(has_privs_of_role(GetUserId(), report.owner) ||
			 has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS)))
			return_report((ReturnSetInfo *) fcinfo->resultinfo, &report,
						  pg_atomic_read_u64(&slots[i].rows));
	}
	return (Datum) 0;
}

/* Reports a phase, with its stage if it has stages, and resets the count of rows. */
static void
enter_phase(FillPhase phase, int stage, int stages)
{
	if (own == NULL || is_suspended)
		return;
	pg_atomic_write_u64(&own->rows, 0);
	SpinLockAcquire(&own->lock);
	own->report.phase = phase;
	own->report.stage = stage;
	own->report.stages = stages;
	SpinLockRelease(&own->lock);
}

/* A RowSink that reports each row and passes it on. */
static void
count_row(RowSink *sink, Row row, int64 weight)
{
	RowSink *output = ((Counter *) sink)->output;

	fill_progress_count(1);
	output->put(output, row, weight);
}

/* Adds a fill's row to the result of streamext_internal.fills(). */
static void
return_report(ReturnSetInfo *result, const FillReport *report, uint64 rows)
{
	Datum values[PROGRESS_COLUMNS];
	bool nulls[PROGRESS_COLUMNS] = {0};

	values[COLUMN_PID] = Int32GetDatum(report->pid);
	values[COLUMN_STREAM] = CStringGetTextDatum(
		quote_qualified_identifier(NameStr(report->schema), NameStr(report->name)));
	values[COLUMN_RELID] = ObjectIdGetDatum(report->target);
	values[COLUMN_COMMAND] = CStringGetTextDatum(NameStr(report->command));
	values[COLUMN_PHASE] = CStringGetTextDatum(phase_names[report->phase]);
	values[COLUMN_STAGE] = Int32GetDatum(report->stage);
	values[COLUMN_STAGES] = Int32GetDatum(report->stages);
	values[COLUMN_ROWS] = Int64GetDatum((int64) rows);
	values[COLUMN_STARTED_AT] = TimestampTzGetDatum(report->started_at);
	nulls[COLUMN_STAGE] = nulls[COLUMN_STAGES] = report->phase != FILL_COMPUTING;
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}
