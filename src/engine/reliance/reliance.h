/*
 * reliance.h
 *	  What the results of a query rely on, of the things that DDL can change.
 *
 * pg_depend is too coarse for this, and misses what a function's body names.  A query
 * that groups by an enum does not rely on its labels, and one that casts it to text does.
 */
#ifndef STREAMEXT_ENGINE_RELIANCE_RELIANCE_H
#define STREAMEXT_ENGINE_RELIANCE_RELIANCE_H

#include "nodes/parsenodes.h"

#include "catalog/streams.h"

typedef enum RelianceKind
{
	RELIES_ON_FUNCTION,	   /* the definition of a function or aggregate */
	RELIES_ON_CALLED_NAME, /* which functions or operators have a name that a body calls */
	RELIES_ON_OTHER_NAME,  /* which types and text search objects have a word of a body as name */
	RELIES_ON_VIEW,
	RELIES_ON_TYPE_OUTPUT,	 /* how a type's values are spelled */
	RELIES_ON_TYPE_INPUT,	 /* which values and spellings it accepts */
	RELIES_ON_TYPE_FIELDS,	 /* which fields a composite type has */
	RELIES_ON_TYPE_CASTS,	 /* the casts from and to a type, which a body applies unnamed */
	RELIES_ON_CONFIGURATION, /* for text search; any one if the object is invalid */
	RELIES_ON_DICTIONARY,
	RELIES_ON_COLLATION /* how the C library or ICU sorts and classifies text */
} RelianceKind;

typedef struct Reliance
{
	RelianceKind kind;
	Oid object;
	const char *schema; /* these two in place of the object, for the two kinds of name */
	const char *name;	/* NULL in a change that concerns all names in the schema */
} Reliance;

/* The Reliances found so far, which also keep a search from going round in circles. */
typedef struct RelianceSet
{
	const Stream *stream;
	List *members;
	List *value_types;	   /* OIDs of the users' types that some value has */
	bool prints_records;   /* whose fields may be of any of those types */
	List *tables;		   /* OIDs of the tables whose policies were read */
	List *pathless_bodies; /* of the functions that run under their caller's search_path */
	List *caller_schemas;  /* the names in the search_path of each function that sets one */
} RelianceSet;

/* reliance.c */
extern RelianceSet *reliances_of_stream(const Stream *stream);
extern void reliances_add_tree(RelianceSet *set, Node *node);
extern void reliances_add_function(RelianceSet *set, Oid function);
extern void reliances_add_view(RelianceSet *set, Oid view);
extern void reliances_add_type(RelianceSet *set, RelianceKind kind, Oid type);
extern void reliances_add_columns(RelianceSet *set, RelianceKind kind, Oid relid);
extern bool reliances_add(RelianceSet *set, Reliance reliance);
extern bool reliances_include(const RelianceSet *set, const Reliance *reliance);
extern void reliances_add_collation(RelianceSet *set, Oid collation);
extern Query *view_query_unlocked(Oid view);

/* body.c */
extern void reliances_add_casts(RelianceSet *set, Oid type);
extern void reliances_add_body(RelianceSet *set, char *body, List *settings);

/* reliance_cache.c */
extern List *reliances_of_all_streams(void);
extern void reliances_forget_all(void);

/* locks.c */
extern void reliances_lock(const Stream *stream);
extern void reliance_lock_for_change(const Reliance *reliance);

#endif
