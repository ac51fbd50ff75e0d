/*
 * decoder_launcher.c
 *	  The launcher's part in logical capture: each of our slots has a decoder.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "replication/slot.h"
#include "utils/timestamp.h"

#include "capture/logical/decoder_shmem.h"
#include "capture/logical/slot.h"
#include "worker/bgworker_slots.h"
#include "worker/decoder_launcher.h"
#include "worker/launcher.h"
#include "worker/shared.h"
#include "worker/worker.h"

#define RESTART_INTERVAL MILLISECONDS(1000)

/* As long as DROP DATABASE waits for other sessions. */
#define STOP_TIMEOUT MILLISECONDS(5000)

/* The launcher's own record of a link. */
typedef struct Decoder
{
	BackgroundWorkerHandle *handle; /* NULL if we have started none that still runs */
	TimestampTz not_before;
} Decoder;

static Decoder *decoders = NULL;

static bool is_running(int number);
static DecoderLink *take_link(Oid database);
static void free_link(int number);
static bool start_decoder(int number);
static PGPROC *signal_decoder(DecoderLink *link);

/*
 * Starts a decoder for each slot that has none, and returns when to check again.  Sets
 * *lacks_room if no background worker slot was free for one.
 */
TimestampTz
decoders_start_missing(bool *lacks_room)
{
	List *databases = decoder_slot_databases();
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = NEVER;
	ListCell *cell;

	*lacks_room = false;
	if (decoders == NULL)
		decoders = palloc0(max_replication_slots * sizeof(Decoder));
	for (int i = 0; i < max_replication_slots; i++)
	{
		Oid database = pg_atomic_read_u32(&decoder_links[i].database);

		if (OidIsValid(database) && !is_running(i) && !list_member_oid(databases, database))
			free_link(i);
	}

	foreach(cell, databases)
	{
		DecoderLink *link = decoder_link_find(lfirst_oid(cell));
		int number;

		if (link == NULL && (link = take_link(lfirst_oid(cell))) == NULL)
			continue;
		number = (int) (link - decoder_links);
		if (!is_running(number) && now >= decoders[number].not_before)
			*lacks_room |= !start_decoder(number);

		/* We hear when one of our own exits, but not of one that an earlier launcher started. */
		if (decoders[number].handle == NULL)
			next = Min(next, decoders[number].not_before > now ? decoders[number].not_before
															   : now + RESTART_INTERVAL);
	}
	list_free(databases);
	return next;
}

/* Makes the launcher look for a slot that has no decoder. */
void
workers_start_decoder(void)
{
	workers_request(MyDatabaseId);
}

/* Terminates a database's decoder, and waits for it to release the slot. */
void
decoder_stop(Oid database)
{
	DecoderLink *link = decoder_link_find(database);
	PGPROC *process = link != NULL ? signal_decoder(link) : NULL;
	TimestampTz deadline = GetCurrentTimestamp() + STOP_TIMEOUT;

	while (process != NULL && link->process == process && GetCurrentTimestamp() < deadline)
	{
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 1, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * Terminates one decoder to free its process slot.  They take turns, and the spared database's is
 * chosen only if there is no other.
 */
void
decoders_stop_one(Oid spared)
{
	static int last = 0;
	DecoderLink *last_resort = decoder_link_find(spared);

	for (int i = 0; i < max_replication_slots; i++)
	{
		last = (last + 1) % max_replication_slots;
		if (&decoder_links[last] != last_resort && signal_decoder(&decoder_links[last]) != NULL)
			return;
	}
	if (last_resort != NULL)
		(void) signal_decoder(last_resort);
}

/* Tells a link's decoder to exit, and returns it; NULL if there is none. */
static PGPROC *
signal_decoder(DecoderLink *link)
{
	PGPROC *process = link->process;
	int pid = process != NULL ? process->pid : 0;

	return pid != 0 && kill(pid, SIGTERM) == 0 ? process : NULL;
}

/* Whether a link has a decoder, or is about to. */
static bool
is_running(int number)
{
	Decoder *decoder = &decoders[number];
	pid_t pid;

	if (decoder->handle != NULL && GetBackgroundWorkerPid(decoder->handle, &pid) == BGWH_STOPPED)
	{
		pfree(decoder->handle);
		decoder->handle = NULL;
		decoder->not_before =
			decoder_links[number].finished ? 0 : GetCurrentTimestamp() + RESTART_INTERVAL;
	}
	return decoder->handle != NULL || decoder_links[number].process != NULL;
}

/* Gives a database a link; NULL if none is free yet. */
static DecoderLink *
take_link(Oid database)
{
	DecoderLink *link = decoder_link_find(InvalidOid);

	if (link != NULL)
	{
		decoder_link_publish(link, &(DecoderReport){.caught_up_at = GetCurrentTimestamp()});
		pg_atomic_write_u32(&link->database, database);
	}
	return link;
}

/* Frees the link of a dropped slot, and wakes a worker to find the streams that this breaks. */
static void
free_link(int number)
{
	DecoderLink *link = &decoder_links[number];
	Oid database = pg_atomic_exchange_u32(&link->database, InvalidOid);

	decoders[number].not_before = 0;
	workers_note_change_in(database, ANY_LOG, true);
}

/* Starts a decoder.  Returns false if there is no room for one. */
static bool
start_decoder(int number)
{
	BackgroundWorker worker;
	bool started;

	launcher_describe_process(&worker, "streamext decoder", "streamext_decoder_main");
	worker.bgw_main_arg = Int32GetDatum(number);
	worker.bgw_notify_pid = MyProcPid;
	decoder_links[number].finished = false;
	started = RegisterDynamicBackgroundWorker(&worker, &decoders[number].handle);
	if (!started)
		bgworker_slots_warn(worker.bgw_name);
	return started;
}
