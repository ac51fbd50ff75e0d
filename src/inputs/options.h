/*
 * options.h
 *	  The options of input streams.
 */
#ifndef STREAMEXT_INPUTS_OPTIONS_H
#define STREAMEXT_INPUTS_OPTIONS_H

#include "parser/parse_node.h"

/* The DefElems of a WITH, SET or RESET clause.  Those of RESET have no values. */
typedef struct InputOptions
{
	const DefElem *retention;	/* or NULL */
	const DefElem *time_column; /* or NULL */
	List *storage;				/* those that are the table's */
	bool stores_nothing;		/* retention is set to zero */
} InputOptions;

extern InputOptions input_options_read(ParseState *pstate, List *options, bool is_reset);
extern void input_options_apply_retention(ParseState *pstate, Oid relid,
										  const InputOptions *options);
extern void input_check_time_type(ParseState *pstate, int location, const char *name, Oid type);
extern void input_ensure_index(Oid relid, List *attnums);

#endif
