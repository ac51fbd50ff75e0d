/*
 * culprit_search.c
 *	  Finds a source row that makes a batch fail.
 *
 * The failed batch is run once more, and rolled back.  This time its changes are applied in parts,
 * each on top of those that have succeeded.  A part that fails is divided, and a single change that
 * fails is set aside as a suspect.  It may fail only for want of a later change, as when a sum
 * passes through zero, so the culprit is a suspect that still fails at the end.
 *
 * Unlike bisect.c, this serves any number of sources and any SQLSTATE, and may give up: its result
 * is only shown to people.  It also runs by default, at each retry, so it bounds its cost.  It ends
 * after some suspects or some time, leaves the stream's table alone unless the error comes from
 * there, and reuses an expensive finding for a while.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "engine/batch.h"
#include "engine/reject/culprit.h"
#include "engine/reject/halves.h"
#include "engine/reject/parts.h"
#include "engine/reject/rejects.h"
#include "plan/stages/events.h"
#include "table/fill_progress.h"
#include "table/scan.h"
#include "util/broken.h"

#define MOST_SUSPECTS 8

/* No further part is tried after this long. */
#define LONGEST_SEARCH_MS 10000

/* A finding may be reused for this many times as long as its search took. */
#define REUSE_FACTOR 100

/* The outcome of a search */
typedef struct Finding
{
	int32 stream_id;
	char *message;		/* of the error that was searched for */
	TimestampTz expiry; /* it is not reused from then on */
	Culprit culprit;
	char *own_message;	/* of the culprit's error */
	char *own_detail;	/* empty if that has none */
	int position;		/* of the culprit's source in the plan */
	uint64 change_hash; /* see hash_change() */
} Finding;

typedef struct Search
{
	const ErrorData *error;
	MemoryContext memory; /* outlasts the search */
	TimestampTz deadline;
	const Finding *earlier; /* for the same message, or NULL */
	Finding finding;
	bool is_reused;
	bool writes_target;
} Search;

/* The search among the changes of one batch */
typedef struct Sifting
{
	Batch *batch;
	List *sources;
	Delta **all;
	Delta **accepted;
	List *suspects; /* parts that have one change */
} Sifting;

/* The application of one part */
typedef struct Trial
{
	Sifting *sifting;
	Delta **part;
} Trial;

/* The search that is running, or NULL */
static Search *search = NULL;

/* The Findings of this process that may be reused, in TopMemoryContext */
static List *findings = NIL;

static const Finding *recall_finding(const Stream *stream, const ErrorData *error, TimestampTz now);
static void remember_finding(const Stream *stream, const ErrorData *error, const Finding *finding,
							 TimestampTz start);
static Delta **take_changes(Batch *batch);
static bool has_change(const Sifting *sifting, const Finding *finding);
static uint64 hash_change(const RowKey *key, Row row, int64 weight);
static RowKey *table_columns_key(const Source *source);
static void sift(Sifting *sifting, Delta **part);
static bool must_give_up(const Sifting *sifting);
static void judge_suspects(Sifting *sifting);
static void convict(const Sifting *sifting, Delta **suspect, const ErrorData *error);
static ErrorData *try_part(Sifting *sifting, Delta **part);
static void run_trial(void *arg);
static Delta *unapplied_changes(const Trial *trial, int position);
static void subtract(Delta *from, Delta *changes);
pg_noreturn static void end_search(void);

/* Whether a row can have caused an error, rather than the server, a lock or the stream's state. */
bool
culprit_may_exist(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return false;
		default:
			return error->message != NULL && !is_broken_error(error);
	}
}

/*
 * Returns a source row that causes the error of a stream's batch, or NULL.  run_batch runs that
 * batch again, in a subtransaction that is rolled back.  If several rows raise this SQLSTATE, the
 * error may get the message of another, so that it is that of the culprit.
 */
