/*
 * wire.c
 *	  Gives stream statements their own command tags.
 *
 * PostgreSQL's tags are a closed list, so ours are put into the CommandComplete
 * message on its way out.  The same vantage point shows when a session is ready
 * for its first message, for which there is no hook.  With neither to wait for we
 * step aside, since every row of a result is a message too.
 */
#include "postgres.h"

/*
 * libpq.h would include the Kerberos headers, which server development packages
 * do not bring along.  Nothing declared here depends on the setting.
 */
#undef ENABLE_GSS
#include "libpq/libpq.h"

#include "syntax/intercept/wire.h"

/* Types of backend message */
#define MESSAGE_COMMAND_COMPLETE 'C'
#define MESSAGE_ERROR 'E'
#define MESSAGE_PORTAL_SUSPENDED 's'
#define MESSAGE_READY_FOR_QUERY 'Z'

static const PQcommMethods *previous_methods; /* NULL while we stand aside */
static PQcommMethods wire_methods;

static void (*session_ready_callback)(void);
static const char *pending_tag;

static void watch_messages(void);
static int put_message(char type, const char *body, size_t length);

/* Starts watching.  The callback runs once in each session with a client. */
void
wire_init(void (*on_session_ready)(void))
{
	session_ready_callback = on_session_ready;
	watch_messages();
}

/* Sets the tag, a constant, with which the client's current statement completes. */
void
wire_set_command_tag(const char *tag)
{
	pending_tag = tag;
	watch_messages();
}

/* Has outgoing messages pass through put_message(), unless they do. */
static void
watch_messages(void)
{
	if (previous_methods != NULL)
		return;
	previous_methods = PqCommMethods;
	wire_methods = *previous_methods;
	wire_methods.putmessage = put_message;
	PqCommMethods = &wire_methods;
}

/* Passes a message on, with the pending tag if it is the one that takes it. */
static int
put_message(char type, const char *body, size_t length)
{
	const PQcommMethods *next = previous_methods;

	switch (type)
	{
		case MESSAGE_COMMAND_COMPLETE:
			if (pending_tag != NULL)
			{
				body = pending_tag;
				length = strlen(pending_tag) + 1;
				pending_tag = NULL;
			}
			break;

		case MESSAGE_ERROR:
		case MESSAGE_PORTAL_SUSPENDED:
			/* The next statement to complete may be another. */
			pending_tag = NULL;
			break;

		case MESSAGE_READY_FOR_QUERY:
			if (session_ready_callback != NULL)
				session_ready_callback();
			session_ready_callback = NULL;
			break;

		default:
			break;
	}

	/* If another extension has wrapped our methods, it goes on calling them. */
	if (pending_tag == NULL && session_ready_callback == NULL && PqCommMethods == &wire_methods)
	{
		PqCommMethods = next;
		previous_methods = NULL;
	}
	return next->putmessage(type, body, length);
}
