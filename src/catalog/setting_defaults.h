/*
 * setting_defaults.h
 *	  The values that settings would have in a new session.
 */
#ifndef STREAMEXT_CATALOG_SETTING_DEFAULTS_H
#define STREAMEXT_CATALOG_SETTING_DEFAULTS_H

#include "utils/guc_tables.h"

extern struct config_generic *setting_find(const char *name);
extern bool setting_is_ordinary(const struct config_generic *setting);
extern const char *setting_default(const char *name, Oid role);
extern const char *setting_stored_default(const char *name, Oid database, Oid role);
extern List *settings_overridden_here(void);

#endif
