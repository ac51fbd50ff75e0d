/*
 * published_partitions.c
 *	  Shows a subscriber the publisher's partitions of a stream as the stream itself.
 *
 * Each server adds and drops a stream's partitions by itself, so a publisher may name one that
 * the subscriber lacks.  PostgreSQL looks a name up before it asks whether the table is in the
 * subscription, and halts if there is none.  No hook comes between, but all that a publisher
 * sends passes through the function table WalReceiverFunctions.  A copy of that table leaves such
 * partitions out of the list of published tables, and puts the stream's name in place of theirs
 * in RELATION messages.  No stream is in a subscription, so the changes are then discarded.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "libpq/pqformat.h"
#include "nodes/makefuncs.h"
#include "replication/logicalproto.h"
#include "replication/logicalworker.h"
#include "replication/walreceiver.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "ddl/published_partitions.h"

/* An XLogData message has this type, then two positions and a time, then the plugin's message. */
#define XLOG_DATA 'w'
#define XLOG_DATA_HEADER (1 + 3 * (int) sizeof(int64))

/* A stream whose name this worker has been given in place of a partition's */
typedef struct Substitute
{
	Oid relid;
	RangeVar *name;
} Substitute;

static WalReceiverFunctionsType *next_functions = NULL;

/* The state of a worker's one connection */
static bool is_replicating = false; /* before that, it may receive the rows of a COPY */
static bool is_in_stream_block = false;
static StringInfo rewritten = NULL;
static List *substitutes = NIL;
static bool substitutes_are_checked = true;

static void on_transaction(XactEvent event, void *arg);
static void wrap_functions(void);
static WalRcvExecResult *exec_query(WalReceiverConn *connection, const char *query,
									const int ncolumns, const Oid *types);
static void filter_published_tables(WalRcvExecResult *result);
static bool start_streaming(WalReceiverConn *connection, const WalRcvStreamOptions *options);
static int receive_message(WalReceiverConn *connection, char **buffer, pgsocket *wait_socket);
static bool rewrite_relation_message(StringInfo message);
static void remember_substitute(const char *schema, const Stream *stream);
static void on_relation_change(Datum arg, Oid relid);
static void check_substitutes(void);
static const Stream *stream_of_partition(const char *schema, const char *name);

/* Has each logical replication worker wrap its connection. */
void
published_partitions_init(void)
{
	RegisterXactCallback(on_transaction, NULL);
}

/* Wraps the connection that a statement is about to make to a publisher, if it is of that kind. */
void
published_partitions_before_statement(const Node *statement)
{
	if (!IsA(statement, CreateSubscriptionStmt) && !IsA(statement, AlterSubscriptionStmt))
		return;
	load_file("libpqwalreceiver", false);
	wrap_functions();
}

/*
 * The XactCallback.  A worker loads libpqwalreceiver, then reads its subscription, then connects.
 */
static pg_attribute_hot void
on_transaction(XactEvent event, void *arg)
{
	if (WalReceiverFunctions != NULL && IsLogicalWorker())
		wrap_functions();
}

/* Replaces WalReceiverFunctions by a copy with this file's functions, once. */
static void
wrap_functions(void)
{
	static WalReceiverFunctionsType functions;

	if (next_functions != NULL)
		return;
	next_functions = WalReceiverFunctions;
	functions = *next_functions;
	functions.walrcv_exec = exec_query;
	functions.walrcv_startstreaming = start_streaming;
	functions.walrcv_receive = receive_message;
	WalReceiverFunctions = &functions;
}

/* walrcv_exec.  Only the list of published tables starts with two texts: a schema and a name. */
static WalRcvExecResult *
exec_query(WalReceiverConn *connection, const char *query, const int ncolumns, const Oid *types)
{
	WalRcvExecResult *result = (*next_functions->walrcv_exec)(connection, query, ncolumns, types);

	if (result->status == WALRCV_OK_TUPLES && ncolumns >= 2 && types[0] == TEXTOID &&
		types[1] == TEXTOID && strstr(query, "publication_tables") != NULL)
		filter_published_tables(result);
	return result;
}

