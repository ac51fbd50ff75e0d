/*
 * names.h
 *	  Finds the extension's objects by name.  A lookup returns InvalidOid if there is none.
 */
#ifndef STREAMEXT_CATALOG_NAMES_H
#define STREAMEXT_CATALOG_NAMES_H

#include "nodes/pg_list.h"

#define PUBLIC_SCHEMA "streamext"
#define INTERNAL_SCHEMA "streamext_internal"

extern bool catalog_is_installed(void);
extern Oid internal_relid(const char *name);
extern Oid internal_type(const char *name);
extern Oid public_function(const char *name, Oid argtype);
extern char *definition_name(int32 stream_id);
extern char *state_table_name(int32 stream_id, int number);
extern bool is_state_table(Oid relid);
extern char *kept_table_name(int32 stream_id);
extern char *log_table_name(int32 log_id);
extern const char *partition_name_label(const char *name);
extern List *stream_state_tables(int32 stream_id);
extern List *stream_state_tables_with(int32 stream_id, const char *column);
extern List *stream_internal_tables(int32 stream_id);

#endif
