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
	[ORDER_BUILD] = {"build", 5, build_local_shards},
	[ORDER_REDEFINE] = {"redefine", 3, redefine_local_shards},
	[ORDER_PAUSE] = {"pause", 0, pause_local_shards},
	[ORDER_RESUME] = {"resume", 1, resume_local_shards},
	[ORDER_SET] = {"set", 1, set_local_options},
	[ORDER_RESET] = {"reset", 1, reset_local_options},
	[ORDER_SYNC] = {"sync", 2, sync_local_shards},
};

/* If one of these were off, Citus would silently keep the label here. */
static const char *const propagation_settings[] = {
	"citus.enable_alter_role_propagation",
	"citus.enable_ddl_propagation",
	"citus.enable_metadata_sync",
};

static void receive_order(const ObjectAddress *object, const char *label);
static void set_label(Oid table, const char *literal);

/* Registers the provider. */
void
orders_init(void)
{
	register_label_provider(PROVIDER, receive_order);
}

/* Gives an order, with C strings as arguments, to every node, this one among them. */
void
give_order(const Stream *stream, OrderKind kind, List *arguments)
{
	char *label = pack_strings(lcons(pstrdup(orders[kind].name), arguments));
	int level;

	use_one_connection();
	level = NewGUCNestLevel();
	for (size_t i = 0; i < lengthof(propagation_settings); i++)
		(void) set_config_option(propagation_settings[i], "on", PGC_SUSET, PGC_S_SESSION,
								 GUC_ACTION_SAVE, true, 0, false);
	set_label(stream->target, quote_literal_cstr(label));

	/* A dump would repeat it. */
	set_label(stream->target, "NULL");
	AtEOXact_GUC(true, level);
}

/* C strings as one, which is the text of an array. */
char *
pack_strings(List *strings)
{
	return OidOutputFunctionCall(F_ARRAY_OUT, array_from_list(strings, TEXTOID));
}

/* The reverse. */
List *
unpack_strings(const char *packed)
{
	return strings_from_array(OidInputFunctionCall(F_ARRAY_IN, pstrdup(packed), TEXTOID, -1));
}

/* The provider's callback. */
static void
receive_order(const ObjectAddress *object, const char *label)
{
	List *words = NIL;

	if (label == NULL)
		return;
	if (object->classId == RelationRelationId && object->objectSubId == 0 && citus_is_present() &&
		distribution_of(object->objectId).kind == TABLE_SHARDED)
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
	(void) run_sql(psprintf("SECURITY LABEL FOR " PROVIDER " ON TABLE %s IS %s",
							portable_name(table), literal),
				   NIL);
}