Culprit *
culprit_find(const Stream *stream, ErrorData *error, SubtransactionAction run_batch, void *arg)
{
	int flags =
		SUBTRANSACTION_ROLL_BACK | SUBTRANSACTION_FREE_MEMORY | SUBTRANSACTION_CATCH_LOCK_ERRORS;
	TimestampTz start = GetCurrentTimestamp();
	Search *own = palloc(sizeof(Search));

	*own = (Search){.error = error,
					.memory = CurrentMemoryContext,
					.deadline = TimestampTzPlusMilliseconds(start, LONGEST_SEARCH_MS),
					.finding = {.own_message = "", .own_detail = ""},
					.earlier = recall_finding(stream, error, start)};
	if (own->earlier != NULL && !OidIsValid(own->earlier->culprit.source))
		return NULL;

	search = own;
	PG_TRY();
	{
		/* If the stages alone raise no error, it comes from writing their result. */
		if (subtransaction_run(run_batch, arg, flags) == NULL)
		{
			own->writes_target = true;
			(void) subtransaction_run(run_batch, arg, flags);
		}
	}
	PG_FINALLY();
	{
		search = NULL;
		fill_progress_suspend(false);
	}
	PG_END_TRY();

	if (!own->is_reused)
		remember_finding(stream, error, &own->finding, start);
	if (!OidIsValid(own->finding.culprit.source))
		return NULL;
	error->message = pstrdup(own->finding.own_message);
	error->detail = own->finding.own_detail[0] != '\0' ? pstrdup(own->finding.own_detail) : NULL;
	return &own->finding.culprit;
}

/* Whether the present batch is run by culprit_find(). */
bool
culprit_search_is_running(void)
{
	return search != NULL;
}

/*
 * Takes the place of batch_apply() during a search.  Returns if all changes can be applied, and
 * otherwise raises, with or without a finding.
 */
void
culprit_search_batch(Batch *batch)
{
	Rationing *rationing = batch->context.rationing;
	Sifting sifting = {
		.batch = batch, .sources = batch->runtime->plan->sources, .all = take_changes(batch)};

	if (search->earlier != NULL && has_change(&sifting, search->earlier))
	{
		search->finding = *search->earlier;
		search->is_reused = true;
		end_search();
	}

	/* No window closes, since an error in its row is not the fault of the event that closes it. */
	batch->context.rationing = palloc0(sizeof(Rationing));
	batch->context.rationing->is_sifting = true;
	batch->context.leaves_backlog = true;
	batch->skips_target = !search->writes_target && !batch->runtime->plan->reads_target;
	fill_progress_suspend(true);

	/* If the stream fails with no change at all, no row is to blame. */
	sifting.accepted = part_create(sifting.sources);
	if (try_part(&sifting, part_create(sifting.sources)) != NULL)
		end_search();
	sift(&sifting, sifting.all);
	judge_suspects(&sifting);

	batch->context.rationing = rationing;
	part_destroy(sifting.sources, sifting.all);
	part_destroy(sifting.sources, sifting.accepted);
}

/* The reusable finding for a stream's error, or NULL.  Forgets those that cannot be reused. */
static const Finding *
recall_finding(const Stream *stream, const ErrorData *error, TimestampTz now)
{
	const Finding *found = NULL;
	ListCell *cell;

	foreach(cell, findings)
	{
		Finding *finding = lfirst(cell);

		if (finding->expiry <= now)
		{
			findings = foreach_delete_current(findings, cell);
			pfree(finding->message);
			pfree(finding->own_message);
			pfree(finding->own_detail);
			pfree(finding);
		}
		else if (finding->stream_id == stream->id && strcmp(finding->message, error->message) == 0)
			found = finding;
	}
	return found;
}

/* Keeps the finding of a search that began at "start" and ends now. */
static void
remember_finding(const Stream *stream, const ErrorData *error, const Finding *finding,
				 TimestampTz start)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	Finding *kept = palloc(sizeof(Finding));
	TimestampTz now = GetCurrentTimestamp();

	*kept = *finding;
	kept->stream_id = stream->id;
	kept->message = pstrdup(error->message);
	kept->own_message = pstrdup(finding->own_message);
	kept->own_detail = pstrdup(finding->own_detail);
	kept->expiry = now + (now - start) * REUSE_FACTOR;
	findings = lappend(findings, kept);
	MemoryContextSwitchTo(previous);
}

