/*
 * settings.h
 *	  The differences between PostgreSQL versions in how settings are found by name.
 */
#ifndef STREAMEXT_COMPAT_SETTINGS_H
#define STREAMEXT_COMPAT_SETTINGS_H

#include "utils/guc_tables.h"

#if PG_VERSION_NUM < 160000
/* A qsort comparator that orders settings as guc.c does. */
static inline int
compat_compare_settings(const void *a, const void *b)
{
	const char *first = (*(struct config_generic *const *) a)->name;
	const char *second = (*(struct config_generic *const *) b)->name;

	for (; *first != '\0' && *second != '\0'; first++, second++)
	{
		int difference = (char) pg_ascii_tolower(*first) - (char) pg_ascii_tolower(*second);

		if (difference != 0)
			return difference;
	}
	return (*first != '\0') - (*second != '\0');
}
#endif

/*
 * Call this after changing a setting's name in place.  15 searches a sorted array.  Later versions
 * have a hash table, whose entry matches no name until it has its own again.
 */
static inline void
compat_sort_settings(void)
{
#if PG_VERSION_NUM < 160000
	qsort(get_guc_variables(), GetNumConfigOptions(), sizeof(struct config_generic *),
		  compat_compare_settings);
#endif
}

#endif
