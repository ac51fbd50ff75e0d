/*
 * type_change.h
 *	  A change to the type of one column.
 */
#ifndef STREAMEXT_DDL_RETYPE_TYPE_CHANGE_H
#define STREAMEXT_DDL_RETYPE_TYPE_CHANGE_H

#include "nodes/parsenodes.h"

/* Each kind keeps less than those before it. */
typedef enum TypeChangeKind
{
	TYPE_LENGTHENED, /* only the modifier widens, so values keep their bytes */
	TYPE_WIDENED,
	TYPE_REPLACED /* values may change */
} TypeChangeKind;

typedef struct TypeChange
{
	const char *column;
	Oid type;
	int32 typmod;
	Oid collation;
	TypeChangeKind kind;
	Oid former_type;
	int32 former_typmod;
	const char *description; /* as in 'column v of table t' */
} TypeChange;

extern List *type_changes_of_commands(Oid relid, List *commands);
extern List *commands_column_names(List *commands, AlterTableType subtype);
extern List *type_changes_to_query(Oid relid, const Query *query);
extern TypeChangeKind type_changes_kind(List *changes);

#endif
