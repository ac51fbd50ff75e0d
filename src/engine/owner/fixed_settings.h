/*
 * fixed_settings.h
 *	  Gives a stream's query the same settings in the fill and in every batch.
 */
#ifndef STREAMEXT_ENGINE_OWNER_FIXED_SETTINGS_H
#define STREAMEXT_ENGINE_OWNER_FIXED_SETTINGS_H

#include "catalog/streams.h"

extern void settings_record_all(const Stream *stream);
extern void settings_record_missing(const Stream *stream);
extern void settings_record_defaults(const Stream *stream, Oid role);
extern List *settings_as_assignments(const Stream *stream);
extern void settings_record_given(const Stream *stream, List *assignments);
extern void settings_apply(const Stream *stream);

#endif
