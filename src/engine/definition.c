/*
 * definition.c
 *	  Reads a stream's query from its view, checks that the owner may run it, and
 *	  compiles it.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/rls.h"

#include "catalog/arrays.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/owner/privileges.h"
#include "engine/refresh.h"
#include "engine/reject/rejects.h"
#include "plan/choices.h"
#include "plan/plan.h"
#include "plan/prepare/appended.h"
#include "plan/stages/events.h"
#include "util/broken.h"

static Query *rewrite_locked(Query *query);
static Query *prepare_with_choices(const Stream *stream, Query *query, RefreshRules *rules);
static void check_executable(Oid function);
static bool check_relations(Node *node, List **relations);
static void check_streamed_table(const Stream *stream, Oid relid);

/* The prepared query of a stream.  *relations gets the OIDs of all that it reads, now locked. */
Query *
engine_definition(const Stream *stream, List **relations)
{
	return engine_prepare(stream, engine_stored_query(stream), relations);
}

/* A copy of the query in a stream's view, which is now locked. */
Query *
engine_stored_query(const Stream *stream)
{
	Oid view_oid = internal_relid(definition_name(stream->id));
	Relation view;
	Query *query;

	if (!OidIsValid(view_oid))
		report_broken("its definition is gone");
	view = table_open(view_oid, AccessShareLock);
	query = copyObject(get_view_query(view));
	table_close(view, NoLock);
	return query;
}

/*
 * Rewrites, checks and prepares a stream's stored query, or a variant of it.  *relations gets the
 * OIDs of all that it reads, now locked.
 */
Query *
engine_prepare(const Stream *stream, Query *query, List **relations)
{
	RefreshRules rules;
	Query *prepared;
	ListCell *cell;

	query = rewrite_locked(query);
	*relations = list_make1_oid(internal_relid(definition_name(stream->id)));
	check_schemas_under(linitial_oid(*relations));
	check_relations((Node *) query, relations);
	prepared = prepare_with_choices(stream, query, &rules);
	check_relations((Node *) rules.bodies, relations);
	foreach(cell, rules.expanded)
		check_executable(lfirst_oid(cell));
	foreach(cell, plan_streamed_tables(prepared))
		check_streamed_table(stream, lfirst_oid(cell));
	return prepared;
}

/*
 * A stream's plan, even if its owner has lost a privilege.  It tells what the state must hold, and
 * must not be run.
 */
StreamPlan *
engine_plan_unchecked(const Stream *stream)
{
	Query *query = rewrite_locked(engine_stored_query(stream));
	RefreshRules rules;

	return engine_compile(stream, prepare_with_choices(stream, query, &rules));
}

/* The queries of the functions that a stream has expanded. */
List *
engine_expanded_bodies(const Stream *stream)
{
	RefreshRules rules;

	(void) prepare_with_choices(stream, rewrite_locked(engine_stored_query(stream)), &rules);
	return rules.bodies;
}

/* Plans a definition, with the choices that the catalog records for it and its sources. */
StreamPlan *
engine_compile(const Stream *stream, Query *definition)
{
	List *all_facts = NIL;
	List *outer_choices;
	StreamPlan *plan;
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);
		SourceFacts *facts = palloc(sizeof(SourceFacts));

		*facts = (SourceFacts){.relid = source->relid,
							   .key = source->key_columns,
							   .key_is_unique = source->key_is_unique,
							   .has_uncounted_rows = source->has_uncounted_rows};
		all_facts = lappend(all_facts, facts);
	}

	outer_choices = plan_set_choices(stream->choices);
	PG_TRY();
	{
		plan = plan_compile(definition, all_facts, stream->partitioning != NIL);
		plan = rejects_extend_plan(stream, plan);
	}
	PG_FINALLY();
	{
		plan_set_choices(outer_choices);
	}
	PG_END_TRY();
	return plan;
}

/* Whether a stream's state was built for this plan, as far as that is recorded. */
bool
engine_plan_fits_state(const Stream *stream, const StreamPlan *plan)
{
	return stream->signature == NIL || strings_equal(stream->signature, plan_signature(plan));
}

/* Whether a stream's record asks the log of a source for all that a plan reads of it. */
bool
engine_source_is_logged(const Stream *stream, const Source *source)
{
	const StreamSource *record = stream_source(stream, source->facts.relid);

	return record != NULL && (record->needs & source_needs(source)) == source_needs(source) &&
		   bms_is_subset(source_table_columns(source), record->read_columns);
}

/* The users' tables that batches scan, with their partitions or children, now locked. */
List *
engine_tables_read(const StreamPlan *plan)
{
	List *roots = list_union_oid(plan->lookups, plan->refresh.polled_tables);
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
		check_streamed_table(stream, ((StreamSource *) lfirst(cell))->relid);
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

/* Expands the views and policies in a query, and locks what it reads. */
static Query *
rewrite_locked(Query *query)
{
	AcquireRewriteLocks(query, true, false);
	return linitial_node(Query, QueryRewrite(query));
}

/* Prepares a rewritten query by the rules that a stream has recorded, and fills in *rules. */
static Query *
prepare_with_choices(const Stream *stream, Query *query, RefreshRules *rules)
{
	List *outer_choices;
	Query *prepared;

	*rules = refresh_rules(stream);
	outer_choices = plan_set_choices(stream->choices);
	PG_TRY();
	{
		prepared = plan_prepare(appended_mask(query, stream->choices), rules);
	}
	PG_FINALLY();
	{
		plan_set_choices(outer_choices);
	}
	PG_END_TRY();
	return prepared;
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

/*
 * Raises unless the current user may see all changes to a stream's source.  Whoever may read an
 * input stream may subscribe to it, as to any other stream.
 */
static void
check_streamed_table(const Stream *stream, Oid relid)
{
	if (pg_class_aclcheck(relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK &&
		!(stream_is_temporary(stream) && is_input_stream(relid)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", get_rel_name(relid)),
				errhint("Reading a table with STREAMING needs the TRIGGER privilege on it."));
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		refuse_row_security(relid);
}

/* Raises unless the current user may call a function, which the executor will not see. */
static void
check_executable(Oid function)
{
	AclResult result = pg_proc_aclcheck(function, GetUserId(), ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
}
