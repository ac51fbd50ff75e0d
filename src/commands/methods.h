/*
 * methods.h
 *	  The steps of stream statements that differ between local and distributed streams.
 */
#ifndef STREAMEXT_COMMANDS_METHODS_H
#define STREAMEXT_COMMANDS_METHODS_H

#include "catalog/streams.h"
#include "plan/plan.h"
#include "syntax/syntax.h"

/* Every method is required. */
typedef struct StatementMethods
{
	/* CREATE, before any write.  "replaced" is the stream that OR REPLACE has found, or NULL. */
	void (*prepare)(ParseState *pstate, const StreamStmt *stmt, Stream *stream,
					const Stream *replaced);

	/* CREATE: makes the new table refuse users' writes. */
	void (*protect_target)(Oid target);

	/* CREATE: builds and fills a stream whose table and view exist. */
	void (*create)(Stream *stream, const StreamStmt *stmt);

	/* REFRESH, of a locked stream. */
	void (*refresh)(Stream *stream);

	/* ALTER, of a locked stream whose record the caller stores. */
	void (*alter)(ParseState *pstate, Stream *stream, const StreamStmt *stmt);

	/* EXPLAIN: the text that follows the name of the stream's table, which is locked. */
	const char *(*describe_target)(const Stream *stream, const StreamPlan *plan);
} StatementMethods;

/* methods.c */
extern const StatementMethods *statement_methods(const Stream *stream);
extern const StatementMethods *statement_methods_for_new(const StreamStmt *stmt, Query *query);

/* The methods of local streams, each in the file of its statement. */
extern void local_prepare(ParseState *pstate, const StreamStmt *stmt, Stream *stream,
						  const Stream *replaced);
extern void local_create(Stream *stream, const StreamStmt *stmt);
extern void local_refresh(Stream *stream);
extern void local_alter(ParseState *pstate, Stream *stream, const StreamStmt *stmt);
extern const char *local_describe_target(const Stream *stream, const StreamPlan *plan);

#endif