/* Removes the partitions of this database's streams from a list of published tables. */
static void
filter_published_tables(WalRcvExecResult *result)
{
	Tuplestorestate *kept = tuplestore_begin_heap(true, false, work_mem);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(result->tupledesc, &TTSOpsMinimalTuple);

	while (tuplestore_gettupleslot(result->tuplestore, true, false, slot))
	{
		slot_getallattrs(slot);
		if (slot->tts_isnull[0] || slot->tts_isnull[1] ||
			stream_of_partition(TextDatumGetCString(slot->tts_values[0]),
								TextDatumGetCString(slot->tts_values[1])) == NULL)
			tuplestore_puttupleslot(kept, slot);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(result->tuplestore);
	result->tuplestore = kept;
}

/* walrcv_startstreaming */
static bool
start_streaming(WalReceiverConn *connection, const WalRcvStreamOptions *options)
{
	if (rewritten == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

		rewritten = makeStringInfo();
		MemoryContextSwitchTo(previous);
		CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	}
	is_replicating = options->logical;
	return (*next_functions->walrcv_startstreaming)(connection, options);
}

/* walrcv_receive */
static int
receive_message(WalReceiverConn *connection, char **buffer, pgsocket *wait_socket)
{
	int length = (*next_functions->walrcv_receive)(connection, buffer, wait_socket);
	MemoryContext caller = CurrentMemoryContext;
	StringInfoData message = {.data = *buffer, .len = length, .cursor = XLOG_DATA_HEADER};
	bool starts_transaction;
	int type;

	if (!is_replicating || length <= XLOG_DATA_HEADER || message.data[0] != XLOG_DATA)
		return length;
	type = pq_getmsgbyte(&message);
	if (type == LOGICAL_REP_MSG_STREAM_START || type == LOGICAL_REP_MSG_STREAM_STOP)
		is_in_stream_block = type == LOGICAL_REP_MSG_STREAM_START;
	if (type != LOGICAL_REP_MSG_RELATION && substitutes_are_checked)
		return length;

	starts_transaction = !IsTransactionState();
	if (starts_transaction)
		StartTransactionCommand();
	check_substitutes();
	if (type == LOGICAL_REP_MSG_RELATION && rewrite_relation_message(&message))
	{
		*buffer = rewritten->data;
		length = rewritten->len;
	}
	if (starts_transaction)
		CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return length;
}

/*
 * If a RELATION message, read up to its type, describes a partition of a stream, builds in
 * "rewritten" the same message with the stream's name, and returns true.
 */
static bool
rewrite_relation_message(StringInfo message)
{
	const Stream *stream;
	const char *schema;
	int name_start;

	if (is_in_stream_block)
		(void) pq_getmsgint(message, sizeof(TransactionId));
	(void) pq_getmsgint(message, sizeof(Oid));
	schema = pq_getmsgrawstring(message);
	name_start = message->cursor;
	stream = stream_of_partition(schema, pq_getmsgrawstring(message));
	if (stream == NULL)
		return false;

	resetStringInfo(rewritten);
	appendBinaryStringInfo(rewritten, message->data, name_start);
	appendBinaryStringInfo(rewritten, stream->name, (int) strlen(stream->name) + 1);
	appendBinaryStringInfo(rewritten, message->data + message->cursor,
						   message->len - message->cursor);
	remember_substitute(schema, stream);
	return true;
}

/* Adds a stream to "substitutes", unless it is there. */
static void
remember_substitute(const char *schema, const Stream *stream)
{
	MemoryContext previous;
	Substitute *substitute;
	ListCell *cell;

	foreach(cell, substitutes)
	{
		if (((Substitute *) lfirst(cell))->relid == stream->target)
			return;
	}
	previous = MemoryContextSwitchTo(TopMemoryContext);
	substitute = palloc(sizeof(Substitute));
	substitute->relid = stream->target;
	substitute->name = makeRangeVar(pstrdup(schema), pstrdup(stream->name), -1);
	substitutes = lappend(substitutes, substitute);
	MemoryContextSwitchTo(previous);

	/* The stream is not locked, so it may have gone since it was found. */
	substitutes_are_checked = false;
}

/* The relcache callback, which notes that one of "substitutes" may have been dropped or renamed. */
static void
on_relation_change(Datum arg, Oid relid)
{
	ListCell *cell;

	foreach(cell, substitutes)
	{
		if (!OidIsValid(relid) || ((Substitute *) lfirst(cell))->relid == relid)
			substitutes_are_checked = false;
	}
}

/*
 * Ends the worker if a name that it was given is no longer that of the stream.  A plain table may
 * have taken the stream's place, and the publisher describes its partitions again only to a new
 * connection.
 */
static void
check_substitutes(void)
{
	ListCell *cell;

	substitutes_are_checked = true;
	foreach(cell, substitutes)
	{
		const Substitute *substitute = lfirst(cell);
		const RangeVar *name = substitute->name;

		if (get_relname_relid(name->relname, get_namespace_oid(name->schemaname, true)) ==
			substitute->relid)
			continue;
		ereport(LOG, errmsg("logical replication worker will restart because stream \"%s\" was "
							"dropped or renamed",
							name->relname));
		proc_exit(0);
	}
}

/* The stream that has a partition of this name, or would give the name to a new one; or NULL. */
static const Stream *
stream_of_partition(const char *schema, const char *name)
{
	const char *label = partition_name_label(name);
	Oid namespace = get_namespace_oid(schema, true);
	Oid relid = get_relname_relid(name, namespace);
	ListCell *cell;

	if (!catalog_is_installed())
		return NULL;
	if (OidIsValid(relid))
	{
		const Stream *stream = get_rel_relispartition(relid) ? catalog_stream_holding(relid) : NULL;

		return stream != NULL && stream->name != NULL &&
					   get_rel_namespace(stream->target) == namespace
				   ? stream
				   : NULL;
	}
	if (label == NULL)
		return NULL;
	foreach(cell, catalog_all_streams())
	{
		const Stream *stream = lfirst(cell);

		if (stream->name != NULL && stream->partitioning != NIL &&
			get_rel_namespace(stream->target) == namespace &&
			strcmp(makeObjectName(stream->name, NULL, label), name) == 0)
			return stream;
	}
	return NULL;
}
