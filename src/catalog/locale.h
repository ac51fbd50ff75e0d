/*
 * locale.h
 *	  Names the database's locale, so that a restore can tell whether it has changed.
 */
#ifndef STREAMEXT_CATALOG_LOCALE_H
#define STREAMEXT_CATALOG_LOCALE_H

extern char *database_locale(void);

#endif
