/*
 * intercept.c
 *	  Swaps our statements for placeholders while PostgreSQL parses a message.
 *
 * PostgreSQL has no parser hook.  But it points debug_query_string at the text
 * of a Query or Parse message before parsing it, and in between it does one of
 * three things that an extension can be told of:
 *
 *	- It allocates in MessageContext (Query, and Parse of a named statement).
 *	- It allocates in TopMemoryContext, if a transaction has to be started.
 *	- It drops the previous unnamed statement, if there is one.
 *
 * We see the first two by pointing the contexts at a copy of their methods with
 * our own alloc, and the third through a reset callback.  None happens for an
 * unnamed Parse inside a transaction when there is no unnamed statement to
 * drop, so that message is out of reach.
 *
 * The real methods go back at the first sight of a text that is not ours.
 * Otherwise they, and the user's text, go back as soon as the parser is known
 * to have its own copy.
 *
 * This code runs inside the allocator, so it must not raise errors.  With
 * streamext.native_syntax off it touches no memory context and no text.
 */
#include "postgres.h"

#include "replication/walsender.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "syntax/intercept/intercept.h"
#include "syntax/intercept/placeholder.h"
#include "syntax/intercept/span.h"
#include "syntax/lower/historical.h"

typedef enum Phase
{
	PHASE_IDLE,		/* the contexts have their real methods */
	PHASE_WATCHING, /* waiting for the message's text to show */
	PHASE_SWAPPED	/* the text holds placeholders */
} Phase;

typedef struct Allocation
{
	const char *start;
	Size size;
} Allocation;

static bool native_syntax = true;

static Phase phase = PHASE_IDLE;
static const MemoryContextMethods *real_methods; /* NULL until the session starts */
static MemoryContextMethods watching_methods;
static bool message_callback_registered = false;

/* The last two allocations in MessageContext in this phase, newest first */
static Allocation recent[2];

/* In PHASE_SWAPPED: the message's text, and what the user wrote there */
static char *swapped_text;
static char *original_text;
static Size text_length;

static void assign_native_syntax(bool enabled, void *extra);
static void follow_messages(void);
static void register_message_callback(void);
static void on_message_end(void *arg);
static void on_unnamed_statement_drop(void *arg);
static void *watching_alloc(ALLOC_METHOD_PARAMS);
static void inspect_text(void);
static bool text_is_from_prepared_statement(const char *text, Size length);
static bool scanner_has_copy(void);
static MemoryContext new_plan_source_context(void);
static void enter_phase(Phase next);

/* Defines streamext.native_syntax, which turns interception on and off. */
void
intercept_init(void)
{
	DefineCustomBoolVariable(
		"streamext.native_syntax", "Accepts stream statements as ordinary SQL.",
		"When off, they can only be run through streamext.execute().", &native_syntax, true,
		PGC_USERSET, 0, NULL, assign_native_syntax, NULL);
}

/* Starts work, in a backend that is about to read its client's first message. */
void
intercept_start_session(void)
{
	/* A WAL sender has a parser of its own, and other methods are not ours to replace. */
	if (am_walsender || MessageContext == NULL ||
		MessageContext->methods != TopMemoryContext->methods)
		return;

	real_methods = MessageContext->methods;
	watching_methods = *real_methods;
	watching_methods.alloc = watching_alloc;

	if (native_syntax)
		follow_messages();
}

/* Puts the user's text back, if need be, and lets the rest of the message go by. */
pg_attribute_hot void
intercept_restore_text(void)
{
	if (phase == PHASE_SWAPPED)
		memcpy(swapped_text, original_text, text_length);
	if (phase != PHASE_IDLE)
		enter_phase(PHASE_IDLE);
}

/*
 * To be called when a statement of the given text has been analyzed.
 *
 * An unnamed statement is parsed in a new context, whose allocations we do not
 * see.  So this is the first chance to restore its text, by now also in its
 * CachedPlanSource, and the place to ask for word of its being dropped.
 */
pg_attribute_hot void
intercept_after_analysis(const char *text)
{
	MemoryContext source;

	if (!message_callback_registered || text != debug_query_string)
		return;

	source = new_plan_source_context();
	if (source != NULL)
	{
		MemoryContextCallback *callback = MemoryContextAllocZero(source, sizeof(*callback));

		callback->func = on_unnamed_statement_drop;
		MemoryContextRegisterResetCallback(source, callback);

		if (phase == PHASE_SWAPPED && strcmp(source->ident, swapped_text) == 0)
			memcpy(unconstify(char *, source->ident), original_text, text_length);
	}
	intercept_restore_text();
}

