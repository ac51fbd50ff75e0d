/*
 * fixed_window.h
 *	  The bounds of hopping windows, for the engine.
 */
#ifndef STREAMEXT_FUNCTIONS_FIXED_WINDOW_H
#define STREAMEXT_FUNCTIONS_FIXED_WINDOW_H

#include "functions/period.h"

extern bool hop_ends_after(Period step, Period size, int64 time, Oid type, int64 bound);

#endif
