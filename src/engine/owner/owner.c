/*
 * owner.c
 *	  Runs as a stream's owner, under the settings that it was created with.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/identity.h"
#include "engine/owner/owner.h"
#include "engine/owner/unset_settings.h"
#include "util/relation.h"
#include "util/subtransaction.h"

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

/*
 * Runs an action that may plan or run a stream in a subtransaction, and returns its error.  The
 * messages of the owner's functions may quote data, and are not for another role's client.
 */
ErrorData *
owner_try_quietly(const Stream *stream, SubtransactionAction action, void *arg)
{
	int guc_level = NewGUCNestLevel();
	ErrorData *error;

	if (!pg_class_ownercheck(stream->target, GetUserId()))
		(void) set_config_option("client_min_messages", "error", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_SAVE, true, 0, false);
	error = subtransaction_try(action, arg);
	AtEOXact_GUC(true, guc_level);
	return error;
}
