/*
 * setting_names.h
 *	  Which settings a stream fixes at its creation.
 */
#ifndef STREAMEXT_CATALOG_SETTING_NAMES_H
#define STREAMEXT_CATALOG_SETTING_NAMES_H

#include "nodes/nodes.h"

/* The settings that can change the result of any query.  The last element is NULL. */
extern const char *const general_settings[];

extern char *setting_named_by(const Node *node);
extern bool setting_needs_record(const char *name);
extern bool setting_is_fixed(const char *name);

#endif
