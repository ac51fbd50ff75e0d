/*
 * access.h
 *	  Who may follow the changes of a stream.
 */
#ifndef STREAMEXT_SUBSCRIBE_ACCESS_H
#define STREAMEXT_SUBSCRIBE_ACCESS_H

#include "catalog/streams.h"

extern void follower_check_stream(const Stream *stream);
extern void follower_check_privileges(const Stream *stream);
extern void follower_check_unbroken(const Stream *stream);

#endif
