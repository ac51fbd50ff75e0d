/*
 * placeholder.c
 *	  Overwrites our statements with valid SQL, and recognizes the result.
 *
 * A placeholder carries no information.  The user's text is put back once it
 * is parsed, and a statement is then known to be ours because its node is a
 * placeholder's while its text is a stream statement.  That takes no state, so
 * it holds for a prepared statement whenever it runs, and cannot be forged by
 * typing a placeholder.
 */
#include "postgres.h"

#include "nodes/parsenodes.h"

#include "syntax/intercept/placeholder.h"
#include "syntax/intercept/span.h"
#include "syntax/intercept/token.h"

/*
 * The first is logged as DDL, and the third fits over anything.  The second
 * follows EXPLAIN and its options, which so describe the result as they must.  None
 * would do any harm if PostgreSQL came to run it: a built-in type cannot be dropped.
 */
#define DDL_PLACEHOLDER "DROP TYPE int"
#define EXPLAIN_PLACEHOLDER "SELECT"
#define SHORT_PLACEHOLDER "DO''"

static void overwrite(char *start, char *end, const char *replacement);
static bool is_placeholder_node(const Node *stmt);

/* Overwrites a statement of ours, at equal length.  The span points into text. */
void
placeholder_write(char *text, const Span *span)
{
	char *start = text + (span->start - text);
	char *end = text + (span->end - text);

	if (span->kind == SPAN_DISTRIBUTED_TABLE || span->kind == SPAN_OTHER)
		overwrite(text + (span->clause_start - text), text + (span->clause_end - text),
				  span->kind == SPAN_OTHER ? QUERY_PLACEHOLDER : "");
	else if (span->kind == SPAN_EXPLAIN_STREAM)
		overwrite(text + (span_after_explain_options(token_at(start)).start - text), end,
				  EXPLAIN_PLACEHOLDER);
	else if (span->kind == SPAN_STREAM_DDL && (size_t) (end - start) >= strlen(DDL_PLACEHOLDER))
		overwrite(start, end, DDL_PLACEHOLDER);
	else
		overwrite(start, end, SHORT_PLACEHOLDER);
}

/*
 * Was this utility statement parsed from an overwritten one of ours?  If so,
 * fills in the span.  The location and length are as in a RawStmt.
 */
bool
placeholder_recognize(const Node *stmt, const char *text, int location, int length, Span *span)
{
	Token first;

	if (text == NULL || location < 0)
		return false;

	if (IsA(stmt, CreateStmt) || IsA(stmt, CreateTableAsStmt))
		return span_next(text + location, span) && span->kind == SPAN_DISTRIBUTED_TABLE;
	if (!is_placeholder_node(stmt))
		return false;

	/* The statement ends where it did when parsed, whatever has been SET since. */
	first = token_at(text + location);
	*span = (Span){.kind = span_stream_kind(first), .start = first.start};
	span->end = text + location + (length > 0 ? (size_t) length : strlen(text + location));
	return span->kind != SPAN_OTHER;
}

/*
 * Replaces a stretch of text, padding with blanks.
 *
 * The position of a syntax error further on is counted in characters, so those
 * of several bytes are kept, in a comment at the end.  Only a statement as
 * short as DROP STREAM with a non-ASCII name can lack the room for that.
 */
static void
overwrite(char *start, char *end, const char *replacement)
{
	size_t length = strlen(replacement);
	char *kept = end;
	char *blank_end = end;

	/* In a server encoding, all bytes of such characters have the high bit set. */
	for (char *p = end; p > start; p--)
	{
		if (IS_HIGHBIT_SET(p[-1]))
			*--kept = p[-1];
	}

	if (kept < end && (size_t) (kept - start) >= length + strlen("/**/"))
	{
		memmove(kept - 2, kept, end - kept);
		blank_end = kept - 4;
		blank_end[0] = '/';
		blank_end[1] = '*';
		end[-2] = '*';
		end[-1] = '/';
	}

	memset(start, ' ', blank_end - start);
	for (size_t i = 0; i < length; i++)
		start[i] = replacement[i];
}

/* Is the node of a kind that a placeholder parses to? */
static bool
is_placeholder_node(const Node *stmt)
{
	if (IsA(stmt, DropStmt))
		return ((const DropStmt *) stmt)->removeType == OBJECT_TYPE;
	return IsA(stmt, ExplainStmt) || IsA(stmt, DoStmt);
}
