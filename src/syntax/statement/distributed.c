/*
 * distributed.c
 *	  The DISTRIBUTED BY clause of CREATE TABLE, which has an effect only with Citus.
 *
 * PostgreSQL runs the statement without the clause.  The columns are checked
 * afterwards, against the new table, since LIKE, INHERITS and AS all bring in
 * columns that the statement does not list.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "nodes/bitmapset.h"
#include "utils/lsyscache.h"

#include "syntax/intercept/span.h"
#include "syntax/statement/distributed.h"
#include "syntax/statement/reader.h"

struct DistributedTable
{
	ParseState *pstate;
	List *columns; /* ColumnRefs */
	char *name;
	Oid namespace_id;
	bool existed; /* so IF NOT EXISTS will skip it */
};

bool (*distribute_table_hook)(Oid relid, const char *column) = NULL;

/*
 * Parses the clause, and notes which table the statement is about to create.
 * The statement is a CreateStmt or a CreateTableAsStmt.
 */
DistributedTable *
distributed_before_create(ParseState *pstate, const Span *span, const Node *stmt)
{
	DistributedTable *table = palloc(sizeof(DistributedTable));
	const RangeVar *relation = IsA(stmt, CreateStmt)
								   ? ((const CreateStmt *) stmt)->relation
								   : ((const CreateTableAsStmt *) stmt)->into->rel;
	Reader reader;

	reader_init(&reader, pstate, span->clause_start, span->clause_end);
	reader_expect(&reader, "DISTRIBUTED BY (");
	table->columns = reader_column_refs(&reader);
	reader_expect(&reader, ")");

	table->pstate = pstate;
	table->name = pstrdup(relation->relname);
	table->namespace_id = RangeVarGetCreationNamespace(relation);
	table->existed = OidIsValid(get_relname_relid(table->name, table->namespace_id));
	return table;
}

/* Checks the clause's columns, and distributes the table by the first if it can. */
void
distributed_after_create(const DistributedTable *table)
{
	Bitmapset *seen = NULL;
	const ColumnRef *first;
	ListCell *cell;
	Oid relid;

	if (table->existed)
		return;

	CommandCounterIncrement();
	relid = get_relname_relid(table->name, table->namespace_id);

	/* An event trigger may have renamed or dropped it already. */
	if (!OidIsValid(relid))
		return;

	foreach(cell, table->columns)
	{
		ColumnRef *column = lfirst_node(ColumnRef, cell);
		const char *name = strVal(linitial(column->fields));
		AttrNumber attnum = get_attnum(relid, name);

		if (attnum <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" named in DISTRIBUTED BY does not exist", name),
					errhint("Name columns of table \"%s\", or leave the clause out.", table->name),
					parser_errposition(table->pstate, column->location));
		if (bms_is_member(attnum, seen))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" appears twice in DISTRIBUTED BY", name),
					errhint("Name each column once."),
					parser_errposition(table->pstate, column->location));
		seen = bms_add_member(seen, attnum);
	}

	first = linitial_node(ColumnRef, table->columns);
	if (distribute_table_hook == NULL ||
		!distribute_table_hook(relid, strVal(linitial(first->fields))))
		ereport(NOTICE, errmsg("DISTRIBUTED BY has no effect on a single server"));
}
