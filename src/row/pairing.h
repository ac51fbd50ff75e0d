/*
 * pairing.h
 *	  Recognizes a delta that is paired as it stands.
 */
#ifndef STREAMEXT_ROW_PAIRING_H
#define STREAMEXT_ROW_PAIRING_H

#include "row/delta.h"

extern Delta *delta_pair(Delta *delta, const RowKey *key);

#endif
