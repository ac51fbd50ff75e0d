/*
 * keys.h
 *	  What is known of the keys of some rows, in the sense of locality.c.
 */
#ifndef STREAMEXT_CITUS_KEYS_H
#define STREAMEXT_CITUS_KEYS_H

#include "nodes/parsenodes.h"

/* One level of a query, within those above. */
typedef struct Scope
{
	const struct Scope *outer;
	Query *query;
	int depth;

	/* Those by which the distribution columns are hashed. */
	Oid hash_family;
	Oid collation;
} Scope;

/* A column is a Var that has the depth of its level as "varlevelsup", and no type. */
typedef struct Keys
{
	bool is_spread; /* each group of shards has only some of the rows */
	List *columns;
	List *covers; /* lists of those columns, of which no row has all NULL */
} Keys;

extern Var *column_of(const Scope *scope, int rtindex, int attnum);
extern List *columns_in(const Scope *scope, Node *expr);
extern bool is_key(const Scope *scope, List *columns, Node *expr);
extern bool is_firm_key(const Scope *scope, const Keys *keys, Node *expr);
extern List *conjuncts_of(Node *condition);
extern bool is_key_equality(const Scope *scope, Node *condition, Node **left, Node **right);
extern void keys_add_column(Keys *keys, Var *column, bool is_firm);
extern void keys_add(Keys *keys, const Keys *more);
extern void keys_extend(const Scope *scope, Keys *keys, List *conditions, List **others);
extern bool keys_are_equated(const Scope *scope, const Keys *a, const Keys *b, List *conditions);
extern List *covers_of_either(List *a, List *b);

#endif
