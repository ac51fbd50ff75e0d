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
#include "catalog/namespace.h"
#include "catalog/pg_subscription_rel.h"
#include "utils/fmgroids.h"

#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/unpublished.h"
#include "compat/compat.h"
#include "ddl/access/access.h"
#include "ddl/subscriptions.h"

static void unpublish_altered_table(const AlterTableStmt *statement);
static void unsubscribe_streams(void);

/* Reacts to a statement that may have subscribed to tables, or changed internal ones. */
void
subscriptions_after_statement(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CreateExtensionStmt:
		case T_AlterExtensionStmt:
			CommandCounterIncrement();
			unpublish_internal_tables();
			unsubscribe_streams();
			break;
		case T_AlterTableStmt:
			unpublish_altered_table((const AlterTableStmt *) statement);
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

/* Marks an internal table as unpublished again, after a statement that may have rewritten it. */
static void
unpublish_altered_table(const AlterTableStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);

	if (!is_internal_relation(relid) || get_rel_relkind(relid) != RELKIND_RELATION)
		return;
	CommandCounterIncrement();
	unpublish_table(relid);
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
		const Stream *stream = catalog_stream_holding(member->srrelid);

		if (stream != NULL || is_internal_relation(member->srrelid))
			RemoveSubscriptionRel(member->srsubid, member->srrelid);
	}
	table_endscan(scan);
	table_close(members, AccessShareLock);
}
