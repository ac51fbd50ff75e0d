/*
 * copy_out.h
 *	  Collects the rows of a feed as COPY text, and sends them to the client later.
 */
#ifndef STREAMEXT_SUBSCRIBE_COPY_OUT_H
#define STREAMEXT_SUBSCRIBE_COPY_OUT_H

#include "fmgr.h"
#include "storage/fd.h"

#include "row/delta.h"
#include "subscribe/feed.h"

typedef struct CopyOut
{
	RowSink sink;

	/* private to copy_out.c */
	const Feed *feed;
	FmgrInfo *output_functions;
	StringInfoData lines; /* the latest; earlier ones are in the file */
	File file;
	off_t file_size;
} CopyOut;

extern void copy_out_init(CopyOut *out, const Feed *feed);
extern void copy_out_begin(const CopyOut *out);
extern void copy_out_add_progress(RowSink *sink);
extern void copy_out_send(CopyOut *out);
extern void copy_out_discard(CopyOut *out);
extern void copy_out_check_client(void);

#endif
