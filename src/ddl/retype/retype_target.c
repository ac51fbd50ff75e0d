/*
 * retype_target.c
 *	  Changes the types of the columns of a stream's table.
 *
 * This is an ordinary ALTER TABLE, so users' indexes, constraints and partitions follow, and
 * PostgreSQL refuses if a view depends on such a column.  It is not captured.  Where a change only
 * widens, that loses nothing.  Otherwise the stream is about to be refilled, and those who keep a
 * copy of it must start again.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/retention_state.h"
#include "compat/compat.h"
#include "ddl/retype/retype_target.h"
#include "ddl/retype/type_change.h"
#include "engine/changes/keeping.h"
#include "plan/planner.h"
#include "util/subtransaction.h"

/* The ALTER TABLE of a stream's table. */
typedef struct TargetAlteration
{
	Oid target;
	List *changes;
	bool casts; /* the values of a replaced type; otherwise they become NULL */
} TargetAlteration;

static void follow_time_column(const Stream *stream, const TypeChange *change);
static bool can_change_index(const TypeChange *change);
static void drop_own_index(const Stream *stream);
static void alter_target(void *arg);
static Node *using_expression(const TypeChange *change, bool casts);

/* Applies TypeChanges to the table of a stream, both locked.  Call it as the owner. */
void
retype_target(Stream *stream, List *changes)
{
	TargetAlteration alteration = {.target = stream->target, .changes = changes, .casts = true};
	bool changes_index = false;
	ListCell *cell;

	foreach(cell, changes)
	{
		const TypeChange *change = lfirst(cell);

		changes_index |= can_change_index(change);
		if (change->kind != TYPE_REPLACED)
			continue;
		follow_time_column(stream, change);

		/* Converted keys need not be distinct, so the refill must not find rows by them. */
		if (list_member_int(stream->key_columns, get_attnum(stream->target, change->column)))
			stream->key_columns = NIL;
	}
	if (changes_index)
		drop_own_index(stream);

	if (type_changes_kind(changes) != TYPE_REPLACED)
	{
		alter_target(&alteration);
		return;
	}

	/* Casting the old rows spares the refill most of its writes, but may be impossible. */
	if (subtransaction_try(alter_target, &alteration) != NULL)
	{
		alteration.casts = false;
		alter_target(&alteration);
	}
	keeping_stop(stream);
}

/*
 * If a replaced type is that of the time column, converts the horizon.  Without it the refill would
 * bring back expired rows, and the streams below would count those a second time.
 */
static void
follow_time_column(const Stream *stream, const TypeChange *change)
{
	RetentionState *state = retention_state_read(stream->id, NULL);
	Oid type = getBaseType(change->type);
	bool had_zone = getBaseType(change->former_type) == TIMESTAMPTZOID;

	if (state == NULL || state->column != get_attnum(stream->target, change->column))
		return;
	if (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("its time column \"%s\" would have type %s", change->column,
					   format_type_be(change->type)));
	if (had_zone != (type == TIMESTAMPTZOID))
		state->expired_before = DatumGetTimestamp(
			DirectFunctionCall1(had_zone ? timestamptz_timestamp : timestamp_timestamptz,
								TimestampGetDatum(state->expired_before)));
	state->oldest = DT_NOBEGIN;
	retention_state_store(state);
}

/* Whether a plan may want another kind of index for a column after this change. */
static bool
can_change_index(const TypeChange *change)
{
	return change->kind != TYPE_LENGTHENED ||
		   fits_btree(change->former_type, change->former_typmod) !=
			   fits_btree(change->type, change->typmod);
}

/*
 * Drops the index by which batches find a stream's rows, unless the user has asked for it too.  A
 * btree that was left behind could reject the longer values to come.
 */
static void
drop_own_index(const Stream *stream)
{
	List *dependents =
		ddl_dependents(internal_relid(definition_name(stream->id)), RelationRelationId);
	ListCell *cell;

	foreach(cell, dependents)
	{
		Relation index;
		bool is_own;

		if (IndexGetRelation(lfirst_oid(cell), true) != stream->target)
			continue;
		index = index_open(lfirst_oid(cell), AccessExclusiveLock);
		is_own = !index->rd_index->indisunique &&
				 (stream->order_by == NIL ||
				  index->rd_index->indkey.values[0] != linitial_int(stream->order_by));
		index_close(index, NoLock);
		if (is_own)
			ddl_drop(RelationRelationId, lfirst_oid(cell));
	}
}

/* The SubtransactionAction that runs a TargetAlteration. */
static void
alter_target(void *arg)
{
	const TargetAlteration *alteration = arg;
	AlterTableStmt *statement = makeNode(AlterTableStmt);
	ListCell *cell;

	statement->relation = ddl_relation_name(alteration->target);
	statement->objtype = OBJECT_TABLE;
	foreach(cell, alteration->changes)
	{
		const TypeChange *change = lfirst(cell);
		AlterTableCmd *command = makeNode(AlterTableCmd);
		ColumnDef *column =
			makeColumnDef(change->column, change->type, change->typmod, change->collation);

		if (change->kind == TYPE_REPLACED)
			column->raw_default = using_expression(change, alteration->casts);
		command->subtype = AT_AlterColumnType;
		command->name = pstrdup(change->column);
		command->def = (Node *) column;
		statement->cmds = lappend(statement->cmds, command);
	}
	ddl_run((Node *) statement);
}

/* The raw expression that casts a column, or else NULL, to its new type. */
static Node *
using_expression(const TypeChange *change, bool casts)
{
	TypeCast *cast = makeNode(TypeCast);
	ColumnRef *column = makeNode(ColumnRef);
	A_Const *null = makeNode(A_Const);

	column->fields = list_make1(makeString(pstrdup(change->column)));
	null->isnull = true;
	cast->arg = casts ? (Node *) column : (Node *) null;
	cast->typeName = makeTypeNameFromOid(change->type, change->typmod);
	cast->location = column->location = null->location = -1;
	return (Node *) cast;
}
