/*
 * subscribe.c
 *	  SUBSCRIBE: sends a stream's rows, and then its changes until it is cancelled.
 *
 * This file follows a stream's change log; kept_feed.c serves a stream that keeps its changes.
 * The catalog has such a subscriber as a paused, temporary stream that reads the followed one.
 * So the followed stream's changes are logged and kept for it, up to streamext.max_backlog, and a
 * worker removes all of that afterwards.
 *
 * The statement only ever ends by an abort.  It reads in short transactions, and
 * waits, for changes or for the client, in ones that hold no snapshot and no lock
 * on a table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/lookup.h"
#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "engine/changes/log_only.h"
#include "engine/engine.h"
#include "row/delta.h"
#include "subscribe/access.h"
#include "subscribe/copy_out.h"
#include "subscribe/feed.h"
#include "subscribe/kept_feed.h"
#include "subscribe/subscribe.h"
#include "syntax/syntax.h"
#include "util/refusal.h"
#include "util/relation.h"
#include "util/revocations.h"
#include "worker/worker.h"

/* How often an idle subscriber looks whether its client and its stream are still there. */
#define RECHECK_MS 250

typedef struct Subscription
{
	Feed feed;
	Oid record_table; /* stands for the subscriber in the catalog; it has no columns */
	bool is_query;
	char *name; /* of the followed stream */

	/* as they were before the last read */
	uint64 changes;
	uint64 generation;
} Subscription;

/*
 * Whether SUBSCRIBE may have made temporary streams, and its output.  on_resource_release() needs
 * both after the statement's memory is gone.
 */
static bool has_claims = false;
static CopyOut output;

static Oid stream_for_query(ParseState *pstate, const StreamStmt *stmt);
static void register_subscriber(Subscription *subscription, Oid table);
static void start_log_only(Subscription *subscription, Stream *stream);
static void collect(Subscription *subscription, void (*read)(Feed *, RowSink *));
static Oid try_locks(const Subscription *subscription);
static void check_subscription(const Subscription *subscription);
static void wait_for_change(const Subscription *subscription);
pg_noreturn static void report_dropped(const Subscription *subscription);
static void on_resource_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level,
								void *arg);

/* SUBSCRIBE */
void
subscribe_run(ParseState *pstate, const StreamStmt *stmt)
{
	static bool registered = false;
	Subscription subscription = {.is_query = stmt->query != NULL};
	Stream *stream = NULL;

	if (whereToSendOutput != DestRemote)
		not_supported(pstate, -1, "SUBSCRIBE without a client", "Connect to a running server.");
	if (subscription.is_query && stmt->has_since)
		not_supported(pstate, -1, "SINCE for a query or an input stream",
					  "Create a stream WITH (keep_changes = '1 day'), and subscribe to that.");
	if (!registered)
		RegisterResourceReleaseCallback(on_resource_release, NULL);
	registered = true;
	subscription.feed.on_batch_end = stmt->progress ? copy_out_add_progress : NULL;

	if (!subscription.is_query)
	{
		stream = find_stream(linitial(stmt->names), false);
		follower_check_stream(stream);
		if (stmt->has_since || stream_keeps_changes(stream))
			kept_feed_run(stmt, stream, &subscription.feed, &output);
	}

	check_may_change_streams("SUBSCRIBE");
	has_claims = true;
	workers_wake_at_commit();
	if (subscription.is_query)
		stream = catalog_require_stream(stream_for_query(pstate, stmt));
	register_subscriber(&subscription, stream->target);
	copy_out_init(&output, &subscription.feed);
	if (subscription.is_query && log_only_is_possible(stream))
		start_log_only(&subscription, stream);
	else
	{
		next_transaction();
		collect(&subscription, feed_start);
	}

	copy_out_begin(&output);
	for (;;)
	{
		copy_out_send(&output);
		wait_for_change(&subscription);
		collect(&subscription, feed_advance);
	}
}

/* The table of a new temporary stream. */
static Oid
stream_for_query(ParseState *pstate, const StreamStmt *stmt)
{
	if (!DatumGetBool(DirectFunctionCall2(has_database_privilege_id, ObjectIdGetDatum(MyDatabaseId),
										  CStringGetTextDatum("TEMPORARY"))))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to create a temporary stream"),
				errhint("Subscribing to a query needs the TEMPORARY privilege on the database."));
	return subscribe_create_stream(pstate, stmt);
}

/*
 * Records the subscriber, and has the changes of a stream's table logged.  Only
 * the holder of the stream's lock writes to that, so no writer can be under way.
 * Until it has a frontier, the record keeps the whole log.
 */
