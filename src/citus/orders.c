/*
 * orders.c
 *	  Has every node change its shards of a stream, within this transaction.
 *
 * Citus has no function that runs a command on the nodes and commits it in two phases,
 * but it does that for SECURITY LABEL.  So an order is a label of the stream's table, an
 * array of text that starts with its name, and the label's provider carries it out.
 * PostgreSQL lets only the table's owner give one.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/seclabel.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"

#include "catalog/arrays.h"
#include "catalog/streams.h"
#include "citus/internal.h"

#define PROVIDER "streamext"

typedef struct Order
{
	const char *name;
	int argument_count;
	void (*carry_out)(Oid table, List *arguments);
} Order;

static const Order orders[] = {
	[ORDER_BUILD] = {.name = "build", .argument_count = 5, .carry_out = build_local_shards},
	[ORDER_ADOPT] = {.name = "adopt", .argument_count = 5, .carry_out = adopt_local_shards},
	[ORDER_EXPORT] = {.name = "export", .argument_count = 2, .carry_out = export_local_shards},
	[ORDER_IMPORT] = {.name = "import", .argument_count = 4, .carry_out = import_local_shard},
	[ORDER_REDEFINE] = {.name = "redefine",
						.argument_count = 3,
						.carry_out = redefine_local_shards},
	[ORDER_PAUSE] = {.name = "pause", .argument_count = 0, .carry_out = pause_local_shards},
	[ORDER_RESUME] = {.name = "resume", .argument_count = 1, .carry_out = resume_local_shards},
	[ORDER_SET] = {.name = "set", .argument_count = 1, .carry_out = set_local_options},
	[ORDER_RESET] = {.name = "reset", .argument_count = 1, .carry_out = reset_local_options},
	[ORDER_SYNC] = {.name = "sync", .argument_count = 2, .carry_out = sync_local_shards},
};

/* Settings of Citus.  If one were off, it would silently keep a label from the other nodes. */
static const char *const propagation_settings[] = {
	"citus.enable_alter_role_propagation",
	"citus.enable_ddl_propagation",
	"citus.enable_metadata_sync",
};

static void receive_order(const ObjectAddress *object, const char *label);
static void set_label(Oid table, const char *literal);

/* Registers the security label provider through which orders arrive. */
void
citus_orders_init(void)
{
	register_label_provider(PROVIDER, receive_order);
}

/* Gives an order, with C strings as arguments, to every node, this one among them. */
void
citus_give_order(const Stream *stream, OrderKind kind, List *arguments)
{
	char *label = pack_strings(lcons(pstrdup(orders[kind].name), arguments));
	int level;

	citus_use_one_connection();
	level = NewGUCNestLevel();
	for (size_t i = 0; i < lengthof(propagation_settings); i++)
		(void) set_config_option(propagation_settings[i], "on", PGC_SUSET, PGC_S_SESSION,
								 GUC_ACTION_SAVE, true, 0, false);
	set_label(stream->target, quote_literal_cstr(label));

	/* A dump would repeat it. */
	set_label(stream->target, "NULL");
	AtEOXact_GUC(true, level);
}

/* Packs a List of C strings into one, which is the text of an array. */
char *
pack_strings(List *strings)
{
	return OidOutputFunctionCall(F_ARRAY_OUT, array_from_list(strings, TEXTOID));
}

/* Returns the C strings that pack_strings() made into one. */
List *
unpack_strings(const char *packed)
{
	return strings_from_array(OidInputFunctionCall(F_ARRAY_IN, pstrdup(packed), TEXTOID, -1));
}

/* The callback of our security label provider: carries out the order that a label holds. */
static void
receive_order(const ObjectAddress *object, const char *label)
{
	List *words = NIL;

	if (label == NULL)
		return;
	if (object->classId == RelationRelationId && object->objectSubId == 0 && citus_is_present() &&
		citus_distribution_of(object->objectId).kind == TABLE_SHARDED)
		words = unpack_strings(label);

	for (size_t i = 0; i < lengthof(orders); i++)
	{
		if (list_length(words) == 1 + orders[i].argument_count &&
			strcmp(linitial(words), orders[i].name) == 0)
		{
			orders[i].carry_out(object->objectId, list_delete_first(words));
			return;
		}
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
			errmsg("security labels of provider \"%s\" are for its own use", PROVIDER),
			errhint("Use CREATE, ALTER or REFRESH STREAM on the coordinator."));
}

/* Runs SECURITY LABEL. */
static void
set_label(Oid table, const char *literal)
{
	(void) citus_run_sql(psprintf("SECURITY LABEL FOR " PROVIDER " ON TABLE %s IS %s",
								  portable_name(table), literal),
						 NIL);
}
