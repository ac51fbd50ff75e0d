/*
 * span.h
 *	  Where the statements of a text lie, and which of them are ours.
 */
#ifndef STREAMEXT_SYNTAX_INTERCEPT_SPAN_H
#define STREAMEXT_SYNTAX_INTERCEPT_SPAN_H

#include "syntax/intercept/token.h"

typedef enum SpanKind
{
	SPAN_OTHER,		 /* not ours */
	SPAN_STREAM_DDL, /* CREATE, ALTER, REFRESH or DROP STREAM */
	SPAN_EXPLAIN_STREAM,
	SPAN_SUBSCRIBE,
	SPAN_DISTRIBUTED_TABLE /* CREATE TABLE with a DISTRIBUTED BY clause */
} SpanKind;

/* One statement, from its first token to its last, without the semicolon. */
typedef struct Span
{
	SpanKind kind;
	const char *start;
	const char *end;

	/* The DISTRIBUTED BY (...) of a SPAN_DISTRIBUTED_TABLE, or a historical query */
	const char *clause_start;
	const char *clause_end;
} Span;

extern bool span_text_may_be_ours(const char *text);
extern bool span_next(const char *position, Span *span);
extern SpanKind span_stream_kind(Token first);
extern Token span_after_explain_options(Token first);
extern Token span_find_distributed_by(Token first, const char *end);

#endif
