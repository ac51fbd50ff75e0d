/*
 * token.h
 *	  SQL tokens, found without raising errors or allocating memory.
 */
#ifndef STREAMEXT_SYNTAX_INTERCEPT_TOKEN_H
#define STREAMEXT_SYNTAX_INTERCEPT_TOKEN_H

typedef enum TokenKind
{
	TOKEN_END,			/* the terminating zero byte */
	TOKEN_WORD,			/* keyword or unquoted name */
	TOKEN_QUOTED_NAME,	/* "name" */
	TOKEN_UNICODE_NAME, /* U&"name", with its UESCAPE clause if any */
	TOKEN_STRING,		/* in any style of quoting */
	TOKEN_NUMBER,		/* with any letters that follow, as in 5s */
	TOKEN_SYMBOL,		/* one character of punctuation or of an operator */
	TOKEN_UNTERMINATED	/* quote or comment that runs to the end of the text */
} TokenKind;

/* A token points into a zero-terminated text, and is passed by value. */
typedef struct Token
{
	TokenKind kind;
	const char *start;
	const char *end; /* one past the last byte */
} Token;

extern Token token_at(const char *position);
extern Token token_after(Token token);
extern Token token_closing(Token open);
extern const char *token_skip_space(const char *p);

extern bool token_is(Token token, const char *spelling);
extern bool token_is_any(Token token, const char *const *spellings);
extern bool token_is_label(Token token);
extern bool token_is_name(Token token);
extern int token_nesting(Token token);
extern const char *token_duration_unit(Token token);
extern bool token_starts_table_call(Token previous, Token token);

#endif
