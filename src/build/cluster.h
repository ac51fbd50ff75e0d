/*
 * cluster.h
 *	  What builds and drops need to know of Citus, whose code lies in a higher layer.
 */
#ifndef STREAMEXT_BUILD_CLUSTER_H
#define STREAMEXT_BUILD_CLUSTER_H

#include "catalog/streams.h"

/* Every method is required. */
typedef struct ClusterMethods
{
	/* Raises if a local stream must not read one of these relations, given by OID. */
	void (*check_relations)(List *relations);

	/* Raises if the table of a stream should not have been dropped in this way. */
	void (*check_drop)(const Stream *stream);

	/* Has a distributed stream follow a change of meaning, by a rebuild if given a reason. */
	void (*follow_change)(Stream *stream, const char *rebuild, bool replaces_view);

	/* Returns the distributed table of which a relation is a shard, or else the relation itself. */
	Oid (*table_of_shard)(Oid relid);
} ClusterMethods;

extern const ClusterMethods *cluster_methods(void);
extern void cluster_set_methods(const ClusterMethods *methods);

#endif
