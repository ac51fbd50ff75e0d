/*
 * named_settings.c
 *	  Reads and writes the rows of the "setting" catalog table.
 *
 * The values may be secrets, so they are not in the manifest, which any role can read.
 * Whoever changes a stream's rows holds the stream's lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "catalog/named_settings.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"

enum SettingColumn
{
	SETTING_STREAM_ID,
	SETTING_NAME,
	SETTING_VALUE,
	SETTING_NATTS
};

/* All rows, as of cached_generation of the catalog. */
static MemoryContext cache_context = NULL;
static List *cached_settings = NIL;
static uint64 cached_generation = 0;

static void refresh_cache(void);
static NamedSetting *copy_setting(const NamedSetting *setting);

/* The latest NamedSettings of a stream.  Every batch asks, so they come from a cache. */
List *
named_settings_of(int32 stream_id)
{
	List *settings = NIL;
	ListCell *cell;

	refresh_cache();
	foreach(cell, cached_settings)
	{
		if (((NamedSetting *) lfirst(cell))->stream_id == stream_id)
			settings = lappend(settings, copy_setting(lfirst(cell)));
	}
	return settings;
}

/* The NamedSettings of all streams, as a snapshot sees them, or the latest if that is NULL. */
List *
named_settings_as_of(Snapshot snapshot)
{
	Relation rel = try_table_open(internal_relid(SETTING_TABLE), AccessShareLock);
	List *settings = NIL;
	SysScanDesc scan;
	HeapTuple tuple;

	if (rel == NULL)
		return NIL;
	scan = systable_beginscan(rel, InvalidOid, false, snapshot, 0, NULL);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		NamedSetting *setting = palloc0(sizeof(NamedSetting));
		Datum values[SETTING_NATTS];
		bool nulls[SETTING_NATTS];

		heap_deform_tuple(tuple, RelationGetDescr(rel), values, nulls);
		setting->stream_id = DatumGetInt32(values[SETTING_STREAM_ID]);
		setting->name = TextDatumGetCString(values[SETTING_NAME]);
		if (!nulls[SETTING_VALUE])
			setting->value = TextDatumGetCString(values[SETTING_VALUE]);
		setting->tid = tuple->t_self;
		settings = lappend(settings, setting);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return settings;
}

/* The NamedSetting with this name, or NULL. */
const NamedSetting *
named_setting_among(List *settings, const char *name)
{
	ListCell *cell;

	foreach(cell, settings)
	{
		if (pg_strcasecmp(((NamedSetting *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* Adds a setting that its stream does not have yet. */
void
named_setting_store(const NamedSetting *setting)
{
	Relation rel = table_open(internal_relid(SETTING_TABLE), RowExclusiveLock);
	Datum values[SETTING_NATTS] = {0};
	bool nulls[SETTING_NATTS] = {[SETTING_VALUE] = setting->value == NULL};

	values[SETTING_STREAM_ID] = Int32GetDatum(setting->stream_id);
	values[SETTING_NAME] = CStringGetTextDatum(setting->name);
	if (setting->value != NULL)
		values[SETTING_VALUE] = CStringGetTextDatum(setting->value);
	CatalogTupleInsert(rel, heap_form_tuple(RelationGetDescr(rel), values, nulls));
	table_close(rel, NoLock);
	catalog_announce_change(setting->stream_id);
}

/* Deletes the stored settings of a stream. */
void
named_settings_delete(int32 stream_id)
{
	ListCell *cell;

	foreach(cell, named_settings_as_of(NULL))
	{
		NamedSetting *setting = lfirst(cell);
		Relation rel;

		if (setting->stream_id != stream_id)
			continue;
		rel = table_open(internal_relid(SETTING_TABLE), RowExclusiveLock);
		CatalogTupleDelete(rel, &setting->tid);
		table_close(rel, NoLock);
		catalog_announce_change(stream_id);
	}
}

/* Reloads the cache of settings, if the catalog may have changed. */
static void
refresh_cache(void)
{
	uint64 generation = catalog_generation();
	MemoryContext previous;
	List *settings;
	List *copies = NIL;
	ListCell *cell;

	if (generation == cached_generation)
		return;
	settings = named_settings_as_of(NULL);
	if (cache_context == NULL)
		cache_context =
			AllocSetContextCreate(CacheMemoryContext, "streamext settings", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(cache_context);
	previous = MemoryContextSwitchTo(cache_context);
	foreach(cell, settings)
		copies = lappend(copies, copy_setting(lfirst(cell)));
	MemoryContextSwitchTo(previous);
	cached_settings = copies;
	cached_generation = generation;
}

/* A copy of a setting in the current memory context. */
static NamedSetting *
copy_setting(const NamedSetting *setting)
{
	NamedSetting *copy = palloc(sizeof(NamedSetting));

	*copy = *setting;
	copy->name = pstrdup(setting->name);
	copy->value = setting->value != NULL ? pstrdup(setting->value) : NULL;
	return copy;
}
