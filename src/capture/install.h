/*
 * install.h
 *	  Sets a source up for capture by triggers or by decoding.
 */
#ifndef STREAMEXT_CAPTURE_INSTALL_H
#define STREAMEXT_CAPTURE_INSTALL_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

extern List *capture_leaves(Oid relid, LOCKMODE lockmode);
extern void capture_install_as(Oid source, int32 log_id, bool decoded);

#endif
