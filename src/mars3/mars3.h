/*
 * mars3.h
 *	  The mars3 table access method: a heap for new rows, and sorted, compressed
 *	  groups of columns for the rest.  docs/mars3.md explains how they fit together.
 */
#ifndef STREAMEXT_MARS3_H
#define STREAMEXT_MARS3_H

#include "access/genam.h"
#include "tcop/utility.h"

#define MARS3_NAME "mars3"
#define MARS3_SORT_KEY_OPTION "order_by"

extern void mars3_init(void);
extern void mars3_run_utility(ProcessUtility_hook_type next, PlannedStmt *planned, const char *text,
							  bool read_only, ProcessUtilityContext context, ParamListInfo params,
							  QueryEnvironment *environment, DestReceiver *dest,
							  QueryCompletion *completion);
extern bool is_mars3_oid(Oid relid);
extern bool mars3_find_sole_sealed(IndexScanDesc scan, TupleTableSlot *scratch, ItemPointer found);
extern DefElem *mars3_sort_key_option(List *column_names);
extern void mars3_store_options_again(Oid relid);

#endif
