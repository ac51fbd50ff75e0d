/*
 * cluster.c
 *	  Holds the ClusterMethods in force.
 *
 * citus_init() installs its own at preload.  Without the preload, DDL still reaches this
 * layer, and finds those of a single server.
 */
#include "postgres.h"

#include "build/cluster.h"
#include "util/assertions.h"

static void accept_relations(List *relations);
static void accept_drop(const Stream *stream);
static void refuse_change(Stream *stream, const char *rebuild, bool replaces_view);
static Oid same_table(Oid relid);

static const ClusterMethods single_server_methods = {
	.check_relations = accept_relations,
	.check_drop = accept_drop,
	.follow_change = refuse_change,
	.table_of_shard = same_table,
};

static const ClusterMethods *current_methods = &single_server_methods;

/* Returns the ClusterMethods in force. */
const ClusterMethods *
cluster_methods(void)
{
	StreamAssertAllMethods(&single_server_methods);
	StreamAssertAllMethods(current_methods);
	return current_methods;
}

/* Installs ClusterMethods, which must last as long as the process. */
void
cluster_set_methods(const ClusterMethods *methods)
{
	current_methods = methods;
}

/* ClusterMethods.check_relations for a single server, where any relation may be read. */
static void
accept_relations(List *relations)
{
}

/* ClusterMethods.check_drop for a single server, where no drop is refused. */
static void
accept_drop(const Stream *stream)
{
}

/* ClusterMethods.follow_change for a single server, which cannot reach the shards. */
static void
refuse_change(Stream *stream, const char *rebuild, bool replaces_view)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("Citus is not loaded"),
			errhint("Add citus to shared_preload_libraries."));
}

/* ClusterMethods.table_of_shard for a single server, where no relation is a shard. */
static Oid
same_table(Oid relid)
{
	return relid;
}
