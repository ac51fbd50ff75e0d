/*
 * verify_order.h
 *	  Lets verify() accept any order in an aggregate that states none.
 */
#ifndef STREAMEXT_API_VERIFY_ORDER_H
#define STREAMEXT_API_VERIFY_ORDER_H

#include "row/delta.h"

extern Delta *verify_disregard_order(Delta *differences, List *orders);

#endif
