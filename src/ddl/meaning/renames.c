/*
 * renames.c
 *	  Keeps the names in streams' records up to date.
 *
 * A stream's query is a view, which follows renames by itself.  But its record has the
 * query's text, and may name functions among its choices and a column among its options.
 */
#include "postgres.h"

#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_rewrite.h"
#include "rewrite/rewriteSupport.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "ddl/meaning/change.h"
#include "ddl/meaning/meaning.h"
#include "ddl/meaning/omitted_casts.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reliance/reliance.h"
#include "plan/choices.h"
#include "worker/worker.h"

/* A function for which a stream has recorded a volatility, and the name that the record uses. */
typedef struct LabelledFunction
{
	int32 stream_id;
	Oid function;
	char *identity;
} LabelledFunction;

static void rename_volatility(const LabelledFunction *labelled);
static void rename_time_column(const ObjectAddress *renamed);
static bool names_any(const Stream *stream, List *objects);
static bool is_or_lies_in(const ObjectAddress *named, const ObjectAddress *renamed);
static Stream *lock_stream(int32 stream_id);

/* The LabelledFunctions of all streams.  Call it before a statement that renames. */
List *
renames_find_labelled_functions(void)
{
	List *found = NIL;
	ListCell *cell;
	ListCell *member;

	foreach(cell, reliances_of_all_streams())
	{
		const RelianceSet *reliances = lfirst(cell);
		const Stream *stream = reliances->stream;

		if (stream->choices == NIL || stream_is_distributed(stream))
			continue;
		foreach(member, reliances->members)
		{
			const Reliance *reliance = lfirst(member);
			LabelledFunction *labelled;

			if (reliance->kind != RELIES_ON_FUNCTION)
				continue;
			labelled = palloc(sizeof(LabelledFunction));
			*labelled =
				(LabelledFunction){.stream_id = stream->id,
								   .function = reliance->object,
								   .identity = format_procedure_qualified(reliance->object)};
			if (choices_volatility(stream->choices, labelled->identity) != '\0')
				found = lappend(found, labelled);
		}
	}
	return found;
}

/* Updates the records after a statement that has renamed or moved these ObjectAddresses. */
void
renames_follow(List *objects, List *labelled_functions)
{
	ListCell *cell;

	foreach(cell, labelled_functions)
		rename_volatility(lfirst(cell));
	foreach(cell, objects)
		rename_time_column(lfirst(cell));

	foreach(cell, reliances_of_all_streams())
	{
		const Stream *cached = ((RelianceSet *) lfirst(cell))->stream;
		Stream *stream;
		OwnerContext owner;

		if (cached->format > STREAM_FORMAT || !names_any(cached, objects))
			continue;
		stream = lock_stream(cached->id);
		if (stream == NULL)
			continue;
		owner = engine_become_owner(stream);
		stream->query_text =
			omitted_casts_append(meaning_deparse_definition(stream), omitted_casts_find(stream));
		engine_leave_owner(owner);
		catalog_store_stream(stream);
		workers_wake_at_commit();
	}
}

/* Records a function's volatility under the name that it has now. */
static void
rename_volatility(const LabelledFunction *labelled)
{
	char *identity = format_procedure_qualified(labelled->function);
	Stream *stream;
	char volatility;

	if (strcmp(identity, labelled->identity) == 0)
		return;
	stream = lock_stream(labelled->stream_id);
	if (stream == NULL)
		return;
	volatility = choices_volatility(stream->choices, labelled->identity);
	stream->choices = choices_set_volatility(stream->choices, labelled->identity, '\0');
	stream->choices = choices_set_volatility(stream->choices, identity, volatility);
	catalog_store_stream(stream);
	workers_wake_at_commit();
}

/* Updates the option time_column, if the renamed object is the column that it names. */
static void
rename_time_column(const ObjectAddress *renamed)
{
	const RetentionState *state;
	Stream *stream;
	ListCell *cell;

	if (renamed->classId != RelationRelationId || renamed->objectSubId <= 0)
		return;
	stream = catalog_stream_by_target(renamed->objectId);
	if (stream == NULL || stream->format > STREAM_FORMAT ||
		stream_option(stream, "time_column") == NULL)
		return;
	stream = lock_stream(stream->id);
	state = stream != NULL ? retention_state_read(stream->id, NULL) : NULL;
	if (state == NULL || state->column != renamed->objectSubId)
		return;
	foreach(cell, stream->options)
	{
		if (strncmp(lfirst(cell), "time_column=", strlen("time_column=")) == 0)
			lfirst(cell) =
				psprintf("time_column=%s", get_attname(stream->target, state->column, false));
	}
	catalog_store_stream(stream);
	workers_wake_at_commit();
}

/* Whether a stream's own query names one of these ObjectAddresses. */
static bool
names_any(const Stream *stream, List *objects)
{
	Oid view = internal_relid(definition_name(stream->id));
	Oid rule = OidIsValid(view) ? get_rewrite_oid(view, ViewSelectRuleName, true) : InvalidOid;
	ListCell *named;
	ListCell *renamed;

	foreach(named, ddl_dependencies(RewriteRelationId, rule))
	{
		foreach(renamed, objects)
		{
			if (is_or_lies_in(lfirst(named), lfirst(renamed)))
				return true;
		}
	}
	return false;
}

/* Whether an object is the renamed one, is a column of it, or is in it as in a schema. */
static bool
is_or_lies_in(const ObjectAddress *named, const ObjectAddress *renamed)
{
	if (renamed->classId == NamespaceRelationId)
		return is_objectclass_supported(named->classId) &&
			   get_object_namespace(named) == renamed->objectId;
	return named->classId == renamed->classId && named->objectId == renamed->objectId &&
		   (renamed->objectSubId == 0 || named->objectSubId == renamed->objectSubId);
}

/* The record of a stream, read under its lock; NULL if it has been dropped. */
static Stream *
lock_stream(int32 stream_id)
{
	Stream *stream = catalog_stream_by_id(stream_id);

	if (stream != NULL)
		engine_lock_stream(stream, true);
	stream = catalog_stream_by_id(stream_id);
	return stream != NULL && stream->name != NULL ? stream : NULL;
}
