/*
 * refusal.c
 *	  Raises the errors for what streamext does not support.
 */
#include "postgres.h"

#include "parser/parse_node.h"

#include "util/refusal.h"

/* Refuses a construct by name. */
void
refuse_construct(const char *construct, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s is not supported in a stream", construct), errhint("%s", hint));
}

/* Refuses a call at a location in the statement's text, which pstate has unless it is NULL. */
void
refuse_at(ParseState *pstate, int location, const char *message, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("%s", message),
			errhint("%s", hint), parser_errposition(pstate, location));
}

/* Refuses a part of a statement. */
void
not_supported(ParseState *pstate, int location, const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("%s is not supported", what),
			errhint("%s", hint), parser_errposition(pstate, location));
}
