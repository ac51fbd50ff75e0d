/*
 * meaning.h
 *	  Follows DDL that changes what a stream's query means, or how it is spelled.
 *
 * The object access hook notes which objects a statement touches (touch.c).  When the
 * statement ends, each is compared with its former self (change.c).  The streams that rely
 * on one that differs (reliance.c) are then rebuilt, go on, or stop the DDL (reaction.c).
 */
#ifndef STREAMEXT_DDL_MEANING_MEANING_H
#define STREAMEXT_DDL_MEANING_MEANING_H

#include "catalog/objectaccess.h"

#include "catalog/streams.h"

/* What meaning_begin_statement() leaves for meaning_end_statement(). */
typedef struct MeaningWatch
{
	bool renames;
	List *labelled_functions;
} MeaningWatch;

/* touch.c */
extern void meaning_note_access(ObjectAccessType access, Oid classid, Oid objid, int subid);
extern MeaningWatch meaning_begin_statement(const Node *statement);
extern MeaningWatch meaning_begin_rename(void);
extern void meaning_end_statement(const MeaningWatch *watch);

/* definition_text.c */
extern char *meaning_deparse_definition(const Stream *stream);

#endif
