/*
 * parcel.c
 *	  Takes a sequence of strings from one node to another, within a distributed transaction.
 *
 * The strings are packed into pages, each string after its length and a colon.  A page is an
 * intermediate result of Citus: a file that the other nodes can fetch until the transaction
 * ends.  So a parcel can hold what its sender has not committed, and needs no cleaning up.
 *
 * Citus keeps each role's files apart.  Ours are those of the superuser who owns Citus, so no
 * ordinary role can read a stream's state this way, or supply one of its own making.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "citus/internal.h"
#include "citus/parcel.h"

/* A page is stored once it has this many bytes. */
#define PAGE_BYTES (4 * 1024 * 1024)

/* The length that stands for a null pointer. */
#define NULL_LENGTH (-1)

/* A page travels as bytea, which no client encoding affects. */
static const char *const store_sql =
	"SELECT create_intermediate_result($1,"
	"	format('SELECT convert_to(%L, getdatabaseencoding())', $2))";

static const char *const fetch_sql =
	"SELECT fetch_intermediate_results(ARRAY[$1], nodename, nodeport) FROM pg_dist_node"
	" WHERE groupid = $2::int AND noderole = 'primary'";

static const char *const read_sql = "SELECT convert_from(page, getdatabaseencoding())"
									" FROM read_intermediate_result($1, 'binary') r (page bytea)";

static void store_page(Parcel *parcel);
static void fetch_page(Parcel *parcel);
static char *next_page_name(Parcel *parcel);
static char *run_as_citus_owner(const char *sql, List *arguments);

/* Starts the parcel about a shard. */
Parcel *
parcel_create(const char *shard)
{
	Parcel *parcel = palloc0(sizeof(Parcel));

	parcel->shard = shard;
	initStringInfo(&parcel->page);
	return parcel;
}

/* Adds a string, which may be NULL, to a parcel. */
void
parcel_put(Parcel *parcel, const char *string)
{
	if (parcel->page.len >= PAGE_BYTES)
		store_page(parcel);
	appendStringInfo(&parcel->page, "%d:", string != NULL ? (int) strlen(string) : NULL_LENGTH);
	if (string != NULL)
		appendStringInfoString(&parcel->page, string);
}

/* Adds a number to a parcel. */
void
parcel_put_number(Parcel *parcel, int64 number)
{
	parcel_put(parcel, number_text(number));
}

/* Stores the last page of a parcel. */
void
parcel_finish(Parcel *parcel)
{
	store_page(parcel);
}

/* Opens the parcel about a shard that the node of this group has finished in this transaction. */
Parcel *
parcel_open(const char *shard, const char *sender)
{
	Parcel *parcel = parcel_create(shard);

	parcel->sender = sender;
	return parcel;
}

/* Returns a copy of a parcel's next string, or NULL if that is what was added. */
char *
parcel_get(Parcel *parcel)
{
	StringInfo page = &parcel->page;
	char *colon;
	long length;

	if (page->cursor == page->len)
		fetch_page(parcel);
	length = strtol(page->data + page->cursor, &colon, 10);
	page->cursor = (int) (colon - page->data) + 1;
	if (*colon != ':' || length < NULL_LENGTH || length > page->len - page->cursor)
		elog(ERROR, "page %d of the parcel of shard %s is malformed", parcel->pages, parcel->shard);
	if (length == NULL_LENGTH)
		return NULL;
	page->cursor += (int) length;
	return pnstrdup(colon + 1, length);
}

/* Returns the next item of a parcel, which is a number. */
int64
parcel_get_number(Parcel *parcel)
{
	const char *string = parcel_get(parcel);

	if (string == NULL)
		elog(ERROR, "the parcel of shard %s lacks a number", parcel->shard);
	return pg_strtoint64(string);
}

/* Stores the page that has been filled, and starts another. */
static void
store_page(Parcel *parcel)
{
	(void) run_as_citus_owner(store_sql, list_make2(next_page_name(parcel), parcel->page.data));
	resetStringInfo(&parcel->page);
}

/* Replaces the page that has been read by the sender's next one. */
static void
fetch_page(Parcel *parcel)
{
	char *name = next_page_name(parcel);
	const char *page = NULL;

	if (run_as_citus_owner(fetch_sql, list_make2(name, pstrdup(parcel->sender))) != NULL)
		page = run_as_citus_owner(read_sql, list_make1(name));
	if (page == NULL)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not fetch shard %s from the node that had it", parcel->shard),
				errhint("Move the shard again."));
	resetStringInfo(&parcel->page);
	appendStringInfoString(&parcel->page, page);
}

/* Counts one more page of a parcel, and returns the name of its intermediate result. */
static char *
next_page_name(Parcel *parcel)
{
	return psprintf("streamext_%s_%d", parcel->shard, ++parcel->pages);
}

/* As citus_run_sql_for_value(), but as the role that Citus itself uses between nodes. */
static char *
run_as_citus_owner(const char *sql, List *arguments)
{
	Oid owner = atooid(
		citus_run_sql_for_value("SELECT extowner FROM pg_extension WHERE extname = 'citus'", NIL));
	Oid user;
	int security_context;
	char *value;

	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(owner, security_context | SECURITY_LOCAL_USERID_CHANGE);
	value = citus_run_sql_for_value(sql, arguments);
	SetUserIdAndSecContext(user, security_context);
	return value;
}
