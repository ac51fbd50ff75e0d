/*
 * references.c
 *	  Finds the tables and settings that a stream's definition names, directly or not.
 *
 * The search goes through views, policies, and functions in SQL and PL/pgSQL.  It runs
 * no user code and checks no privilege.  A function body that is stored as text is only
 * split into tokens, since analyzing it could fail, and a name in it stands for every
 * object that it might mean.  So the result may have more than the query uses.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/proclang.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "rewrite/rowsecurity.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/syscache.h"

#include "catalog/setting_names.h"
#include "compat/compat.h"
#include "engine/owner/references.h"
#include "syntax/intercept/token.h"

static bool visit_node(Node *node, References *found);
static void visit_relation(Oid relid, References *found);
static bool visit_function(Oid function, void *arg);
static void visit_support_functions(Oid aggregate, References *found);
static void visit_text(const char *text, References *found);
static void visit_functions_named(const char *name, Oid schema, References *found);
static char *name_in(Token token);

/* What a view's query names.  The first relation is the view itself. */
References
references_of_view(Oid view)
{
	References found = {0};

	visit_relation(view, &found);
	return found;
}

/* A tree walker that notes the relations, settings and functions under a node. */
static bool
visit_node(Node *node, References *found)
{
	char *setting;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			visit_relation(((RangeTblEntry *) node)->relid, found);
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, visit_node, found, QTW_EXAMINE_RTES_BEFORE);

	setting = setting_named_by(node);
	if (setting != NULL)
		found->settings = lappend(found->settings, setting);
	(void) check_functions_in_node(node, visit_function, found);
	return expression_tree_walker(node, visit_node, found);
}

/* Notes a relation, and visits its query or its policies. */
static void
visit_relation(Oid relid, References *found)
{
	List *trees = NIL;
	Relation rel;
	ListCell *cell;

	if (relid < FirstNormalObjectId || list_member_oid(found->relations, relid))
		return;
	rel = try_relation_open(relid, AccessShareLock);
	if (rel == NULL)
		return;
	found->relations = lappend_oid(found->relations, relid);
	if (rel->rd_rel->relkind == RELKIND_VIEW)
		trees = list_make1(copyObject(get_view_query(rel)));
	if (rel->rd_rsdesc != NULL)
	{
		foreach(cell, rel->rd_rsdesc->policies)
		{
			const RowSecurityPolicy *policy = lfirst(cell);

			if (policy->polcmd == '*' || policy->polcmd == ACL_SELECT_CHR)
				trees = lappend(trees, copyObject(policy->qual));
		}
	}
	relation_close(rel, AccessShareLock);
	(void) visit_node((Node *) trees, found);
}

/* Visits a function's body and the defaults of its arguments.  A check_function_callback. */
static bool
visit_function(Oid function, void *arg)
{
	References *found = arg;
	HeapTuple tuple;
	Form_pg_proc form;
	Datum value;
	bool is_null;

	if (function < FirstNormalObjectId || list_member_oid(found->functions, function))
		return false;
	check_stack_depth();
	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_proc) GETSTRUCT(tuple);
	found->functions = lappend_oid(found->functions, function);

	value = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_proargdefaults, &is_null);
	if (!is_null)
		(void) visit_node(stringToNode(TextDatumGetCString(value)), found);
	value = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &is_null);
	if (!is_null)
		(void) visit_node(stringToNode(TextDatumGetCString(value)), found);
	else if (form->prokind == PROKIND_AGGREGATE)
		visit_support_functions(function, found);
	else if (form->prolang == SQLlanguageId || form->prolang == get_language_oid("plpgsql", true))
	{
		value = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &is_null);
		visit_text(TextDatumGetCString(value), found);
	}
	return false;
}

/* Visits the functions that compute an aggregate. */
static void
visit_support_functions(Oid aggregate, References *found)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(aggregate));

	if (!HeapTupleIsValid(tuple))
		return;
	(void) visit_function(((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn, found);
	(void) visit_function(((Form_pg_aggregate) GETSTRUCT(tuple))->aggfinalfn, found);
}

/* Visits what the names in a function's text may stand for. */
static void
visit_text(const char *text, References *found)
{
	static const char *const before_table[] = {"from", "join", "table", "only", ",", NULL};
	Token previous = {.kind = TOKEN_END};

	for (Token token = token_at(text); token.kind != TOKEN_END; token = token_after(token))
	{
		char *name = name_in(token);
		Oid schema = InvalidOid;
		Token next = token_after(token);

		if (name != NULL && token_is(next, ".") && name_in(token_after(next)) != NULL)
		{
			schema = get_namespace_oid(name, true);
			token = token_after(next);
			name = name_in(token);
			next = token_after(token);
		}

		if (name != NULL && token_is(next, "("))
		{
			Token literal = token_after(next);

			if (strcmp(name, "current_setting") == 0 && literal.kind == TOKEN_STRING &&
				literal.start[0] == '\'')
				found->settings = lappend(
					found->settings, pnstrdup(literal.start + 1, literal.end - literal.start - 2));
			visit_functions_named(name, schema, found);
		}
		else if (name != NULL && token_is_any(previous, before_table))
			visit_relation(OidIsValid(schema) ? get_relname_relid(name, schema)
											  : RelnameGetRelid(name),
						   found);
		previous = token;
	}
}

/* Visits all functions of a name in one schema, or in every schema if that is invalid. */
static void
visit_functions_named(const char *name, Oid schema, References *found)
{
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc form = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (!OidIsValid(schema) || form->pronamespace == schema)
			(void) visit_function(form->oid, found);
	}
	ReleaseSysCacheList(candidates);
}

/* The identifier that a token spells, or NULL if it is none. */
static char *
name_in(Token token)
{
	int length = (int) (token.end - token.start);
	char *name;

	if (token.kind == TOKEN_WORD)
		return downcase_truncate_identifier(token.start, length, false);
	if (token.kind != TOKEN_QUOTED_NAME)
		return NULL;
	name = pnstrdup(token.start + 1, length - 2);
	truncate_identifier(name, length - 2, false);
	return name;
}