/* Takes the net changes out of a batch, as a part.  A fill's are all rows of the sources. */
static Delta **
take_changes(Batch *batch)
{
	List *sources = batch->runtime->plan->sources;
	Delta **part = palloc(list_length(sources) * sizeof(Delta *));
	ListCell *cell;

	foreach(cell, sources)
	{
		const Source *source = lfirst(cell);
		Delta *changes = *batch_delta(batch, source->changes);

		*batch_delta(batch, source->changes) = NULL;
		if (changes == NULL)
		{
			changes = delta_create(source->changes->desc);
			scan_table(source->facts.relid, source->changes->attnums, &changes->sink, 1);
		}
		else if (changes->form == DELTA_RAW && changes->retractions > 0)
			changes = delta_consolidate(changes, NULL);
		part[foreach_current_index(cell)] =
			changes_pair_updates(changes, changes_update_key(source));
	}
	return part;
}

/* Whether the change that an earlier search has found is still among those of the batch. */
static bool
has_change(const Sifting *sifting, const Finding *finding)
{
	DeltaCursor cursor = {0};
	RowKey *key;

	if (finding->position >= list_length(sifting->sources))
		return false;
	key = table_columns_key(list_nth(sifting->sources, finding->position));
	delta_rewind(&cursor, sifting->all[finding->position]);
	while (delta_next(&cursor))
	{
		if (hash_change(key, cursor.row, cursor.weight) == finding->change_hash)
			return true;
	}
	return false;
}

/* A hash of a row by its table_columns_key(), and of whether it is added or retracted. */
static uint64
hash_change(const RowKey *key, Row row, int64 weight)
{
	return row_key_hash(key, row) ^ (weight < 0);
}

/* A key on those columns of a source's changes that are the same each time that they are read. */
static RowKey *
table_columns_key(const Source *source)
{
	return row_key_create(source->changes->desc,
						  first_columns(bms_num_members(source_table_columns(source))),
						  MATCH_IMAGE);
}

/* Applies what can be applied of a part, and adds the changes that fail to the suspects. */
static void
sift(Sifting *sifting, Delta **part)
{
	Delta **halves[2];

	check_stack_depth();
	if (must_give_up(sifting) || try_part(sifting, part) == NULL)
		return;
	if (!part_divide(sifting->sources, part, halves))
	{
		Delta **suspect = part_create(sifting->sources);

		for (int i = 0; i < list_length(sifting->sources); i++)
			delta_replay(part[i], &suspect[i]->sink);
		sifting->suspects = lappend(sifting->suspects, suspect);
		return;
	}
	for (int side = 0; side < 2; side++)
	{
		sift(sifting, halves[side]);
		part_destroy(sifting->sources, halves[side]);
	}
}

/*
 * Whether to try no further parts.  An event that has a place in the order of arrival cannot come
 * later, so a search among such ends at its first suspect.
 */
static bool
must_give_up(const Sifting *sifting)
{
	int most_suspects = MOST_SUSPECTS;
	ListCell *cell;

	foreach(cell, sifting->sources)
	{
		if (source_needs_arrival(lfirst(cell)))
			most_suspects = 1;
	}
	return list_length(sifting->suspects) >= most_suspects ||
		   GetCurrentTimestamp() >= search->deadline;
}

/*
 * Tries the suspects again until no more of them succeed.  Returns if all changes have then been
 * applied.  Otherwise ends the search, with the suspect whose error is most like the batch's.
 */
static void
judge_suspects(Sifting *sifting)
{
	bool is_incomplete = must_give_up(sifting);
	Delta **worst;
	ErrorData *worst_error;
	int nsuspects;

	do
	{
		ListCell *cell;

		worst = NULL;
		worst_error = NULL;
		nsuspects = list_length(sifting->suspects);
		foreach(cell, sifting->suspects)
		{
			Delta **suspect = lfirst(cell);
			ErrorData *error = try_part(sifting, suspect);

			if (error == NULL)
			{
				sifting->suspects = foreach_delete_current(sifting->suspects, cell);
				part_destroy(sifting->sources, suspect);
			}
			else if (error->sqlerrcode == search->error->sqlerrcode &&
					 (worst == NULL || (strcmp(error->message, search->error->message) == 0 &&
										strcmp(worst_error->message, error->message) != 0)))
			{
				worst = suspect;
				worst_error = error;
			}
		}
	} while (list_length(sifting->suspects) < nsuspects);

	if (worst != NULL)
		convict(sifting, worst, worst_error);
	if (sifting->suspects != NIL || is_incomplete)
		end_search();
}

