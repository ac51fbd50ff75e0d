/*
 * subscriptions.c
 *	  Keeps logical replication from writing to a subscriber's streams.
 *
 * An apply worker fires no statement trigger, so a stream's guard would not stop it.  But
 * it discards every change to a table that is not in its subscription, and copies no rows
 * for one.  So streams and their parts are taken out of subscriptions as they are put in.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_subscription_rel.h"
#include "utils/fmgroids.h"

#include "catalog/streams.h"
#include "catalog/unpublished.h"
#include "compat/compat.h"
#include "ddl/access/access.h"

static void unsubscribe_streams(void);

/* Reacts to a statement that may have subscribed to tables, or created internal ones. */
void
replication_after_statement(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CreateExtensionStmt:
		case T_AlterExtensionStmt:
			CommandCounterIncrement();
			unpublish_internal_tables();
			unsubscribe_streams();
			break;
		case T_CreateEventTrigStmt: /* the end of a restore */
		case T_CreateSubscriptionStmt:
		case T_AlterSubscriptionStmt:
			CommandCounterIncrement();
			unsubscribe_streams();
			break;
		default:
			break;
	}
}

/* Removes streams, their partitions and the internal tables from all subscriptions. */
static void
unsubscribe_streams(void)
{
	Relation members;
	TableScanDesc scan;
	HeapTuple tuple;

	if (!catalog_is_installed())
		return;
	members = table_open(SubscriptionRelRelationId, AccessShareLock);
	scan = table_beginscan_catalog(members, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_subscription_rel member = (Form_pg_subscription_rel) GETSTRUCT(tuple);

		if (is_internal_relation(member->srrelid) ||
			catalog_stream_holding(member->srrelid) != NULL)
			RemoveSubscriptionRel(member->srsubid, member->srrelid);
	}
	table_endscan(scan);
	table_close(members, AccessShareLock);
}
