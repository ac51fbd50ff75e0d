/*
 * ddl.h
 *	  Creates the tables, indexes and triggers that streams are made of.
 *
 * Nothing here checks privileges unless it says so, and nothing passes through
 * utility hooks or event triggers.
 */
#ifndef STREAMEXT_CATALOG_DDL_H
#define STREAMEXT_CATALOG_DDL_H

#include "access/tupdesc.h"
#include "catalog/dependency.h"
#include "nodes/parsenodes.h"

#define GUARD_TRIGGER "streamext_guard"

extern void ddl_run(Node *statement);
extern void ddl_run_written(Node *statement, const char *text);
extern int ddl_run_depth(void);
extern void ddl_run_own(const char *text);
extern void ddl_alter_table(Oid relid, AlterTableType type, Node *definition);
extern void ddl_alter_by_oid(Oid relid, AlterTableType type, Node *definition);
extern void ddl_rename_table(Oid relid, const char *name);
extern void ddl_move_table(Oid relid, const char *schema);
extern RangeVar *ddl_relation_name(Oid relid);
extern List *ddl_column_definitions(TupleDesc desc);
extern Oid ddl_create_table(CreateStmt *statement);
extern Oid ddl_create_internal(const char *name, char relkind, List *columns, List *options,
							   Oid owner);
extern IndexElem *ddl_index_column(Oid relid, AttrNumber attnum);
extern Oid ddl_create_index(Oid relid, const char *name, const char *method, List *elements);
extern Oid ddl_create_trigger(Oid relid, CreateTrigStmt *statement, const char *function);
extern void ddl_guard(Oid relid);
extern void ddl_protect_target(Oid relid);
extern bool has_row_security(Oid relid);
extern List *internal_relations(char relkind);
extern void ddl_depend(Oid classid, Oid objid, Oid relid, DependencyType type);
extern bool ddl_depends_on(Oid classid, Oid objid, Oid relid);
extern List *ddl_dependents(Oid relid, Oid classid);
extern List *ddl_dependent_objects(Oid classid, Oid objid);
extern List *ddl_dependencies(Oid classid, Oid objid);
extern void ddl_drop(Oid classid, Oid objid);

#endif
