/*
 * identity.h
 *	  Makes the session that of another role, as if that role had logged in.
 */
#ifndef STREAMEXT_ENGINE_OWNER_IDENTITY_H
#define STREAMEXT_ENGINE_OWNER_IDENTITY_H

extern void identity_init(void);
extern void identity_push(Oid role);
extern void identity_pop(void);

#endif
