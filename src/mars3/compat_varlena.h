/*
 * compat_varlena.h
 *	  The macros for values of variable length, which left postgres.h in 16.
 */
#ifndef STREAMEXT_MARS3_COMPAT_VARLENA_H
#define STREAMEXT_MARS3_COMPAT_VARLENA_H

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#endif
