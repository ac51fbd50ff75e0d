/*
 * owner.c
 *	  Runs as a stream's owner, under the settings that it was created with.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "catalog/streams.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/identity.h"
#include "engine/owner/owner.h"
#include "engine/owner/unset_settings.h"
#include "util/relation.h"

/*
 * Starts a restricted operation in which the owner is the current user and the session
 * user.  After an error, aborting the transaction or subtransaction does what
 * engine_leave_owner() would.
 */
OwnerContext
engine_become_owner(const Stream *stream)
{
	Oid owner = relation_owner(stream->target);
	OwnerContext context;

	if (!OidIsValid(owner))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the table of stream %d no longer exists", stream->id));
	GetUserIdAndSecContext(&context.saved_user, &context.saved_security_context);
	identity_push(owner);
	SetUserIdAndSecContext(owner, context.saved_security_context | SECURITY_RESTRICTED_OPERATION);
	context.guc_level = NewGUCNestLevel();
	settings_apply(stream);
	return context;
}

/* Undoes engine_become_owner(), and whatever the owner's code has set meanwhile. */
void
engine_leave_owner(OwnerContext context)
{
	AtEOXact_GUC(false, context.guc_level);
	unset_settings_pop();
	identity_pop();
	SetUserIdAndSecContext(context.saved_user, context.saved_security_context);
}
