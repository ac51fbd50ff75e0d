/*
 * options.c
 *	  Checks the options of an input stream, and records its retention.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "build/options.h"
#include "catalog/inputs.h"
#include "catalog/options.h"
#include "catalog/target_storage.h"
#include "compat/compat.h"
#include "inputs/options.h"
#include "mars3/mars3.h"
#include "table/index_spec.h"

static bool is_zero_period(ParseState *pstate, const DefElem *option);
static AttrNumber find_time_column(ParseState *pstate, Oid relid, const InputOptions *options);
static char *option_text(const DefElem *option);

/* Sorts the DefElems of a statement about an input stream, and checks them as far as it can. */
InputOptions
input_options_read(ParseState *pstate, List *options, bool is_reset)
{
	InputOptions result = {0};
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);
		StreamOption kind = option->defnamespace != NULL ? STREAM_OPTION_STORAGE
														 : stream_option_named(option->defname);

		if (kind == STREAM_OPTION_RETENTION)
			result.retention = option;
		else if (kind == STREAM_OPTION_TIME_COLUMN)
			result.time_column = option;
		else if (kind == STREAM_OPTION_STORAGE)
			result.storage = lappend(result.storage, copyObject(option));
		else
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" does not apply to an input stream", option->defname),
					errhint("An input stream takes retention, time_column and storage parameters.  "
							"Other options belong to the streams that read it."),
					parser_errposition(pstate, option->location));
	}
	if (is_reset)
		return result;

	if (result.time_column != NULL)
		(void) option_text(result.time_column);
	if (result.retention != NULL)
	{
		result.stores_nothing = is_zero_period(pstate, result.retention);
		if (!result.stores_nothing)
			check_retention_period(pstate, result.retention, option_text(result.retention));
	}
	return result;
}

/* Gives a locked input stream the retention that results from setting or resetting options. */
void
input_options_apply_retention(ParseState *pstate, Oid relid, const InputOptions *options)
{
	InputRetention *former = input_retention_read(relid);
	InputRetention retention = {0};
	bool sets_column = options->time_column != NULL && options->time_column->arg != NULL;

	if (options->retention == NULL && options->time_column == NULL)
		return;
	if (former != NULL)
		retention = *former;
	if (options->retention != NULL)
	{
		bool expires = options->retention->arg != NULL && !options->stores_nothing;

		retention.period = expires ? option_text(options->retention) : NULL;
		retention.time_zone = GetConfigOption("TimeZone", false, false);
	}

	if (retention.period == NULL)
	{
		if (sets_column)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"time_column\" needs a retention that is not zero"),
					errhint("For example: WITH (retention = '1 day', time_column = %s).",
							quote_identifier(option_text(options->time_column))),
					parser_errposition(pstate, options->time_column->location));
		input_retention_store(relid, NULL);
		return;
	}

	if (former == NULL || options->time_column != NULL)
		retention.column = find_time_column(pstate, relid, options);
	input_retention_store(relid, &retention);

	/* A mars3 table finds old rows by the bounds of its groups. */
	if (!is_mars3_oid(relid))
		input_ensure_index(relid, list_make1_int(retention.column));
}

/* Raises unless a column of this type can give the time of an event. */
void
input_check_time_type(ParseState *pstate, int location, const char *name, Oid type)
{
	Oid base = getBaseType(type);

	if (base != DATEOID && base != TIMESTAMPOID && base != TIMESTAMPTZOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("time column \"%s\" has type %s", name, format_type_be(type)),
				errhint("Use a date or timestamp column."), parser_errposition(pstate, location));
}

/* Creates a btree index on these columns of a locked table, unless one starts with them. */
void
input_ensure_index(Oid relid, List *attnums)
{
	IndexSpec index = {0};
	ListCell *cell;

	foreach(cell, attnums)
	{
		IndexKey *key = palloc(sizeof(IndexKey));

		*key = (IndexKey){.kind = INDEX_KEY_VALUE, .columns = list_make1_int(lfirst_int(cell))};
		index.keys = lappend(index.keys, key);
	}
	(void) index_spec_ensure(relid, &index);
}

/* Whether the value of a retention option is a period of no length. */
static bool
is_zero_period(ParseState *pstate, const DefElem *option)
{
	ParseCallbackState position;
	bool is_zero;

	setup_parser_errposition_callback(&position, pstate, option->location);
	is_zero = parse_duration(option_text(option)) == 0;
	cancel_parser_errposition_callback(&position);
	return is_zero;
}

/* Returns the column that time_column names, or else _tp_time. */
static AttrNumber
find_time_column(ParseState *pstate, Oid relid, const InputOptions *options)
{
	const DefElem *named = options->time_column;
	const char *name = named != NULL && named->arg != NULL ? option_text(named) : INPUT_TIME_COLUMN;
	int location = named != NULL ? named->location : options->retention->location;
	AttrNumber column = get_attnum(relid, name);

	if (column <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("time column \"%s\" does not exist", name),
				errhint("Name a column of the input stream in the option time_column."),
				parser_errposition(pstate, location));
	input_check_time_type(pstate, location, name, get_atttype(relid, column));
	return column;
}

/* Returns the value of an option, or raises if it has none. */
static char *
option_text(const DefElem *option)
{
	return defGetString(unconstify(DefElem *, option));
}
