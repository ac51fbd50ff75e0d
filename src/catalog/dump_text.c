/*
 * dump_text.c
 *	  The text form of what dumps carry: a list of words, written as an array of text.
 *
 * A relation is two words, its schema and its name.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/dump_text.h"

/* Starts an empty list of words. */
ArrayBuildState *
dump_text_begin(void)
{
	return initArrayResult(TEXTOID, CurrentMemoryContext, false);
}

/* Adds a word, which may be NULL. */
void
dump_text_add(ArrayBuildState *words, const char *word)
{
	accumArrayResult(words, word != NULL ? CStringGetTextDatum(word) : (Datum) 0, word == NULL,
					 TEXTOID, CurrentMemoryContext);
}

/* Adds a number to a list of words. */
void
dump_text_add_number(ArrayBuildState *words, int64 number)
{
	dump_text_add(words, psprintf(INT64_FORMAT, number));
}

/* Adds a relation's schema and name, or two empty words if it does not exist. */
void
dump_text_add_relation(ArrayBuildState *words, Oid relid)
{
	const char *name = get_rel_name(relid);
	const char *schema = get_namespace_name(get_rel_namespace(relid));

	dump_text_add(words, schema != NULL ? schema : "");
	dump_text_add(words, name != NULL ? name : "");
}

/* Returns a list of words as an array literal. */
char *
dump_text_finish(ArrayBuildState *words)
{
	return OidOutputFunctionCall(F_ARRAY_OUT, makeArrayResult(words, CurrentMemoryContext));
}

/* Splits the output of dump_text_finish() into its words.  The type name is for errors. */
DumpTextReader
dump_text_open(const char *text, const char *type_name)
{
	DumpTextReader reader = {.type_name = type_name};
	Datum array = OidInputFunctionCall(F_ARRAY_IN, unconstify(char *, text), TEXTOID, -1);

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &reader.words,
					  &reader.nulls, &reader.count);
	return reader;
}

/* The next word, which may be NULL. */
char *
dump_text_next_or_null(DumpTextReader *reader)
{
	int position = reader->position;

	if (!dump_text_has_more(reader))
		dump_text_error(reader, "It ends too early.");
	reader->position++;
	return reader->nulls[position] ? NULL : TextDatumGetCString(reader->words[position]);
}

/* Reads the next word, which must not be null. */
char *
dump_text_next(DumpTextReader *reader)
{
	char *word = dump_text_next_or_null(reader);

	if (word == NULL)
		dump_text_error(reader, psprintf("Element %d is null.", reader->position));
	return word;
}

/* The next word, as a number within these bounds. */
int64
dump_text_next_number(DumpTextReader *reader, int64 least, int64 greatest)
{
	int64 number = pg_strtoint64(dump_text_next(reader));

	if (number < least || number > greatest)
		dump_text_error(reader, psprintf("Element %d is out of range.", reader->position));
	return number;
}

/* Reads a relation's schema and name, and locks it.  Returns InvalidOid if it does not exist. */
Oid
dump_text_next_relation(DumpTextReader *reader)
{
	char *schema = dump_text_next(reader);
	char *name = dump_text_next(reader);

	if (strlen(schema) >= NAMEDATALEN || strlen(name) >= NAMEDATALEN)
		dump_text_error(reader, "A name is too long.");
	return RangeVarGetRelid(makeRangeVar(schema, name, -1), AccessShareLock, true);
}

/* Raises the error for a text that is not well formed. */
void
dump_text_error(const DumpTextReader *reader, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("invalid input syntax for type %s", reader->type_name),
			errdetail_internal("%s", detail),
			errhint("Values of this type come only from a dump, restored whole."));
}
