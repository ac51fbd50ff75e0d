/*
 * report.c
 *	  Shows the queries of batches to people: to EXPLAIN, auto_explain and pg_stat_statements.
 *
 * A term has no SQL text.  It goes by the name of its stream and the number of its stage, and its
 * query identifier is a hash of that, so pg_stat_statements has one entry for each stage.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "compat/compat.h"
#include "compat/explain.h"
#include "plan/stages/methods.h"
#include "row/delta.h"
#include "term/report.h"
#include "term/term.h"

static int stage_number(const StreamPlan *plan, const SelectBlock *block);

/* The text that stands for the terms of a block, such as "STREAM public.revenue, stage 2". */
const char *
term_query_text(TermCache *cache, const SelectBlock *block)
{
	Oid target = cache->tables[0];
	const char **text = &cache->query_texts[block->id];

	if (*text == NULL)
		*text = MemoryContextStrdup(
			cache->context,
			psprintf("STREAM %s, stage %d",
					 quote_qualified_identifier(get_namespace_name(get_rel_namespace(target)),
												get_rel_name(target)),
					 stage_number(cache->plan, block)));
	return *text;
}

/* The query identifier that goes with a term_query_text().  Zero would mean that there is none. */
uint64
term_query_id(const char *text)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) text, (int) strlen(text), 0);

	return Max(hash, 1);
}

/*
 * Prints the plan of the term that a batch runs for so many changes to one input of a block.
 * "changed" is that input's position.
 */
void
term_explain(ExplainState *output, TermCache *cache, const SelectBlock *block, int changed,
			 int64 rows)
{
	const Collection *collection = ((BlockInput *) list_nth(block->inputs, changed))->collection;
	InputForm *forms = palloc(list_length(block->inputs) * sizeof(InputForm));
	TermContext context = {.cache = cache,
						   .deltas =
							   palloc0(list_length(cache->plan->collections) * sizeof(Delta *)),
						   .explain = output};
	Delta *changes = delta_create(collection->desc);

	for (int i = 0; i < list_length(block->inputs); i++)
		forms[i] = i == changed ? FORM_DELTA : FORM_NEW;

	/* The plan is not run, so the delta needs only a size. */
	changes->rows = rows;
	context.deltas[collection->id] = changes;
	term_run(&context, block, forms, 1, &changes->sink);
	delta_destroy(changes);
}

/* Prints a term's plan, without running it. */
void
term_print_plan(ExplainState *output, PlannedStmt *statement, QueryEnvironment *environment)
{
	QueryDesc *query = CreateQueryDesc(statement, "EXPLAIN STREAM", GetActiveSnapshot(),
									   InvalidSnapshot, None_Receiver, NULL, environment, 0);

	statement->queryId = 0;
	ExecutorStart(query, EXEC_FLAG_EXPLAIN_ONLY);
	ExplainPrintPlan(output, query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
}

/* The number, from 1, of the stage that runs a block. */
static int
stage_number(const StreamPlan *plan, const SelectBlock *block)
{
	ListCell *cell;
	ListCell *member;

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);
		List *blocks = block_with_steps(stage_methods(stage)->operator_block(stage));

		foreach(member, stage->blocks)
			blocks = list_concat(blocks, block_with_steps(lfirst(member)));
		foreach(member, blocks)
		{
			if (((const SelectBlock *) lfirst(member))->id == block->id)
				return foreach_current_index(cell) + 1;
		}
	}
	elog(ERROR, "block %d has no stage", block->id);
}
