/*
 * syntax.h
 *	  Stream statements: how they get past PostgreSQL's parser, and what they
 *	  look like once parsed.
 */
#ifndef STREAMEXT_SYNTAX_H
#define STREAMEXT_SYNTAX_H

#include "nodes/parsenodes.h"
#include "parser/parse_node.h"

typedef enum StreamStmtKind
{
	STREAM_STMT_CREATE,
	STREAM_STMT_PAUSE,
	STREAM_STMT_RESUME,
	STREAM_STMT_SET_OPTIONS,
	STREAM_STMT_RESET_OPTIONS,
	STREAM_STMT_RENAME,
	STREAM_STMT_SET_OWNER,
	STREAM_STMT_SET_SCHEMA,
	STREAM_STMT_REFRESH,
	STREAM_STMT_DROP,
	STREAM_STMT_EXPLAIN,
	STREAM_STMT_SUBSCRIBE /* to a name or, if there is none, to a query */
} StreamStmtKind;

/* PARTITION BY RANGE (column) (START (start) END (end) EVERY (every)) */
typedef struct RangePartitionClause
{
	char *column;
	int location;
	Node *start; /* raw expressions */
	Node *end;
	Node *every;
} RangePartitionClause;

/* EMIT.  The durations are raw expressions, or NULL where they are not given. */
typedef struct EmitClause
{
	int location;
	bool closes_windows;
	Node *delay;
	Node *timeout;
	Node *period;
} EmitClause;

/*
 * A parsed statement.  Locations, here and in the raw nodes, are byte offsets
 * into the whole string that the user sent.
 */
typedef struct StreamStmt
{
	StreamStmtKind kind;
	List *names;	 /* RangeVars; only DROP has more than one */
	bool missing_ok; /* IF EXISTS, or IF NOT EXISTS */
	bool force;		 /* RESUME and REFRESH */
	List *options;	 /* DefElems of WITH, SET, RESET or EXPLAIN */

	/* CREATE */
	bool replace;
	bool concurrently;
	List *columns; /* Strings */

	/* CREATE of an input stream, which has no query */
	bool is_input;
	List *table_elements; /* as in a CreateStmt */
	int access_method_location;

	/* The raw query, usually a SelectStmt, for dialect_analyze() */
	Node *query;
	char *query_text; /* as written, without WITH [NO] DATA */
	EmitClause *emit; /* or NULL */
	bool with_data;
	char *access_method;  /* or NULL */
	char *tablespace;	  /* or NULL */
	List *distributed_by; /* ColumnRefs of one name */
	List *order_by;		  /* ColumnRefs of one name */
	RangePartitionClause *partition_by;

	/* ALTER */
	char *new_name; /* RENAME TO and SET SCHEMA */
	RoleSpec *new_owner;

	/* REFRESH, which can be concurrent too */
	Node *where; /* a raw expression, or NULL */

	/* SUBSCRIBE */
	bool has_since;
	int64 since;
	bool progress;

	/* DROP */
	DropBehavior behavior;
} StreamStmt;

/*
 * Carries out a statement.  pstate holds the user's text, and there is an
 * active snapshot.  Returns the lines of output (C strings) for EXPLAIN, and
 * NIL for the rest.
 */
typedef List *(*StreamStmtHandler)(ParseState *pstate, const StreamStmt *stmt);

/* Whether a relation is an input stream, which only a higher layer can tell. */
extern bool (*input_stream_hook)(Oid relid);

extern void syntax_init(StreamStmtHandler handler);

#endif
