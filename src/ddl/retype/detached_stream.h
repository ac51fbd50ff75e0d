/*
 * detached_stream.h
 *	  A stream that is detached for a change of type, and the error if it cannot follow the change.
 */
#ifndef STREAMEXT_DDL_RETYPE_DETACHED_STREAM_H
#define STREAMEXT_DDL_RETYPE_DETACHED_STREAM_H

#include "compat/compat.h"
#include "ddl/retype/retype.h"
#include "ddl/retype/type_change.h"
#include "ddl/retype/widen_state.h"
#include "util/subtransaction.h"

/* One ALTER TABLE that changes types. */
struct Retyping
{
	Oid relid;
	List *added;			 /* the names of the columns that the statement adds */
	List *dropped;			 /* the names of those that it has yet to drop */
	const TypeChange *first; /* of the statement's changes that concern a stream */
	List *detached;			 /* DetachedStreams */
	List *refilled;			 /* those that are attached again, and to be rebuilt */
};

/* A stream whose view lacks its query. */
typedef struct DetachedStream
{
	Retyping *retyping;
	Stream *stream;		 /* its record, as it was */
	List *dependencies;	 /* the ObjectAddresses that its query depended on */
	TypeChangeKind kind; /* of the changes that concern it, the one that keeps least */
	bool is_own;		 /* the user has the privileges of its owner */
	bool is_recomputable;
	bool is_written; /* its text can be analyzed again, in place of "query" */
	char *query;
	Query *former;		 /* as it was stored */
	List *omitted_casts; /* what "query" lacks of the text */
	NarrowStream narrow; /* unless its state has been dropped */
} DetachedStream;

extern DetachedStream *detached_stream_find(List *streams, int32 stream_id);
extern void detached_stream_run(SubtransactionAction action, DetachedStream *detached);
pg_noreturn extern void detached_stream_refuse_for_error(const DetachedStream *detached,
														 const ErrorData *error);
pg_noreturn extern void detached_stream_refuse(const DetachedStream *detached, const char *detail,
											   const char *hint);

#endif
