/*
 * named_settings.h
 *	  The stored values of the settings that streams name in current_setting().
 */
#ifndef STREAMEXT_CATALOG_NAMED_SETTINGS_H
#define STREAMEXT_CATALOG_NAMED_SETTINGS_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/snapshot.h"

#define SETTING_TABLE "setting"

typedef struct NamedSetting
{
	int32 stream_id;
	const char *name;
	const char *value; /* NULL if it was not set */
	ItemPointerData tid;
} NamedSetting;

extern List *named_settings_of(int32 stream_id);
extern List *named_settings_as_of(Snapshot snapshot);
extern const NamedSetting *named_setting_among(List *settings, const char *name);
extern void named_setting_store(const NamedSetting *setting);
extern void named_settings_delete(int32 stream_id);

#endif
