/*
 * create.c
 *	  CREATE STREAM with column definitions: makes the table of an input stream.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parser.h"

#include "catalog/ddl.h"
#include "catalog/inputs.h"
#include "compat/compat.h"
#include "inputs/inputs.h"
#include "inputs/options.h"
#include "inputs/unstored.h"
#include "mars3/mars3.h"
#include "util/refusal.h"

static char *choose_access_method(ParseState *pstate, const StreamStmt *stmt, bool stores_nothing);
static void check_unstored_clauses(ParseState *pstate, const StreamStmt *stmt,
								   const InputOptions *options);
static void check_unstored_constraint(ParseState *pstate, const Constraint *constraint);
static int time_column_location(List *elements, bool *is_declared);
static ColumnDef *default_time_column(void);
static void apply_order(ParseState *pstate, Oid relid, List *order_by);
static void ensure_replica_identity(Oid relid);

/* Creates an input stream under a qualified name that is free. */
void
input_create(ParseState *pstate, const StreamStmt *stmt, RangeVar *name)
{
	InputOptions options = input_options_read(pstate, stmt->options, false);
	CreateStmt *create = makeNode(CreateStmt);
	bool declares_time;
	int time_location = time_column_location(stmt->table_elements, &declares_time);
	Oid relid;

	if (options.stores_nothing)
		check_unstored_clauses(pstate, stmt, &options);
	create->relation = name;
	create->tableElts = copyObject(stmt->table_elements);
	if (!declares_time)
		create->tableElts = lappend(create->tableElts, default_time_column());
	create->accessMethod = choose_access_method(pstate, stmt, options.stores_nothing);
	create->options = options.storage;
	create->tablespacename = stmt->tablespace;
	ddl_run_written((Node *) create, pstate->p_sourcetext);
	relid = get_relname_relid(name->relname, get_namespace_oid(name->schemaname, false));

	input_check_time_type(pstate, time_location, INPUT_TIME_COLUMN,
						  get_atttype(relid, get_attnum(relid, INPUT_TIME_COLUMN)));
	input_add_marker(relid);
	ensure_replica_identity(relid);
	apply_order(pstate, relid, stmt->order_by);
	input_options_apply_retention(pstate, relid, &options);
}

/* Returns the name of a new input stream's table access method. */
static char *
choose_access_method(ParseState *pstate, const StreamStmt *stmt, bool stores_nothing)
{
	const char *method = stmt->access_method;

	if (stores_nothing)
		return UNSTORED_ACCESS_METHOD;
	if (method == NULL)
		return strcmp(default_table_access_method, MARS3_NAME) == 0 ? MARS3_NAME : "heap";
	if (strcmp(method, MARS3_NAME) != 0 && strcmp(method, "heap") != 0)
		not_supported(pstate, stmt->access_method_location,
					  psprintf("access method \"%s\"", method),
					  "A stream is stored USING heap or USING mars3.");
	return pstrdup(method);
}

/* Refuses the parts of a statement that need stored rows. */
static void
check_unstored_clauses(ParseState *pstate, const StreamStmt *stmt, const InputOptions *options)
{
	ListCell *element;
	ListCell *cell;

	if (stmt->access_method != NULL)
		unstored_refuse(pstate, stmt->access_method_location, "an access method");
	if (stmt->order_by != NIL)
		unstored_refuse(pstate, linitial_node(ColumnRef, stmt->order_by)->location, "ORDER BY");
	if (options->storage != NIL)
		unstored_refuse(pstate, linitial_node(DefElem, options->storage)->location,
						"storage parameters");
	foreach(element, stmt->table_elements)
	{
		if (IsA(lfirst(element), Constraint))
			check_unstored_constraint(pstate, lfirst(element));
		else if (IsA(lfirst(element), ColumnDef))
		{
			foreach(cell, lfirst_node(ColumnDef, element)->constraints)
				check_unstored_constraint(pstate, lfirst(cell));
		}
	}
}

/* Refuses a constraint that needs an index or an AFTER trigger. */
static void
check_unstored_constraint(ParseState *pstate, const Constraint *constraint)
{
	if (constraint->contype == CONSTR_PRIMARY || constraint->contype == CONSTR_UNIQUE ||
		constraint->contype == CONSTR_EXCLUSION)
		unstored_refuse(pstate, constraint->location, UNSTORED_NO_INDEX);
	if (constraint->contype == CONSTR_FOREIGN)
		unstored_refuse(pstate, constraint->location, UNSTORED_NO_AFTER_TRIGGER);
}

/* Finds whether the elements of a table declare _tp_time, and returns where; -1 if they do not. */
static int
time_column_location(List *elements, bool *is_declared)
{
	ListCell *cell;

	*is_declared = true;
	foreach(cell, elements)
	{
		const ColumnDef *column = lfirst(cell);

		if (IsA(column, ColumnDef) && strcmp(column->colname, INPUT_TIME_COLUMN) == 0)
			return column->location;
		if (IsA(column, TableLikeClause))
		{
			const RangeVar *model = lfirst_node(TableLikeClause, cell)->relation;

			if (get_attnum(RangeVarGetRelid(model, AccessShareLock, true), INPUT_TIME_COLUMN) > 0)
				return model->location;
		}
	}
	*is_declared = false;
	return -1;
}

/* Returns the definition "_tp_time timestamptz DEFAULT now()". */
static ColumnDef *
default_time_column(void)
{
	ColumnDef *column = makeColumnDef(INPUT_TIME_COLUMN, TIMESTAMPTZOID, -1, InvalidOid);

	column->raw_default =
		(Node *) makeFuncCall(SystemFuncName("now"), NIL, COERCE_EXPLICIT_CALL, -1);
	return column;
}

/* Carries out ORDER BY: sets the sort key of a mars3 table, or indexes a heap. */
static void
apply_order(ParseState *pstate, Oid relid, List *order_by)
{
	List *names = NIL;
	List *attnums = NIL;
	ListCell *cell;

	if (order_by == NIL)
		return;
	foreach(cell, order_by)
	{
		const ColumnRef *reference = lfirst(cell);
		char *name = strVal(linitial(reference->fields));
		AttrNumber attnum = get_attnum(relid, name);

		if (attnum <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" named in ORDER BY does not exist", name),
					errhint("Name a column of the stream itself."),
					parser_errposition(pstate, reference->location));
		if (list_member_int(attnums, attnum))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" appears twice in ORDER BY", name),
					errhint("Name each column once."),
					parser_errposition(pstate, reference->location));
		names = lappend(names, name);
		attnums = lappend_int(attnums, attnum);
	}
	if (is_mars3_oid(relid))
		ddl_alter_table(relid, AT_SetRelOptions, (Node *) list_make1(mars3_sort_key_option(names)));
	else
		input_ensure_index(relid, attnums);
}

/* Lets a table that has no primary key be purged even if a publication includes it. */
static void
ensure_replica_identity(Oid relid)
{
	ReplicaIdentityStmt *identity = makeNode(ReplicaIdentityStmt);
	Oid constraint;

	if (get_primary_key_attnos(relid, false, &constraint) != NULL)
		return;
	identity->identity_type = REPLICA_IDENTITY_FULL;
	ddl_alter_table(relid, AT_ReplicaIdentity, (Node *) identity);
}
