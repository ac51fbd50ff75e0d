/*
 * retype.h
 *	  Lets ALTER TABLE change the type of a column that streams depend on.  See README.md.
 */
#ifndef STREAMEXT_DDL_RETYPE_RETYPE_H
#define STREAMEXT_DDL_RETYPE_RETYPE_H

#include "nodes/parsenodes.h"

typedef struct Retyping Retyping;

extern Retyping *retype_begin(Oid relid, List *commands);
extern void retype_finish(Retyping *retyping);

#endif
