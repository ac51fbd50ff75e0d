/*
 * type_change.c
 *	  Works out which columns of a table are to change their types, and whether that keeps values.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_type.h"

#include "compat/compat.h"
#include "ddl/retype/type_change.h"
#include "querytree/querytree.h"
#include "row/widening.h"

static TypeChange *describe_change(Relation rel, AttrNumber attnum, Oid type, int32 typmod,
								   Oid collation);
static bool is_plain_cast(const Node *using, const TypeChange *change);

/* The TypeChanges that these AlterTableCmds ask of a locked table. */
List *
type_changes_of_commands(Oid relid, List *commands)
{
	Relation rel = table_open(relid, NoLock);
	List *changes = NIL;
	ListCell *cell;

	foreach(cell, commands)
	{
		const AlterTableCmd *command = lfirst(cell);
		ColumnDef *column = (ColumnDef *) command->def;
		TypeChange *change;
		Oid type;
		int32 typmod;

		/* PostgreSQL reports a column that does not exist. */
		if (command->subtype != AT_AlterColumnType || get_attnum(relid, command->name) <= 0)
			continue;
		typenameTypeIdAndMod(NULL, column->typeName, &type, &typmod);
		change = describe_change(rel, get_attnum(relid, command->name), type, typmod,
								 GetColumnDefCollation(NULL, column, type));
		if (column->raw_default != NULL && !is_plain_cast(column->raw_default, change))
			change->kind = TYPE_REPLACED;
		changes = lappend(changes, change);
	}
	table_close(rel, NoLock);
	return changes;
}

/* The names, as Strings, of the columns that these AlterTableCmds add, or of those they drop. */
List *
commands_column_names(List *commands, AlterTableType subtype)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, commands)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == subtype)
			names =
				lappend(names, makeString(pstrdup(subtype == AT_AddColumn
													  ? castNode(ColumnDef, command->def)->colname
													  : command->name)));
	}
	return names;
}

/* The TypeChanges that would give a relation the types of a query's columns. */
List *
type_changes_to_query(Oid relid, const Query *query)
{
	Relation rel = table_open(relid, AccessShareLock);
	List *outputs = query_outputs(query);
	List *changes = NIL;
	ListCell *cell;

	foreach(cell, outputs)
	{
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), foreach_current_index(cell));
		Node *expr = lfirst(cell);

		if (exprType(expr) != attr->atttypid || exprTypmod(expr) != attr->atttypmod ||
			exprCollation(expr) != attr->attcollation)
			changes = lappend(changes, describe_change(rel, attr->attnum, exprType(expr),
													   exprTypmod(expr), exprCollation(expr)));
	}
	table_close(rel, AccessShareLock);
	return changes;
}

/* The kind of the TypeChange that keeps least. */
TypeChangeKind
type_changes_kind(List *changes)
{
	TypeChangeKind kind = TYPE_LENGTHENED;
	ListCell *cell;

	foreach(cell, changes)
		kind = Max(kind, ((TypeChange *) lfirst(cell))->kind);
	return kind;
}

/* The change of a column to a type, with values converted by a cast. */
static TypeChange *
describe_change(Relation rel, AttrNumber attnum, Oid type, int32 typmod, Oid collation)
{
	Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
	TypeChange *change = palloc(sizeof(TypeChange));
	ObjectAddress column;

	ObjectAddressSubSet(column, RelationRelationId, RelationGetRelid(rel), attnum);
	*change = (TypeChange){.column = pstrdup(NameStr(attr->attname)),
						   .type = type,
						   .typmod = typmod,
						   .collation = collation,
						   .kind = TYPE_REPLACED,
						   .former_type = attr->atttypid,
						   .former_typmod = attr->atttypmod,
						   .description = getObjectDescription(&column, false)};
	if (collation == attr->attcollation &&
		type_widens(attr->atttypid, attr->atttypmod, type, typmod))
		change->kind = type == attr->atttypid ? TYPE_LENGTHENED : TYPE_WIDENED;
	return change;
}

/* Whether a raw USING expression only casts the column to its new type, as Django's does. */
static bool
is_plain_cast(const Node *using, const TypeChange *change)
{
	const TypeCast *cast = (const TypeCast *) using;
	List *fields;
	Oid type;
	int32 typmod;

	if (!IsA(using, TypeCast) || !IsA(cast->arg, ColumnRef))
		return false;
	fields = ((const ColumnRef *) cast->arg)->fields;
	if (list_length(fields) != 1 || !IsA(linitial(fields), String) ||
		strcmp(strVal(linitial(fields)), change->column) != 0)
		return false;
	typenameTypeIdAndMod(NULL, cast->typeName, &type, &typmod);
	return type == change->type && typmod == change->typmod;
}
