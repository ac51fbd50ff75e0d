/*
 * lock_table.h
 *	  The size of the server's shared lock table.
 */
#ifndef STREAMEXT_UTIL_LOCK_TABLE_H
#define STREAMEXT_UTIL_LOCK_TABLE_H

extern int lock_table_size(void);
extern void lock_table_require(int nlocks, const char *objects, const char *advice);

#endif
