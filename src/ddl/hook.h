/*
 * hook.h
 *	  Watches utility statements for those that concern streams.
 */
#ifndef STREAMEXT_DDL_HOOK_H
#define STREAMEXT_DDL_HOOK_H

#include "tcop/utility.h"

#include "ddl/meaning/meaning.h"
#include "ddl/retype/retype.h"

/* What watch_begin() leaves for watch_end(). */
typedef struct Watch
{
	Node *statement; /* a copy, or NULL if there is nothing more to do */
	Oid relid;
	Retyping *retyping; /* NULL unless it changes the type of a column that streams depend on */
	bool is_whole;		/* it is no part of another statement, and "meaning" is set */
	MeaningWatch meaning;
} Watch;

extern void ddl_hook_init(void);
extern void clean_up_after_drops(void);
extern Watch watch_begin(Node *statement, ProcessUtilityContext context);
extern void watch_end(const Node *statement, const Watch *watch);

#endif
