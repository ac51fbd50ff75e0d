/*
 * restore.h
 *	  Turns the tables and views of a restored dump back into streams.
 */
#ifndef STREAMEXT_RESTORE_RESTORE_H
#define STREAMEXT_RESTORE_RESTORE_H

#include "nodes/parsenodes.h"

#include "catalog/streams.h"

/* marker.c */
extern void marker_before_create(const CreateEventTrigStmt *stmt);
extern void marker_after_create(const CreateEventTrigStmt *stmt);

/* restore.c */
extern void restore_adopt_streams(void);

/* writes.c */
extern bool in_restore_session(void);
extern void restore_after_statement(const Node *statement);
extern void restore_note_write(Oid relid);
extern void restore_note_delete(Oid relid);
extern Oid restore_written_table(const Stream *stream);

/* clean.c */
extern bool restore_takes_over(const Node *statement);

/* leftovers.c */
extern List *restore_loose_relations(char relkind);
extern void restore_drop_leftovers(void);

#endif
