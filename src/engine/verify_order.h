/*
 * verify_order.h
 *	  Lets verify() accept any order in an aggregate that states none.
 */
#ifndef STREAMEXT_ENGINE_VERIFY_ORDER_H
#define STREAMEXT_ENGINE_VERIFY_ORDER_H

#include "engine/delta.h"
#include "plan/column_order.h"

extern Delta *verify_disregard_order(Delta *differences, List *orders);

#endif
