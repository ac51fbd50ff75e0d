/*
 * arrival.c
 *	  Traces the order and time of a row's arrival back to the sources.
 *
 * A source of events can have columns for them beyond its table's.  A subquery is
 * made to pass them on.  A joined row arrives with the last of its parts, and the
 * row of an ASOF JOIN with its left part.
 */
#include "postgres.h"

#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "functions/mark.h"
#include "functions/own.h"
#include "plan/event_sources.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/events.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

/* The nodes of one query level that depend on arrival */
typedef struct Uses
{
	int depth;
	List *nodes;
	List *replacements; /* parallel to those; NULL where a node stays */
} Uses;

/* One of the arrival columns, and the call that wants it */
typedef struct Request
{
	ParseState *pstate;
	int location;
	AttrNumber attnum;
	List **inferred; /* collects InferredEvents */
} Request;

static void check_placement(ParseState *pstate, Query *query);
static bool collect_uses(Node *node, Uses *uses);
static Node *resolve_use(Request request, Query *query, Node *node);
static void resolve_join(Request number, Query *query, JoinExpr *join);
static Node *replace_uses(Node *node, Uses *uses);
static Node *find_item(Node *item, int varno);
static Expr *required_arrival(Request request, Query *query, List *items);
static Expr *arrival_of_items(const Request *request, Query *query, List *items);
static Expr *arrival_of_item(const Request *request, Query *query, Node *item);
static void read_as_events(const Request *request, RangeTblEntry *rte);
static int pass_arrival(const Request *request, RangeTblEntry *rte);
static int pass_through_union(const Request *request, Query *query, Node *operation);
static Var *arrival_column(int varno, int column, AttrNumber attnum);

/* Resolves all that depends on arrival at a level whose subqueries are prepared. */
void
resolve_arrival(ParseState *pstate, Query *query, List **inferred)
{
	Request request = {.pstate = pstate, .attnum = ARRIVAL_NUMBER_ATTNUM, .inferred = inferred};
	Uses uses = {0};
	ListCell *cell;

	check_placement(pstate, query);
	query_tree_walker(query, collect_uses, &uses, QTW_IGNORE_JOINALIASES);
	foreach(cell, uses.nodes)
		uses.replacements = lappend(uses.replacements, resolve_use(request, query, lfirst(cell)));
	if (uses.nodes != NIL)
		*query = *query_tree_mutator(query, replace_uses, &uses, QTW_IGNORE_JOINALIASES);
}

/* The columns that are read of a source's table. */
Bitmapset *
source_table_columns(const Source *source)
{
	Bitmapset *attnums = source->changes->attnums;

	if (!source_needs_arrival(source))
		return attnums;
	return bms_difference(attnums, bms_add_range(NULL, ARRIVAL_NUMBER_ATTNUM, CHANGE_SIGN_ATTNUM));
}

/* Whether the plan reads a source's number or time of arrival, or the sign of its changes. */
bool
source_needs_arrival(const Source *source)
{
	return bms_next_member(source->changes->attnums, ARRIVAL_NUMBER_ATTNUM - 1) >= 0;
}

/* Adds the arrival columns to a source's descriptor, and gives the plan a clock if it needs one. */
void
source_add_arrival_columns(Planner *planner, Source *source)
{
	Collection *changes = source->changes;
	int attnum = ARRIVAL_NUMBER_ATTNUM - 1;
	StateTable *clock;

	while ((attnum = bms_next_member(changes->attnums, attnum)) >= 0)
		TupleDescInitEntry(changes->desc,
						   (AttrNumber) (bms_member_index(changes->attnums, attnum) + 1), "arrival",
						   arrival_column(1, 1, (AttrNumber) attnum)->vartype, -1, 0);

	if (!bms_is_member(ARRIVAL_TIME_ATTNUM, changes->attnums) ||
		planner->plan->arrival_clock != NULL)
		return;
	clock =
		state_table_create(planner, "latest time of arrival",
						   desc_of_exprs(list_make1(arrival_column(1, 1, ARRIVAL_TIME_ATTNUM))));
	clock->role = STATE_ARRIVAL_CLOCK;
	clock->is_updated = true;
	planner->plan->arrival_clock = clock;
}

/* The columns of a locked table's primary key, in its order, which is that of stored rows. */
List *
primary_key_columns(Oid relid)
{
	List *columns = NIL;
	Oid constraint;
	Relation index;

	if (get_primary_key_attnos(relid, true, &constraint) == NULL)
		return NIL;
	index = index_open(get_constraint_index(constraint), AccessShareLock);
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		columns = lappend_int(columns, index->rd_index->indkey.values[i]);
	index_close(index, AccessShareLock);
	return columns;
}

