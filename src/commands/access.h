/*
 * access.h
 *	  Who may read and write streams and their parts, and what replication sees of them.
 */
#ifndef STREAMEXT_COMMANDS_ACCESS_H
#define STREAMEXT_COMMANDS_ACCESS_H

#include "nodes/parsenodes.h"

#include "catalog/streams.h"

/* access_hooks.c */
extern void access_hooks_init(void);

/* internal_schema.c */
extern void internal_schema_init(void);
extern bool is_internal_relation(Oid relid);
extern void refuse_trigger_on_internal(const CreateTrigStmt *stmt);

/* internal_access.c */
extern void check_internal_access(Oid relid, Oid role, AclMode wanted, const Bitmapset *columns);

/* catalog_filter.c */
extern void catalog_filter_init(void);

/* row_security.c */
extern Oid first_table_with_row_security(const Stream *stream);
extern void inherit_row_security(const Stream *stream);
extern void pass_on_row_security(const Stream *stream);
extern void record_policy_settings(const Node *statement);

/* lost_privileges.c */
extern bool may_take_privileges(const Node *statement);
extern List *streams_with_privileges(void);
extern void warn_of_lost_privileges(List *stream_ids);

/* subscriptions.c */
extern void replication_after_statement(const Node *statement);
extern bool table_is_subscribed(Oid relid);

#endif
