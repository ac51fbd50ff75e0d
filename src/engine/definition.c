/*
 * definition.c
 *	  Reads a stream's query from its view, checks that the owner may run it, and
 *	  compiles it.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/rls.h"

#include "compat.h"
#include "engine/rejects.h"

static bool check_relations(Node *node, List **relations);
static void check_streamed_table(Oid relid);

/* The prepared query of a stream.  *relations gets the OIDs of all that it reads, now locked. */
Query *
engine_definition(const Stream *stream, List **relations)
{
	Oid view_oid = internal_relid(definition_name(stream->id));
	Relation view;
	Query *query;
	ListCell *cell;

	if (!OidIsValid(view_oid))
		report_broken("its definition is gone");
	view = table_open(view_oid, AccessShareLock);
	query = copyObject(get_view_query(view));
	table_close(view, NoLock);

	AcquireRewriteLocks(query, true, false);
	query = linitial_node(Query, QueryRewrite(query));
	*relations = list_make1_oid(view_oid);
	check_relations((Node *) query, relations);

	query = plan_prepare(query);
	foreach(cell, plan_streamed_tables(query))
		check_streamed_table(lfirst_oid(cell));
	return query;
}

/* Plans a definition, with the choices that the catalog records for its sources. */
StreamPlan *
engine_compile(const Stream *stream, Query *definition)
{
	List *all_facts = NIL;
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);
		SourceFacts *facts = palloc(sizeof(SourceFacts));

		*facts = (SourceFacts){source->relid, source->key_columns, source->key_is_unique,
							   source->has_uncounted_rows};
		all_facts = lappend(all_facts, facts);
	}
	return rejects_extend_plan(stream,
							   plan_compile(definition, all_facts, stream->partitioning != NIL));
}

/* The users' tables that batches scan, with their partitions or children, now locked. */
List *
engine_tables_read(const StreamPlan *plan)
{
	List *roots = list_copy(plan->lookups);
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->table_is_joined)
			roots = list_append_unique_oid(roots, source->facts.relid);
	}
	foreach(cell, roots)
		tables = list_concat(tables, find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL));
	return tables;
}

/* Raises unless a stream's owner may still see the changes to its sources. */
void
engine_check_sources(const Stream *stream)
{
	OwnerContext owner = engine_become_owner(stream);
	ListCell *cell;

	foreach(cell, stream->sources)
		check_streamed_table(((StreamSource *) lfirst(cell))->relid);
	engine_leave_owner(owner);
}

/* What the log must hold for a source, as a NEEDS_* flag. */
int
source_needs(const Source *source)
{
	static const int needs[] = {
		[SOURCE_ALL] = NEEDS_ROWS,
		[SOURCE_INSERTS] = NEEDS_INSERT_EVENTS,
		[SOURCE_UPDATES] = NEEDS_UPDATE_EVENTS,
		[SOURCE_DELETES] = NEEDS_DELETE_EVENTS,
		[SOURCE_LEDGER] = NEEDS_ROWS | NEEDS_INSERT_EVENTS,
	};

	return needs[source->mode];
}

/*
 * Checks privileges at every level of a query, and collects its relations.  The
 * executor would not: most terms read changes instead of the tables.
 */
static bool
check_relations(Node *node, List **relations)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		if (OidIsValid(((RangeTblEntry *) node)->relid))
			*relations = list_append_unique_oid(*relations, ((RangeTblEntry *) node)->relid);
		return false;
	}
	if (IsA(node, Query))
	{
		compat_check_permissions((Query *) node);
		return query_tree_walker((Query *) node, check_relations, relations,
								 QTW_EXAMINE_RTES_BEFORE);
	}
	return expression_tree_walker(node, check_relations, relations);
}

/* Raises unless the current user may see all changes to a table. */
static void
check_streamed_table(Oid relid)
{
	if (pg_class_aclcheck(relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", get_rel_name(relid)),
				errhint("Reading a table with STREAMING needs the TRIGGER privilege on it."));
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		refuse_row_security(relid);
}
