/*
 * access.h
 *	  Who may read and write streams and their parts.
 */
#ifndef STREAMEXT_DDL_ACCESS_ACCESS_H
#define STREAMEXT_DDL_ACCESS_ACCESS_H

#include "nodes/parsenodes.h"

/* hooks.c */
extern void access_hooks_init(void);

/* internal_schema.c */
extern void internal_schema_init(void);
extern bool is_internal_relation(Oid relid);
extern void refuse_trigger_on_internal(const CreateTrigStmt *stmt);

/* internal_access.c */
extern void check_internal_access(Oid relid, Oid role, AclMode wanted, const Bitmapset *columns);

/* catalog_filter.c */
extern void catalog_filter_init(void);

/* lost_privileges.c */
extern bool may_take_privileges(const Node *statement);
extern List *streams_with_privileges(void);
extern void warn_of_lost_privileges(List *stream_ids);

#endif
