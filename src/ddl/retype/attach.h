/*
 * attach.h
 *	  Gives a detached stream its query again, and brings its tables in line with the new types.
 */
#ifndef STREAMEXT_DDL_RETYPE_ATTACH_H
#define STREAMEXT_DDL_RETYPE_ATTACH_H

extern void attach_stream(void *arg);

#endif
