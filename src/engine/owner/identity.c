/*
 * identity.c
 *	  Makes the session that of another role, as if that role had logged in.
 *
 * Policies and SECURITY DEFINER functions know their caller by session_user, so changing
 * the current user is not enough.  An abort restores only the current user; callbacks
 * here restore the rest.  Parallel workers inherit all of it from their leader.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "catalog/setting_defaults.h"
#include "engine/owner/identity.h"
#include "util/assertions.h"

typedef struct Identity
{
	Oid session_user;
	bool session_is_superuser;
	Oid role; /* of SET ROLE, or invalid */
	bool role_is_superuser;
} Identity;

typedef struct SavedIdentity
{
	Identity identity;
	int nest_level; /* of the transaction that replaced it */
	struct SavedIdentity *outer;
} SavedIdentity;

static SavedIdentity *saved = NULL;
static struct config_string *session_authorization;

static void set_identity(Identity identity);
static void restore_from_level(int nest_level);
static void on_transaction(XactEvent event, void *arg);
static void on_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
							  void *arg);
static const char *show_session_authorization(void);

/* Makes the setting session_authorization follow, which only a superuser's session could set. */
void
identity_init(void)
{
	session_authorization = (struct config_string *) setting_find("session_authorization");
	session_authorization->show_hook = show_session_authorization;
}

/* Makes a role the session user, until identity_pop() or an abort.  The current user stays. */
void
identity_push(Oid role)
{
	static bool registered = false;
	Identity identity = {.session_user = role, .session_is_superuser = superuser_arg(role)};
	SavedIdentity *entry = MemoryContextAlloc(TopMemoryContext, sizeof(SavedIdentity));

	if (!registered)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		registered = true;
	}
	entry->identity = (Identity){
		.session_user = GetSessionUserId(),
		.session_is_superuser = GetSessionUserIsSuperuser(),
		.role = GetCurrentRoleId(),
		.role_is_superuser = strcmp(GetConfigOption("is_superuser", false, false), "on") == 0,
	};
	entry->nest_level = GetCurrentTransactionNestLevel();
	entry->outer = saved;
	saved = entry;
	set_identity(identity);
}

/* Undoes the last identity_push(). */
void
identity_pop(void)
{
	SavedIdentity *entry = saved;

	StreamAssert(entry != NULL);
	saved = entry->outer;
	set_identity(entry->identity);
	pfree(entry);
}

/* Sets the session user and the role.  PostgreSQL's setters expect no security context. */
static void
set_identity(Identity identity)
{
	Oid user;
	int security_context;

	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(user, 0);
	SetSessionAuthorization(identity.session_user, identity.session_is_superuser);
	SetCurrentRoleId(identity.role, identity.role_is_superuser);
	SetUserIdAndSecContext(user, security_context);
}

/* Undoes each identity_push() of the transaction at this nesting level and of those within it. */
static void
restore_from_level(int nest_level)
{
	while (saved != NULL && saved->nest_level >= nest_level)
		identity_pop();
}

/* The XactCallback, which restores the session's identity on abort. */
static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		restore_from_level(0);
}

/* The SubXactCallback, which restores the identity that an aborted subtransaction replaced. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		restore_from_level(GetCurrentTransactionNestLevel());
}

/* The show hook of session_authorization.  It has no state, so it serves parallel workers too. */
static const char *
show_session_authorization(void)
{
	if (InSecurityRestrictedOperation() && IsTransactionState())
		return GetUserNameFromId(GetSessionUserId(), false);
	return *session_authorization->variable != NULL ? *session_authorization->variable : "";
}
