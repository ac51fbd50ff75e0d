/*
 * parcel.h
 *	  Takes a sequence of strings from one node to another, within a distributed transaction.
 */
#ifndef STREAMEXT_CITUS_PARCEL_H
#define STREAMEXT_CITUS_PARCEL_H

#include "lib/stringinfo.h"

/* A parcel that is being written, or one that is being read. */
typedef struct Parcel
{
	const char *shard;	/* the number of the shard that it is about */
	const char *sender; /* the group of the node that wrote it; NULL while it is written */
	int pages;			/* how many have been stored or fetched */
	StringInfoData page;
} Parcel;

extern Parcel *parcel_create(const char *shard);
extern void parcel_put(Parcel *parcel, const char *string);
extern void parcel_put_number(Parcel *parcel, int64 number);
extern void parcel_finish(Parcel *parcel);
extern Parcel *parcel_open(const char *shard, const char *sender);
extern char *parcel_get(Parcel *parcel);
extern int64 parcel_get_number(Parcel *parcel);

#endif
