/*
 * owner.h
 *	  Runs as a stream's owner.
 */
#ifndef STREAMEXT_ENGINE_OWNER_OWNER_H
#define STREAMEXT_ENGINE_OWNER_OWNER_H

#include "catalog/streams.h"

typedef struct OwnerContext
{
	Oid saved_user;
	int saved_security_context;
	int guc_level;
} OwnerContext;

/* fixed_settings.c */
extern List *engine_current_settings(void);

/* owner.c */
extern OwnerContext engine_become_owner(const Stream *stream);
extern void engine_leave_owner(OwnerContext context);
extern ErrorData *owner_try_quietly(const Stream *stream, void (*action)(void *), void *arg);

#endif
