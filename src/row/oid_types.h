/*
 * oid_types.h
 *	  Tells which types have OIDs in their values, whose hashes a restore therefore changes.
 */
#ifndef STREAMEXT_ROW_OID_TYPES_H
#define STREAMEXT_ROW_OID_TYPES_H

#include "access/tupdesc.h"

extern bool desc_holds_oids(TupleDesc desc);
extern bool type_holds_oids(Oid type);

#endif
