/*
 * trigger_rows.h
 *	  Adds and removes simple triggers without locking out a table's writers.
 */
#ifndef STREAMEXT_CATALOG_TRIGGER_ROWS_H
#define STREAMEXT_CATALOG_TRIGGER_ROWS_H

#include "nodes/parsenodes.h"

extern void ddl_add_trigger(Oid relid, CreateTrigStmt *statement, const char *function);
extern void ddl_remove_trigger(Oid relid, Oid trigger);

#endif
