/*
 * compile.c
 *	  Compiles a recursion into a query over its own rows, which evaluates all rounds at once.
 *
 * The rows are stored with their round.  They are the one solution of
 *
 *		rows = (base, 1) UNION ALL (step(rows of round n), n + 1)
 *
 * where under UNION only the earliest of equal rows counts.  The right side is an ordinary query,
 * which is compiled like any other.  The engine feeds its changes back, round by round.
 *
 * A correlated recursion comes here with the domain that decorrelate() has joined it to.  The
 * domain's columns are then "carried" from round to round, as the number of the round is.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/recursion/records.h"
#include "plan/recursion/recursion.h"
#include "plan/recursion/self_reference.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "util/assertions.h"

/* The range table entries of a recursion, and of a term that is joined to a domain */
#define ROWS_VARNO 1
#define DOMAIN_VARNO 2

typedef struct Recursion
{
	const char *name;
	int ncolumns;	  /* of the CTE */
	List *shapes;	  /* of those columns; see records.h */
	Collection *rows; /* those columns as they are stored, the domain's, and the round */
	Query *domain;	  /* NULL if it is not correlated */
	int ncarried;	  /* the domain's columns and the round */
} Recursion;

static Query *term_of(Query *body, Node *side);
static Query *join_to_domain(Query *term, Query *domain);
static Query *select_rows(const Recursion *recursion);
static List *carried_columns(const Recursion *recursion, const Query *query);
static Query *step_over_all_rounds(const Recursion *recursion, Query *step);
static Query *carry_through(const Recursion *recursion, Query *query);
static bool is_select_of_rows(const Recursion *recursion, const Query *query);
static bool reads_rows(Node *node, Recursion *recursion);
static Query *step_for_each_round(const Recursion *recursion, Query *step);
static Query *select_rounds(const Recursion *recursion);
static void bind_reference(RangeTblEntry *rte, Query *rows);
static Query *keep_earliest(Query *query);
static Query *read_result(const Recursion *recursion, Query *query);

/* The blocks of a recursion that has a streaming input.  The query is consumed. */
List *
compile_recursion(Planner *planner, Query *query)
{
	CommonTableExpr *cte = linitial(query->cteList);
	Query *body = castNode(Query, cte->ctequery);
	SetOperationStmt *operation = castNode(SetOperationStmt, body->setOperations);
	Query *base = term_of(body, operation->larg);
	Query *step = term_of(body, operation->rarg);
	Recursion recursion = {.name = cte->ctename,
						   .ncolumns = list_length(operation->colTypes),
						   .shapes = record_shapes(base, step)};
	List *columns;
	Query *rows;

	StreamAssert(list_length(query->cteList) == 1 && list_length(query->rtable) <= DOMAIN_VARNO);
	if (list_length(query->rtable) == DOMAIN_VARNO)
	{
		recursion.domain = rt_fetch(DOMAIN_VARNO, query->rtable)->subquery;
		base = join_to_domain(base, recursion.domain);
	}
	query_add_output(base, bigint_constant(FIRST_ROUND));
	recursion.ncarried = list_length(query_outputs(base)) - recursion.ncolumns;
	query_set_outputs(base, records_split(recursion.shapes, query_outputs(base)));
	recursion.rows = collection_create(planner, desc_of_exprs(query_outputs(base)));
	recursion.rows->leading_column = 1;

	step = query_select_from(step_over_all_rounds(&recursion, step));
	columns = records_split(recursion.shapes, query_outputs(step));
	llast(columns) = binary_call(F_INT8PL, INT8OID, llast(columns), bigint_constant(1));
	query_set_outputs(step, columns);

	rows = query_union_all(base, step);
	if (!operation->all)
		rows = keep_earliest(rows);
	recursion_stage_add(planner, recursion.name,
						make_blocks_retractable(planner, compile_query(planner, rows)),
						recursion.rows);
	return compile_query(planner, read_result(&recursion, query));
}

/* One side of a recursive CTE's union, as a plain SELECT directly below the recursion. */
static Query *
term_of(Query *body, Node *side)
{
	Query *term = set_operation_operand(body, side, (SetOperationStmt *) body->setOperations);

	IncrementVarSublevelsUp((Node *) term, -1, 2);
	return term;
}

