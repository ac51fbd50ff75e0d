/*
 * catalog_watch.c
 *	  Tells whether a change to PostgreSQL's catalogs concerns a compiled stream.
 *
 * A stream depends on the functions and types that its results rely on, on the schemas whose USAGE
 * it needs, on the names in its functions' bodies, and on its owner's roles.  Its relations are
 * listed apart, since planning adds to them.  As for PostgreSQL's own cached plans, any change to
 * an operator or a foreign server counts.
 *
 * This is not all that guards a stream's meaning.  DDL that may alter a stream's results also
 * invalidates the whole cache of schemas; see ddl/meaning/reaction.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_auth_members.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteSupport.h"
#include "utils/catcache.h"
#include "utils/syscache.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "engine/catalog_watch.h"
#include "engine/reliance/reliance.h"
#include "row/delta.h"
#include "util/relation.h"
#include "util/relcache_watch.h"

struct CatalogWatch
{
	CacheEntry *entries; /* sorted */
	int nentries;
	List *owners;		 /* OIDs of the roles whose privileges were checked */
	List *role_versions; /* the result of role_versions() for them */
};

static const int watched_caches[] = {PROCOID,		TYPEOID,	 TYPENAMENSP,	  NAMESPACEOID,
									 NAMESPACENAME, DATABASEOID, AUTHOID,		  AUTHMEMROLEMEM,
									 OPEROID,		AMOPOPID,	 FOREIGNSERVEROID};

static void (*notify)(CacheEntry entry) = NULL;

static void on_relation_change(Datum arg, Oid relid);
static void on_catalog_change(Datum arg, int cache, uint32 hash);
static bool add_called_functions(Node *node, List **entries);
static bool add_function(Oid function, void *entries);
static void add_reliance(List **entries, const Reliance *reliance);
static void add_schemas(List **entries, Oid view);
static void add_entry(List **entries, int cache, Datum key1, Datum key2);
static int compare_entries(const void *a, const void *b);
static List *role_versions(List *owners);
static List *append_version(List *versions, HeapTuple tuple);

/* Has a function called for each invalidation that could concern a stream.  Call it once. */
void
catalog_watch_register(void (*callback)(CacheEntry entry))
{
	notify = callback;
	relcache_watch(on_relation_change);
	for (size_t i = 0; i < lengthof(watched_caches); i++)
		CacheRegisterSyscacheCallback(watched_caches[i], on_catalog_change, (Datum) 0);
}

/*
 * Finds what a stream depends on, given the query and the relations of engine_definition().  Call
 * it as the owner.
 */
CatalogWatch *
catalog_watch_create(const Stream *stream, Query *prepared, List *relations)
{
	CatalogWatch *watch = palloc0(sizeof(CatalogWatch));
	Oid view = internal_relid(definition_name(stream->id));
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	List *entries = NIL;
	ListCell *cell;

	/* Reliances leave out built-in functions, on which EXECUTE can be revoked too. */
	(void) add_called_functions((Node *) view_query_unlocked(view), &entries);
	(void) add_called_functions((Node *) prepared, &entries);
	foreach(cell, reliances_of_stream(stream)->members)
		add_reliance(&entries, lfirst(cell));
	add_schemas(&entries, view);

	/* The database's owner is a member of pg_database_owner. */
	add_entry(&entries, DATABASEOID, ObjectIdGetDatum(MyDatabaseId), (Datum) 0);
	MemoryContextSwitchTo(previous);

	watch->entries = palloc(list_length(entries) * sizeof(CacheEntry));
	foreach(cell, entries)
		watch->entries[watch->nentries++] = *(CacheEntry *) lfirst(cell);
	qsort(watch->entries, watch->nentries, sizeof(CacheEntry), compare_entries);
	MemoryContextDelete(scratch);

	/* A view reads its tables with its owner's privileges. */
	watch->owners = list_make1_oid(GetUserId());
	foreach(cell, relations)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_VIEW)
			watch->owners = list_append_unique_oid(watch->owners, relation_owner(lfirst_oid(cell)));
	}
	watch->role_versions = role_versions(watch->owners);
	return watch;
}

/* Whether an invalidation of a system cache, other than those of roles, concerns a stream. */
bool
catalog_watch_includes(const CatalogWatch *watch, CacheEntry entry)
{
	return entry.hash == 0 || entry.cache == OPEROID || entry.cache == AMOPOPID ||
		   entry.cache == FOREIGNSERVEROID ||
		   bsearch(&entry, watch->entries, watch->nentries, sizeof(CacheEntry), compare_entries) !=
			   NULL;
}

/*
 * Whether an invalidation is about a role.  The hash of a new membership cannot be known
 * beforehand, so only catalog_watch_roles_have_changed() can tell whether it matters.
 */
bool
catalog_watch_is_role_entry(CacheEntry entry)
{
	return entry.cache == AUTHOID || entry.cache == AUTHMEMROLEMEM;
}

/* Whether a role has changed whose privileges a stream uses, or one of its memberships. */
bool
catalog_watch_roles_have_changed(const CatalogWatch *watch)
{
	return !equal(watch->role_versions, role_versions(watch->owners));
}

