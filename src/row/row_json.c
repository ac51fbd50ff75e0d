/*
 * row_json.c
 *	  Shows a row to a user, whatever its types.
 *
 * Values are shown as their types' output functions give them: a cast to JSON could fail, or run
 * one user's code as another.
 */
#include "postgres.h"

#include "fmgr.h"
#include "nodes/value.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "row/row_json.h"

static JsonbValue json_string(char *text);

/* A jsonb object with the text of these columns, numbered from 1, under these Strings. */
Datum
row_as_json(TupleDesc desc, Row row, List *columns, List *names)
{
	JsonbParseState *state = NULL;
	ListCell *column;
	ListCell *name;

	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	forboth(column, columns, name, names)
	{
		int position = lfirst_int(column) - 1;
		JsonbValue key = json_string(strVal(lfirst(name)));
		JsonbValue value = {.type = jbvNull};
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(desc, position)->atttypid, &output, &is_varlena);
		if (!row.nulls[position])
			value = json_string(OidOutputFunctionCall(output, row.values[position]));
		(void) pushJsonbValue(&state, WJB_KEY, &key);
		(void) pushJsonbValue(&state, WJB_VALUE, &value);
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}

/* A string, as jsonb takes it. */
static JsonbValue
json_string(char *text)
{
	return (JsonbValue){.type = jbvString, .val.string = {.len = (int) strlen(text), .val = text}};
}
