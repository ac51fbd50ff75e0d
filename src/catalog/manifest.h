/*
 * manifest.h
 *	  A stream's record, in the form in which pg_dump and pg_upgrade carry it.
 *
 * It has to be part of the schema, since a schema-only dump gives working streams,
 * yet always be up to date and name things as the dump does.  So a rule on the
 * definition view holds a constant of type "manifest", whose output function
 * describes the stream as it is when the rule is dumped.
 *
 * The words are the format and the stream's number, and then keys, each followed by
 * its value.  Those after a "source" are about that source.
 */
#ifndef STREAMEXT_CATALOG_MANIFEST_H
#define STREAMEXT_CATALOG_MANIFEST_H

#include "catalog/streams.h"

#define MANIFEST_FORMAT 1
#define MANIFEST_RULE "manifest"

typedef struct Manifest
{
	Stream stream;			/* its target is invalid if that or a source does not exist */
	AttrNumber time_column; /* or 0 */
	char *locale;			/* of the database that it was dumped from */
	List *indexes;			/* by which the target's rows are found */
	List *keyed_sources;	/* whose primary keys it relies on */

	/* The tables that had rows, with InvalidOid for one that does not exist here. */
	List *filled_parts; /* target and state */
	List *filled_inputs;
} Manifest;

/* manifest_write.c */
extern void manifest_attach(int32 stream_id);
extern char *manifest_of_stream(int32 id, bool lists_filled);

/* manifest_read.c */
extern char *manifest_text(Oid view);
extern Manifest *manifest_read(const char *text);
extern int32 manifest_stream_id(const char *text);

#endif
