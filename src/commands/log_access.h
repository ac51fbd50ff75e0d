/*
 * log_access.h
 *	  Lets a query read a change log only if it could read the log's source.
 */
#ifndef STREAMEXT_LOG_ACCESS_H
#define STREAMEXT_LOG_ACCESS_H

extern void log_access_init(void);

#endif
