/*
 * privileges.h
 *	  The privileges that a query needs and a view's query does not.
 */
#ifndef STREAMEXT_ENGINE_OWNER_PRIVILEGES_H
#define STREAMEXT_ENGINE_OWNER_PRIVILEGES_H

extern void check_schemas_under(Oid view);
extern Oid closed_schema_under(Oid view, Oid role);
extern bool is_readable_kind(char relkind);

#endif
