/*
 * culprit.c
 *	  Shows the source row that makes a batch fail, to those who may read it.
 */
#include "postgres.h"

#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "utils/json.h"

#include "catalog/readable.h"
#include "compat/compat.h"
#include "engine/reject/culprit.h"
#include "plan/stages/events.h"
#include "util/relation.h"

/* The bytes of a value that are shown, as in PostgreSQL's "Failing row contains" */
#define LONGEST_VALUE 64

static char *value_text(Oid type, Datum value);

/*
 * Fills in a culprit from a change to a source.  The key comes first, since columns that do not
 * fit are left out.  Call it as the stream's owner: it runs the output functions of types.
 */
void
culprit_describe(Culprit *culprit, const Source *source, Row row, int64 weight)
{
	Bitmapset *attnums = source_table_columns(source);
	List *columns = list_copy(source->facts.key);
	int attnum = -1;
	StringInfoData json;
	ListCell *cell;

	while ((attnum = bms_next_member(attnums, attnum)) >= 0)
		columns = list_append_unique_int(columns, attnum);

	initStringInfo(&json);
	foreach(cell, columns)
	{
		int position = bms_member_index(attnums, lfirst_int(cell));
		int length = json.len;

		if (position < 0)
			continue;
		appendStringInfoString(&json, length > 0 ? ", " : "");
		escape_json(&json, get_attname(source->facts.relid, (AttrNumber) lfirst_int(cell), false));
		appendStringInfoString(&json, row.nulls[position] ? ": null" : ": ");
		if (!row.nulls[position])
			escape_json(&json, value_text(TupleDescAttr(source->changes->desc, position)->atttypid,
										  row.values[position]));
		if (json.len + sizeof("{}") > sizeof(culprit->row))
		{
			json.data[length] = '\0';
			break;
		}
	}

	culprit->source = source->facts.relid;
	strlcpy(culprit->source_name, qualified_relation_name(culprit->source),
			sizeof(culprit->source_name));
	culprit->is_removal = weight < 0;
	snprintf(culprit->row, sizeof(culprit->row), "{%s}", json.data);
}

/*
 * Whether a row is known, and the user may be shown it.  That the row fails also says something of
 * the rows that it is joined to, so anyone but the stream's owner must be able to read those too.
 */
bool
culprit_is_visible(const Culprit *culprit, const Stream *stream)
{
	const StreamSource *source = stream_source(stream, culprit->source);

	return source != NULL && may_read_source(source) &&
		   (pg_class_ownercheck(stream->target, GetUserId()) || may_read_inputs(stream));
}

/* An error's detail, which may be NULL or empty, with a line that names a known culprit. */
char *
culprit_error_detail(const Culprit *culprit, const char *detail)
{
	bool has_detail = detail != NULL && detail[0] != '\0';

	return psprintf("%s%sCaused by %s %s of table %s.", has_detail ? detail : "",
					has_detail ? "\n" : "", culprit->is_removal ? "the removal of row" : "row",
					culprit->row, culprit->source_name);
}

/* The text of a value, cut short if it is long. */
static char *
value_text(Oid type, Datum value)
{
	Oid output;
	bool is_varlena;
	char *text;
	int length;

	getTypeOutputInfo(type, &output, &is_varlena);
	text = OidOutputFunctionCall(output, value);
	length = (int) strlen(text);
	if (length <= LONGEST_VALUE)
		return text;
	return psprintf("%.*s...", pg_mbcliplen(text, length, LONGEST_VALUE), text);
}
