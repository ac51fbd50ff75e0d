/*
 * halves.h
 *	  Divides a source's changes, for a search among them, without parting the halves of an update.
 */
#ifndef STREAMEXT_ENGINE_REJECT_HALVES_H
#define STREAMEXT_ENGINE_REJECT_HALVES_H

#include "plan/plan.h"
#include "row/delta.h"
#include "row/row_key.h"

extern RowKey *changes_update_key(const Source *source);
extern Delta *changes_pair_updates(Delta *changes, const RowKey *key);
extern bool changes_halve(Delta *changes, const RowKey *key, Delta *halves[2]);

#endif
