/*
 * culprit.h
 *	  The source row that makes a batch fail.
 */
#ifndef STREAMEXT_ENGINE_REJECT_CULPRIT_H
#define STREAMEXT_ENGINE_REJECT_CULPRIT_H

#include "catalog/streams.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "util/subtransaction.h"

/* It has no pointers, so it can be shared. */
typedef struct Culprit
{
	Oid source;							   /* InvalidOid if no row is known */
	char source_name[4 * NAMEDATALEN + 4]; /* qualified and quoted */
	bool is_removal;					   /* the error comes of taking the row out */
	char row[1024]; /* a JSON object with the text of the columns that the stream reads */
} Culprit;

struct Batch;

/* culprit.c */
extern void culprit_describe(Culprit *culprit, const Source *source, Row row, int64 weight);
extern bool culprit_is_visible(const Culprit *culprit, const Stream *stream);
extern char *culprit_error_detail(const Culprit *culprit, const char *detail);

/* culprit_search.c */
extern bool culprit_may_exist(const ErrorData *error);
extern Culprit *culprit_find(const Stream *stream, ErrorData *error, SubtransactionAction run_batch,
							 void *arg);
extern bool culprit_search_is_running(void);
extern void culprit_search_batch(struct Batch *batch);

#endif
