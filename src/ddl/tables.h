/*
 * tables.h
 *	  Reactions to DDL on a stream's sources and on its table.
 */
#ifndef STREAMEXT_DDL_TABLES_H
#define STREAMEXT_DDL_TABLES_H

#include "nodes/parsenodes.h"

/* source.c */
extern void source_before_alter(Oid relid, const AlterTableCmd *command);
extern void source_after_alter(Oid relid, const AlterTableCmd *command);
extern void source_follow_link(Oid child, Oid parent);
extern List *source_before_drop(List *tables);
extern void source_protect_trigger(Oid relid, const char *name);
extern void source_lost_trigger(int32 log_id);

/* target.c */
extern void target_before_alter(Oid relid, const AlterTableCmd *command);
extern void target_after_alter(Oid relid, const AlterTableCmd *command);
extern void target_check_relatives(Oid child, Oid parent);
extern void target_before_drop(Oid relid, List *also_dropped);
extern void target_before_drop_index(Oid index);
extern void target_protect_trigger(Oid relid, const char *name);

#endif
