/*
 * own.h
 *	  The extension's SQL functions that definitions and plans call.
 */
#ifndef STREAMEXT_FUNCTIONS_OWN_H
#define STREAMEXT_FUNCTIONS_OWN_H

#include "nodes/primnodes.h"

typedef enum OwnFunction
{
	OWN_ARRIVAL,
	OWN_ARRIVAL_TIME,
	OWN_ASOF_JOIN,
	OWN_CHANGE_SIGN,
	OWN_CHANGELOG,
	OWN_CLOSED_SESSION_END,
	OWN_CLOSED_SESSION_START,
	OWN_DEDUP,
	OWN_EARLIEST,
	OWN_EMIT_VERSION,
	OWN_HOP,
	OWN_IMAGE_HASH,
	OWN_KEY_HASH,
	OWN_LAG,
	OWN_LAG_BEHIND,
	OWN_LAGS,
	OWN_LATEST,
	OWN_ONLY_VALUE,
	OWN_SESSION_END,
	OWN_SESSION_RANK,
	OWN_SESSION_START,
	OWN_SOME_VALUE,
	OWN_STREAMING,
	OWN_TUMBLE,
	OWN_WATERMARK,
	OWN_WINDOW_CLOSES,
	OWN_WINDOW_IS_OPEN,
	OWN_FUNCTIONS
} OwnFunction;

extern List *own_function_name(OwnFunction function);
extern Oid own_function_oid(OwnFunction function);
extern bool is_extension_function(Oid oid);
extern bool is_catalog_function(Oid oid, const char *name);
extern bool is_own_function(Oid oid, OwnFunction function);
extern FuncExpr *own_call_of(Node *node, OwnFunction function);

#endif
