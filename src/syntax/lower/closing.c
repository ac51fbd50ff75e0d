/*
 * closing.c
 *	  Lowers EMIT AFTER WINDOW CLOSE.
 *
 * It applies to each SELECT that aggregates over a window function.  That function gets a
 * watermark, and the SELECT gets "HAVING streamext.window_closes(window_end)".
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "functions/own.h"
#include "syntax/lower/lowering.h"

#define DEFAULT_DELAY (5 * USECS_PER_SEC)

/* A column that only the layer above sees */
#define WATERMARK_COLUMN "*watermark*"

/* Evaluates a statement's EMIT clause, which may be NULL, before its query is lowered. */
void
closing_begin(Lowering *lowering, const EmitClause *emit)
{
	Closing *closing;

	if (emit == NULL || !emit->closes_windows)
		return;
	lowering->closing = closing = palloc0(sizeof(Closing));
	closing->location = emit->location;
	closing->delay =
		emit->delay != NULL ? length_argument(lowering, emit->delay, "the delay") : DEFAULT_DELAY;
	if (emit->timeout == NULL)
		return;
	closing->timeout = length_argument(lowering, emit->timeout, "the timeout");
	if (closing->timeout == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the timeout must be positive"), errhint("For none, leave out AND TIMEOUT."),
				parser_errposition(lowering->pstate, exprLocation(emit->timeout)));
}

/* Refuses a lowered query in which the clause has found nothing to close. */
void
closing_end(Lowering *lowering)
{
	if (lowering->closing != NULL && !lowering->closing->is_used)
		lowering_refuse_call(lowering, lowering->closing->location,
							 "EMIT AFTER WINDOW CLOSE needs an aggregate over windows of events",
							 "Put tumble(), hop() or session() in the FROM clause of the SELECT "
							 "that has GROUP BY window_start.");
}

/*
 * Puts an input inside a subquery that passes the targets on, less the late events, and returns
 * the condition under which the window with this alias is open.  For tumble(), the step is NULL.
 */
Node *
closing_judge_input(Lowering *lowering, Input *input, List *targets, Node *time, Node *step,
					Node *size, const char *alias)
{
	int location = lowering->closing->location;
	FuncCall *watermark =
		closing_call(lowering, OWN_WATERMARK,
					 list_make3(time, step != NULL ? step : raw_microseconds(0), size), NIL);

	select_from_input(input, lappend(list_copy(targets), raw_target(watermark, WATERMARK_COLUMN)),
					  NULL);
	if (step == NULL)
		return NULL;
	return (Node *) raw_own_call(OWN_WINDOW_IS_OPEN,
								 list_make2(raw_column(alias, WINDOW_END, location),
											raw_column(input->name, WATERMARK_COLUMN, location)),
								 location);
}

/* A window function over events in order of arrival, with these arguments and the clause's. */
FuncCall *
closing_call(Lowering *lowering, OwnFunction function, List *args, List *partition)
{
	const Closing *closing = lowering->closing;

	args = list_concat(copyObject(args), list_make2(raw_microseconds(closing->delay),
													raw_microseconds(closing->timeout)));
	return raw_with_window(raw_own_call(function, args, closing->location), partition,
						   list_make1(raw_own_call(OWN_ARRIVAL, NIL, closing->location)));
}

/* Marks a SELECT, whose FROM clause is lowered, if it has a window that closes. */
void
closing_mark_level(Level *level)
{
	Closing *closing = level->lowering->closing;
	SelectStmt *select = level->select;
	bool is_marked = false;
	ListCell *cell;

	foreach(cell, level->windows)
	{
		const WindowItem *window = lfirst(cell);
		Node *end;
		Node *mark;

		if (!window->closes)
			continue;
		if (is_marked)
			lowering_refuse_call(level->lowering, closing->location,
								 "EMIT AFTER WINDOW CLOSE cannot close a join of windows",
								 "Join the events first, and apply one window function to that.");
		end = raw_column(window->name, strVal(lsecond(window->bounds)), closing->location);
		mark = (Node *) raw_own_call(OWN_WINDOW_CLOSES, list_make1(end), closing->location);
		level->references = lappend(level->references, end);
		select->havingClause =
			select->havingClause == NULL
				? mark
				: (Node *) makeBoolExpr(AND_EXPR, list_make2(mark, select->havingClause), -1);
		closing->is_used = is_marked = true;
	}
}