/* Resumes work when the setting is turned on.  on_message_end() sees it go off. */
static void
assign_native_syntax(bool enabled, void *extra)
{
	if (enabled && real_methods != NULL && !message_callback_registered)
		follow_messages();
}

/* Watches every message whose text has yet to show. */
static void
follow_messages(void)
{
	register_message_callback();
	if (debug_query_string == NULL)
		enter_phase(PHASE_WATCHING);
}

/* Has on_message_end() called at the next reset of MessageContext. */
static void
register_message_callback(void)
{
	static MemoryContextCallback callback = {.func = on_message_end};

	MemoryContextRegisterResetCallback(MessageContext, &callback);
	message_callback_registered = true;
}

/*
 * Gets ready for the next message.  A callback that registered itself again
 * would be called again at once, so that is left to watching_alloc(), which is
 * about to be asked for the message's buffer.
 */
static pg_attribute_hot void
on_message_end(void *arg)
{
	message_callback_registered = false;
	enter_phase(native_syntax ? PHASE_WATCHING : PHASE_IDLE);
}

/* Inspects the text of the message that displaces an unnamed statement. */
static pg_attribute_hot void
on_unnamed_statement_drop(void *arg)
{
	if (phase == PHASE_WATCHING && debug_query_string != NULL)
		inspect_text();
}

/* The alloc method of MessageContext and TopMemoryContext, unless we are idle. */
static pg_attribute_hot void *
watching_alloc(ALLOC_METHOD_PARAMS)
{
	void *chunk;

	if (phase == PHASE_WATCHING && debug_query_string != NULL)
		inspect_text();
	else if (phase == PHASE_SWAPPED && scanner_has_copy())
		intercept_restore_text();

	chunk = real_methods->alloc(ALLOC_METHOD_ARGS);

	if (context == MessageContext)
	{
		if (!message_callback_registered)
			register_message_callback();
		recent[1] = recent[0];
		recent[0] = (Allocation){.start = chunk, .size = size};
	}
	return chunk;
}

/* Swaps any statements of ours in the message's text for placeholders. */
static pg_attribute_hot void
inspect_text(void)
{
	char *text = unconstify(char *, debug_query_string);
	bool swap = native_syntax && span_text_may_be_ours(text);
	Span span;

	if (swap)
	{
		text_length = strlen(text);
		swap = !text_is_from_prepared_statement(text, text_length);
	}
	enter_phase(PHASE_IDLE);

	if (!swap)
		return;
	for (const char *position = text; span_next(position, &span); position = span.end)
	{
		if (span.kind == SPAN_OTHER && !historical_find_query(&span))
			continue;

		if (phase == PHASE_IDLE)
		{
			original_text = MemoryContextAllocExtended(MessageContext, text_length,
													   MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM);
			if (original_text == NULL)
				return;
			memcpy(original_text, text, text_length);
			swapped_text = text;
			enter_phase(PHASE_SWAPPED);
		}
		placeholder_write(text, &span);
	}
}

/*
 * Bind and Execute set debug_query_string too, to a text that is not going to
 * be parsed.  Is this such a text?
 */
static bool
text_is_from_prepared_statement(const char *text, Size length)
{
	/* Execute has just copied it, and at most a name since. */
	for (size_t i = 0; i < lengthof(recent); i++)
	{
		if (recent[i].start == text && recent[i].size == length + 1)
			return true;
	}

	/* Bind points into the CachedPlanSource, whose context goes by that text. */
	for (MemoryContext child = CacheMemoryContext->firstchild; child != NULL;
		 child = child->nextchild)
	{
		if (child->ident == text)
			return true;
	}
	return false;
}

/* Has scanner_init() just copied the text?  It adds two zero bytes. */
static bool
scanner_has_copy(void)
{
	return recent[0].start != NULL && recent[0].size == text_length + 2 &&
		   memcmp(recent[0].start, swapped_text, text_length) == 0;
}

/*
 * Returns the context of the CachedPlanSource that an unnamed Parse is filling,
 * or NULL in any other message.  Its identifier is the statement's text.
 */
static MemoryContext
new_plan_source_context(void)
{
	if (CurrentMemoryContext->parent != MessageContext)
		return NULL;

	for (MemoryContext child = CurrentMemoryContext->firstchild; child != NULL;
		 child = child->nextchild)
	{
		if (child->ident != NULL && strcmp(child->name, "CachedPlanSource") == 0)
			return child;
	}
	return NULL;
}

/* Changes phase, and gives the two contexts the methods that go with it. */
static void
enter_phase(Phase next)
{
	const MemoryContextMethods *methods = next == PHASE_IDLE ? real_methods : &watching_methods;

	MessageContext->methods = methods;
	TopMemoryContext->methods = methods;
	memset(recent, 0, sizeof(recent));
	phase = next;
}
