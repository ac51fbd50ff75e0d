/*
 * unset_settings.c
 *	  Hides the custom settings that are to be unset while a stream's code runs.
 *
 * A process that has once set a custom setting keeps a placeholder for it, which can be made
 * empty but not removed.  current_setting() then gives '' where it gave NULL or an error.  The
 * call can be in any function, in any language, so the placeholder itself is given another name
 * for that time: one with HIDDEN as its first byte, which a parallel worker still accepts, and
 * which no library claims as its prefix.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "catalog/setting_defaults.h"
#include "compat/settings.h"
#include "engine/owner/unset_settings.h"
#include "util/assertions.h"

#define HIDDEN '\xFF'

/* A setting that a stream needs unset */
typedef struct UnsetName
{
	char *name;
	struct config_generic *hidden; /* its placeholder, while that is hidden */
	char first_byte;			   /* of the hidden placeholder's name */
} UnsetName;

/* One call of unset_settings_push().  Only the innermost has hidden placeholders. */
typedef struct UnsetFrame
{
	struct UnsetFrame *outer;
	int nest_level; /* of the transaction */
	Oid stream;
	int count;
	UnsetName names[FLEXIBLE_ARRAY_MEMBER];
} UnsetFrame;

static UnsetFrame *innermost = NULL;

/*
 * The streams whose code has itself set a hidden setting in this process.  It then reads as
 * empty, as in any session.  Hiding it again would leave one more placeholder after each batch.
 */
static List *setting_streams = NIL;

static void hide_placeholders(UnsetFrame *frame);
static void reveal_placeholders(UnsetFrame *frame);
static char replace_first_byte(struct config_generic *setting, char byte);
static bool is_placeholder(const char *name);
static void pop_from_level(int nest_level);
static void on_transaction(XactEvent event, void *arg);
static void on_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
							  void *arg);

/*
 * Starts a stream's turn, in which the settings of the stream that it interrupts are visible
 * again.  It lasts until unset_settings_pop() or an abort.  The custom settings with these names
 * are made empty, until the present GUC nesting level ends, and are hidden.
 */
void
unset_settings_push(Oid stream, List *names)
{
	static bool registered = false;
	UnsetFrame *frame;
	ListCell *cell;

	if (!registered)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		registered = true;
	}
	reveal_placeholders(innermost);
	frame = MemoryContextAllocZero(TopMemoryContext, offsetof(UnsetFrame, names) +
														 list_length(names) * sizeof(UnsetName));
	frame->outer = innermost;
	frame->nest_level = GetCurrentTransactionNestLevel();
	frame->stream = stream;
	innermost = frame;
	foreach(cell, names)
	{
		frame->names[frame->count].name = MemoryContextStrdup(TopMemoryContext, lfirst(cell));
		frame->count++;
		if (is_placeholder(lfirst(cell)))
			(void) set_config_option(lfirst(cell), "", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
									 true, 0, false);
	}
	hide_placeholders(frame);
}

/* Undoes the last unset_settings_push(). */
void
unset_settings_pop(void)
{
	UnsetFrame *frame = innermost;

	StreamAssert(frame != NULL);
	reveal_placeholders(frame);
	innermost = frame->outer;
	for (int i = 0; i < frame->count; i++)
		pfree(frame->names[i].name);
	pfree(frame);
	hide_placeholders(innermost);
}

/* Hides the placeholders that exist for a frame's names.  The frame may be NULL. */
static void
hide_placeholders(UnsetFrame *frame)
{
	if (frame == NULL || list_member_oid(setting_streams, frame->stream))
		return;
	for (int i = 0; i < frame->count; i++)
	{
		UnsetName *unset = &frame->names[i];

		if (!is_placeholder(unset->name))
			continue;
		unset->hidden = setting_find(unset->name);
		unset->first_byte = replace_first_byte(unset->hidden, HIDDEN);
	}
}

/* Undoes hide_placeholders().  The frame may be NULL. */
static void
reveal_placeholders(UnsetFrame *frame)
{
	for (int i = 0; frame != NULL && i < frame->count; i++)
	{
		UnsetName *unset = &frame->names[i];
		struct config_generic *hidden = unset->hidden;

		if (hidden == NULL)
			continue;
		unset->hidden = NULL;

		/* The stream's code has set it, which made a second placeholder.  That one goes. */
		if (is_placeholder(unset->name))
		{
			MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

			setting_streams = list_append_unique_oid(setting_streams, frame->stream);
			MemoryContextSwitchTo(previous);
			(void) replace_first_byte(setting_find(unset->name), HIDDEN);
		}

		/* A library may have defined the setting meanwhile, and then keeps the name. */
		if (GetConfigOption(unset->name, true, false) == NULL)
			(void) replace_first_byte(hidden, unset->first_byte);
	}
}

/* Renames a placeholder in place, and returns the byte that was replaced. */
static char
replace_first_byte(struct config_generic *setting, char byte)
{
	char replaced = setting->name[0];

	unconstify(char *, setting->name)[0] = byte;
	compat_sort_settings();
	return replaced;
}

/* Whether this process has a visible custom setting of this name, which no library has defined. */
static bool
is_placeholder(const char *name)
{
	return (GetConfigOptionFlags(name, true) & GUC_CUSTOM_PLACEHOLDER) != 0;
}

/* Undoes each unset_settings_push() of the transaction at this level and of those within it. */
static void
pop_from_level(int nest_level)
{
	while (innermost != NULL && innermost->nest_level >= nest_level)
		unset_settings_pop();
}

/* The XactCallback, which reveals the session's settings on abort. */
static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		pop_from_level(0);
}

/* The SubXactCallback, which reveals the settings that an aborted subtransaction has hidden. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		pop_from_level(GetCurrentTransactionNestLevel());
}
