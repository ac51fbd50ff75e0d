/*
 * exposure.c
 *	  Closes a stream that a replaced view or function has led to a table with row security.
 *
 * A stream that read such a table before and has no row security was opened by its owner,
 * and stays open.
 */
#include "postgres.h"

#include "build/row_security.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "ddl/meaning/change.h"
#include "engine/owner/owner.h"

/* Whether a stream read a table with row security before the statement. */
typedef struct FormerInputs
{
	const Stream *stream;
	bool has_secured_table;
} FormerInputs;

static void examine_former_inputs(void *arg);

/* Enables row security on a locked stream if these Changes give it its first table that has it. */
void
exposure_close_stream(const Stream *stream, List *changes)
{
	FormerInputs former = {.stream = stream};
	OwnerContext owner;

	if (stream_is_temporary(stream) || has_row_security(stream->target) ||
		!OidIsValid(first_table_with_row_security(stream)))
		return;
	if (changes_rehearse_undone(changes, examine_former_inputs, &former) &&
		former.has_secured_table)
		return;

	owner = engine_become_owner(stream);
	inherit_row_security(stream);
	engine_leave_owner(owner);
}

/* The SubtransactionAction that fills in a FormerInputs. */
static void
examine_former_inputs(void *arg)
{
	FormerInputs *former = arg;

	former->has_secured_table = OidIsValid(first_table_with_row_security(former->stream));
}
