/*
 * syntax_compat.h
 *	  What differs between PostgreSQL versions, as far as this folder cares.
 */
#ifndef STREAMEXT_SYNTAX_COMPAT_H
#define STREAMEXT_SYNTAX_COMPAT_H

/* A memory context's alloc method takes flags from 17 on. */
#if PG_VERSION_NUM >= 170000
#define ALLOC_METHOD_PARAMS MemoryContext context, Size size, int flags
#define ALLOC_METHOD_ARGS context, size, flags
#else
#define ALLOC_METHOD_PARAMS MemoryContext context, Size size
#define ALLOC_METHOD_ARGS context, size
#endif

/* Goes before the declaration of a function that does not return. */
#if PG_VERSION_NUM < 180000
#define pg_noreturn pg_attribute_noreturn()
#endif

#endif
