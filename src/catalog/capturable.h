/*
 * capturable.h
 *	  Which relations have changes that can be captured.
 */
#ifndef STREAMEXT_CATALOG_CAPTURABLE_H
#define STREAMEXT_CATALOG_CAPTURABLE_H

#include "compat/compat.h"

/* What keeps a table's changes from being captured. */
typedef struct Uncapturable
{
	const char *kind; /* as "foreign table"; NULL if nothing does */
	Oid relid;		  /* of the table, or of the partition that is of that kind */
} Uncapturable;

extern const char *uncapturable_kind(Oid relid);
extern Uncapturable find_uncapturable(Oid source);
pg_noreturn extern void refuse_uncapturable(Oid source, Uncapturable obstacle, const char *hint);

#endif
