/*
 * options.c
 *	  Checks the options of CREATE STREAM and ALTER STREAM.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/defrem.h"
#include "datatype/timestamp.h"

#include "build/options.h"
#include "catalog/options.h"
#include "catalog/target_storage.h"
#include "compat/compat.h"
#include "mars3/mars3.h"
#include "syntax/syntax.h"
#include "util/refusal.h"

#define LONGEST_BATCH_INTERVAL USECS_PER_DAY

static void check_option(ParseState *pstate, const DefElem *option, const char *value);
static void check_choice(ParseState *pstate, const DefElem *option, const char *value,
						 const char *first, const char *second);
static char *full_name(const DefElem *option);
static void refuse_clause_as_option(const char *name);

/* The options of a new stream, which also record its access method unless that is heap. */
List *
options_of_new_stream(ParseState *pstate, const StreamStmt *stmt)
{
	List *options = options_set(pstate, NIL, stmt->options);
	const char *method =
		stmt->access_method != NULL ? stmt->access_method : default_table_access_method;

	if (strcmp(method, MARS3_NAME) == 0)
		return lcons(ACCESS_METHOD_OPTION "=" MARS3_NAME, options);
	if (stmt->access_method != NULL && strcmp(method, "heap") != 0)
		not_supported(pstate, -1, psprintf("access method \"%s\"", method),
					  "A stream is stored USING heap or USING mars3.");
	return options;
}

/* A stream's options with these DefElems set.  Storage options are checked by their table. */
List *
options_set(ParseState *pstate, List *options, List *changes)
{
	ListCell *cell;

	options = options_reset(options, changes);
	foreach(cell, changes)
	{
		DefElem *option = lfirst(cell);
		const char *value = option->arg != NULL ? defGetString(option) : "true";

		if (option->defnamespace == NULL)
			check_option(pstate, option, value);
		options = lappend(options, psprintf("%s=%s", full_name(option), value));
	}
	return options;
}

/* A stream's options without those that these DefElems name. */
List *
options_reset(List *options, List *changes)
{
	ListCell *change;
	ListCell *cell;

	options = list_copy(options);
	foreach(change, changes)
	{
		char *prefix = psprintf("%s=", full_name(lfirst(change)));

		refuse_clause_as_option(full_name(lfirst(change)));
		foreach(cell, options)
		{
			if (strncmp(lfirst(cell), prefix, strlen(prefix)) == 0)
				options = foreach_delete_current(options, cell);
		}
	}
	return options;
}

/* Those of the DefElems that are not ours. */
List *
storage_options_among(List *changes)
{
	List *storage = NIL;
	ListCell *cell;

	foreach(cell, changes)
	{
		DefElem *option = lfirst(cell);

		if (option->defnamespace != NULL || !is_stream_option(option->defname))
			storage = lappend(storage, option);
	}
	return storage;
}

/* Raises unless this is a good value for the option, if the option is ours. */
static void
check_option(ParseState *pstate, const DefElem *option, const char *value)
{
	const char *name = option->defname;

	if (strcmp(name, "capture") == 0)
		check_choice(pstate, option, value, "trigger", "logical");
	else if (strcmp(name, "on_error") == 0)
		check_choice(pstate, option, value, "retry", "skip");
	else if (strcmp(name, "batch_interval") == 0)
	{
		int64 interval = parse_duration(value);

		/* A bare number would be taken for seconds. */
		if (interval < 0 || interval > LONGEST_BATCH_INTERVAL ||
			(interval > 0 && value[strspn(value, "0123456789.+ ")] == '\0'))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for option \"%s\": \"%s\"", name, value),
					errhint("Give an interval of up to a day, with its unit, such as '100 ms'."),
					parser_errposition(pstate, option->location));
	}
}

/* Checks an option that has two values. */
static void
check_choice(ParseState *pstate, const DefElem *option, const char *value, const char *first,
			 const char *second)
{
	if (pg_strcasecmp(value, first) != 0 && pg_strcasecmp(value, second) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", option->defname, value),
				errhint("Use '%s' or '%s'.", first, second),
				parser_errposition(pstate, option->location));
}

/* An option's name, with its namespace if it has one. */
static char *
full_name(const DefElem *option)
{
	return option->defnamespace != NULL ? psprintf("%s.%s", option->defnamespace, option->defname)
										: option->defname;
}

/* Raises if an option is one that stands for a clause of CREATE STREAM. */
static void
refuse_clause_as_option(const char *name)
{
	if (strcmp(name, ACCESS_METHOD_OPTION) == 0 || strcmp(name, MARS3_SORT_KEY_OPTION) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" cannot be set for a stream", name),
				errhint("Use the USING and ORDER BY clauses of CREATE STREAM."));
}