/* SELECT term.*, domain.* FROM domain, LATERAL term.  The term's outer references are to those. */
static Query *
join_to_domain(Query *term, Query *domain)
{
	Query *query = query_create();
	RangeTblEntry *rte = subquery_entry(term, "term");

	rte->lateral = contain_vars_of_level((Node *) term, 1);
	query->rtable = list_make2(rte, subquery_entry(copyObject(domain), "domain"));
	query->jointree->fromlist =
		list_make2(table_reference(DOMAIN_VARNO), table_reference(ROWS_VARNO));
	query_set_outputs(
		query, list_concat(entry_columns(query, ROWS_VARNO), entry_columns(query, DOMAIN_VARNO)));
	return query;
}

/* The query that selects the CTE's columns, and then the carried ones, from the stored rows. */
static Query *
select_rows(const Recursion *recursion)
{
	Query *query = block_over(recursion->rows, recursion->rows->desc->natts);

	query_set_outputs(query, records_assemble(recursion->shapes, query_outputs(query)));
	return query;
}

/* The last outputs of a query, which are the carried columns. */
static List *
carried_columns(const Recursion *recursion, const Query *query)
{
	List *outputs = query_outputs(query);

	return list_copy_tail(outputs, list_length(outputs) - recursion->ncarried);
}

/* The recursive term for all rounds at once, with the carried columns of the rows that it read. */
static Query *
step_over_all_rounds(const Recursion *recursion, Query *step)
{
	Query *query = copyObject(step);
	List *references = self_references_in(query, recursion->name);

	if (list_length(references) == 1 && !contain_vars_of_level((Node *) query, 1))
	{
		bind_reference(((SelfReference *) linitial(references))->rte, select_rows(recursion));
		query = carry_through(recursion, query);
		if (query != NULL)
			return query;
	}
	return step_for_each_round(recursion, step);
}

/*
 * Makes each level of a query, from the stored rows up, yield the carried columns too, and keep
 * rows apart that differ in those.  Returns NULL if a level can have rows that stem from none of
 * the stored ones, since nothing would tell their round.
 */
static Query *
carry_through(const Recursion *recursion, Query *query)
{
	Bitmapset *varnos;
	RangeTblEntry *rte = NULL;
	List *carried;
	int varno = -1;
	ListCell *cell;
	ListCell *window;

	check_stack_depth();
	if (is_select_of_rows(recursion, query))
		return query;
	query = lower_row_limits(query);
	if (query->setOperations != NULL || query->cteList != NIL || query->groupingSets != NIL ||
		(is_grouped(query) && query->groupClause == NIL))
		return NULL;

	varnos = inner_joined_varnos((Node *) query->jointree);
	while (rte == NULL && (varno = bms_next_member(varnos, varno)) >= 0)
	{
		if (reads_rows((Node *) rt_fetch(varno, query->rtable)->subquery,
					   unconstify(Recursion *, recursion)))
			rte = rt_fetch(varno, query->rtable);
	}
	if (rte == NULL || (rte->subquery = carry_through(recursion, rte->subquery)) == NULL)
		return NULL;

	carried = entry_columns(query, varno);
	carried = list_copy_tail(carried, list_length(carried) - recursion->ncarried);
	if (is_grouped(query))
		query_group_by(query, carried);
	foreach(cell, carried)
	{
		query_add_output(query, lfirst(cell));
		foreach(window, query->windowClause)
			lfirst_node(WindowClause, window)->partitionClause =
				lappend(lfirst_node(WindowClause, window)->partitionClause,
						grouping_clause(query, lfirst(cell)));
	}
	return query;
}

/* Whether a query is one that select_rows() has made. */
static bool
is_select_of_rows(const Recursion *recursion, const Query *query)
{
	return list_length(query->rtable) == 1 &&
		   equal(linitial(query->rtable), collection_entry(recursion->rows));
}

