/*
 * index_spec.c
 *	  Finds and creates the indexes that a plan asks for.
 *
 * They are recognized by their definition, not by name or OID, so a user's index
 * can serve, and REINDEX or a rename does no harm.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "plan/state.h"
#include "table/index_spec.h"

static bool index_matches(Relation rel, Relation index, const IndexSpec *spec);
static bool same_expression(Node *a, Node *b);
static Node *key_expression(Relation rel, const IndexKey *key);
static Node *column_reference(Relation rel, int attnum);

/* A valid index of the table that starts with the keys of the spec, or InvalidOid. */
Oid
index_spec_find(Relation rel, const IndexSpec *spec)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool matches = index_matches(rel, index, spec);

		index_close(index, AccessShareLock);
		if (matches)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* A table's index that starts with the keys of the spec, which is created if there is none. */
Oid
index_spec_ensure(Oid relid, const IndexSpec *spec)
{
	Relation rel = table_open(relid, AccessShareLock);
	Oid index = index_spec_find(rel, spec);
	List *elements = NIL;
	ListCell *cell;

	foreach(cell, spec->keys)
	{
		Node *expr = key_expression(rel, lfirst(cell));
		IndexElem *element = makeNode(IndexElem);

		if (IsA(expr, Var))
			element = ddl_index_column(relid, ((Var *) expr)->varattno);
		else
		{
			element->expr = expr;
			element->indexcolname = ((IndexKey *) lfirst(cell))->expr != NULL ? "expr" : "hash";
		}
		if (!spec->use_hash_method)
		{
			element->ordering = ((IndexKey *) lfirst(cell))->descending ? SORTBY_DESC : SORTBY_ASC;
			element->nulls_ordering =
				((IndexKey *) lfirst(cell))->nulls_first ? SORTBY_NULLS_FIRST : SORTBY_NULLS_LAST;
		}
		elements = lappend(elements, element);
	}
	table_close(rel, NoLock);

	if (OidIsValid(index))
		return index;
	return ddl_create_index(relid, NULL, spec->use_hash_method ? "hash" : "btree", elements);
}

/* Whether an index starts with the keys of the spec. */
static bool
index_matches(Relation rel, Relation index, const IndexSpec *spec)
{
	Oid method = spec->use_hash_method ? HASH_AM_OID : BTREE_AM_OID;
	List *expressions;
	int nexpressions = 0;

	if (!index->rd_index->indisvalid || index->rd_rel->relam != method ||
		IndexRelationGetNumberOfKeyAttributes(index) < list_length(spec->keys) ||
		RelationGetIndexPredicate(index) != NIL)
		return false;

	expressions = RelationGetIndexExpressions(index);
	for (int i = 0; i < list_length(spec->keys); i++)
	{
		const IndexKey *key = list_nth(spec->keys, i);
		Node *wanted = key_expression(rel, key);
		int options =
			(key->descending ? INDOPTION_DESC : 0) | (key->nulls_first ? INDOPTION_NULLS_FIRST : 0);
		AttrNumber column = index->rd_index->indkey.values[i];
		Node *actual = column != InvalidAttrNumber ? column_reference(rel, column)
												   : list_nth(expressions, nexpressions++);
		TypeCacheEntry *type =
			lookup_type_cache(exprType(wanted), TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_OPFAMILY);

		if (!same_expression(wanted, actual) || index->rd_indoption[i] != options ||
			index->rd_indcollation[i] != exprCollation(wanted) ||
			index->rd_opfamily[i] != (spec->use_hash_method ? type->hash_opf : type->btree_opf))
			return false;
	}
	return true;
}

/* equal(), except for the input collation, which a restore derives afresh and we never use. */
static bool
same_expression(Node *a, Node *b)
{
	if (IsA(a, FuncExpr) && IsA(b, FuncExpr))
		return ((FuncExpr *) a)->funcid == ((FuncExpr *) b)->funcid &&
			   equal(((FuncExpr *) a)->args, ((FuncExpr *) b)->args);
	return equal(a, b);
}

/* One key of an index, as an expression over the table. */
static Node *
key_expression(Relation rel, const IndexKey *key)
{
	List *args = NIL;
	ListCell *cell;

	if (key->expr != NULL)
		return (Node *) copyObject(key->expr);
	if (key->kind == INDEX_KEY_VALUE)
		return column_reference(rel, linitial_int(key->columns));
	foreach(cell, key->columns)
		args = lappend(args, column_reference(rel, lfirst_int(cell)));
	return (Node *) makeFuncExpr(
		public_function(key->kind == INDEX_KEY_IMAGE_HASH ? "image_hash" : "key_hash", ANYOID),
		INT8OID, args, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

/* A reference to a column of the table. */
static Node *
column_reference(Relation rel, int attnum)
{
	Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), attnum - 1);

	return (Node *) makeVar(1, (AttrNumber) attnum, attr->atttypid, attr->atttypmod,
							attr->attcollation, 0);
}
