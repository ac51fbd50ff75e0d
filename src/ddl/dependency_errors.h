/*
 * dependency_errors.h
 *	  Makes PostgreSQL's errors about dependencies name streams in place of their internal parts.
 */
#ifndef STREAMEXT_DDL_DEPENDENCY_ERRORS_H
#define STREAMEXT_DDL_DEPENDENCY_ERRORS_H

extern void dependency_errors_rewrite(void *arg);

#endif
