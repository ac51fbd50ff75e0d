/*
 * intercept.h
 *	  Reaching a client's text before PostgreSQL's parser does.
 */
#ifndef STREAMEXT_SYNTAX_INTERCEPT_INTERCEPT_H
#define STREAMEXT_SYNTAX_INTERCEPT_INTERCEPT_H

extern void intercept_init(void);
extern void intercept_start_session(void);
extern void intercept_restore_text(void);
extern void intercept_after_analysis(const char *text);

#endif
