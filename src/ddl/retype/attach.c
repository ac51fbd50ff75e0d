/*
 * attach.c
 *	  Gives a detached stream its query again, and brings its tables in line with the new types.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "build/build.h"
#include "ddl/meaning/meaning.h"
#include "ddl/meaning/omitted_casts.h"
#include "ddl/retype/attach.h"
#include "ddl/retype/detach.h"
#include "ddl/retype/detached_stream.h"
#include "ddl/retype/reanalyze.h"
#include "ddl/retype/retype_target.h"
#include "ddl/retype/written_query.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "util/subtransaction.h"

static void convert_state(void *arg);
static void check_target_widens(List *changes);

/*
 * The SubtransactionAction that gives a DetachedStream its query again, and converts or refills it.
 */
void
attach_stream(void *arg)
{
	DetachedStream *detached = arg;
	Retyping *retyping = detached->retyping;
	Stream *stream = detached->stream;
	OwnerContext owner = engine_become_owner(stream);
	Query *query = detached->is_written ? written_query_analyze(stream)
										: definition_reanalyze(detached->query);
	List *changes = type_changes_to_query(stream->target, query);
	bool is_converted = !detached->is_recomputable;

	definition_put_back(stream, query);
	if (!detached->is_written)
	{
		omitted_casts_check(detached->omitted_casts, detached->former, engine_stored_query(stream));
		stream->query_text =
			omitted_casts_append(meaning_deparse_definition(stream), detached->omitted_casts);
	}
	if (!detached->is_recomputable)
	{
		widen_state_check_query(&detached->narrow, stream);
		check_target_widens(changes);
	}
	engine_leave_owner(owner);

	if (changes != NIL)
		detach_dependents(retyping, stream->target, changes);

	owner = engine_become_owner(stream);
	if (changes != NIL)
		retype_target(stream, changes);
	if (!detached->is_recomputable)
		convert_state(detached);
	else if (detached->narrow.plan != NULL && detached->kind == TYPE_LENGTHENED &&
			 type_changes_kind(changes) != TYPE_REPLACED)
		is_converted = subtransaction_try(convert_state, detached) == NULL;
	engine_leave_owner(owner);

	if (is_converted)
		return;
	schedule_rebuild(stream, psprintf("the type of %s was changed", retyping->first->description));
	retyping->refilled = lappend(retyping->refilled, detached);
}

/* The SubtransactionAction that converts the state of a DetachedStream, and records the stream. */
static void
convert_state(void *arg)
{
	const DetachedStream *detached = arg;
	Stream stream = *detached->stream;

	widen_state(&detached->narrow, &stream);
}

/* Raises unless the rows of a stream's table keep their values under these TypeChanges. */
static void
check_target_widens(List *changes)
{
	ListCell *cell;

	foreach(cell, changes)
	{
		const TypeChange *change = lfirst(cell);

		if (change->kind == TYPE_REPLACED)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("its column \"%s\" would change from %s to %s", change->column,
						   format_type_with_typemod(change->former_type, change->former_typmod),
						   format_type_with_typemod(change->type, change->typmod)));
	}
}
