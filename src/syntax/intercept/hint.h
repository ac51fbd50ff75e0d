/*
 * hint.h
 *	  Advice for a stream statement that reached PostgreSQL's parser.
 */
#ifndef STREAMEXT_SYNTAX_INTERCEPT_HINT_H
#define STREAMEXT_SYNTAX_INTERCEPT_HINT_H

extern void hint_add_to_error(ErrorData *error);

#endif
