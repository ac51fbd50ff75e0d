/*
 * pairing.h
 *	  Puts each retraction of a delta next to the addition that has its key.
 */
#ifndef STREAMEXT_ROW_PAIRING_H
#define STREAMEXT_ROW_PAIRING_H

#include "row/delta.h"

extern Delta *delta_pair(Delta *delta, List *columns);

#endif
