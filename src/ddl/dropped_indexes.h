/*
 * dropped_indexes.h
 *	  Warns when a statement drops an index that a stream's join needs.
 */
#ifndef STREAMEXT_DDL_DROPPED_INDEXES_H
#define STREAMEXT_DDL_DROPPED_INDEXES_H

extern void dropped_indexes_note(Oid index);
extern void dropped_indexes_warn(void);

#endif
