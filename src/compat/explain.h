/*
 * explain.h
 *	  PostgreSQL's interface for the output of EXPLAIN, which 18 divides among three headers.
 */
#ifndef STREAMEXT_COMPAT_EXPLAIN_H
#define STREAMEXT_COMPAT_EXPLAIN_H

#include "commands/explain.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#endif
