/*
 * capture_option.c
 *	  Carries out a stream's "capture" option.
 *
 * A slot can only be created before the transaction writes, so call these first.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/guc.h"

#include "build/options.h"
#include "capture/capture.h"
#include "capture/logical/decoder_shmem.h"
#include "capture/logical/slot.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "worker/worker.h"

static const struct config_enum_entry kinds[] = {
	{"trigger", false, false}, {"logical", true, false}, {NULL, 0, false}};

static int logical_by_default = false;

static bool asks_for_logical(const Stream *stream);
static void rely_on_slot(Stream *stream);

/* Defines the settings streamext.default_capture and streamext.keep_slot. */
void
capture_option_define(void)
{
	DefineCustomEnumVariable("streamext.default_capture",
							 "The kind of capture for new streams that name none.", NULL,
							 &logical_by_default, false, kinds, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable(
		"streamext.keep_slot", "Keeps a database's replication slot when no stream needs it.",
		"Streams with logical capture can then always be created in a transaction block.",
		&decoder_keeps_slot, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
}

/* Gives a new stream the kind of capture that its options ask for. */
void
choose_capture(Stream *stream)
{
	if (asks_for_logical(stream))
		rely_on_slot(stream);
}

/* Makes sure that a stream which starts afresh has a slot, if it uses logical capture. */
void
renew_capture(Stream *stream)
{
	if (stream_is_logical(stream))
		rely_on_slot(stream);
}

/*
 * Gives a locked stream the kind of capture that its options now ask for.  Both
 * kinds fill the same logs, so its frontier stays good.
 */
void
switch_capture(Stream *stream)
{
	bool was_logical = stream_is_logical(stream);
	bool is_running = stream->broken == NULL;
	ListCell *cell;

	if (asks_for_logical(stream) == was_logical)
		return;
	engine_check_sources(stream);

	/* Most of the wait for the decoder can pass before writers are locked out. */
	if (!was_logical)
		rely_on_slot(stream);
	else if (is_running)
		(void) decoder_await(decoder_wal_end());
	foreach(cell, stream->sources)
	{
		Oid relid = ((StreamSource *) lfirst(cell))->relid;
		LOCKMODE lockmode = was_logical ? ShareRowExclusiveLock : AccessExclusiveLock;

		if (catalog_stream_by_target(relid) != NULL)
			lockmode = ShareUpdateExclusiveLock;
		LockRelationOid(relid, lockmode);
		capture_check_source(relid, lockmode);
		if (!capture_is_intact(relid, ((StreamSource *) lfirst(cell))->log_id) && is_running)
			stream->broken =
				psprintf("changes to \"%s\" are not being captured", get_rel_name(relid));
	}

	if (was_logical && stream->broken == NULL)
		stream->broken = unconstify(char *, capture_complete(stream, decoder_wal_end()));
	if (was_logical)
	{
		(void) decoder_slot_hold();
		stream->decoded_since = InvalidXLogRecPtr;
	}
	if (is_running && stream->broken != NULL)
		catalog_mark_broken(stream->id, stream->broken);

	capture_start(stream);
	catalog_store_stream(stream);
	foreach(cell, stream->sources)
		capture_prefer_decoding(((StreamSource *) lfirst(cell))->relid);
}

/* Whether a stream's options, or else the setting, say "logical". */
static bool
asks_for_logical(const Stream *stream)
{
	const char *kind = stream_option(stream, "capture");

	return kind != NULL ? pg_strcasecmp(kind, "logical") == 0 : logical_by_default;
}

/* Makes sure of the slot and its decoder, on which the stream relies from here on. */
static void
rely_on_slot(Stream *stream)
{
	decoder_slot_ensure();
	workers_start_decoder();
	stream->decoded_since = decoder_wal_end();
}
