/*
 * relation.h
 *	  Small questions about any relation.
 */
#ifndef STREAMEXT_UTIL_RELATION_H
#define STREAMEXT_UTIL_RELATION_H

#include "utils/snapshot.h"

extern bool relation_has_rows(Oid relid, int count);
extern int relation_count_rows(Oid relid, Snapshot snapshot, int limit);
extern bool relation_has_pages(Oid relid);
extern double relation_estimate_rows(Oid relid);
extern Oid relation_owner(Oid relid);
extern bool relation_file_number(Oid relid, Snapshot snapshot, Oid *number);
extern char *qualified_relation_name(Oid relid);
extern bool relation_try_lock(Oid relid);

#endif
