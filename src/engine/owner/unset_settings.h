/*
 * unset_settings.h
 *	  Hides the custom settings that are to be unset while a stream's code runs.
 */
#ifndef STREAMEXT_ENGINE_OWNER_UNSET_SETTINGS_H
#define STREAMEXT_ENGINE_OWNER_UNSET_SETTINGS_H

#include "nodes/pg_list.h"

extern void unset_settings_push(Oid stream, List *names);
extern void unset_settings_pop(void);

#endif
