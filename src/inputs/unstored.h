/*
 * unstored.h
 *	  What an input stream that stores nothing cannot have.
 */
#ifndef STREAMEXT_INPUTS_UNSTORED_H
#define STREAMEXT_INPUTS_UNSTORED_H

#include "parser/parse_node.h"

#include "compat/compat.h"

#define UNSTORED_NO_INDEX "an index or a unique constraint"
#define UNSTORED_NO_AFTER_TRIGGER "a foreign key or a row-level AFTER INSERT trigger"

pg_noreturn extern void unstored_refuse(ParseState *pstate, int location, const char *what);
extern void unstored_check_triggers(ParseState *pstate, int location, Oid relid);

#endif
