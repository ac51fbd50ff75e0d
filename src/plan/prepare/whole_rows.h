/*
 * whole_rows.h
 *	  Spells a reference to a whole row as the row of its columns.
 */
#ifndef STREAMEXT_PLAN_PREPARE_WHOLE_ROWS_H
#define STREAMEXT_PLAN_PREPARE_WHOLE_ROWS_H

#include "nodes/parsenodes.h"

extern void expand_whole_rows(Query *query);
extern void resolve_whole_rows(Query *query);
extern CaseWhen *nullable_row_parts(Expr *expr);

#endif
