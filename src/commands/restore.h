/*
 * restore.h
 *	  Sets the streams of a dump going again.
 */
#ifndef STREAMEXT_COMMANDS_RESTORE_H
#define STREAMEXT_COMMANDS_RESTORE_H

#include "nodes/parsenodes.h"

/* restore_marker.c */
extern void marker_before_create(const CreateEventTrigStmt *stmt);
extern void marker_after_create(const CreateEventTrigStmt *stmt);

/* restore.c */
extern void adopt_restored_streams(void);

/* restore_leftovers.c */
extern List *loose_relations(char relkind);
extern void drop_leftovers(void);

#endif
