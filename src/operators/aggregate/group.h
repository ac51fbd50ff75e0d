/*
 * group.h
 *	  A group of the GROUP BY operator: in memory, in the groups table, and as a row of output.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_GROUP_H
#define STREAMEXT_OPERATORS_AGGREGATE_GROUP_H

#include "multiset/multiset.h"
#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/combiner.h"
#include "operators/context.h"
#include "operators/state.h"
#include "plan/stages/aggregate.h"
#include "row/row_key.h"

/* A group that is in memory.  The states of its aggregates follow its counts. */
typedef struct TouchedGroup
{
	int64 rows;
	int64 serial;
	StatePosition position; /* invalid if the group is new */
	bool key_in_doubt;		/* no row may be left that spells the key as the group shows it */
	int lacking;			/* how many of the last arguments were appended after it began */
	Row old_output;
	int64 counts[FLEXIBLE_ARRAY_MEMBER]; /* for each argument, of its values that are not NULL */
} TouchedGroup;

/* A multiset with the values of an argument, or the spellings of the key, in all groups. */
typedef struct GroupValues
{
	Multiset *set;
	Combiner *changes;
	MultisetCursor *cursor;
} GroupValues;

/* A value that is aggregated.  Its aggregates that have state are those from first up to end. */
typedef struct Argument
{
	int position;	  /* in an input row, from 0 */
	bool is_distinct; /* its values come through a DistinctSet */
	const Aggregate *first;
	const Aggregate *end;
	GroupValues *values; /* NULL unless the plan keeps them */
} Argument;

/* What all groups of a stage are made of. */
typedef struct GroupLayout
{
	const AggregateStage *stage;
	int narguments;
	Argument *arguments;
	List *aggregates;			 /* of all arguments */
	List *candidates;			 /* the GroupValues of picks */
	const Aggregate **producers; /* for each output column; NULL for a key or count(*) */
	Size size;					 /* of a TouchedGroup with its states */
	FoldPosition position;
} GroupLayout;

/* group.c */
extern GroupValues *group_values_open(OperatorContext *context, const StateTable *table);
extern void group_values_flush(GroupValues *values);
extern void group_layout_init(GroupLayout *layout, OperatorContext *context,
							  const AggregateStage *stage);
extern List *group_layout_values(const GroupLayout *layout);
extern void group_layout_end_pass(const GroupLayout *layout);
extern void group_load(const GroupLayout *layout, TouchedGroup *group, Row row);
extern void group_resolve(GroupLayout *layout, TouchedGroup *group);
extern Row group_stored_form(const GroupLayout *layout, Row key, TouchedGroup *group);
extern Row group_output(const GroupLayout *layout, Row key, TouchedGroup *group);

/* spellings.c */
extern void spellings_count(GroupValues *spellings, const AggregateStage *stage, int64 group,
							Row row, int64 weight);
extern Row spellings_choose(MultisetCursor *spellings, const AggregateStage *stage, int64 group,
							Row key);

/* How many arguments a group has states for.  The results of any others are NULL. */
static inline int
group_arguments(const GroupLayout *layout, const TouchedGroup *group)
{
	return layout->narguments - group->lacking;
}

/* The state that a group has for an aggregate. */
static inline void *
group_state(TouchedGroup *group, const Aggregate *aggregate)
{
	return (char *) group + aggregate->offset;
}

/* Adds a value that is not NULL to one argument of a group, or takes it out. */
static inline void
group_add_value(const GroupLayout *layout, TouchedGroup *group, int index, Datum value,
				int64 weight)
{
	const Argument *argument = &layout->arguments[index];

	group->counts[index] += weight;
	for (const Aggregate *aggregate = argument->first; aggregate < argument->end; aggregate++)
		aggregate->methods->add(aggregate, group_state(group, aggregate), value, weight);
	if (argument->values != NULL)
	{
		Datum values[] = {Int64GetDatum(group->serial), value};
		bool nulls[] = {false, false};

		combiner_add(argument->values->changes, (Row){.values = values, .nulls = nulls}, weight);
	}
}

#endif