/* Makes a suspect the search's finding.  Of an update, it takes the new version. */
static void
convict(const Sifting *sifting, Delta **suspect, const ErrorData *error)
{
	Finding *finding = &search->finding;

	finding->own_message = MemoryContextStrdup(search->memory, error->message);
	finding->own_detail =
		MemoryContextStrdup(search->memory, error->detail != NULL ? error->detail : "");
	for (int i = 0; i < list_length(sifting->sources); i++)
	{
		const Source *source = list_nth(sifting->sources, i);
		DeltaCursor cursor = {0};

		delta_rewind(&cursor, suspect[i]);
		while (delta_next(&cursor))
		{
			if (cursor.weight < 0 && suspect[i]->rows > 1)
				continue;
			culprit_describe(&finding->culprit, source, cursor.row, cursor.weight);
			finding->position = i;
			finding->change_hash =
				hash_change(table_columns_key(source), cursor.row, cursor.weight);
		}
	}
}

/*
 * Applies a part and returns NULL, or returns its error if a row may cause that.  Other errors are
 * raised: they end the search, or ask a caller to run the batch in another way.
 */
static ErrorData *
try_part(Sifting *sifting, Delta **part)
{
	ErrorData *error = subtransaction_run(run_trial, &(Trial){.sifting = sifting, .part = part},
										  SUBTRANSACTION_FREE_MEMORY);

	if (error != NULL && error->sqlerrcode != search->error->sqlerrcode &&
		!is_data_error(error->sqlerrcode))
		ReThrowError(error);
	for (int i = 0; error == NULL && i < list_length(sifting->sources); i++)
	{
		if (((Source *) list_nth(sifting->sources, i))->table_is_joined)
			delta_replay(part[i], &sifting->accepted[i]->sink);
	}
	return error;
}

/* Applies the part of a Trial as a batch of its own, and passes the outcome to its parent. */
static void
run_trial(void *arg)
{
	const Trial *trial = arg;
	Batch *batch = trial->sifting->batch;
	List *sources = trial->sifting->sources;
	Batch step = batch_copy(batch);

	step.later_changes = palloc0(list_length(sources) * sizeof(Delta *));
	for (int i = 0; i < list_length(sources); i++)
	{
		const Source *source = list_nth(sources, i);
		Delta *changes = delta_copy(trial->part[i], source->changes->desc);

		changes->form = DELTA_NET;
		*batch_delta(&step, source->changes) = changes;
		if (source->table_is_joined)
			step.later_changes[i] = unapplied_changes(trial, i);
	}

	step.context.terms.consolidate_first = !batch_is_filling(batch);
	batch_withhold(&step, NULL);
	batch_apply(&step);
	for (int i = 0; i < list_length(sources); i++)
		delta_destroy(step.later_changes[i]);
	batch_take_over(batch, &step);
	batch->context.terms.filling = false;
}

/* The changes that the table of a joined source has, and that a trial must not see. */
static Delta *
unapplied_changes(const Trial *trial, int position)
{
	const Sifting *sifting = trial->sifting;
	Delta **later = sifting->batch->later_changes;
	Delta *changes = delta_copy(sifting->all[position], sifting->all[position]->desc);

	subtract(changes, sifting->accepted[position]);
	subtract(changes, trial->part[position]);
	if (later != NULL && later[position] != NULL)
		delta_replay(later[position], &changes->sink);
	return changes;
}

/* Adds to a delta what undoes some changes. */
static void
subtract(Delta *from, Delta *changes)
{
	DeltaCursor cursor = {0};

	delta_rewind(&cursor, changes);
	while (delta_next(&cursor))
		delta_add(from, cursor.row, -cursor.weight);
}

/* Leaves the batch that is being searched, by an error that culprit_find() discards. */
static void
end_search(void)
{
	elog(ERROR, "the search for a failing row has ended");
}