/*
 * arrival() and change_sign() describe a row that the whole FROM clause has made, so they
 * mean nothing within that, or in a limit.  Only a call written by hand can be there.
 */
static void
check_placement(ParseState *pstate, Query *query)
{
	List *places = list_make4(query->jointree->fromlist, query->limitCount, query->limitOffset,
							  query->windowClause);
	Uses uses = {0};
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		places = lappend(places, list_make3(rte->functions, rte->values_lists, rte->tablefunc));
	}
	collect_uses((Node *) places, &uses);
	foreach(cell, uses.nodes)
	{
		FuncExpr *call = lfirst(cell);

		if (IsA(call, FuncExpr) && call->args == NIL)
			refuse_at(pstate, call->location,
					  psprintf("streamext.%s() cannot be used here", get_func_name(call->funcid)),
					  "It stands for a streaming function in the stored query of a stream.");
	}
}

/*
 * A tree walker that collects the nodes of a level which depend on arrival.  A subquery may
 * ask for the times of that level's rows.
 */
static bool
collect_uses(Node *node, Uses *uses)
{
	FuncExpr *time = own_call_of(node, OWN_ARRIVAL_TIME);
	bool is_use = false;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		uses->depth++;
		query_tree_walker((Query *) node, collect_uses, uses, QTW_IGNORE_JOINALIASES);
		uses->depth--;
		return false;
	}

	if (time != NULL)
		is_use = !IsA(linitial(time->args), Var) ||
				 linitial_node(Var, time->args)->varlevelsup == uses->depth;
	else if (uses->depth == 0 && IsA(node, WindowFunc))
		is_use = is_extension_function(((WindowFunc *) node)->winfnoid);
	else if (uses->depth == 0 && IsA(node, Aggref))
		is_use = is_arrival_aggregate((Aggref *) node);
	else if (uses->depth == 0 && IsA(node, JoinExpr))
		is_use = join_condition_call((JoinExpr *) node, OWN_ASOF_JOIN) != NULL;
	else if (uses->depth == 0)
		is_use =
			own_call_of(node, OWN_ARRIVAL) != NULL || own_call_of(node, OWN_CHANGE_SIGN) != NULL;

	if (is_use)
		uses->nodes = lappend(uses->nodes, node);
	return expression_tree_walker(node, collect_uses, uses);
}

/* Returns the replacement of a node that depends on arrival, or completes it and returns NULL. */
static Node *
resolve_use(Request request, Query *query, Node *node)
{
	List *items = query->jointree->fromlist;
	Expr *number;
	ListCell *cell;

	request.location = exprLocation(node);
	if (IsA(node, JoinExpr))
		resolve_join(request, query, (JoinExpr *) node);
	else if (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup > 0)
		refuse_at(request.pstate, request.location,
				  "latest() and earliest() cannot take an outer query's rows",
				  "Call the aggregate in that query.");
	else if (IsA(node, Aggref))
		required_arrival(request, query, items);
	else if (IsA(node, WindowFunc))
	{
		WindowFunc *call = (WindowFunc *) node;

		if (is_own_function(call->winfnoid, OWN_LAGS))
			required_arrival(request, query, items);
		request.attnum = ARRIVAL_TIME_ATTNUM;
		if (is_own_function(call->winfnoid, OWN_DEDUP) ||
			is_own_function(call->winfnoid, OWN_CHANGELOG) ||
			is_own_function(call->winfnoid, OWN_WATERMARK) ||
			is_own_function(call->winfnoid, OWN_CLOSED_SESSION_START) ||
			is_own_function(call->winfnoid, OWN_CLOSED_SESSION_END))
			call->args = lappend(call->args, required_arrival(request, query, items));
	}
	else if (own_call_of(node, OWN_ARRIVAL) != NULL)
	{
		/* Over lookups, lag() takes the rows as they come. */
		number = arrival_of_items(&request, query, items);
		return (Node *) (number != NULL ? number : bigint_constant(0));
	}
	else
	{
		request.attnum =
			own_call_of(node, OWN_CHANGE_SIGN) ? CHANGE_SIGN_ATTNUM : ARRIVAL_TIME_ATTNUM;
		if (request.attnum == ARRIVAL_TIME_ATTNUM)
			items = NIL;
		foreach(cell, ((FuncExpr *) node)->args)
		{
			if (IsA(lfirst(cell), Var))
				items = lappend(items,
								find_item((Node *) query->jointree, lfirst_node(Var, cell)->varno));
		}
		return (Node *) required_arrival(request, query, items);
	}
	return NULL;
}

