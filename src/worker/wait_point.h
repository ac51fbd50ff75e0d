/*
 * wait_point.h
 *	  Stops processes at a named point, for tests.
 */
#ifndef STREAMEXT_WORKER_WAIT_POINT_H
#define STREAMEXT_WORKER_WAIT_POINT_H

extern void wait_point_define(void);
extern bool wait_point_is(const char *name);
extern void wait_point_reached(const char *name);

#endif
