/*
 * mark.h
 *	  The arguments of streamext.streaming(), which definitions store.
 *
 * Besides these there are "insert", "update" and "delete".
 */
#ifndef STREAMEXT_FUNCTIONS_MARK_H
#define STREAMEXT_FUNCTIONS_MARK_H

#define MODE_ALL "all"

/* STREAMING without a mode: "insert" where arrival matters, and otherwise "all" */
#define MODE_BARE "bare"

/* A function's unmarked input: "bare", unless it has marks of its own inside */
#define MODE_IMPLIED "implied"

/* table(): a lookup, whatever is marked above it or inside */
#define MODE_NONE "none"

/* The retractions and additions of "all", as events with a sign */
#define MODE_LEDGER "ledger"

/* The most values that one call of lags() returns */
#define MAX_LAGS 10000

#endif
