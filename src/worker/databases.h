/*
 * databases.h
 *	  Which databases can have workers.
 */
#ifndef STREAMEXT_WORKER_DATABASES_H
#define STREAMEXT_WORKER_DATABASES_H

#include "nodes/pg_list.h"

extern List *databases_allowing_connections(void);

#endif
