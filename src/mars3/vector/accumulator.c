/*
 * accumulator.c
 *	  One aggregate's states, for all keys.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "mars3/vector/accumulator.h"

/* In place of a scale: the values are the aggregate's own Datums. */
#define NOT_DECIMALS (-1)

static void make_room(VectorAccumulator *self, uint32 nkeys);
static bool add_from_facts(VectorAccumulator *self, Batch *batch, void *state);
static int add_some_rows(VectorAccumulator *self, Batch *batch, KeyNumbers keys,
						 Selection selection);
static void add_values(VectorAccumulator *self, KeyNumbers keys, const Datum *values, int scale,
					   int count);
static void *state_of(const VectorAccumulator *self, uint32 number);

/* Adds a batch whose rows have these keys, of nkeys in all.  Allocates in the current context. */
void
vector_accumulator_add(VectorAccumulator *self, Batch *batch, KeyNumbers keys, uint32 nkeys)
{
	Selection selection = selection_of_all(batch);
	MemoryContext caller = CurrentMemoryContext;
	int done = 0;

	make_room(self, nkeys);
	if (keys.nruns == 1 && add_from_facts(self, batch, state_of(self, keys.numbers[0])))
		return;

	if (self->filter != NULL)
		selection =
			selection_where_true(selection, vector_expr_evaluate(self->filter, batch, selection));
	if (selection.count > 0)
		done = add_some_rows(self, batch, keys, selection);

	while (done < selection.count)
	{
		MemoryContext part = AllocSetContextCreate(caller, "mars3 part", ALLOCSET_DEFAULT_SIZES);

		MemoryContextSwitchTo(part);
		done += add_some_rows(self, batch, keys,
							  selection_slice(selection, done, selection.count - done));
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(part);
	}
}

/* The partial result for a key, in the current memory context.  Ask once for each. */
NullableDatum
vector_accumulator_result(VectorAccumulator *self, uint32 number)
{
	return self->kernel->result(self->transition, state_of(self, number));
}

/* Notes that the states' memory context has been reset. */
void
vector_accumulator_forget(VectorAccumulator *self)
{
	self->states = NULL;
	self->capacity = 0;
}

/* Gives each of so many keys a state. */
static void
make_room(VectorAccumulator *self, uint32 nkeys)
{
	Size size = self->kernel->state_size;
	uint32 capacity = Max(nkeys, 2 * self->capacity);

	if (nkeys <= self->capacity)
		return;
	self->states = self->states != NULL ? repalloc_huge(self->states, capacity * size)
										: MemoryContextAllocHuge(self->context, capacity * size);
	memset(state_of(self, self->capacity), 0, (capacity - self->capacity) * size);
	self->capacity = capacity;
}

/* Adds a batch whose rows have one key without decoding the argument; false if that cannot be. */
static bool
add_from_facts(VectorAccumulator *self, Batch *batch, void *state)
{
	ColumnFacts facts;

	if (self->kernel->input == INPUT_VALUES || self->filter != NULL || self->argument == NULL ||
		vector_expr_column(self->argument) < 0 || batch->describe == NULL ||
		!batch->describe(batch, vector_expr_column(self->argument), &facts))
		return false;

	if (facts.nvalues == 0)
		return true;
	if (self->kernel->input == INPUT_COUNT)
		self->kernel->add_run(self->transition, state, NULL, facts.nvalues);
	else if (facts.has_bounds && vector_expr_type(self->argument) == facts.type)
		self->kernel->add_run(self->transition, state, facts.bounds, lengthof(facts.bounds));
	else
		return false;
	return true;
}

/* Adds the first selected rows, and returns how many: all, unless the argument is bulky. */
static int
add_some_rows(VectorAccumulator *self, Batch *batch, KeyNumbers keys, Selection selection)
{
	Selection present;
	Decimals input;

	if (self->argument == NULL)
	{
		add_values(self, key_numbers_gather(keys, selection), NULL, NOT_DECIMALS, selection.count);
		return selection.count;
	}

	if (self->kernel->add_decimals == NULL ||
		!vector_expr_decimals(self->argument, batch, selection, &input))
		input = (Decimals){.vector = vector_expr_evaluate_some(self->argument, batch, &selection),
						   .scale = NOT_DECIMALS};
	keys = key_numbers_gather(keys, selection);
	present =
		selection_where_not_null((Selection){.count = selection.count, .rows = NULL}, input.vector);
	input.vector.nulls = NULL;
	add_values(self, key_numbers_gather(keys, present), vector_gather(input.vector, present).values,
			   input.scale, present.count);
	return selection.count;
}

/* Gives the kernel non-null values, or decimals of a scale.  For count(*), values is NULL. */
static void
add_values(VectorAccumulator *self, KeyNumbers keys, const Datum *values, int scale, int count)
{
	const Kernel *kernel = self->kernel;
	int start = 0;

	if (keys.nruns == 0 && scale != NOT_DECIMALS)
		kernel->add_decimals(self->states, keys.numbers, values, scale, count);
	else if (keys.nruns == 0)
		kernel->add_scattered(self->transition, self->states, keys.numbers, values, count);

	for (int run = 0; run < keys.nruns; start = keys.ends[run++])
	{
		void *state = state_of(self, keys.numbers[run]);
		int length = keys.ends[run] - start;

		if (length > 0 && scale != NOT_DECIMALS)
			kernel->add_decimals(state, NULL, values + start, scale, length);
		else if (length > 0)
			kernel->add_run(self->transition, state, values != NULL ? values + start : NULL,
							length);
	}
}

/* The state of the key that has this number. */
static void *
state_of(const VectorAccumulator *self, uint32 number)
{
	return self->states + number * self->kernel->state_size;
}