/* Gives the mark of an ASOF JOIN the arrival of each side that streams: number, then time. */
static void
resolve_join(Request number, Query *query, JoinExpr *join)
{
	FuncExpr *mark = join_condition_call(join, OWN_ASOF_JOIN);
	Request time = number;

	number.location = time.location = mark->location;
	time.attnum = ARRIVAL_TIME_ATTNUM;
	if (arrival_of_item(&number, query, join->larg) == NULL)
		refuse_at(number.pstate, mark->location,
				  "the left side of ASOF JOIN or LATEST JOIN must stream",
				  "Only its right side can be in table().");
	mark->args = lappend(mark->args, arrival_of_item(&number, query, join->larg));
	mark->args = lappend(mark->args, arrival_of_item(&time, query, join->larg));
	if (arrival_of_item(&number, query, join->rarg) == NULL)
		return;
	mark->args = lappend(mark->args, arrival_of_item(&number, query, join->rarg));
	mark->args = lappend(mark->args, arrival_of_item(&time, query, join->rarg));
}

/* A mutator that replaces the calls that depend on arrival by what resolve_use() returned. */
static Node *
replace_uses(Node *node, Uses *uses)
{
	ListCell *use;
	ListCell *replacement;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		uses->depth++;
		node =
			(Node *) query_tree_mutator((Query *) node, replace_uses, uses, QTW_IGNORE_JOINALIASES);
		uses->depth--;
		return node;
	}

	if (!IsA(node, FuncExpr))
		return expression_tree_mutator(node, replace_uses, uses);
	forboth(use, uses->nodes, replacement, uses->replacements)
	{
		if (lfirst(use) != node)
			continue;
		node = copyObject(lfirst(replacement));
		IncrementVarSublevelsUp(node, uses->depth, 0);
		return node;
	}
	return expression_tree_mutator(node, replace_uses, uses);
}

/* The FROM item, at or below this one, that has a range table entry; or NULL. */
static Node *
find_item(Node *item, int varno)
{
	Node *found = NULL;
	List *parts;
	ListCell *cell;

	if (IsA(item, RangeTblRef))
		return ((RangeTblRef *) item)->rtindex == varno ? item : NULL;
	if (IsA(item, JoinExpr) && ((JoinExpr *) item)->rtindex == varno)
		return item;
	if (IsA(item, JoinExpr))
		parts = list_make2(((JoinExpr *) item)->larg, ((JoinExpr *) item)->rarg);
	else
		parts = ((FromExpr *) item)->fromlist;
	foreach(cell, parts)
		found = found != NULL ? found : find_item(lfirst(cell), varno);
	return found;
}

/* The requested arrival column for a row of these FROM items.  Raises an error if none streams. */
static Expr *
required_arrival(Request request, Query *query, List *items)
{
	Expr *arrival = arrival_of_items(&request, query, items);

	if (arrival == NULL)
		refuse_at(request.pstate, request.location,
				  "rows that do not stream have no order or time of arrival",
				  "Mark the table STREAMING.  For dedup() of a lookup, put its input in table().");
	return arrival;
}

/* The requested arrival column for a row of these FROM items; NULL if none streams. */
static Expr *
arrival_of_items(const Request *request, Query *query, List *items)
{
	MinMaxExpr *last = makeNode(MinMaxExpr);
	ListCell *cell;

	foreach(cell, items)
	{
		Expr *arrival = arrival_of_item(request, query, lfirst(cell));

		if (arrival != NULL)
			last->args = lappend(last->args, arrival);
	}
	if (list_length(last->args) < 2)
		return last->args != NIL ? linitial(last->args) : NULL;
	last->minmaxtype = exprType(linitial(last->args));
	last->op = IS_GREATEST;
	last->location = -1;
	return (Expr *) last;
}

/*
 * The requested arrival column for a row of one FROM item; NULL if that is NULL or does not
 * stream.
 */
