/*
 * oid_types.c
 *	  Tells which types have OIDs in their values, whose hashes a restore therefore changes.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "row/oid_types.h"

/* Whether a descriptor has a column whose values may hold OIDs. */
bool
desc_holds_oids(TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped &&
			type_holds_oids(TupleDescAttr(desc, i)->atttypid))
			return true;
	}
	return false;
}

/* Whether a type's values may hold OIDs.  Those like regclass are known by their cast to oid. */
bool
type_holds_oids(Oid type)
{
	Oid element = get_base_element_type(type);

	if (OidIsValid(element))
		return element >= FirstNormalObjectId || type_holds_oids(element);
	type = getBaseType(type);
	if (type >= FirstNormalObjectId)
		return get_typtype(type) != TYPTYPE_BASE;
	return type == ACLITEMOID || (type != INT4OID && IsBinaryCoercible(type, OIDOID));
}