/* The relcache callback. */
static void
on_relation_change(Datum arg, Oid relid)
{
	notify((CacheEntry){.cache = RELATION_CACHE, .hash = relid});
}

/* The syscache callback. */
static void
on_catalog_change(Datum arg, int cache, uint32 hash)
{
	notify((CacheEntry){.cache = cache, .hash = hash});
}

/* A tree walker that adds the functions that a query calls to a list of CacheEntries. */
static bool
add_called_functions(Node *node, List **entries)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, add_called_functions, entries, 0);
	(void) check_functions_in_node(node, add_function, entries);
	return expression_tree_walker(node, add_called_functions, entries);
}

/* The check_function_callback that adds a function to a list of CacheEntries. */
static bool
add_function(Oid function, void *entries)
{
	add_entry(entries, PROCOID, ObjectIdGetDatum(function), (Datum) 0);
	return false;
}

/* Adds the function, type or name of a reliance to a list of CacheEntries. */
static void
add_reliance(List **entries, const Reliance *reliance)
{
	switch (reliance->kind)
	{
		case RELIES_ON_FUNCTION:
			(void) add_function(reliance->object, entries);
			break;
		case RELIES_ON_CALLED_NAME:
		case RELIES_ON_OTHER_NAME:
			/* A new table or view that takes over a name brings a type of that name. */
			add_entry(entries, NAMESPACENAME, CStringGetDatum(reliance->schema), (Datum) 0);
			add_entry(entries, TYPENAMENSP, CStringGetDatum(reliance->name),
					  ObjectIdGetDatum(get_namespace_oid(reliance->schema, true)));
			break;
		case RELIES_ON_TYPE_OUTPUT:
		case RELIES_ON_TYPE_INPUT:
		case RELIES_ON_TYPE_FIELDS:
		case RELIES_ON_TYPE_CASTS:
			add_entry(entries, TYPEOID, ObjectIdGetDatum(reliance->object), (Datum) 0);
			break;
		case RELIES_ON_VIEW:
		case RELIES_ON_CONFIGURATION:
		case RELIES_ON_DICTIONARY:
		case RELIES_ON_COLLATION:
			/* A change to one of these is a change of meaning, or none at all. */
			break;
	}
}

/* Adds the schemas of the relations and functions that a view names to a list of CacheEntries. */
static void
add_schemas(List **entries, Oid view)
{
	Oid rule = get_rewrite_oid(view, ViewSelectRuleName, true);
	ListCell *cell;

	foreach(cell, ddl_dependencies(RewriteRelationId, rule))
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId == RelationRelationId)
			add_entry(entries, NAMESPACEOID, ObjectIdGetDatum(get_rel_namespace(object->objectId)),
					  (Datum) 0);
		else if (object->classId == ProcedureRelationId)
			add_entry(entries, NAMESPACEOID, ObjectIdGetDatum(get_func_namespace(object->objectId)),
					  (Datum) 0);
	}
}

/* Adds the entry of a system cache that has these keys to a list of CacheEntries. */
static void
add_entry(List **entries, int cache, Datum key1, Datum key2)
{
	CacheEntry *entry = palloc(sizeof(CacheEntry));

	*entry = (CacheEntry){.cache = cache, .hash = GetSysCacheHashValue2(cache, key1, key2)};
	*entries = lappend(*entries, entry);
}

/* The qsort order of CacheEntries. */
static int
compare_entries(const void *a, const void *b)
{
	const CacheEntry *first = a;
	const CacheEntry *second = b;

	if (first->cache != second->cache)
		return first->cache < second->cache ? -1 : 1;
	return (first->hash > second->hash) - (first->hash < second->hash);
}

/*
 * Returns an OID list that identifies the present versions of the catalog rows of some roles, of
 * all roles that they are members of, and of those memberships.
 */
static List *
role_versions(List *owners)
{
	List *roles = list_copy(owners);
	List *versions = NIL;

	for (int i = 0; i < list_length(roles); i++)
	{
		Datum role = ObjectIdGetDatum(list_nth_oid(roles, i));
		HeapTuple tuple = SearchSysCache1(AUTHOID, role);
		CatCList *memberships;

		if (!HeapTupleIsValid(tuple))
			continue;
		versions = append_version(versions, tuple);
		ReleaseSysCache(tuple);

		memberships = SearchSysCacheList1(AUTHMEMMEMROLE, role);
		for (int j = 0; j < memberships->n_members; j++)
		{
			tuple = &memberships->members[j]->tuple;
			versions = append_version(versions, tuple);
			roles =
				list_append_unique_oid(roles, ((Form_pg_auth_members) GETSTRUCT(tuple))->roleid);
		}
		ReleaseSysCacheList(memberships);
	}
	list_free(roles);
	return versions;
}

/* Appends the transaction that wrote a catalog row, and the row's position, to an OID list. */
static List *
append_version(List *versions, HeapTuple tuple)
{
	versions = lappend_oid(versions, HeapTupleHeaderGetRawXmin(tuple->t_data));
	versions = lappend_oid(versions, ItemPointerGetBlockNumber(&tuple->t_self));
	return lappend_oid(versions, ItemPointerGetOffsetNumber(&tuple->t_self));
}
