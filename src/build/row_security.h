/*
 * row_security.h
 *	  Keeps a stream from showing what the row security of its inputs hides.
 */
#ifndef STREAMEXT_BUILD_ROW_SECURITY_H
#define STREAMEXT_BUILD_ROW_SECURITY_H

#include "nodes/nodes.h"

#include "catalog/streams.h"

extern Oid first_table_with_row_security(const Stream *stream);
extern void inherit_row_security(const Stream *stream);
extern void pass_on_row_security(const Stream *stream);
extern void record_policy_settings(const Node *statement);

#endif
