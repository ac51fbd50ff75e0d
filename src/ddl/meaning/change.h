/*
 * change.h
 *	  What a statement has done to the objects that it touched.
 */
#ifndef STREAMEXT_DDL_MEANING_CHANGE_H
#define STREAMEXT_DDL_MEANING_CHANGE_H

#include "catalog/objectaddress.h"
#include "utils/snapshot.h"

#include "catalog/streams.h"
#include "engine/reliance/reliance.h"
#include "util/subtransaction.h"

/* One aspect of one object that is not as it was. */
typedef struct Change
{
	Reliance aspect;
	const char *description; /* as in 'function vat(integer) was changed' */

	/* Of a function whose volatility label has changed, and whether nothing else has. */
	char former_volatility;
	bool is_volatility_only;

	/* Of a view or function that was replaced: its former row of pg_rewrite or pg_proc. */
	HeapTuple former_row;

	/*
	 * Of a table's row type: the numbers of the columns that are new, and that have a type
	 * which is neither their former one nor wider.
	 */
	Bitmapset *added_columns;
	Bitmapset *retyped_columns;

	/* Of an operator's name: the OIDs of the users' types without which it cannot be called. */
	List *operand_types;
} Change;

/* change.c */
extern List *changes_to_object(const ObjectAddress *object, Snapshot before);

/* rehearsal.c */
extern bool changes_rehearse_undone(List *changes, SubtransactionAction action, void *arg);

/* reindex.c: call this as the stream's owner */
extern void reindex_by_collation(const Stream *stream, Oid collation);

/* exposure.c */
extern void exposure_close_stream(const Stream *stream, List *changes);

/* names.c */
extern List *changes_to_names(const ObjectAddress *object, Snapshot before);

/* reaction.c */
extern void react_to_changes(List *changes);

/* effect.c: call this as the stream's owner */
typedef enum ChangeEffect
{
	EFFECT_NONE,		/* the plan is the same as before */
	EFFECT_ON_NEW_ROWS, /* what has changed is never applied to a retraction */
	EFFECT_ON_STATE
} ChangeEffect;

extern ChangeEffect effect_of_changes(const Stream *stream, List *changes);
extern void follow_source_columns(Stream *stream);

/* renames.c */
extern List *renames_find_labelled_functions(void);
extern void renames_follow(List *objects, List *labelled_functions);

#endif
