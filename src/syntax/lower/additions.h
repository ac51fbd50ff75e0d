/*
 * additions.h
 *	  Finds what a query has beyond PostgreSQL's grammar, and hides it from the parser.
 */
#ifndef STREAMEXT_SYNTAX_LOWER_ADDITIONS_H
#define STREAMEXT_SYNTAX_LOWER_ADDITIONS_H

#include "syntax/intercept/token.h"
#include "syntax/statement/reader.h"

typedef enum AdditionKind
{
	ADDITION_MARK,		/* STREAMING [mode] */
	ADDITION_PARTITION, /* PARTITION BY, after session() */
	ADDITION_JOIN		/* ASOF or LATEST */
} AdditionKind;

/* Words that have been blanked out. */
typedef struct Addition
{
	AdditionKind kind;
	int location;	  /* of the first */
	int anchor;		  /* that of what is marked, of the session() call, or of the join's ON */
	const char *word; /* the mark's mode, or "asof" or "latest" */
	List *columns;	  /* ColumnRefs of PARTITION BY */
} Addition;

extern List *additions_take(Reader *reader, Token first, const char *end, bool takes_marks);

#endif
