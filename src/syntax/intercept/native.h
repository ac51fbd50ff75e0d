/*
 * native.h
 *	  Stream statements typed as ordinary SQL.
 */
#ifndef STREAMEXT_SYNTAX_INTERCEPT_NATIVE_H
#define STREAMEXT_SYNTAX_INTERCEPT_NATIVE_H

#include "syntax/syntax.h"

extern void native_init(StreamStmtHandler handler);

#endif
