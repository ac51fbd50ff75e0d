/*
 * default_privileges.h
 *	  Keeps ALTER DEFAULT PRIVILEGES from opening the internal relations.
 */
#ifndef STREAMEXT_DEFAULT_PRIVILEGES_H
#define STREAMEXT_DEFAULT_PRIVILEGES_H

extern void default_privileges_clear(Oid relid);

#endif
