/*
 * revocations.h
 *	  Keeps a session from reading rows by a privilege that their transaction took away.
 */
#ifndef STREAMEXT_UTIL_REVOCATIONS_H
#define STREAMEXT_UTIL_REVOCATIONS_H

extern void revocations_announce(void);
extern void revocations_accept(void);

#endif
