/*
 * dump_text.h
 *	  The text form of what dumps carry: a list of words, written as an array of text.
 */
#ifndef STREAMEXT_CATALOG_DUMP_TEXT_H
#define STREAMEXT_CATALOG_DUMP_TEXT_H

#include "utils/array.h"

#include "compat/compat.h"

typedef struct WordReader
{
	const char *type_name; /* for errors */
	Datum *words;
	bool *nulls;
	int count;
	int position;
} WordReader;

extern ArrayBuildState *words_begin(void);
extern void words_add(ArrayBuildState *words, const char *word);
extern void words_add_number(ArrayBuildState *words, int64 number);
extern void words_add_relation(ArrayBuildState *words, Oid relid);
extern char *words_finish(ArrayBuildState *words);

extern WordReader words_open(const char *text, const char *type_name);
extern char *words_next_or_null(WordReader *reader);
extern char *words_next(WordReader *reader);
extern int64 words_next_number(WordReader *reader, int64 least, int64 greatest);
extern Oid words_next_relation(WordReader *reader);
pg_noreturn extern void words_refuse(const WordReader *reader, const char *detail);

/* Whether any word is left. */
static inline bool
words_remain(const WordReader *reader)
{
	return reader->position < reader->count;
}

#endif
