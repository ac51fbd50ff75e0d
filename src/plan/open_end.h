/*
 * open_end.h
 *	  The form of a join in which a change to one side of an inequality reads only a band of rows.
 */
#ifndef STREAMEXT_PLAN_OPEN_END_H
#define STREAMEXT_PLAN_OPEN_END_H

#include "plan/planner.h"

/*
 * A column of an input that a block reads only in one inequality with another input.  Of two rows
 * that differ in nothing else, the one with the wider value has all matches of the other.
 */
typedef struct OpenEnd
{
	int input;			 /* its position among the block's, from 0 */
	int column;			 /* from 1 */
	bool widens_upward;	 /* a greater value has more matches */
	List *other_columns; /* that the block reads */

	/* Both blocks read this in the input's place: its columns, and then a narrower value. */
	Collection *bands;
	SelectBlock *between; /* has the matches of the column that the narrower value lacks */
	SelectBlock *beyond;  /* has all matches of the column */
} OpenEnd;

extern void block_find_open_ends(Planner *planner, SelectBlock *block);

#endif
