/*
 * options.c
 *	  Checks the options of CREATE STREAM and ALTER STREAM, and acts on a change to them.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/defrem.h"
#include "datatype/timestamp.h"
#include "nodes/makefuncs.h"

#include "build/build.h"
#include "build/options.h"
#include "build/retention_joins.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "catalog/target_storage.h"
#include "compat/compat.h"
#include "engine/changes/keeping.h"
#include "mars3/mars3.h"
#include "syntax/lower/dialect.h"
#include "syntax/syntax.h"
#include "util/refusal.h"

#define LONGEST_BATCH_INTERVAL USECS_PER_DAY
#define LONGEST_REFRESH_INTERVAL (366 * USECS_PER_DAY)

typedef void (*OptionCheck)(ParseState *pstate, const DefElem *option, const char *value);
typedef void (*OptionChange)(ParseState *pstate, Stream *stream, List *changes);

/* What it takes to set one of our options.  Either method may be NULL. */
typedef struct OptionMethods
{
	OptionCheck check; /* raises unless the value is good, whatever the stream */

	/* Acts on a built stream that ALTER has given the value.  Options may share one call. */
	OptionChange on_change;
	bool is_per_shard; /* on_change is left to the shards of a distributed stream */
} OptionMethods;

static void check_batch_interval(ParseState *pstate, const DefElem *option, const char *value);
static void check_capture(ParseState *pstate, const DefElem *option, const char *value);
static void check_keep_changes(ParseState *pstate, const DefElem *option, const char *value);
static void check_on_error(ParseState *pstate, const DefElem *option, const char *value);
static void check_refresh_interval(ParseState *pstate, const DefElem *option, const char *value);
static void change_capture(ParseState *pstate, Stream *stream, List *changes);
static void change_keep_changes(ParseState *pstate, Stream *stream, List *changes);
static void change_on_error(ParseState *pstate, Stream *stream, List *changes);
static void change_refresh_interval(ParseState *pstate, Stream *stream, List *changes);
static void change_retention(ParseState *pstate, Stream *stream, List *changes);
static List *options_reset(List *options, List *changes);
static List *changes_of_kind(List *changes, StreamOption kind);
static StreamOption option_kind(const DefElem *option);
static void check_choice(ParseState *pstate, const DefElem *option, const char *value,
						 const char *first, const char *second);
static char *full_name(const DefElem *option);
static void refuse_clause_as_option(const char *name);

/*
 * ALTER acts in this order.  Capture comes first, since a replication slot must be created
 * before the transaction writes anything.
 */
static const OptionMethods option_methods[] = {
	[STREAM_OPTION_ACCESS_METHOD] = {.check = NULL},
	[STREAM_OPTION_BATCH_INTERVAL] = {.check = check_batch_interval},
	[STREAM_OPTION_CAPTURE] = {.check = check_capture,
							   .on_change = change_capture,
							   .is_per_shard = true},
	[STREAM_OPTION_KEEP_CHANGES] = {.check = check_keep_changes,
									.on_change = change_keep_changes,
									.is_per_shard = true},
	[STREAM_OPTION_ON_ERROR] = {.check = check_on_error,
								.on_change = change_on_error,
								.is_per_shard = true},
	[STREAM_OPTION_REFRESH_INTERVAL] = {.check = check_refresh_interval,
										.on_change = change_refresh_interval,
										.is_per_shard = true},
	[STREAM_OPTION_RETENTION] = {.on_change = change_retention},
	[STREAM_OPTION_FINAL_AFTER] = {.on_change = change_retention},
	[STREAM_OPTION_TIME_COLUMN] = {.on_change = change_retention},
};

StaticAssertDecl(lengthof(option_methods) == STREAM_OPTION_STORAGE, "an option lacks its methods");

/* The options of a new stream, which also record its access method unless that is heap. */
List *
options_of_new_stream(ParseState *pstate, const StreamStmt *stmt)
{
	List *options = options_of_statement(pstate, stmt);
	const char *method =
		stmt->access_method != NULL ? stmt->access_method : default_table_access_method;

	if (strcmp(method, MARS3_NAME) == 0)
		return lcons(ACCESS_METHOD_OPTION "=" MARS3_NAME, options);
	if (stmt->access_method != NULL && strcmp(method, "heap") != 0)
		not_supported(pstate, -1, psprintf("access method \"%s\"", method),
					  "A stream is stored USING heap or USING mars3.");
	return options;
}

/* The options that a statement with a query gives, by WITH or by EMIT PERIODIC. */
List *
options_of_statement(ParseState *pstate, const StreamStmt *stmt)
{
	List *changes = stmt->options;
	int64 period;
	char *text;

	if (stmt->emit == NULL || stmt->emit->period == NULL)
		return options_set(pstate, NIL, changes);
	if (changes_of_kind(changes, STREAM_OPTION_BATCH_INTERVAL) != NIL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("EMIT PERIODIC cannot be used with option \"batch_interval\""),
				errhint("They mean the same, so give one."),
				parser_errposition(pstate, stmt->emit->location));
	period = dialect_duration(pstate, stmt->emit->period, "the period");
	text = period % 1000 == 0 ? psprintf(INT64_FORMAT " ms", period / 1000)
							  : psprintf(INT64_FORMAT " us", period);
	return options_set(
		pstate, NIL,
		lappend(list_copy(changes),
				makeDefElem("batch_interval", (Node *) makeString(text), stmt->emit->location)));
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
		StreamOption kind = option_kind(option);

		if (kind != STREAM_OPTION_STORAGE && option_methods[kind].check != NULL)
			option_methods[kind].check(pstate, option, value);
		options = lappend(options, psprintf("%s=%s", full_name(option), value));
	}
	return options;
}

