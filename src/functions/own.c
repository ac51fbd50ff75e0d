/*
 * own.c
 *	  The extension's SQL functions that definitions and plans call.
 *
 * They are known by schema and name, since their OIDs differ from database to database.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "nodes/value.h"
#include "utils/lsyscache.h"

#include "functions/own.h"

#define OWN_SCHEMA "streamext"

static const char *const names[] = {
	[OWN_ARRIVAL] = "arrival",
	[OWN_ARRIVAL_TIME] = "arrival_time",
	[OWN_ASOF_JOIN] = "asof_join",
	[OWN_CHANGE_SIGN] = "change_sign",
	[OWN_CHANGELOG] = "changelog",
	[OWN_CLOSED_SESSION_END] = "closed_session_end",
	[OWN_CLOSED_SESSION_START] = "closed_session_start",
	[OWN_DEDUP] = "dedup",
	[OWN_EARLIEST] = "earliest",
	[OWN_EMIT_VERSION] = "emit_version",
	[OWN_HOP] = "hop",
	[OWN_IMAGE_HASH] = "image_hash",
	[OWN_KEY_HASH] = "key_hash",
	[OWN_LAG] = "lag",
	[OWN_LAG_BEHIND] = "lag_behind",
	[OWN_LAGS] = "lags",
	[OWN_LATEST] = "latest",
	[OWN_ONLY_VALUE] = "only_value",
	[OWN_SESSION_END] = "session_end",
	[OWN_SESSION_RANK] = "session_rank",
	[OWN_SESSION_START] = "session_start",
	[OWN_SOME_VALUE] = "some_value",
	[OWN_STREAMING] = "streaming",
	[OWN_TUMBLE] = "tumble",
	[OWN_WATERMARK] = "watermark",
	[OWN_WINDOW_CLOSES] = "window_closes",
	[OWN_WINDOW_IS_OPEN] = "window_is_open",
};

StaticAssertDecl(lengthof(names) == OWN_FUNCTIONS, "a function has no name");

/* Returns a function's qualified name, as a raw parse tree has it. */
List *
own_function_name(OwnFunction function)
{
	return list_make2(makeString(OWN_SCHEMA), makeString(pstrdup(names[function])));
}

/* Returns the OID of a function or aggregate, which must not be overloaded. */
Oid
own_function_oid(OwnFunction function)
{
	FuncCandidateList found =
		FuncnameGetCandidates(own_function_name(function), -1, NIL, false, false, false, false);

	if (found == NULL || found->next != NULL)
		elog(ERROR, "could not identify function %s.%s", OWN_SCHEMA, names[function]);
	return found->oid;
}

/* Whether an OID is that of any function in the extension's public schema. */
bool
is_extension_function(Oid oid)
{
	return oid >= FirstNormalObjectId &&
		   strcmp(get_namespace_name(get_func_namespace(oid)), OWN_SCHEMA) == 0;
}

/* Whether an OID is that of a function that the extension adds to pg_catalog under this name. */
bool
is_catalog_function(Oid oid, const char *name)
{
	return oid >= FirstNormalObjectId && get_func_namespace(oid) == PG_CATALOG_NAMESPACE &&
		   strcmp(get_func_name(oid), name) == 0;
}

/* Whether an OID is that of this function of the extension. */
bool
is_own_function(Oid oid, OwnFunction function)
{
	return is_extension_function(oid) && strcmp(get_func_name(oid), names[function]) == 0;
}

/* Returns the node if it is a plain call of this function of the extension; otherwise NULL. */
FuncExpr *
own_call_of(Node *node, OwnFunction function)
{
	if (node == NULL || !IsA(node, FuncExpr) ||
		!is_own_function(((FuncExpr *) node)->funcid, function))
		return NULL;
	return (FuncExpr *) node;
}