/* A tree walker that finds a recursion's stored rows. */
static bool
reads_rows(Node *node, Recursion *recursion)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, reads_rows, recursion);
	return is_select_of_rows(recursion, (Query *) node) ||
		   query_tree_walker((Query *) node, reads_rows, recursion, 0);
}

/*
 * The recursive term as a LATERAL subquery, which is evaluated for each round and reads the rows of
 * just that.  This is what PostgreSQL does, so it serves any term.
 */
static Query *
step_for_each_round(const Recursion *recursion, Query *step)
{
	ListCell *cell;
	ListCell *column;

	foreach(cell, self_references_in(step, recursion->name))
	{
		const SelfReference *reference = lfirst(cell);
		Correlation same_round = {.not_null = bms_make_singleton(recursion->ncarried - 1)};
		Query *rows = select_rows(recursion);
		List *carried = carried_columns(recursion, rows);

		foreach(column, carried)
		{
			Var *outer =
				column_like(DOMAIN_VARNO, foreach_current_index(column) + 1, lfirst(column));

			outer->varlevelsup = reference->depth + 1;
			same_round.outer = lappend(same_round.outer, outer);
		}
		query_add_condition(rows, correlation_condition(&same_round, carried));
		bind_reference(reference->rte, rows);
	}
	return join_to_domain(step, select_rounds(recursion));
}

/* The carried columns of each round that has rows, and of the first even if it has none. */
static Query *
select_rounds(const Recursion *recursion)
{
	Query *stored = select_rows(recursion);
	Query *first = recursion->domain != NULL ? query_select_from(copyObject(recursion->domain))
											 : query_create();
	Query *rounds;

	query_set_outputs(stored, carried_columns(recursion, stored));
	query_add_output(first, bigint_constant(FIRST_ROUND));
	rounds = query_select_from(query_union_all(stored, first));
	query_group_by(rounds, query_outputs(rounds));
	return rounds;
}

/* Makes a reference to the working table read this query instead. */
static void
bind_reference(RangeTblEntry *rte, Query *rows)
{
	*rte = *subquery_entry(rows, "rows");
}

/*
 * Keeps, of a query's rows that are equal but for the round in their last column, the earliest.
 * Showing any other of 1.0 and 1.00 would let a row depend on those that are derived from it.
 */
static Query *
keep_earliest(Query *query)
{
	bool is_sortable = true;
	List *columns;
	Expr *round;
	ListCell *cell;

	query = query_select_from(query);
	columns = query_outputs(query);
	round = llast(columns);
	columns = list_delete_last(columns);
	foreach(cell, columns)
		is_sortable &=
			OidIsValid(lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_LT_OPR)->lt_opr);

	/* A window cannot be partitioned by a type that only hashes. */
	if (!is_sortable || columns == NIL)
	{
		query_set_outputs(query,
						  lappend(list_copy(columns), aggregate_call(F_MIN_INT8, INT8OID, round)));
		query->hasAggs = true;
		query_group_by(query, columns);
		return query;
	}

	foreach(cell, list_copy(query->targetList))
	{
		TargetEntry *entry = lfirst(cell);
		SortGroupClause *clause = grouping_clause(query, entry->expr);

		/* The clause refers to the column itself, or a copy of each would be stored too. */
		query->targetList = list_delete_last(query->targetList);
		entry->ressortgroupref = clause->tleSortGroupRef;
		if (entry->expr == round)
			query->sortClause = list_make1(clause);
		else
			query->distinctClause = lappend(query->distinctClause, clause);
	}
	query->hasDistinctOn = true;
	return query;
}

/* A recursion's query, with the stored rows in place of its CTE and its domain. */
static Query *
read_result(const Recursion *recursion, Query *query)
{
	query->cteList = NIL;
	query->hasRecursive = false;
	bind_reference(rt_fetch(ROWS_VARNO, query->rtable), select_rows(recursion));
	if (recursion->domain == NULL)
		return query;

	query = query_substitute(query, DOMAIN_VARNO,
							 list_copy_tail(entry_columns(query, ROWS_VARNO), recursion->ncolumns));
	query->rtable = list_truncate(query->rtable, ROWS_VARNO);
	query->jointree->fromlist = list_make1(table_reference(ROWS_VARNO));
	return query;
}
