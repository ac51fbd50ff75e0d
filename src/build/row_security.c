/*
 * row_security.c
 *	  Keeps a stream from showing what the row security of its inputs hides.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"

#include "build/row_security.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "engine/owner/references.h"
#include "util/relation.h"

static List *readers_without_secured_input(const Stream *stream);
static List *relations_read_by(const Stream *stream);
static const RangeVar *table_with_new_policies(const Node *statement);

/* A table with row security that a stream reads, or InvalidOid. */
Oid
first_table_with_row_security(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, relations_read_by(stream))
	{
		if (has_row_security(lfirst_oid(cell)))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/*
 * Enables row security, without a policy, on a stream that reads a table that has it.  Does the
 * same for the streams below that thereby read their first such table.  Run as the owner.
 */
void
inherit_row_security(const Stream *stream)
{
	Oid input = first_table_with_row_security(stream);
	const char *name = qualified_relation_name(stream->target);
	List *readers;
	ListCell *cell;

	if (!OidIsValid(input) || has_row_security(stream->target))
		return;
	readers = readers_without_secured_input(stream);
	ddl_alter_table(stream->target, AT_EnableRowSecurity, NULL);
	pass_on_row_security(stream);
	ereport(NOTICE,
			errmsg("stream \"%s\" has row security enabled, because table \"%s\" has",
				   get_rel_name(stream->target), get_rel_name(input)),
			errhint("To show its rows to other roles, use CREATE POLICY, or run: "
					"ALTER TABLE %s DISABLE ROW LEVEL SECURITY;",
					name));

	foreach(cell, readers)
	{
		OwnerContext owner = engine_become_owner(lfirst(cell));

		inherit_row_security(lfirst(cell));
		engine_leave_owner(owner);
	}
}

/* Has a stream's partitions, which can be read by name, follow its row security switch. */
void
pass_on_row_security(const Stream *stream)
{
	bool is_enabled = has_row_security(stream->target);
	ListCell *cell;

	foreach(cell, find_inheritance_children(stream->target, NoLock))
	{
		if (has_row_security(lfirst_oid(cell)) != is_enabled)
			ddl_alter_table(lfirst_oid(cell),
							is_enabled ? AT_EnableRowSecurity : AT_DisableRowSecurity, NULL);
	}
}

/* After a statement that brings policies into force, fixes the settings that those name. */
void
record_policy_settings(const Node *statement)
{
	const RangeVar *name = table_with_new_policies(statement);
	Oid table = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
	ListCell *cell;

	if (!OidIsValid(table) || !has_row_security(table))
		return;
	foreach(cell, catalog_all_streams())
	{
		if (list_member_oid(relations_read_by(lfirst(cell)), table))
			settings_record_missing(lfirst(cell));
	}
}

/* The Streams that stream this one, and read no table with row security. */
static List *
readers_without_secured_input(const Stream *stream)
{
	List *readers = NIL;
	ListCell *cell;

	foreach(cell, list_concat(catalog_all_streams(), catalog_distributed_streams()))
	{
		Stream *reader = lfirst(cell);

		if (reader->name != NULL && stream_source(reader, stream->target) != NULL &&
			!stream_is_temporary(reader) && !OidIsValid(first_table_with_row_security(reader)))
			readers = lappend(readers, reader);
	}
	return readers;
}

/* The tables and views that a stream's definition names, directly or not. */
static List *
relations_read_by(const Stream *stream)
{
	return references_of_view(internal_relid(definition_name(stream->id))).relations;
}

/* The table on which a statement creates, alters or enables policies, or NULL. */
static const RangeVar *
table_with_new_policies(const Node *statement)
{
	ListCell *cell;

	if (IsA(statement, CreatePolicyStmt))
		return ((const CreatePolicyStmt *) statement)->table;
	if (IsA(statement, AlterPolicyStmt))
		return ((const AlterPolicyStmt *) statement)->table;
	if (!IsA(statement, AlterTableStmt))
		return NULL;
	foreach(cell, ((const AlterTableStmt *) statement)->cmds)
	{
		if (lfirst_node(AlterTableCmd, cell)->subtype == AT_EnableRowSecurity)
			return ((const AlterTableStmt *) statement)->relation;
	}
	return NULL;
}
