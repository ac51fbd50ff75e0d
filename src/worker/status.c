/*
 * status.c
 *	  The table, in dynamic shared memory, of what is known of each stream.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/procarray.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "table/fill_progress.h"
#include "util/assertions.h"
#include "worker/shared.h"
#include "worker/status.h"
#include "worker/worker.h"

/* Enough for the first hundred streams; the area grows into other segments. */
#define AREA_SIZE ((Size) 512 * 1024)

typedef struct StatusDirectory
{
	int tranche;
	dshash_table_handle table;
	char area[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(MAXIMUM_ALIGNOF);
} StatusDirectory;

#define DIRECTORY_SIZE (offsetof(StatusDirectory, area) + AREA_SIZE)

static StatusDirectory *directory = NULL;
static dsa_area *attached_area = NULL;
static dshash_table *table = NULL;

static dshash_parameters table_parameters(void);
static dshash_table *attach_table(void);
static void free_profile(StreamStatus *status);
static void copy_clipped(char *to, size_t size, const char *from);

/* The shared memory that status_shmem_init() takes. */
Size
status_shmem_size(void)
{
	return DIRECTORY_SIZE + fill_progress_shmem_size();
}

/* Creates the table and the slots in which fills report, or finds them. */
void
status_shmem_init(void)
{
	dshash_parameters parameters;
	dshash_table *created;
	dsa_area *area;
	bool found;

	fill_progress_shmem_init();
	directory = ShmemInitStruct("streamext status", DIRECTORY_SIZE, &found);
	if (found)
		return;

	directory->tranche = LWLockNewTrancheId();
	parameters = table_parameters();
	area = dsa_create_in_place(directory->area, AREA_SIZE, directory->tranche, NULL);
	dsa_pin(area);

	/* The postmaster cannot use dynamic segments. */
	dsa_set_size_limit(area, AREA_SIZE);
	created = dshash_create(area, &parameters, NULL);
	directory->table = dshash_get_hash_table_handle(created);
	dsa_set_size_limit(area, SIZE_MAX);
	dshash_detach(created);
	dsa_detach(area);
}

/* Returns the locked status entry of a stream of this database, creating it if necessary. */
StreamStatus *
status_lock(Oid target)
{
	StreamStatus blank = {.key = {.database = MyDatabaseId, .target = target}};
	bool found;
	StreamStatus *status = dshash_find_or_insert(attach_table(), &blank.key, &found);

	if (!found)
		*status = blank;
	return status;
}

/* Releases the lock of status_lock(). */
void
status_unlock(StreamStatus *status)
{
	dshash_release_lock(table, status);
}

/* A copy of a stream's entry; zeroes if it has none. */
void
status_read(Oid target, StreamStatus *copy)
{
	StreamStatus *status;

	*copy = (StreamStatus){.key = {.database = MyDatabaseId, .target = target}};
	if (worker_shared == NULL)
		return;
	status = dshash_find(attach_table(), &copy->key, false);
	if (status != NULL)
	{
		*copy = *status;
		status_unlock(status);
	}
}

/* Copies an error into a status entry, truncating its texts to fit. */
void
status_set_error(StreamStatus *status, const ErrorData *error)
{
	status->error_code = error->sqlerrcode;
	status->culprit.source = InvalidOid;
	copy_clipped(status->error_message, sizeof(status->error_message), error->message);
	copy_clipped(status->error_detail, sizeof(status->error_detail), error->detail);
	copy_clipped(status->error_hint, sizeof(status->error_hint), error->hint);
}

/* The state of a stream whose last batch has failed. */
const char *
status_failure_state(const StreamStatus *status)
{
	return status->error_code == ERRCODE_STREAM_FORMAT_MISMATCH ? "waiting" : "failing";
}

/* Returns the targets of this database's entries that have is_inquired set, and clears that. */
List *
status_take_inquiries(void)
{
	List *targets = NIL;
	dshash_seq_status scan;
	StreamStatus *status;

	dshash_seq_init(&scan, attach_table(), true);
	while ((status = dshash_seq_next(&scan)) != NULL)
	{
		if (status->key.database != MyDatabaseId || !status->is_inquired)
			continue;
		status->is_inquired = false;
		targets = lappend_oid(targets, status->key.target);
	}
	dshash_seq_term(&scan);
	return targets;
}

/* The detail of a stream's error, which names the row that causes it if the user may see that. */
const char *
status_error_detail(const StreamStatus *status, const Stream *stream)
{
	if (stream == NULL || !culprit_is_visible(&status->culprit, stream))
		return status->error_detail;
	return culprit_error_detail(&status->culprit, status->error_detail);
}

/* Forgets that a stream has been failing. */
void
status_clear_error(Oid target)
{
	StreamStatus *status;

	/* DDL is followed also on a server that was started without the preload. */
	if (!workers_are_preloaded())
		return;
	status = status_lock(target);
	status->failures = 0;
	status_unlock(status);
}

/* Adds the profile of a batch that began at "start" to a locked entry, unless memory is short. */
void
status_add_profile(StreamStatus *status, const Profile *batch, TimestampTz start)
{
	if (DsaPointerIsValid(status->profile))
	{
		Profile *sum = dsa_get_address(attached_area, status->profile);

		if (profile_is_of_same_plan(sum, batch))
		{
			profile_add(sum, batch);
			return;
		}
		free_profile(status);
	}

	status->profile_since = start;
	status->profile =
		dsa_allocate_extended(attached_area, profile_size(batch->nparts), DSA_ALLOC_NO_OOM);
	if (DsaPointerIsValid(status->profile))
		memcpy(dsa_get_address(attached_area, status->profile), batch, profile_size(batch->nparts));
}

/*
 * Adds to a profile what a stream's batches have counted for the same plan.  Returns when the first
 * of them began, or 0 if there is none.
 */
TimestampTz
status_read_profile(Oid target, Profile *sum)
{
	StreamStatus *status = status_lock(target);
	const Profile *shared = dsa_get_address(attached_area, status->profile);
	TimestampTz since = 0;

	if (shared != NULL && profile_is_of_same_plan(sum, shared))
	{
		profile_add(sum, shared);
		since = status->profile_since;
	}
	status_unlock(status);
	return since;
}

/* Forgets what the batches of a stream that has been planned anew have cost. */
void
status_reset_profile(Oid target)
{
	StreamStatus *status;

	if (!workers_are_preloaded())
		return;
	status = status_lock(target);
	free_profile(status);
	status->long_batches = 0;
	status_unlock(status);
}

/*
 * Publishes how far a subscriber has read, given the table that stands for it.  A subscriber does
 * not outlive shared memory, so it stores only its first frontier.
 */
void
status_set_frontier(Oid subscriber, const Frontier *frontier)
{
	StreamStatus *status = status_lock(subscriber);

	StreamAssert(frontier->nrunning <= GetMaxSnapshotXidCount() + 1);
	if (!DsaPointerIsValid(status->running_xids))
		status->running_xids =
			dsa_allocate(attached_area, (GetMaxSnapshotXidCount() + 1) * sizeof(uint64));
	memcpy(dsa_get_address(attached_area, status->running_xids), frontier->running,
		   frontier->nrunning * sizeof(uint64));
	status->frontier = *frontier;
	status->frontier.running = NULL;
	status_unlock(status);
}

/* The ProgressReader that gives a subscriber's published frontier, if that is beyond the stored. */
bool
status_read_progress(const Stream *stream, Progress *progress, Snapshot snapshot)
{
	StreamStatus blank = {.key = {.database = MyDatabaseId, .target = stream->target}};
	StreamStatus *status;

	progress->stream_id = stream->id;
	if (!progress_read(progress, snapshot))
		return false;
	if (worker_shared == NULL || !stream_is_temporary(stream))
		return true;

	status = dshash_find(attach_table(), &blank.key, false);
	if (status == NULL)
		return true;
	if (DsaPointerIsValid(status->running_xids))
	{
		Frontier published = status->frontier;

		published.running = dsa_get_address(attached_area, status->running_xids);
		if (frontier_includes(&published, &progress->frontier))
			progress->frontier = frontier_copy(&published, CurrentMemoryContext);
	}
	status_unlock(status);
	return true;
}

/* Removes the entries of a database, other than those of these streams. */
void
status_forget_others(Oid database, List *streams)
{
	dshash_seq_status scan;
	StreamStatus *status;

	dshash_seq_init(&scan, attach_table(), true);
	while ((status = dshash_seq_next(&scan)) != NULL)
	{
		bool keep = status->key.database != database;
		ListCell *cell;

		foreach(cell, streams)
			keep |= ((Stream *) lfirst(cell))->target == status->key.target;
		if (keep)
			continue;
		if (DsaPointerIsValid(status->running_xids))
			dsa_free(attached_area, status->running_xids);
		free_profile(status);
		dshash_delete_current(&scan);
	}
	dshash_seq_term(&scan);
}

/* Returns the dshash parameters of the status table. */
static dshash_parameters
table_parameters(void)
{
	return (dshash_parameters){.key_size = sizeof(((StreamStatus *) NULL)->key),
							   .entry_size = sizeof(StreamStatus),
							   COMPAT_DSHASH_FUNCTIONS,
							   .tranche_id = directory->tranche};
}

/* Returns the status table.  A process attaches on first use, and stays attached. */
static dshash_table *
attach_table(void)
{
	if (table == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
		dshash_parameters parameters = table_parameters();

		attached_area = dsa_attach_in_place(directory->area, NULL);
		LWLockRegisterTranche(directory->tranche, "streamext_status");
		dsa_pin_mapping(attached_area);
		table = dshash_attach(attached_area, &parameters, directory->table, NULL);
		MemoryContextSwitchTo(previous);
	}
	return table;
}

/* Frees the profile of a locked entry, if it has one. */
static void
free_profile(StreamStatus *status)
{
	if (DsaPointerIsValid(status->profile))
		dsa_free(attached_area, status->profile);
	status->profile = InvalidDsaPointer;
}

/* Copies as many whole characters of a string, which may be NULL, as fit. */
static void
copy_clipped(char *to, size_t size, const char *from)
{
	from = from != NULL ? from : "";
	strlcpy(to, from, pg_mbcliplen(from, (int) strlen(from), (int) size - 1) + 1);
}
