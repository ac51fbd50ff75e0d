/*
 * detach.h
 *	  Finds the streams that a change of type concerns, and takes their queries out of their views.
 */
#ifndef STREAMEXT_DDL_RETYPE_DETACH_H
#define STREAMEXT_DDL_RETYPE_DETACH_H

#include "ddl/retype/retype.h"

extern void detach_dependents(Retyping *retyping, Oid relid, List *changes);

#endif
