/*
 * conversions.c
 *	  The types that an expression node converts to or from text without naming a function.
 *
 * The text of a value can depend on the clock ("now"), on settings, or on names that DDL
 * changes.  PostgreSQL's mutability walker sees these conversions only in a plain cast.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat/compat.h"
#include "plan/prepare/conversions.h"

/* Whether a node is a cast through text, or an XML or SQL/JSON one, and if so what it converts. */
bool
node_text_conversions(Node *node, TextConversions *conversions)
{
	List *printed = NIL;
	List *parsed = NIL;

	if (IsA(node, CoerceViaIO))
	{
		printed = list_make1(((CoerceViaIO *) node)->arg);
		parsed = list_make1_oid(((CoerceViaIO *) node)->resulttype);
	}
	else if (IsA(node, XmlExpr))
		printed = list_concat_copy(((XmlExpr *) node)->named_args, ((XmlExpr *) node)->args);
	else if (IsA(node, TableFunc))
		parsed = ((TableFunc *) node)->coltypes;
	else if (!compat_json_conversions(node, &printed, &parsed))
		return false;

	*conversions = (TextConversions){.printed = expression_types(printed), .parsed = parsed};
	return true;
}

/* The type OIDs of a list of expressions. */
List *
expression_types(List *exprs)
{
	List *types = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		types = lappend_oid(types, exprType(lfirst(cell)));
	return types;
}
