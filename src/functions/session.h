/*
 * session.h
 *	  Cuts rows into sessions, one row at a time.
 *
 * The rows of a partition come in the order of their time and then their rank.
 * A rank, from streamext.session_rank(), also says which conditions a row meets.
 */
#ifndef STREAMEXT_FUNCTIONS_SESSION_H
#define STREAMEXT_FUNCTIONS_SESSION_H

#include "functions/period.h"

/* The arguments of streamext.session_start() and streamext.session_end() */
enum SessionArgument
{
	SESSION_TIME,
	SESSION_RANK,
	SESSION_IDLE,
	SESSION_MAX_LENGTH,
	SESSION_BRACKETS
};

typedef struct SessionRule
{
	Oid type;
	Period idle;
	Period max_length;
	bool includes_opener;
	bool includes_closer;
} SessionRule;

/* All zeroes before the first row.  The bounds stay until the next session opens. */
typedef struct Session
{
	bool is_open;
	bool has_members;
	int64 opened; /* the time of the row that opened it */
	int64 start;
	int64 end;
	int64 limit; /* the latest that the end can be */
} Session;

extern SessionRule session_rule(Oid type, Datum idle, Datum max_length, Datum brackets);
extern bool session_brackets_are_valid(const char *brackets);
extern bool session_continues(Session *session, int64 time);
extern bool session_take(Session *session, const SessionRule *rule, int64 time, int64 rank);

#endif
