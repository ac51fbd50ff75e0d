/*
 * ordered_pick.h
 *	  The aggregates earliest(x ORDER BY ...) and latest(x ORDER BY ...).
 */
#ifndef STREAMEXT_FUNCTIONS_ORDERED_PICK_H
#define STREAMEXT_FUNCTIONS_ORDERED_PICK_H

#include "nodes/primnodes.h"

typedef enum OrderedPick
{
	PICK_NONE, /* another aggregate */
	PICK_EARLIEST,
	PICK_LATEST
} OrderedPick;

extern void ordered_pick_init(void);
extern OrderedPick ordered_pick_of(const Aggref *call);
extern void ordered_pick_break_ties(Aggref *call);

#endif