/* Carries out ALTER STREAM ... SET or RESET on a locked stream, whose record the caller stores. */
void
options_alter(ParseState *pstate, Stream *stream, const StreamStmt *stmt)
{
	bool sets = stmt->kind == STREAM_STMT_SET_OPTIONS;
	OptionChange last_called = NULL;

	stream->options = sets ? options_set(pstate, stream->options, stmt->options)
						   : options_reset(stream->options, stmt->options);
	for (int kind = 0; kind < STREAM_OPTION_STORAGE; kind++)
	{
		const OptionMethods *methods = &option_methods[kind];

		if (methods->on_change == NULL || methods->on_change == last_called ||
			(methods->is_per_shard && stream_is_distributed(stream)) ||
			changes_of_kind(stmt->options, (StreamOption) kind) == NIL)
			continue;
		methods->on_change(pstate, stream, stmt->options);
		last_called = methods->on_change;
	}
	alter_storage_options(stream, sets ? AT_SetRelOptions : AT_ResetRelOptions,
						  changes_of_kind(stmt->options, STREAM_OPTION_STORAGE));
}

/* The OptionCheck of batch_interval. */
static void
check_batch_interval(ParseState *pstate, const DefElem *option, const char *value)
{
	int64 interval = parse_duration(value);

	/* A bare number would be taken for seconds. */
	if (interval < 0 || interval > LONGEST_BATCH_INTERVAL ||
		(interval > 0 && value[strspn(value, "0123456789.+ ")] == '\0'))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", option->defname, value),
				errhint("Give an interval of up to a day, with its unit, such as '100 ms'."),
				parser_errposition(pstate, option->location));
}

/* The OptionCheck of capture. */
static void
check_capture(ParseState *pstate, const DefElem *option, const char *value)
{
	check_choice(pstate, option, value, "trigger", "logical");
}

/* The OptionCheck of keep_changes. */
static void
check_keep_changes(ParseState *pstate, const DefElem *option, const char *value)
{
	/* A bare number would be taken for seconds. */
	if (value[strspn(value, "0123456789.+ ")] == '\0' || parse_keep_duration(value) < 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", option->defname, value),
			errhint("Give a positive interval of up to 100 years, with its unit, such as '1 day'."),
			parser_errposition(pstate, option->location));
}

/* The OptionCheck of on_error. */
static void
check_on_error(ParseState *pstate, const DefElem *option, const char *value)
{
	check_choice(pstate, option, value, "retry", "skip");
}

/* The OptionCheck of refresh_interval. */
static void
check_refresh_interval(ParseState *pstate, const DefElem *option, const char *value)
{
	int64 interval = 0;

	if (pg_strcasecmp(value, "off") == 0)
		return;

	/* A word is no interval, and a bare number would be taken for seconds. */
	if (strpbrk(value, "0123456789") != NULL && value[strspn(value, "0123456789.+ ")] != '\0')
		interval = parse_duration(value);
	if (interval <= 0 || interval > LONGEST_REFRESH_INTERVAL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"%s\": \"%s\"", option->defname, value),
				errhint("Give an interval of up to 366 days, with its unit, such as '5 min', or "
						"'off'."),
				parser_errposition(pstate, option->location));
}

/* The OptionChange of capture. */
static void
change_capture(ParseState *pstate, Stream *stream, List *changes)
{
	switch_capture(stream);
}

/* The OptionChange of keep_changes. */
static void
change_keep_changes(ParseState *pstate, Stream *stream, List *changes)
{
	if (stream_keeps_changes(stream))
		keeping_start(stream);
	else
		keeping_stop(stream);
}

/* The OptionChange of on_error. */
static void
change_on_error(ParseState *pstate, Stream *stream, List *changes)
{
	switch_error_policy(stream);
}

/* The OptionChange of refresh_interval. */
static void
change_refresh_interval(ParseState *pstate, Stream *stream, List *changes)
{
	switch_refresh_interval(stream);
}

/* The OptionChange of retention, final_after and time_column, which are checked together. */
static void
change_retention(ParseState *pstate, Stream *stream, List *changes)
{
	configure_retention(pstate, stream, changes);
	retention_check_altered_joins(stream, changes);
	give_retention_notice(stream, changes);
}

/* A stream's options without those that these DefElems name. */
static List *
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

/* Those of some DefElems that name one option of ours, or any storage option. */
static List *
changes_of_kind(List *changes, StreamOption kind)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, changes)
	{
		if (option_kind(lfirst(cell)) == kind)
			found = lappend(found, lfirst(cell));
	}
	return found;
}

/* Which option a DefElem names.  Ours have no namespace. */
static StreamOption
option_kind(const DefElem *option)
{
	return stream_option_named(full_name(option));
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
