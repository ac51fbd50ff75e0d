/*
 * latest.h
 *	  The order in which latest() and earliest() take values that arrived together.
 */
#ifndef STREAMEXT_FUNCTIONS_LATEST_H
#define STREAMEXT_FUNCTIONS_LATEST_H

extern bool value_sorts_before(Datum a, Datum b, Oid type, Oid collation);

#endif
