/*
 * dependency_errors.c
 *	  Makes PostgreSQL's errors about dependencies name streams in place of their internal parts.
 *
 * Such an error has no field for the objects that it lists, so they are recognized by the
 * descriptions that PostgreSQL gives them, in whatever language.  The server's log keeps its own,
 * unchanged list.
 */
#include "postgres.h"

#include <ctype.h>

#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_rewrite.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "ddl/dependency_errors.h"

/* An internal relation that some text mentions, and a stream that it serves. */
typedef struct Mention
{
	Oid relid;
	const Stream *stream;
} Mention;

/* The names of internal relations are these, followed by the number of a stream or a log. */
static const char *const name_prefixes[] = {"definition_", "state_", "changes_", "log_"};

static char *rewrite_message(const char *message);
static char *rewrite_detail(const char *detail);
static bool find_mention(const char *text, Mention *mention);
static const Stream *stream_with_number(int32 number);
static char *replace_description(const char *line, Oid relid, const char *replacement);
static char *replace_first(const char *text, const char *old, const char *new);
static char *describe(Oid classid, Oid objid, int subid);
static bool list_has_string(List *strings, const char *string);

/* An error context callback for utility statements. */
void
dependency_errors_rewrite(void *arg)
{
	MemoryContext previous;
	ErrorData *error;

	if ((geterrcode() != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST &&
		 geterrcode() != ERRCODE_FEATURE_NOT_SUPPORTED) ||
		!IsTransactionState())
		return;
	previous = MemoryContextSwitchTo(CurTransactionContext);
	error = CopyErrorData();
	if (error->message != NULL)
		errmsg_internal("%s", rewrite_message(error->message));
	if (error->detail != NULL)
		errdetail_internal("%s", rewrite_detail(error->detail));
	MemoryContextSwitchTo(previous);
}

/* A message that names a stream where it said that one of its parts uses a type. */
static char *
rewrite_message(const char *message)
{
	Mention mention;
	const char *name;
	const char *stream;

	if (!find_mention(message, &mention))
		return pstrdup(message);
	name = get_rel_name(mention.relid);
	stream = psprintf("stream \"%s\"", mention.stream->name);
	for (AttrNumber attnum = 1; get_attname(mention.relid, attnum, true) != NULL; attnum++)
	{
		char *column = psprintf("\"%s.%s\"", name, get_attname(mention.relid, attnum, false));

		/* The second form serves a translated message. */
		message = replace_first(message, psprintf("column %s", column), stream);
		message = replace_first(message, column, stream);
	}
	return replace_description(message, mention.relid, stream);
}

/* A list of objects, one to a line, that has each stream once in place of its internal parts. */
static char *
rewrite_detail(const char *detail)
{
	List *lines = NIL;
	List *written = NIL;
	StringInfoData text;
	ListCell *cell;

	for (const char *line = detail;; line += strcspn(line, "\n") + 1)
	{
		lines = lappend(lines, pnstrdup(line, strcspn(line, "\n")));
		if (strchr(line, '\n') == NULL)
			break;
	}

	initStringInfo(&text);
	foreach(cell, lines)
	{
		char *line = lfirst(cell);
		Mention mention;

		if (find_mention(line, &mention))
		{
			char *table = describe(RelationRelationId, mention.stream->target, 0);
			char *stream = psprintf("stream %s", quote_identifier(mention.stream->name));
			char *of_table = replace_description(line, mention.relid, table);

			if (strcmp(of_table, line) != 0 && list_has_string(lines, of_table))
				continue;
			line = replace_description(line, mention.relid, stream);
			if (list_has_string(written, line))
				continue;
		}
		appendStringInfo(&text, "%s%s", written != NIL ? "\n" : "", line);
		written = lappend(written, line);
	}
	return text.data;
}

/* Finds a name in some text that is that of an internal relation of a stream. */
static bool
find_mention(const char *text, Mention *mention)
{
	for (size_t i = 0; i < lengthof(name_prefixes); i++)
	{
		for (const char *name = text; (name = strstr(name, name_prefixes[i])) != NULL; name++)
		{
			const char *number = name + strlen(name_prefixes[i]);

			if (!isdigit((unsigned char) *number))
				continue;
			mention->relid =
				internal_relid(pnstrdup(name, number - name + strspn(number, "0123456789_")));
			mention->stream = OidIsValid(mention->relid)
								  ? stream_with_number((int32) strtol(number, NULL, 10))
								  : NULL;
			if (mention->stream != NULL && mention->stream->name != NULL)
				return true;
		}
	}
	return false;
}

/* The stream with an ID, or the first that reads the log with that ID; NULL if there is none. */
static const Stream *
stream_with_number(int32 number)
{
	ListCell *cell;
	ListCell *source;

	foreach(cell, catalog_all_streams())
	{
		const Stream *stream = lfirst(cell);

		if (stream->id == number)
			return stream;
		foreach(source, stream->sources)
		{
			if (((StreamSource *) lfirst(source))->log_id == number)
				return stream;
		}
	}
	return NULL;
}

/*
 * A line with a replacement for the description of a relation, or of one of its rules or columns.
 */
static char *
replace_description(const char *line, Oid relid, const char *replacement)
{
	ListCell *cell;

	foreach(cell, ddl_dependents(relid, RewriteRelationId))
		line = replace_first(line, describe(RewriteRelationId, lfirst_oid(cell), 0), replacement);
	for (AttrNumber attnum = 1; get_attname(relid, attnum, true) != NULL; attnum++)
		line = replace_first(line, describe(RelationRelationId, relid, attnum), replacement);
	return replace_first(line, describe(RelationRelationId, relid, 0), replacement);
}

/* A copy of some text, with the first occurrence of a string replaced if it has one. */
static char *
replace_first(const char *text, const char *old, const char *new)
{
	const char *found = strstr(text, old);

	if (found == NULL)
		return pstrdup(text);
	return psprintf("%.*s%s%s", (int) (found - text), text, new, found + strlen(old));
}

/* PostgreSQL's description of an object. */
static char *
describe(Oid classid, Oid objid, int subid)
{
	return getObjectDescription(
		&(ObjectAddress){.classId = classid, .objectId = objid, .objectSubId = subid}, false);
}

/* Whether a list of strings has this one. */
static bool
list_has_string(List *strings, const char *string)
{
	ListCell *cell;

	foreach(cell, strings)
	{
		if (strcmp(lfirst(cell), string) == 0)
			return true;
	}
	return false;
}