static Expr *
arrival_of_item(const Request *request, Query *query, Node *item)
{
	JoinExpr *join = (JoinExpr *) item;
	RangeTblEntry *rte;
	int varno;

	check_stack_depth();
	if (item == NULL)
		return NULL;
	if (IsA(item, JoinExpr) && join_condition_call(join, OWN_ASOF_JOIN) == NULL)
		return arrival_of_items(request, query, list_make2(join->larg, join->rarg));
	if (IsA(item, JoinExpr))
	{
		if (request->attnum == ARRIVAL_NUMBER_ATTNUM &&
			join_condition_call(join, OWN_LAG_BEHIND) != NULL)
			refuse_at(request->pstate, request->location,
					  "rows that lag_behind() holds back have no order of arrival",
					  "Make a stream of the join, and apply the function to that.");
		return arrival_of_item(request, query, join->larg);
	}

	varno = castNode(RangeTblRef, item)->rtindex;
	rte = rt_fetch(varno, query->rtable);
	if (rte->rtekind == RTE_SUBQUERY && is_streaming((Node *) rte->subquery))
		return (Expr *) arrival_column(varno, pass_arrival(request, rte), request->attnum);
	if (!is_input(rte))
		return NULL;
	read_as_events(request, rte);
	return (Expr *) arrival_column(varno, request->attnum, request->attnum);
}

/* Makes a STREAMING table a source of events, unless it was told otherwise. */
static void
read_as_events(const Request *request, RangeTblEntry *rte)
{
	InferredEvents *events;

	if (rte_source_mode(rte) != SOURCE_ALL)
		return;
	if (strcmp(rte_mode_word(rte), MODE_BARE) != 0)
		refuse_at(request->pstate, request->location,
				  psprintf("what depends on arrival cannot follow all changes of \"%s\"",
						   get_rel_name(rte->relid)),
				  "If updates and deletes need not count, leave out ALL.  Otherwise state an "
				  "order, as in lag(x) OVER (ORDER BY t).");

	rte_set_mode_word(rte, "insert");
	events = palloc(sizeof(InferredEvents));
	*events = (InferredEvents){.relid = rte->relid, .location = request->location};
	*request->inferred = lappend(*request->inferred, events);
}

/*
 * Has a prepared subquery yield the column, and returns its number.  The entry gets no
 * name for it, so it is no part of the subquery's whole row.
 */
static int
pass_arrival(const Request *request, RangeTblEntry *rte)
{
	Query *query = rte->subquery;
	List *outputs = query_outputs(query);
	int position = 0;
	Expr *arrival;
	ListCell *cell;

	if (is_grouped(query) || query->distinctClause != NIL || query->limitCount != NULL ||
		query->limitOffset != NULL)
		refuse_at(request->pstate, request->location,
				  "the rows of an aggregate, DISTINCT or LIMIT have no order or time of arrival",
				  REVISED_ROWS_HINT);

	if (query->setOperations != NULL)
	{
		position = pass_through_union(request, query, query->setOperations);
		arrival = (Expr *) arrival_column(1, position, request->attnum);
		if (position <= list_length(outputs))
			return position;
		set_operation_add_column(query->setOperations, (Node *) arrival);
	}
	else
		arrival = required_arrival(*request, query, query->jointree->fromlist);

	for_each_from(cell, outputs, list_length(rte->eref->colnames))
	{
		if (position == 0 && equal(lfirst(cell), arrival))
			return foreach_current_index(cell) + 1;
	}
	query->targetList = list_insert_nth(query->targetList, list_length(outputs),
										makeTargetEntry(arrival, 0, "arrival", false));
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	return list_length(outputs) + 1;
}

/*
 * Has each branch of a UNION ALL yield the arrival column, and returns its number in all of
 * them.
 */
static int
pass_through_union(const Request *request, Query *query, Node *operation)
{
	SetOperationStmt *set = (SetOperationStmt *) operation;

	check_stack_depth();
	if (IsA(operation, RangeTblRef))
		return pass_arrival(request, rt_fetch(((RangeTblRef *) operation)->rtindex, query->rtable));
	if (set->op != SETOP_UNION || !set->all)
		refuse_at(request->pstate, request->location,
				  "of the set operations, only UNION ALL keeps the order and time of arrival",
				  REVISED_ROWS_HINT);
	pass_through_union(request, query, set->larg);
	return pass_through_union(request, query, set->rarg);
}

/* A reference to an entry's column that holds what a source has under this number. */
static Var *
arrival_column(int varno, int column, AttrNumber attnum)
{
	Oid type = attnum == ARRIVAL_NUMBER_ATTNUM ? INT8OID
			   : attnum == ARRIVAL_TIME_ATTNUM ? TIMESTAMPTZOID
											   : INT4OID;

	return makeVar(varno, (AttrNumber) column, type, -1, InvalidOid, 0);
}