static void
register_subscriber(Subscription *subscription, Oid table)
{
	Stream record = {.format = STREAM_FORMAT, .query_text = "", .with_data = true, .paused = true};
	StreamSource source = {.relid = table, .needs = NEEDS_ROWS};
	Stream *followed = catalog_require_stream(table);
	Feed *feed = &subscription->feed;
	List *readers;
	Relation rel;

	engine_lock_stream(followed, true);
	rel = try_table_open(table, ShareUpdateExclusiveLock);
	subscription->name = followed->name;
	if (rel == NULL)
		report_dropped(subscription);
	feed->desc = CreateTupleDescCopy(RelationGetDescr(rel));
	table_close(rel, NoLock);
	(void) find_all_inheritors(table, ShareUpdateExclusiveLock, NULL);

	readers = catalog_readers_of(table);
	source.log_id =
		readers != NIL ? ((StreamSource *) linitial(readers))->log_id : catalog_next_id();
	source.read_columns = bms_add_range(NULL, 1, feed->desc->natts);
	record.id = catalog_next_id();
	record.sources = list_make1(&source);

	record.target = ddl_create_internal(psprintf("subscriber_%d", record.id), RELKIND_RELATION, NIL,
										NIL, GetUserId());
	stream_claim(&record);
	ddl_depend(RelationRelationId, record.target, table, DEPENDENCY_AUTO);
	capture_install(table, source.log_id);
	catalog_store_stream(&record);
	workers_wake_at_commit();

	feed->reader_id = record.id;
	feed->table = table;
	feed->context = CurrentMemoryContext;
	feed->log_id = source.log_id;
	subscription->record_table = record.target;
}

/*
 * Reads the present rows of a query's stream, empties its table for good, and commits.  This
 * transaction has filled the stream and still holds its lock, so no batch comes in between.
 */
static void
start_log_only(Subscription *subscription, Stream *stream)
{
	subscription->changes = workers_change_count(subscription->feed.log_id);
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	feed_start(&subscription->feed, &output.sink);
	log_only_begin(stream);
	next_transaction();
}

/* Reads from the feed into the output, and commits. */
static void
collect(Subscription *subscription, void (*read)(Feed *, RowSink *))
{
	MemoryContext previous;
	Oid busy;

	/* Wait with no other lock held, lest a user be the victim of a deadlock. */
	while (OidIsValid(busy = try_locks(subscription)))
	{
		next_transaction();
		LockRelationOid(busy, AccessShareLock);
	}
	previous = MemoryContextSwitchTo(TopTransactionContext);
	subscription->changes = workers_change_count(subscription->feed.log_id);
	AcceptInvalidationMessages();
	subscription->generation = catalog_generation();

	/*
	 * If it is not broken after the snapshot was taken, that sees every chunk it needs.
	 * If it may still read, that sees nothing written after a REVOKE.
	 */
	PushActiveSnapshot(GetTransactionSnapshot());
	revocations_accept();
	check_subscription(subscription);
	read(&subscription->feed, &output.sink);
	status_set_frontier(subscription->record_table, &subscription->feed.frontier);

	/* After a crash the first frontier is of no use. */
	(void) set_config_option("synchronous_commit", "off", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_LOCAL, true, 0, false);
	MemoryContextSwitchTo(previous);
	next_transaction();
}

/* Locks what a read uses.  Returns a table for which that would mean waiting, or InvalidOid. */
static Oid
try_locks(const Subscription *subscription)
{
	char *log = log_table_name(subscription->feed.log_id);
	Oid tables[] = {subscription->feed.table, subscription->record_table,
					internal_relid(log),	  internal_relid("stream"),
					internal_relid("source"), internal_relid("progress")};

	pfree(log);
	for (size_t i = 0; i < lengthof(tables); i++)
	{
		if (OidIsValid(tables[i]) && !ConditionalLockRelationOid(tables[i], AccessShareLock))
			return tables[i];
	}
	return InvalidOid;
}

/* Raises if the subscriber cannot, or may no longer, have all changes. */
static void
check_subscription(const Subscription *subscription)
{
	Stream *record = catalog_stream_by_id(subscription->feed.reader_id);
	Stream *followed = catalog_stream_by_target(subscription->feed.table);

	if (record == NULL || record->name == NULL || followed == NULL || followed->name == NULL)
		report_dropped(subscription);
	follower_check_privileges(followed);
	if (record->broken != NULL)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("subscriber has missed changes"), errdetail("Reason: %s.", record->broken),
				errhint("Subscribe again, and read the rows faster."));
	follower_check_unbroken(followed);
}

/* Waits until the log or the catalog may have changed.  A query that fails raises its error. */
static void
wait_for_change(const Subscription *subscription)
{
	while (!workers_await_change(subscription->feed.log_id, subscription->changes, RECHECK_MS))
	{
		copy_out_check_client();
		if (subscription->is_query)
			workers_raise_failure(subscription->feed.table);
		AcceptInvalidationMessages();
		InvalidateCatalogSnapshot();
		if (catalog_generation_seen() != subscription->generation)
			return;
	}
}

/* Ends the statement because what it follows is gone. */
static void
report_dropped(const Subscription *subscription)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			subscription->is_query ? errmsg("something that the subscribed query uses was dropped")
								   : errmsg("stream \"%s\" was dropped", subscription->name));
}

/* Once the abort has released the statement's claims, has a worker drop its temporary streams. */
static void
on_resource_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	if (is_commit || !is_top_level || phase != RESOURCE_RELEASE_AFTER_LOCKS)
		return;
	if (has_claims)
		workers_wake_all();
	has_claims = false;
	copy_out_discard(&output);
}
