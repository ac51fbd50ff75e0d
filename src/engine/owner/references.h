/*
 * references.h
 *	  The tables and settings that a stream's definition names, directly or not.
 */
#ifndef STREAMEXT_ENGINE_OWNER_REFERENCES_H
#define STREAMEXT_ENGINE_OWNER_REFERENCES_H

#include "nodes/primnodes.h"

typedef struct References
{
	List *relations; /* OIDs, of views too; no system catalogs */
	List *settings;	 /* names, as given to current_setting(), possibly repeated */
	List *functions; /* OIDs of users' functions */
} References;

extern References references_of_view(Oid view);

#endif
