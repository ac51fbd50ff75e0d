/*
 * internal_schema.h
 *	  Keeps the DDL of ordinary roles out of the internal schema.
 */
#ifndef STREAMEXT_COMMANDS_INTERNAL_SCHEMA_H
#define STREAMEXT_COMMANDS_INTERNAL_SCHEMA_H

extern void internal_schema_init(void);

#endif
