/*
 * dump_text.h
 *	  The text form of what dumps carry: a list of words, written as an array of text.
 */
#ifndef STREAMEXT_CATALOG_DUMP_TEXT_H
#define STREAMEXT_CATALOG_DUMP_TEXT_H

#include "utils/array.h"

#include "compat/compat.h"

typedef struct DumpTextReader
{
	const char *type_name; /* for errors */
	Datum *words;
	bool *nulls;
	int count;
	int position;
} DumpTextReader;

extern ArrayBuildState *dump_text_begin(void);
extern void dump_text_add(ArrayBuildState *words, const char *word);
extern void dump_text_add_number(ArrayBuildState *words, int64 number);
extern void dump_text_add_relation(ArrayBuildState *words, Oid relid);
extern char *dump_text_finish(ArrayBuildState *words);

extern DumpTextReader dump_text_open(const char *text, const char *type_name);
extern char *dump_text_next_or_null(DumpTextReader *reader);
extern char *dump_text_next(DumpTextReader *reader);
extern int64 dump_text_next_number(DumpTextReader *reader, int64 least, int64 greatest);
extern Oid dump_text_next_relation(DumpTextReader *reader);
pg_noreturn extern void dump_text_error(const DumpTextReader *reader, const char *detail);

/* Whether any word is left. */
static inline bool
dump_text_has_more(const DumpTextReader *reader)
{
	return reader->position < reader->count;
}

#endif
