/*
 * portability.c
 *	  Tells whether a stream's state still holds in another database, after a restore or a
 *	  shard move.
 *
 * The bytes of an enum, or of an array or range of a user's type, include OIDs, so a
 * restore changes their hashes.  Indexes are built anew.  But a hash also breaks ties
 * in a window's order, and can be part of the stored key of a subquery.
 *
 * In a database with another locale, text sorts and changes case in another way.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "build/portability.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reliance/collations.h"
#include "operators/operator.h"
#include "plan/plan.h"
#include "row/oid_types.h"

static bool any_table_holds_oids(List *tables);
static bool stage_is_portable(const Stream *stream, const Stage *stage);
static bool hashes_oids(Node *node, void *context);

/*
 * Why a stream's state does not hold in this database, to which it was copied, or NULL if it does.
 */
const char *
why_state_is_not_portable(const Stream *stream, bool in_other_locale)
{
	const char *reason = NULL;
	OwnerContext owner;
	Query *definition;
	StreamPlan *plan;
	List *relations;
	ListCell *cell;

	if (!in_other_locale && !any_table_holds_oids(stream_state_tables(stream->id)))
		return NULL;
	owner = engine_become_owner(stream);
	PushActiveSnapshot(GetLatestSnapshot());
	definition = engine_definition(stream, &relations);
	if (in_other_locale && query_uses_collation(definition, DEFAULT_COLLATION_OID))
		reason = "its rows depend on the locale, and were dumped under another";
	plan = engine_compile(stream, definition);
	foreach(cell, plan->stages)
	{
		if (reason == NULL && !stage_is_portable(stream, lfirst(cell)))
			reason = "its state depends on the OIDs of types, which a restore changes";
	}
	PopActiveSnapshot();
	engine_leave_owner(owner);
	return reason;
}

/* Whether one of these tables has a column whose values may hold OIDs. */
static bool
any_table_holds_oids(List *tables)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, tables)
	{
		Relation rel = table_open(lfirst_oid(cell), AccessShareLock);

		found |= desc_holds_oids(RelationGetDescr(rel));
		table_close(rel, NoLock);
	}
	return found;
}

/* Whether nothing that a stage has stored or passed on rests on the hash of a value with OIDs. */
static bool
stage_is_portable(const Stream *stream, const Stage *stage)
{
	ListCell *cell;

	foreach(cell, stage->blocks)
	{
		if (hashes_oids((Node *) ((SelectBlock *) lfirst(cell))->query, NULL))
			return false;
	}
	return operator_methods(stage)->is_portable(stream, stage);
}

/* Whether a query calls image_hash() on a value whose bytes may include OIDs. */
static bool
hashes_oids(Node *node, void *context)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, hashes_oids, context, 0);
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == public_function("image_hash", ANYOID))
	{
		foreach(cell, ((FuncExpr *) node)->args)
		{
			if (type_holds_oids(exprType(lfirst(cell))))
				return true;
		}
	}
	return expression_tree_walker(node, hashes_oids, context);
}
