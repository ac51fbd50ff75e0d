/*
 * graph.c
 *	  Which streams feed which.
 *
 * A group is a set of streams connected by one reading another with STREAMING.
 * Groups are listed so that each stream follows all that feed it.
 */
#include "postgres.h"

#include "catalog/graph.h"
#include "catalog/streams.h"

static List *take_connected(List **streams);
static List *in_feeding_order(List *group);
static bool is_fed_by_any(const Stream *stream, List *others);

/* Splits streams into groups, each a list of Streams. */
List *
catalog_stream_groups(List *streams)
{
	List *remaining = list_copy(streams);
	List *groups = NIL;

	while (remaining != NIL)
		groups = lappend(groups, in_feeding_order(take_connected(&remaining)));
	return groups;
}

/* The group of the stream with this number, or NIL. */
List *
catalog_group_of(int32 id)
{
	ListCell *group;
	ListCell *member;

	foreach(group, catalog_stream_groups(catalog_all_streams()))
	{
		foreach(member, (List *) lfirst(group))
		{
			if (((Stream *) lfirst(member))->id == id)
				return lfirst(group);
		}
	}
	return NIL;
}

/* The stream, and then those that feed it, directly or not, nearest first. */
List *
catalog_with_streams_above(const Stream *stream)
{
	List *found = list_make1(unconstify(Stream *, stream));
	List *seen = list_make1_oid(stream->target);

	for (int i = 0; i < list_length(found); i++)
	{
		ListCell *cell;

		foreach(cell, ((Stream *) list_nth(found, i))->sources)
		{
			Oid relid = ((StreamSource *) lfirst(cell))->relid;
			Stream *above = list_member_oid(seen, relid) ? NULL : catalog_stream_by_target(relid);

			seen = lappend_oid(seen, relid);
			if (above != NULL)
				found = lappend(found, above);
		}
	}
	return found;
}

/* Removes the first stream, and all connected to it, from the list, and returns them. */
static List *
take_connected(List **streams)
{
	List *group = list_make1(linitial(*streams));

	*streams = list_delete_first(*streams);
	for (int i = 0; i < list_length(group); i++)
	{
		Stream *member = list_nth(group, i);
		ListCell *cell;

		foreach(cell, *streams)
		{
			Stream *other = lfirst(cell);

			if (stream_source(member, other->target) || stream_source(other, member->target))
			{
				group = lappend(group, other);
				*streams = foreach_delete_current(*streams, cell);
			}
		}
	}
	return group;
}

/* Sorts a group topologically.  CREATE and REFRESH STREAM ensure that there is no cycle. */
static List *
in_feeding_order(List *group)
{
	List *sorted = NIL;

	while (group != NIL)
	{
		int before = list_length(group);
		ListCell *cell;

		foreach(cell, group)
		{
			if (!is_fed_by_any(lfirst(cell), group))
			{
				sorted = lappend(sorted, lfirst(cell));
				group = foreach_delete_current(group, cell);
			}
		}
		if (list_length(group) == before)
			return list_concat(sorted, group);
	}
	return sorted;
}

/* Whether a stream directly reads any Stream in a list. */
static bool
is_fed_by_any(const Stream *stream, List *others)
{
	ListCell *cell;

	foreach(cell, others)
	{
		if (stream_source(stream, ((Stream *) lfirst(cell))->target))
			return true;
	}
	return false;
}
